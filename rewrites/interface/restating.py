"""After inputs change, the types that a file declared below them must follow or go."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from fir.ir import (
    DECLARED,
    INPUT,
    UNKNOWN,
    Dim,
    Draft,
    Fact,
    Graph,
    InPort,
    Poly,
    Shape,
    View,
    bodies_of,
    dims,
    tensor_fact,
)


def name_of(size: Dim | None) -> str | None:
    return size.name if isinstance(size, Poly) else None


def input_types(view: View) -> dict[int, Fact]:
    return {key: view.nodes[key].facts[0] for key in view.inputs}


def sizes_in(fact: Fact) -> Shape:
    """The shape of a tensor, or of the tensors in a container. Empty if the rank is unknown."""
    return (fact.element or fact).shape or ()


def names_in(types: Iterable[Fact]) -> dict[str, Dim]:
    return {name: size for fact in types for size in sizes_in(fact) if (name := name_of(size))}


def named_sizes(view: View) -> dict[str, Dim]:
    """The sizes that the inputs name."""
    return names_in(input_types(view).values())


def as_declared(fact: Fact) -> Fact:
    """A type as a file can state it: each size is a number, a name, or open."""
    return fact.map_sizes(lambda size: size if isinstance(size, int) or name_of(size) else None)


def substituted(fact: Fact, values: Mapping[str, Dim]) -> Fact:
    return fact.map_sizes(lambda size: None if size is None else dims.substitute(size, values))


def finish(before: Graph, draft: Draft, changed: Iterable[int], narrowed: Mapping[str, Dim] | None) -> Graph:
    """The graph of a draft in which the nodes `changed` give new values, with no stale type left.

    If the new graph takes only inputs that the old one took, `narrowed` says what became of the named sizes, and all
    that was declared still holds in those terms. If it is None, only inference can be trusted.
    """
    stated = {key: draft.nodes[key].notes.get(DECLARED, (UNKNOWN,))[0] for key in draft.outputs}
    below = draft.downstream(changed)
    _restate(draft, below, _without_sizes if narrowed is None else lambda fact: substituted(fact, narrowed))
    outputs = [key for key in below if key in stated]
    if narrowed is None:
        holding = _output_names_that_hold(draft, stated) - named_sizes(before).keys() - named_sizes(draft).keys()
        stated = {
            key: stated[key].map_sizes(lambda size: size if name_of(size) in holding else None) for key in outputs
        }
    for key in outputs:
        known = draft.fact(InPort(key)).type
        draft.annotate(key, declared=(_telling(known, substituted(stated[key], narrowed or {})),))
    return rebudgeted(before, draft.commit())


def rebudgeted(before: Graph, after: Graph) -> Graph:
    """Weights that the user adds or removes neither use up nor refill what rewrites may add, but for their 1%."""
    return after.with_spare_bytes(before.counters.spare_bytes + (after.weight_bytes - before.weight_bytes) // 101)


def _without_sizes(fact: Fact) -> Fact:
    return fact.map_sizes(lambda _: None)


def _restate(draft: Draft, keys: list[int], change: Callable[[Fact], Fact]) -> None:
    for key in keys:
        node = draft.nodes[key]
        if node.op != INPUT and DECLARED in node.notes:
            draft.annotate(key, declared=tuple(map(change, node.notes[DECLARED])))
        for name, body in bodies_of(node.attrs).items():
            inner = body.draft()
            _restate(inner, inner.downstream(body.inputs), change)
            draft.update(key, node.inputs, draft.nodes[key].attrs.set(**{name: inner.commit()}))
    draft.invalidate(keys)
    draft.settle(keep_declared=True)


def _output_names_that_hold(draft: Draft, stated: Mapping[int, Fact]) -> set[str]:
    """The names among the outputs' declared sizes that stand for one size wherever they occur."""
    meanings: dict[str, set[object]] = defaultdict(set)
    for key, fact in stated.items():
        known = draft.fact(InPort(key))
        for axis, size in enumerate(fact.shape or ()):
            if name := name_of(size):
                meanings[name].add(known.shape[axis] if known.shape and known.rank == fact.rank else (key, axis))
    return {name for name, found in meanings.items() if len(found) == 1}


def _telling(known: Fact, stated: Fact) -> Fact:
    """An output's type: each size as inferred if that is a number or a name, and otherwise as stated."""
    if known.container or stated.container:
        return known if known.container else stated
    if known.shape is None:
        return Fact(known.dtype or stated.dtype, stated.shape)
    others = stated.shape if stated.shape and stated.rank == known.rank else (None,) * len(known.shape)
    pairs = zip(known.shape, others, strict=True)
    return tensor_fact(known.dtype or stated.dtype, (a if isinstance(a, int) or a.name else b for a, b in pairs))
