"""Passes and rules: named, pure functions from a graph to a graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any, Literal, NamedTuple, Self, TypeAlias, TypedDict, Unpack

from fir.ir import Graph, Node, RuleError, View
from fir.ir.frozen import Frozen
from fir.ops import Operand, Value
from fir.rewriting.match import Match
from fir.rewriting.matcher import Step, compile_pattern
from fir.rewriting.patterns import Op, Pattern, Siblings

Phase: TypeAlias = Literal["front", "middle", "back"]
PHASES: tuple[Phase, ...] = ("front", "middle", "back")
STAGES = 3

Replacement: TypeAlias = Operand | list[Any] | Mapping[Value, Operand]
"""One value for the root; a list with one per output of the root (or per sibling); or old values mapped to new ones."""


class Options(TypedDict, total=False):
    """How a pass takes part in a pipeline."""

    name: str  # by default the function's
    phase: Phase  # front: import forms go; middle (the default): optimize; back: fit the target
    after: Sequence[str]
    before: Sequence[str]
    when: Callable[[Graph], bool]
    default: bool  # whether it runs without being asked for
    exact: bool  # False if it reassociates float arithmetic


class Pass(Frozen):
    """A pure function `Graph -> Graph` that returns the very same graph when it changes nothing."""

    function: Callable[..., Any]
    name: str
    phase: Phase = "middle"
    after: Sequence[str] = ()
    before: Sequence[str] = ()
    when: Callable[[Graph], bool] | None = None
    default: bool = True
    exact: bool = True

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        known = {name for cls in type(self).__mro__ for name in getattr(cls, "__annotations__", ())}
        if unknown := options.keys() - known:
            raise RuleError(f"a pass has no option {min(unknown)!r}")
        if options.get("phase", "middle") not in PHASES:
            raise RuleError(f"the phase must be one of {', '.join(PHASES)}")
        for key in ("after", "before"):
            options[key] = (names,) if isinstance(names := options.get(key, ()), str) else tuple(names)
        vars(self).update({"function": function, "name": getattr(function, "__name__", "pass"), **options})
        vars(self)["__doc__"] = function.__doc__

    @property
    def family(self) -> str:
        """The last part of the name of the module that defines it."""
        return self.function.__module__.rpartition(".")[2]

    @property
    def summary(self) -> str:
        """The first line of its documentation."""
        return (self.__doc__ or "").strip().partition("\n")[0]

    def but(self, **changes: Any) -> Self:
        """A copy with other options."""
        given = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return type(self)(**{**given, **changes})

    def __call__(self, graph: Graph) -> Graph:
        result: Graph = self.function(graph)
        return result

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class Rule(Pass):
    """A pattern, and a function that gives a match's replacement, or None. Calling it rewrites to a fixed point."""

    pattern: Pattern
    stage: int = 0  # a rule of a later stage is tried only when no rule of an earlier one applies anywhere
    fuses: bool  # whether it respects fusing marks; by default, if its pattern covers several nodes
    examples: Any = None  # what `fir.testing` needs beyond the pattern to make graphs on which it fires

    def __call__(self, graph: Graph) -> Graph:
        from fir.rewriting.driver import rewrite

        return rewrite(graph, (self,))

    @cached_property
    def _compiled(self) -> Compiled:
        root = self.pattern.pattern if isinstance(self.pattern, Siblings) else self.pattern
        single_use = tuple(part for part in root.walk() if isinstance(part, Op) and part.single_use)
        return Compiled(root, compile_pattern(root, fuses=self.fuses), single_use)


class Compiled(NamedTuple):
    root: Pattern
    search: Step
    single_use: tuple[Op, ...]


class Merge(Rule):
    """A function that gives a node a key, or None. Nodes with equal keys have equal outputs, and become one."""


def graph_pass(**options: Unpack[Options]) -> Callable[[Callable[[Graph], Graph]], Pass]:
    """Makes a pure function of a whole graph into a pass. See `fir.everywhere` for reaching bodies too."""
    return lambda function: Pass(function, **options)


def rule(
    pattern: Pattern, *, stage: int = 0, fuses: bool | None = None, examples: Any = None, **options: Unpack[Options]
) -> Callable[[Callable[[Match], Replacement]], Rule]:
    """Makes a function of a match into a rule."""
    if not isinstance(pattern, Pattern) or stage not in range(STAGES):
        raise RuleError(f"a rule needs a pattern, and a stage below {STAGES}")
    fusing = isinstance(pattern, Siblings) or _joins_nodes(pattern) if fuses is None else fuses
    return lambda function: Rule(function, pattern=pattern, stage=stage, fuses=fusing, examples=examples, **options)


def merge(
    pattern: Pattern, *, examples: Any = None, **options: Unpack[Options]
) -> Callable[[Callable[[Node, View], Hashable | None]], Merge]:
    """Makes a key function into a rule that merges nodes. Only the operators of the pattern's root are looked at."""
    return lambda function: Merge(function, pattern=pattern, fuses=False, examples=examples, **options)


def passes_in(*modules: ModuleType) -> list[Pass]:
    """The passes and rules that these modules hold under public names, alone or in a list, as they are defined."""
    values = (value for module in modules for name, value in vars(module).items() if not name.startswith("_"))
    found: Iterable[Any] = (each for value in values for each in (value if type(value) is list else [value]))
    return list(dict.fromkeys(each for each in found if isinstance(each, Pass)))


def _joins_nodes(pattern: Pattern, within_node: bool = False) -> bool:
    is_node = isinstance(pattern, Op)
    return (is_node and within_node) or any(_joins_nodes(part, is_node or within_node) for part in pattern.parts())
