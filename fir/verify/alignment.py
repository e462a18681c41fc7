"""Which values of two graphs are the same by construction, and which only seem to be, by names or weights."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from fir.formats.onnx.leftovers import FUNCTIONS
from fir.ir import CONSTANT, INPUT, Graph, Node, OutPort
from fir.ir.facts import contradicts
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

    @property
    def nodes(self) -> tuple[frozenset[int], frozenset[int]]:
        return self.cones[0].inside, self.cones[1].inside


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
        self._number_second(_by_name(before, after) or _by_weights(before, after), refuted)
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

    def _number_second(self, partners: Mapping[OutPort, Claim], refuted: Collection[Claim]) -> None:
        """Where a value has a partner but another number, it takes the partner's, and that makes a claim."""
        theirs, ours = self.numbers
        for port, number in self._numbered(1):
            if (claim := partners.get(port)) and claim not in refuted and self._is_open(claim, number):
                self.claims.append(claim)
                number = theirs[claim.before]
            ours[port] = number
            for name, result in self._returned.get(port, ()):
                if theirs[result] != ours[port]:
                    self.claims.append(Claim(name, result, port, is_output=True))
                    if self.graphs[1].nodes[port.node].op != INPUT:
                        ours[port] = theirs[result]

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


def _by_name(before: Graph, after: Graph) -> dict[OutPort, Claim]:
    """The inner values that have the same name. None at all if so few do that it may be chance."""
    ends = {*before.input_names, *before.output_names}
    named = {name: port for name, port in after.names.items() if name not in ends}
    shared = {port: Claim(name, before.names[name], port) for name, port in named.items() if name in before.names}
    computed = [port in shared for port in named.values() if after.nodes[port.node].op != CONSTANT]
    return shared if sum(computed) * 10 >= len(computed) else {}


def _by_weights(before: Graph, after: Graph) -> dict[OutPort, Claim]:
    """The results of the one node on either side that applies an operator to a given weight."""
    theirs, ours = map(_weighted, (before, after))
    pairs = ((theirs.get(mark), port) for mark, port in ours.items())
    return {
        b: Claim(before.nodes[a.node].label(), a, b)
        for a, b in pairs
        if a and b and not contradicts(before.fact(a), after.fact(b))
    }


def _weighted(graph: Graph) -> dict[Hashable, OutPort | None]:
    found: dict[Hashable, OutPort | None] = {}
    for key, node in graph.operations():
        weights = tuple(fact and fact.value for fact in graph.operand_facts(node.inputs))
        if any(each and each.dtype.is_float and each.size > 1 for each in weights):
            found[node.op, weights] = None if (node.op, weights) in found else OutPort(key)
    return found


def _identity(graph: Graph, node: Node) -> Hashable:
    if node.op in (INPUT, CONSTANT):
        return node.name if node.op == INPUT else node.facts[0].value
    # Each model may define a function of its own under one name.
    return node.op, node.attrs, len(node.facts), "::" in node.op and graph.header.notes.get(FUNCTIONS)
