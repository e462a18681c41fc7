"""Checks one firing of a rule by running the nodes around it, before and after."""

import math
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from fir.ir import CONSTANT, Dim, DType, Fact, Graph, OutPort, dims
from fir.rewriting import Step
from fir.verify.cutting import Cone, balanced, cone, extract, record
from fir.verify.flow import free_values
from fir.verify.mismatch import Mismatch
from fir.verify.pair import CHEAP_GUESS_SECONDS, Demand, Pair, Runner
from fir.verify.randomness import seeded_alike
from fir.verify.runtime import CANNOT_RUN, Feed, survives_empty
from fir.verify.shaking import NEVER_ROUND
from fir.verify.sizes import Sizes, evaluated, shape_of, symbols_in, within
from fir.verify.values import FINITE_STYLES, STYLES, Inputs

# IEEE 754 fixes every bit of these. Other kernels round by how their operands happen to be laid out.
_REPRODUCIBLE = NEVER_ROUND | {"Add", "Sub", "Mul", "Div", "Sqrt"}
_FEEDS, _FEEDS_IF_LARGE, _TRIES = len(STYLES), 3, 24
_LARGE, _TOO_LARGE = 1 << 20, 1 << 28  # elements in all values
_SMALL_CONSTANT = 64
_GUESSES = (2, 1, 3, 0)  # for a size that is known only at run time


class Finding(NamedTuple):
    """`mismatch` may still need inputs that the rest of the model rules out, unless it is `confirmed`."""

    ran: bool
    mismatch: Mismatch | None = None
    confirmed: bool = False


