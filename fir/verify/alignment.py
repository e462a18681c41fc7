"""Which values of two graphs are the same by construction, and which are only said to be, by their names."""

from collections.abc import Callable, Collection, Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from fir.formats.onnx.leftovers import FUNCTIONS
from fir.ir import CONSTANT, INPUT, Graph, Node, OutPort
from fir.verify.cutting import Cone, balanced, cone, extract
from fir.verify.flow import free_values, reached


class Claim(NamedTuple):
    """That a value of the first graph and one of the second are equal."""

    name: str
    before: OutPort
    after: OutPort
    is_output: bool = False


class Segment(NamedTuple):
    """Both sides of a claim, cut off at values that the graphs share."""

    cones: tuple[Cone, Cone]
    graphs: tuple[Graph, Graph]
    inputs: dict[str, OutPort]  # where the first graph has the value for each input


class Alignment:
    """Numbers the values of both graphs so that equal numbers mean equal values, provided that every claim holds."""

    def __init__(self, before: Graph, after: Graph, refuted: Collection[Claim] = ()) -> None:
        self.graphs = before, after
        self.numbers: tuple[dict[OutPort, int], dict[OutPort, int]] = {}, {}
        self.claims: list[Claim] = []  # those that do not follow from earlier ones, in the order of the second graph
        self._table: dict[Hashable, int] = {}
        self._ports: dict[int, OutPort] = {}  # the first value of the first graph that has each number
        for port, number in self._numbered(0):
            self.numbers[0][port] = number
            self._ports.setdefault(number, port)
        for port, number in self._numbered(1):
            claim = Claim(name := after.nodes[port.node].label(port.index), before.names.get(name, port), port)
            if (
                name in before.names
                and name not in self._outputs
                and claim not in refuted
                and self._is_open(claim, number)
            ):
                self.claims.append(claim)
                number = self.numbers[0][claim.before]
            self.numbers[1][port] = number
            for name, result in self._returned.get(port, ()):
                if self.numbers[0][result] != self.numbers[1][port]:
                    self.claims.append(Claim(name, result, port, is_output=True))
                    if after.nodes[port.node].op != INPUT:
                        self.numbers[1][port] = self.numbers[0][result]
        fed = reached(before, set(before.inputs), by_sizes=True)
        self._shared = {n for n in self.numbers[1].values() if n in self._ports and self._ports[n].node in fed}

    def segment(self, claim: Claim) -> Segment | None:
        """The least that tests a claim. None if that is most of the model."""
        found = self._cones(claim, lambda side, port, _: self.numbers[side][port] in self._shared)
        return found and self._segment(found)

    def open_segment(self, claim: Claim) -> tuple[Segment, list[str]] | None:
        """A segment that reaches back to values that could be anything, and the inputs that stand for those."""
        free, varying = self._freedom

        def cones(passed: set[Hashable]) -> tuple[Cone, Cone] | None:
            def stops(side: int, port: OutPort, read: bool) -> bool:
                if (number := self.numbers[side][port]) not in self._shared:
                    return False
                return not read or number not in varying or (number in free and number not in passed)

            return self._cones(claim, stops)

        def sources(side: int, piece: Cone) -> set[Hashable]:
            return {
                number for port, read in piece.leaves.items() if read and (number := self.numbers[side][port]) in free
            }

        if (found := balanced(cones, sources)) is None:
            return None
        segment, chosen = self._segment(found), sources(0, found[0]) | sources(1, found[1])
        return segment, [name for name, port in segment.inputs.items() if self.numbers[0][port] in chosen]

    def _cones(self, claim: Claim, stops: Callable[[int, OutPort, bool], bool]) -> tuple[Cone, Cone] | None:
        own = self.numbers[0][claim.before]
        a = cone(self.graphs[0], [claim.before], lambda p, read: self.numbers[0][p] != own and stops(0, p, read))
        b = cone(self.graphs[1], [claim.after], lambda p, read: p != claim.after and stops(1, p, read))
        return (a, b) if a and b else None

    def _segment(self, cones: tuple[Cone, Cone]) -> Segment:
        numbers = dict.fromkeys(self.numbers[side][port] for side in (0, 1) for port in cones[side].leaves)
        names = {number: f"input{index}" for index, number in enumerate(numbers)}
        inputs = {name: self._ports[number] for number, name in names.items()}
        facts = {name: self.graphs[0].fact(port) for name, port in inputs.items()}
        a, b = (
            extract(graph, piece, {port: names[numbered[port]] for port in piece.leaves}, facts)
            for graph, piece, numbered in zip(self.graphs, cones, self.numbers, strict=True)
        )
        return Segment(cones, (a, b), inputs)

    def _numbered(self, side: int) -> Iterator[tuple[OutPort, int]]:
        graph, numbers = self.graphs[side], self.numbers[side]
        live = set(graph.upstream((*graph.inputs, *graph.outputs)))
        for key, node in graph.ordered.items():
            if key in live and node.facts:
                operands = tuple(port and numbers[port] for port in node.inputs)
                if node.op == "Identity" and operands[0] is not None:
                    yield OutPort(key), operands[0]
                    continue
                identity = _identity(graph, node), operands
                for index in range(len(node.facts)):
                    yield OutPort(key, index), self._table.setdefault((identity, index), len(self._table))

    def _is_open(self, claim: Claim, number: int) -> bool:
        ops = self.graphs[0].nodes[claim.before.node].op, self.graphs[1].nodes[claim.after.node].op
        # Optimizers fold into a weight and keep its name.
        return self.numbers[0].get(claim.before, number) != number and ops != (CONSTANT, CONSTANT) and ops[1] != INPUT

    @cached_property
    def _outputs(self) -> frozenset[str]:
        return frozenset(self.graphs[0].output_names)

    @cached_property
    def _returned(self) -> dict[OutPort, list[tuple[str, OutPort]]]:
        """For a value of the second graph: the outputs that it is, and what the first graph returns for them."""
        found: dict[OutPort, list[tuple[str, OutPort]]] = {}
        for name, theirs, ours in zip(self.graphs[0].output_names, *(g.results for g in self.graphs), strict=True):
            found.setdefault(ours, []).append((name, theirs))
        return found

    @cached_property
    def _freedom(self) -> tuple[set[int], set[int]]:
        """The numbers of the values that could be anything, and of all that are computed from those."""
        varying = reached(self.graphs[0], free := free_values(self.graphs[0]))
        a, b = ({number for number, port in self._ports.items() if port.node in keys} for keys in (free, varying))
        return a, b


def _identity(graph: Graph, node: Node) -> Hashable:
    if node.op in (INPUT, CONSTANT):
        return node.name if node.op == INPUT else node.facts[0].value
    # Each model may define a function of its own under one name.
    return node.op, node.attrs, len(node.facts), "::" in node.op and graph.header.notes.get(FUNCTIONS)
