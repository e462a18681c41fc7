"""From decisions to a graph: any valid one, or one that matches a pattern. None is a dead end."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from fir.ir import CONSTANT, Graph, OutPort
from fir.ops import Value, signature
from fir.rewriting.patterns import Op, Pattern, Siblings
from fir.testing.choices import Chooser, Decisions, Source
from fir.testing.feeds import Case, Witness, with_feeds
from fir.testing.growth import Grower
from fir.testing.idioms import grow
from fir.testing.numbers import SEEDS
from fir.testing.recipes import LIKELY_OPS
from fir.testing.scene import OPSETS, Sample, Scene, UnfitError, Want, reachable


class Drawn(NamedTuple):
    """A case whose feeds are yet to be made, since most graphs are never run."""

    bare: Case
    witnesses: Mapping[str, Witness]
    seed: int
    decisions: Decisions

    def case(self) -> Case:
        return with_feeds(self.bare, self.seed, self.witnesses)


Generator: TypeAlias = Callable[[Source], Drawn | None]


def whole(
    source: Source, most_nodes: int = 10, ops: Sequence[str] = LIKELY_OPS, opsets: Sequence[int] = OPSETS
) -> Drawn | None:
    scene = Scene(source, opsets)
    scene.mostly_constant = scene.one_in(8)
    grow(Grower(scene, reuses=True), scene.pick(range(1, most_nodes + 1)), ops)
    computed = [each.value for each in scene.pool if each.value.operands]
    read = reachable([operand for value in computed for operand in value.operands if operand])
    return _drawn(scene, [value for value in computed if value not in read])


def matching(source: Source, pattern: Pattern) -> Drawn | None:
    named = [name for part in pattern.walk() if isinstance(part, Op) and len(part.ops) == 1 for name in part.ops]
    scene = Scene(source, [n for n in OPSETS if all(signature(name, n) for name in named)] or OPSETS)
    scene.mostly_constant = not any(isinstance(part, Op) and part.ops for part in pattern.walk()) and scene.one_in(2)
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


def _drawn(scene: Scene, results: Sequence[Value]) -> Drawn | None:
    if not results:
        return None
    graph, witnesses = scene.finish(list(dict.fromkeys(results)))
    with scene.within("finish"):
        return Drawn(Case(with_other_consumer(scene, graph)), witnesses, scene.pick(SEEDS), scene.made)


def with_other_consumer(chooser: Chooser, graph: Graph) -> Graph:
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