class Neighbourhoods:
    """Checks steps at the dynamic sizes that the whole model accepted. Look-alikes are run once."""

    def __init__(self, sizes: Sequence[Sizes]) -> None:
        self.sizes = list(sizes) or [{}]
        self.passed: dict[Hashable, Finding] = {}

    def check(self, step: Step) -> Finding:
        values = [(step.before.value(old), step.after.value(new)) for old, new in step.replaced]
        if all(step.before.nodes[key].op == CONSTANT for key in step.matched) and all(a and a == b for a, b in values):
            return Finding(ran=True)
        own = {*step.matched, *step.created, *(old.node for old, _ in step.replaced)}
        near = _cones(step, lambda graph, port, _: port.node not in own and graph.value(port) is None)
        if near is None:
            return Finding(ran=False)
        graphs = _graphs(step, near)
        if (key := (step.exact, *map(_outline, graphs), _sizes_pattern(graphs))) in self.passed:
            return self.passed[key]
        if (found := self._run(step, graphs)).mismatch is None:
            return self.passed.setdefault(key, found)
        # A rule may rely on how its operands were made, such as by a Relu. Start again from what could be anything.
        wide = _wide_cones(step, own)
        again = self._run(step, _graphs(step, wide)) if wide else Finding(ran=False)
        if not again.mismatch:
            return again if again.ran else found
        # A replacement that reads from further up was fed numbers that have nothing to do with the original's.
        reads_further_up = any(read and port not in near[0].leaves for port, read in near[1].leaves.items())
        return (again if reads_further_up else found)._replace(confirmed=True)

    def _run(self, step: Step, graphs: tuple[Graph, Graph]) -> Finding:
        graphs = seeded_alike(*graphs)
        pair, ran = Pair(Runner(graphs[0]), Runner(graphs[1]), _demand(step, graphs)), 0
        with suppress(*CANNOT_RUN):
            pair.before.load()
            for feed, sizes, wanted in self._feeds(graphs[0], step.exact):
                if 0 in sizes.values() and not survives_empty(*graphs):
                    continue
                with suppress(*CANNOT_RUN):
                    if (found := pair.mismatch(feed, pair.before(feed, CHEAP_GUESS_SECONDS))) is None:
                        ran += 1
                    elif _facts_hold(graphs[0], feed, sizes):
                        return Finding(True, found._replace(tensor=_name(step, found.tensor)))
                if ran >= wanted:
                    break
        return Finding(ran > 0)

    def _feeds(self, graph: Graph, exact: bool) -> Iterator[tuple[Feed, Sizes, int]]:
        """Feeds that fit all that is known about the inputs, each with its sizes and how many such are enough."""
        facts = {graph.nodes[key].name: graph.nodes[key].facts[0] for key in graph.inputs}
        symbols = {atom.text: atom for fact in facts.values() for atom in symbols_in(_sizes_in(fact))}
        inputs, random = Inputs(graph), np.random.default_rng(0)
        styles = cycle(STYLES if exact else FINITE_STYLES)
        for turn, known in enumerate(islice(cycle(self.sizes), _TRIES if facts else 1)):
            guesses = cycle(random.integers(1, 5, 7).tolist() if turn % 2 else [_GUESSES[turn // 2 % len(_GUESSES)]])
            sizes = {**{name: within(atom, next(guesses)) for name, atom in symbols.items()}, **known}
            elements = sum(math.prod(shape_of(f, sizes) or ()) for node in graph.nodes.values() for f in node.facts)
            if elements < _TOO_LARGE and (feed := inputs.feed(sizes, next(styles), random)) is not None:
                yield _with_known_contents(feed, facts, sizes), sizes, _FEEDS_IF_LARGE if elements > _LARGE else _FEEDS


def _with_known_contents(feed: Feed, facts: Mapping[str, Fact], sizes: Sizes) -> Feed:
    """An input that is known to hold sizes gets those, and not made-up numbers."""
    known = {}
    for name, fact in facts.items():
        if fact.contents and None not in (items := [evaluated(each, sizes) for each in fact.contents]):
            known[name] = np.array(items).astype(fact.dtype.numpy).reshape(feed[name].shape)
    return {**feed, **known}


def _cones(step: Step, stops: Callable[[Graph, OutPort, bool], bool]) -> tuple[Cone, Cone] | None:
    olds, news = zip(*step.replaced, strict=True)
    a = cone(step.before, olds, lambda port, read: stops(step.before, port, read))
    b = cone(step.after, news, lambda port, read: stops(step.after, port, read))
    return (a, b) if a and b else None


def _wide_cones(step: Step, own: set[int]) -> tuple[Cone, Cone] | None:
    free = free_values(step.before) - own

    def cones(passed: set[Hashable]) -> tuple[Cone, Cone] | None:
        def stops(_: Graph, port: OutPort, read: bool) -> bool:
            return port.node in free and (port not in passed or not read)

        return _cones(step, stops)

    return balanced(cones, lambda _, piece: {port for port, read in piece.leaves.items() if read})


def _graphs(step: Step, cones: tuple[Cone, Cone]) -> tuple[Graph, Graph]:
    sides = list(zip((step.before, step.after), cones, strict=True))
    facts = {port: graph.fact(port) for graph, piece in sides for port in piece.leaves}
    names = {port: f"input{index}" for index, port in enumerate(facts)}
    a, b = (extract(graph, piece, names, {names[port]: facts[port] for port in facts}) for graph, piece in sides)
    return a, b


def _name(step: Step, output: str | None) -> str | None:
    old = step.replaced[int(output.removeprefix("output"))][0] if output else None
    return old and (step.before.nodes[old.node].label(old.index) or output)


def _demand(step: Step, graphs: tuple[Graph, Graph]) -> Demand:
    if not step.exact:
        return "finite"
    return "bits" if all(map(_is_reproducible, graphs)) else "values"


def _is_reproducible(graph: Graph) -> bool:
    # The runtime computes float16 in float32, and rounds only now and then.
    narrow = any(fact.dtype is DType.FLOAT16 for node in graph.nodes.values() for fact in node.facts)
    return not narrow and graph.op_counts.keys() <= _REPRODUCIBLE


def _outline(graph: Graph) -> Hashable:
    """What a neighbourhood computes, apart from names, sizes and the numbers in its weights."""
    places = {key: place for place, key in enumerate(graph.ordered)}
    return tuple(
        (
            node.op,
            node.attrs,
            tuple(port and (places[port.node], port.index) for port in node.inputs),
            tuple(fact.value if fact.value and fact.value.size <= _SMALL_CONSTANT else None for fact in node.facts),
        )
        for node in graph.ordered.values()
    )


def _sizes_pattern(graphs: tuple[Graph, Graph]) -> str:
    """The types of the inputs and constants, with unnamed sizes numbered as they come."""
    facts = (node.facts[0] for graph in graphs for node in graph.ordered.values() if not node.inputs)
    numbers: dict[str, str] = {}
    text = ";".join(f"{fact}{fact.contents}" for fact in facts)
    return re.sub(r"\?+\d+", lambda found: numbers.setdefault(found[0], f"?{len(numbers)}"), text)


def _sizes_in(fact: Fact) -> tuple[Dim | None, ...]:
    return (*((fact.element or fact).shape or ()), *(fact.contents or ()))


def _facts_hold(graph: Graph, feed: Feed, sizes: Sizes) -> bool:
    """Whether every value has the sizes that the rule was told. If not, the guessed ones cannot occur in the model."""
    facts = {OutPort(key, index): fact for key, node in graph.operations() for index, fact in enumerate(node.facts)}
    ports = [port for port, fact in facts.items() if fact.shape is not None and graph.is_connected(port)]
    known = dict(sizes)
    for port, array in record(graph, ports)(feed).items():
        actual = (*array.shape, *(array.ravel().tolist() if facts[port].contents else ()))
        for size, number in zip(_sizes_in(facts[port]), actual, strict=False):
            if size is not None and (atom := dims.atom_of(size)) and not atom.function:
                known.setdefault(atom.text, number)
            if not isinstance(size, int) and evaluated(size, known) not in (None, number):
                return False
    return True
