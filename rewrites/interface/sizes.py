"""Fixing the sizes of inputs, bounding them, and making them symbolic."""

import operator
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from fir.ir import DEFAULT, EMPTY, Dim, Draft, Fact, Graph, OutPort, Poly, UsageError, dims, tensor_fact, unknown_name
from fir.ir.facts import contradicts
from rewrites.interface.faults import checked, new_fault
from rewrites.interface.names import by_input
from rewrites.interface.restating import (
    as_declared,
    finish,
    input_types,
    name_of,
    named_sizes,
    names_in,
    sizes_in,
    substituted,
)

Size: TypeAlias = int | str | None
"""A number; a name; a range such as "1..512", "1.." or "..512"; or None, "?" or -1 for any size."""


class _Range(NamedTuple):
    low: int
    high: int


def set_input_shapes(graph: Graph, shapes: Mapping[str, Sequence[Size]], sizes: Mapping[str, Size] = EMPTY) -> Graph:
    """The graph for inputs of these shapes. Other inputs follow where they share a size's name.

    `sizes` is as for `set_dims`, and may also speak of the names that `shapes` brings in.
    A shape with which a node provably cannot run is a `UsageError` that names the node.
    """
    draft, given, old_names = graph.draft(), by_input(graph, shapes), named_sizes(graph)
    old = input_types(graph)
    # The shapes that are given; other inputs that share a name; the ranges of names; and last what `sizes` says.
    new = {key: _shaped(draft, key, shape, old_names) for key, shape in given.items()}
    followed, _ = _renaming({key: old[key] for key in new}, new)
    new = {key: new.get(key) or substituted(fact, followed) for key, fact in old.items()}
    bounded = _ranges_of(new.values(), old_names)
    new = {key: substituted(fact, bounded) for key, fact in new.items()}
    values = _values_of(draft, sizes, new, old_names)
    new = {key: substituted(fact, values) for key, fact in new.items()}
    if all(fact == old[key].type for key, fact in new.items()):
        return graph
    change = ", ".join(
        f"{graph.nodes[key].name!r} as {as_declared(fact)}" for key, fact in new.items() if fact != old[key].type
    )
    result = checked(graph, _retyped(graph, draft, new), change)
    _check_freed_sizes(graph, result, change)
    return result


def set_dims(graph: Graph, sizes: Mapping[str, Size]) -> Graph:
    """The graph with named sizes fixed, bounded or renamed, in every input that has them."""
    return set_input_shapes(graph, {}, sizes)


def _parsed(size: Size) -> int | str | _Range | None:
    if size is None:
        return None
    text = size.strip() if isinstance(size, str) else str(_whole(size))
    if text in ("?", "-1"):
        return None
    if found := re.fullmatch(r"([0-9]{0,18})\.\.([0-9]{0,18})", text):
        low, high = int(found[1] or 0), int(found[2] or dims.LARGEST_SIZE)
        if low > high:
            raise UsageError(f"the range {text} is empty")
        return low if low == high else _Range(low, high)
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    if not re.match(r"[^\W\d]", text) or ".." in text:
        raise UsageError(f"{text!r} is not a size; give a number, a name, ? or a range such as 1..512")
    return text


def _whole(size: int) -> int:
    try:
        return operator.index(size)
    except TypeError:
        raise UsageError(f"{size!r} is not a size") from None


def _size(draft: Draft, asked: Size, present: Dim | None, names: Mapping[str, Dim]) -> Dim:
    """The size that is asked for, on an axis whose size is `present`. An axis keeps its name unless it gets another."""
    match _parsed(asked):
        case int(number):
            return number
        case str(name):
            return names.get(name, dims.symbol(name))
        case _Range(low, high):
            return dims.symbol(kept, low, high) if (kept := name_of(present)) else draft.fresh(low, high)
    return present if isinstance(present, Poly) else draft.fresh(0, dims.LARGEST_SIZE)


def _shaped(draft: Draft, key: int, shape: Sequence[Size], names: Mapping[str, Dim]) -> Fact:
    node = draft.nodes[key]
    fact = node.facts[0]
    if fact.container:
        raise UsageError(f"the input {node.name!r} is {fact}, not a tensor, so it has no shape to set")
    if isinstance(shape, str | int):
        raise UsageError(f"the shape of {node.name!r} is a list of sizes, not {shape!r}")
    if fact.shape is not None and len(fact.shape) != len(shape):
        raise UsageError(
            f"the input {node.name!r} is {as_declared(fact)}: it has {len(fact.shape)} axes, not {len(shape)}"
        )
    pairs = zip(shape, fact.shape or (None,) * len(shape), strict=True)
    return tensor_fact(fact.dtype, [_size(draft, asked, present, names) for asked, present in pairs])


