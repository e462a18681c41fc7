"""Finds the rules of a module or a package, and the generators that are named after them."""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import walk_packages
from types import ModuleType
from typing import Any

from fir.rewriting import Pipeline, Rule, passes_in
from fir.rewriting.patterns import Op


def rules_in(module: ModuleType) -> list[Rule]:
    """The public rules of a module, of its pipelines and of every module below it, whether on by default or not."""
    modules = list(_modules(module))
    pipelines = (value for each in modules for value in vars(each).values() if isinstance(value, Pipeline))
    found = (*passes_in(*modules), *(each for pipeline in pipelines for each in pipeline.passes))
    return list(dict.fromkeys(each for each in found if isinstance(each, Rule)))


def generator_in(module: ModuleType, rule: Rule) -> Any:
    """What has the rule's name in a module of generators, or in the one for its family in a package of them."""
    if hasattr(module, "__path__"):
        families = {
            each.name.rpartition(".")[2]: each.name for each in walk_packages(module.__path__, f"{module.__name__}.")
        }
        return getattr(import_module(families[rule.family]), rule.name, None) if rule.family in families else None
    return getattr(module, rule.name, None)


def foreign_operators(rule: Rule) -> list[str]:
    """The TensorFlow operators that a rule's pattern names."""
    names = (name for part in rule.pattern.walk() if isinstance(part, Op) for name in part.ops)
    return [name for name in names if name.startswith("tf::")]


def lowers_tensorflow(rule: Rule) -> bool:
    """Whether a rule works on graphs with TensorFlow operators, which ONNX Runtime cannot run."""
    return rule.function.__module__.startswith("rewrites.tensorflow.") or bool(foreign_operators(rule))


def _modules(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for found in walk_packages(getattr(module, "__path__", ()), f"{module.__name__}."):
        if not found.name.endswith("__main__"):
            yield import_module(found.name)
