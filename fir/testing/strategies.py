"""Hypothesis strategies for arrays, for whole graphs, and for graphs that match a pattern."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from hypothesis import strategies as st

from fir.ir import CONSTANT, Array, DType, DTypeLike, Graph, OutPort, UsageError, unknown_name
from fir.ops import Value, signature
from fir.rewriting.patterns import Op, Pattern, Siblings
from fir.testing.choices import Chooser, Guide
from fir.testing.feeds import Case, Witness, with_feeds
from fir.testing.growth import Grower
from fir.testing.idioms import grow
from fir.testing.numbers import CONSTANT_STYLES, SEEDS, Style, filled
from fir.testing.recipes import LIKELY_OPS, RECIPES
from fir.testing.scene import OPSETS, Sample, Scene, UnfitError, Want, reachable

Examples: TypeAlias = st.SearchStrategy[Graph | Case]
OPERATORS = tuple(sorted(RECIPES))
"""The operators that are generated singly. If, Loop, Scan and a few more come only in whole graphs."""


class Drawn(NamedTuple):
    """A case whose feeds are yet to be made, since most graphs are never run."""

    bare: Case
    witnesses: Mapping[str, Witness]
    seed: int
    guide: Guide

    def case(self) -> Case:
        return with_feeds(self.bare, self.seed, self.witnesses)


def arrays(dtype: DTypeLike, shape: Sequence[int], *, edges: bool = True) -> st.SearchStrategy[Array]:
    """Arrays for constants: ordinary numbers, and with `edges` often 0, -0, 1, almost 1, tiny, huge, NaN or a limit."""
    styles: Sequence[Style] = CONSTANT_STYLES if edges else ("counting", "ordinary", "ordinary")
    return st.builds(
        filled, st.just(DType.of(dtype)), st.just(tuple(shape)), st.sampled_from(styles), st.sampled_from(SEEDS)
    )


def cases(
    *, most_nodes: int = 10, operators: Sequence[str] | None = None, opsets: Sequence[int] = OPSETS
) -> st.SearchStrategy[Case]:
    """Valid graphs, each with feeds at several sizes. It may not accept the sizes of the later feeds."""
    for name in operators or ():
        if name not in RECIPES:
            raise unknown_name("generated operator", name, RECIPES)
    return _finished(whole(most_nodes, operators or LIKELY_OPS, opsets))


def graphs(**options: Any) -> st.SearchStrategy[Graph]:
    """The graphs of `cases`."""
    return cases(**options).map(lambda case: case.graph)


def cases_matching(pattern: Pattern) -> st.SearchStrategy[Case]:
    """Cases that match a pattern or only just miss it, some with other consumers for the matched nodes."""
    return _finished(matching(pattern))


def _finished(drawn: st.SearchStrategy[Drawn | None]) -> st.SearchStrategy[Case]:
    return drawn.filter(bool).map(Drawn.case)  # type: ignore[arg-type]


@st.composite
def whole(
    draw: st.DrawFn,
    most_nodes: int,
    ops: Sequence[str] = LIKELY_OPS,
    opsets: Sequence[int] = OPSETS,
    guide: Guide | None = None,
) -> Drawn | None:
    scene = Scene(draw, opsets, guide)
    scene.mostly_constant = scene.one_in(8)
    grow(Grower(scene, reuses=True), scene.pick(range(1, most_nodes + 1)), ops)
    computed = [each.value for each in scene.pool if each.value.operands]
    read = reachable([operand for value in computed for operand in value.operands if operand])
    return _drawn(scene, [value for value in computed if value not in read])


@st.composite
def matching(draw: st.DrawFn, pattern: Pattern, guide: Guide | None = None) -> Drawn | None:
    named = [name for part in pattern.walk() if isinstance(part, Op) and len(part.ops) == 1 for name in part.ops]
    scene = Scene(draw, [n for n in OPSETS if all(signature(name, n) for name in named)] or OPSETS, guide)
    scene.mostly_constant = scene.one_in(12 if named else 2)
    g = Grower(scene, reuses=False)
    try:
        roots = _siblings(g, pattern) if isinstance(pattern, Siblings) else [g.supply(pattern, Want())]
    except UnfitError:
        return None
    results = [each.value for each in (*roots, *g.beside) if each]
    if scene.one_in(6):  # for rules that look at what reads their result
        with scene.within("consumer"), suppress(UnfitError):
            reader = Grower(scene, reuses=True).node(scene.pick(LIKELY_OPS), Want())[0].value
            results = [reader, *(value for value in results if value not in reader.operands)]
    return _drawn(scene, results)


def _siblings(g: Grower, pattern: Siblings) -> list[Sample | None]:
    found = []
    for number in range(g.scene.pick((2, 2, 3))):
        with g.scene.within(number, like=0 if number else None):
            found.append(g.supply(pattern.pattern, Want()))
        shared = g.bound.get(pattern.sharing)
        g.bound.clear()
        g.bound.update({pattern.sharing: shared} if shared else {})
    return found


@st.composite
def custom(draw: st.DrawFn, examples: Examples) -> Drawn:
    case = Case(found) if isinstance(found := draw(examples), Graph) else found
    if not isinstance(case, Case):
        raise UsageError(f"a generator must draw a Graph or a Case, not {type(case).__name__}")
    chooser = Chooser(draw)
    if case.reference is None:
        case = case._replace(graph=_with_other_consumer(chooser, case.graph))
    return Drawn(case, {}, chooser.pick(SEEDS), {})


def _drawn(scene: Scene, results: Sequence[Value]) -> Drawn | None:
    if not results:
        return None
    graph, witnesses = scene.finish(list(dict.fromkeys(results)))
    with scene.within("finish"):
        return Drawn(Case(_with_other_consumer(scene, graph)), witnesses, scene.pick(SEEDS), scene.made)


def _with_other_consumer(chooser: Chooser, graph: Graph) -> Graph:
    """Now and then, the graph with one of its inner values as a further output."""
    if not chooser.one_in(4):
        return graph
    ports = [
        OutPort(key, index)
        for key, node in graph.ordered.items()
        for index, fact in enumerate(node.facts)
        if (node.inputs or (node.op == CONSTANT and fact.dtype.is_float)) and fact.dtype.is_native
    ]
    if not (inner := [port for port in ports if port not in graph.results and graph.is_connected(port)]):
        return graph
    draft = graph.draft()
    draft.add_output("inner_value", chooser.pick(inner[::-1]))
    return draft.commit()