def _ranges_of(types: Iterable[Fact], old_names: Mapping[str, Dim]) -> dict[str, Dim]:
    """The names that were given a range. A name has one range wherever it occurs."""
    found: dict[str, Dim] = {}
    for size in (size for fact in types for size in sizes_in(fact)):
        if (name := name_of(size)) and size != old_names.get(name) and found.setdefault(name, size) != size:
            raise UsageError(f"the size {name!r} is given two different ranges")
    return found


def _values_of(
    draft: Draft, sizes: Mapping[str, Size], types: Mapping[int, Fact], old_names: Mapping[str, Dim]
) -> dict[str, Dim]:
    names = names_in(types.values())
    for name in sizes:
        if name in old_names and name not in names:
            raise UsageError(f"the size {name!r} is set twice: a shape has replaced it")
        if name not in names:
            raise unknown_name("input size", name, names)
    values = {name: _size(draft, asked, names[name], names) for name, asked in sizes.items()}
    # With a=b and b=1..8, a is b within that range.
    settled = {name: size for name, size in values.items() if name_of(size) in (None, name)}
    return {name: dims.substitute(size, settled) for name, size in values.items()}


def _axes(old: Mapping[int, Fact], new: Mapping[int, Fact]) -> Iterator[tuple[Dim, Dim]]:
    return (pair for key, fact in old.items() for pair in zip(sizes_in(fact), sizes_in(new[key]), strict=False))


def _renaming(old: Mapping[int, Fact], new: Mapping[int, Fact]) -> tuple[dict[str, Dim], bool]:
    """What each named size became, where that is one thing, and whether the new types admit nothing new."""
    became: dict[str, set[Dim]] = {}
    for was, now in _axes(old, new):
        if name := name_of(was):
            became.setdefault(name, set()).add(now)
    values = {name: next(iter(found)) for name, found in became.items() if len(found) == 1}
    within = all(dims.low(was) <= dims.low(now) and dims.high(now) <= dims.high(was) for was, now in _axes(old, new))
    return values, within and len(values) == len(became)


def _retyped(graph: Graph, draft: Draft, new: Mapping[int, Fact]) -> Graph:
    old = {key: graph.nodes[key].facts[0] for key in new}
    changed = [key for key in new if new[key] != old[key].type]
    for key in changed:
        node = graph.nodes[key]
        if DEFAULT in node.notes and contradicts(new[key], default := Fact.of(node.notes[DEFAULT])):
            raise UsageError(
                f"the input {node.name!r} cannot be {as_declared(new[key])}, since its default is {default}"
            )
        draft.declare(OutPort(key), new[key])
    values, narrows = _renaming(old, new)
    return finish(graph, draft, changed, values if narrows else None)


def _check_freed_sizes(before: Graph, after: Graph, change: str) -> None:
    """A number baked into the model, as in a Reshape, proves nothing against a symbol. So try other numbers for it."""
    old, new = input_types(before), input_types(after)
    freed = {now: was for was, now in _axes(old, new) if isinstance(was, int) and isinstance(now, Poly)}

    def fault_with(trial: Mapping[Poly, int]) -> object:
        values = {size.text: number for size, number in {**freed, **trial}.items()}
        types = {key: substituted(fact, values) for key, fact in new.items() if DEFAULT not in after.nodes[key].notes}
        return new_fault(before, _retyped(after, after.draft(), types))

    for size in freed:
        faults = []
        for trial in _trials(size, freed):
            if not (fault := fault_with(trial)):
                break
            faults.append(f"with {trial[size]} in place of {freed[size]}, {fault}")
        else:
            if faults:
                raise UsageError(f"the model cannot take {change}: {faults[0]}")


def _trials(size: Poly, freed: Mapping[Poly, int]) -> Iterator[dict[Poly, int]]:
    """Other values for a size: alone, and with all that had the same number, which may have to stay equal."""
    was = freed[size]
    numbers = dict.fromkeys(int(min(max(n, size.low), size.high)) for n in (2 * was, was + 1, was // 2, was - 1))
    alike = [other for other, number in freed.items() if number == was]
    for number in (n for n in numbers if n not in (0, was)):
        yield {size: number}
        if len(alike) > 1:
            yield dict.fromkeys(alike, number)
