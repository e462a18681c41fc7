"""Finding what a user's name stands for."""

from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from fir.ir import Graph, UsageError, unknown_name

T = TypeVar("T")


def spelling_in(name: str, known: Collection[str]) -> str | None:
    """The name as it is known. As in TensorFlow, `y` and `y:0` are one tensor unless both exist."""
    return next((each for each in (name, f"{name}:0", name.removesuffix(":0")) if each in known), None)


def real_names(kind: str, names: str | Iterable[str], known: Collection[str]) -> list[str]:
    """Each name as it is known. One that is misspelt or repeated is an error."""
    found: dict[str, None] = {}
    for name in [names] if isinstance(names, str) else names:
        if (real := spelling_in(name, known)) is None:
            raise unknown_name(kind, name, known)
        if real in found:
            raise UsageError(f"the {kind} {real!r} is given twice")
        found[real] = None
    return list(found)


def by_input(graph: Graph, given: Mapping[str, T]) -> dict[int, T]:
    """What is given for named inputs, by their keys."""
    keys = dict(zip(graph.input_names, graph.inputs, strict=True))
    for name in given:
        if spelling_in(name, keys) is None and spelling_in(name, graph.names):
            raise UsageError(f"the tensor {name!r} is not an input; cut the model there first (--inputs)")
    return {keys[name]: item for name, item in zip(real_names("input", given, keys), given.values(), strict=True)}
