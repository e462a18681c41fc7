"""Cases: a graph with feeds at several sizes."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fir.ir import DEFAULT, Array, Dim, Fact, Graph, OutPort, UsageError, dims
from fir.testing.numbers import Style, filled

Feed: TypeAlias = Mapping[str, Array]
Witness: TypeAlias = tuple[int, ...] | Array  # a shape for which the graph is valid, or the one array that it is for

# Simplest first, since a report shows the first feed that fails.
_PLANS: tuple[tuple[str, Style], ...] = (
    ("given", "counting"), ("given", "ordinary"), ("given", "edges"), ("given", "finite edges"), ("given", "edges"),
    ("grown", "ordinary"), ("ones", "ordinary"), ("mixed", "ordinary"), ("mixed", "edges"), ("mixed", "ordinary"),
    ("empty", "ordinary"),
)  # fmt: skip
_DEFAULT_SIZE = 3


class Case(NamedTuple):
    """A graph to rewrite, and what to run it on."""

    graph: Graph
    feeds: Sequence[Feed] = ()
    """A feed may leave inputs out; they are filled in. Without any feeds, all are made up."""
    reference: Graph | None = None
    """An equal graph that ONNX Runtime runs in its stead, if it cannot run this one."""
    make_reference: Callable[[Graph], Graph] | None = None
    """Makes the reference from the graph, and so also those of its near misses."""


def with_feeds(case: Case, seed: int, witnesses: Mapping[str, Witness] | None = None) -> Case:
    """The case with whole feeds. Some may have sizes that the graph does not accept."""
    if case.make_reference:
        case = Case(case.graph, case.feeds, case.make_reference(case.reference or case.graph))
    graph, random = case.reference or case.graph, np.random.default_rng(seed)
    if not case.feeds:
        return case._replace(feeds=_feeds(graph, witnesses or {}, _PLANS, random))
    partial = (feed for feed in case.feeds if any(name not in feed for name in graph.input_names))
    feeds = [feed for feed in case.feeds if all(name in feed for name in graph.input_names)]
    for feed in partial:
        feeds += _feeds(graph, {**(witnesses or {}), **feed}, _PLANS[1:7], random)
    return case._replace(feeds=feeds)


def _feeds(
    graph: Graph, witnesses: Mapping[str, Witness], plans: Sequence[tuple[str, Style]], random: np.random.Generator
) -> list[Feed]:
    facts = {name: graph.fact(OutPort(key)) for name, key in zip(graph.input_names, graph.inputs, strict=True)}
    if odd := [name for name, fact in facts.items() if fact.container and name not in witnesses]:
        raise UsageError(f"the input {odd[0]!r} is not a tensor, so the case must bring its own feeds")
    optional = {graph.nodes[key].name for key in graph.inputs if DEFAULT in graph.nodes[key].notes}
    pinned = {name: each for name, each in witnesses.items() if not isinstance(each, tuple)}
    fixed = {
        dim: size
        for name, array in pinned.items()
        for dim, size in zip(facts[name].shape or (), np.shape(array), strict=False)
    }
    shapes = {
        name: _axes(name, fact, witnesses.get(name), random) for name, fact in facts.items() if name not in pinned
    }
    given: dict[Dim, int] = {dim: size for axes in shapes.values() for dim, size in axes if not isinstance(dim, int)}
    static = [n for node in graph.ordered.values() for fact in node.facts for n in fact.shape or () if type(n) is int]
    # ONNX Runtime never returns from a Conv with an empty kernel.
    convs = (node for node in graph.ordered.values() if node.op.startswith("Conv"))
    kernels = {graph.nodes[port.node].name for node in convs if (port := node.operand(1))}
    feeds: list[Feed] = []
    for plan, style in plans if given else plans[:5] if shapes else plans[:1]:
        sizes = {**_resized(given, plan, [n for n in static if n < 32], random), **fixed}
        made = {
            name: filled(
                facts[name].dtype, tuple(sizes.get(dim, n) for dim, n in axes), style, random.integers(64).item()
            )
            for name, axes in shapes.items()
            if feeds or name not in optional
        }
        if not feeds or all(made[name].size for name in kernels & made.keys()):
            feeds.append({**made, **pinned})
    return feeds


def _axes(name: str, fact: Fact, witness: Witness | None, random: np.random.Generator) -> list[tuple[Dim, int]]:
    """Each declared size of an input, with its size in the first feed."""
    rank = len(witness) if witness is not None else int(random.integers(1, 5))
    declared = [dims.symbol(f"?{name}.{axis}") for axis in range(rank)] if fact.shape is None else fact.shape
    if witness is not None:
        return list(zip(declared, witness, strict=True))
    return list(zip(declared, first_shape(declared), strict=True))


def first_shape(declared: Sequence[Dim]) -> tuple[int, ...]:
    """The shape at which an input without a witness is first fed."""
    return tuple(within_bounds(dim, _DEFAULT_SIZE) for dim in declared)


def _resized(given: Mapping[Dim, int], plan: str, static: list[int], random: np.random.Generator) -> dict[Dim, int]:
    growth, emptied = int(random.integers(1, 5)), random.choice([*given.values()] or [0])

    def resized(size: int) -> int:
        if plan == "mixed":
            return int(random.choice([size, size, size, 1, 1, 0, 2, 7, *static[-3:]]))
        return {"given": size, "grown": size + growth, "ones": 1, "empty": 0 if size == emptied else size}[plan]

    return {dim: within_bounds(dim, resized(size)) for dim, size in given.items()}


def within_bounds(dim: Dim, size: int) -> int:
    return int(min(max(size, dims.low(dim)), dims.high(dim)))
