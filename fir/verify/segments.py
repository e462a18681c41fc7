"""Compares two graphs piece by piece. Both sides of a piece get the same inputs, so rounding errors do not pile up."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from fir.ir import Array, Graph, OutPort
from fir.verify.alignment import Alignment, Claim, Segment
from fir.verify.cutting import record
from fir.verify.flow import MOVES, decide_sizes
from fir.verify.pair import Demand, Mismatch, Pair, Runner
from fir.verify.randomness import is_random
from fir.verify.runtime import CANNOT_RUN, Data, Feed

_ROUNDS = 6  # how many names down a difference is followed, to see whether the graphs meet again
_MOST_RECORDED = 1 << 30  # bytes; further feeds are left to the comparison of the outputs

# Functions of each element, so that values which are equal in the model stay so.
_EXTREMES: dict[str, Callable[[Array], Array]] = {
    "zeros": np.zeros_like,
    "tiny values": lambda x: x * (1e-6 if x.itemsize > 2 else 1e-1),
    "large values": lambda x: x * (-30 if x.itemsize > 2 else -1),
}


class Segments:
    """After `run`: `fault` is a difference for certain; `doubt` is one that never heals, yet may not matter."""

    def __init__(self, before: Graph, after: Graph, feeds: Sequence[Feed], demand: Demand) -> None:
        self.graphs, self.feeds, self.demand = (before, after), feeds, demand
        self.fault: Mismatch | None = None
        self.doubt: Mismatch | None = None
        self.agreeing: dict[Claim, object] = {}  # each with the nodes that its segment had
        self.dropped: dict[Claim, Mismatch | None] = {}  # each with the mismatch that it goes back to, if it was tested

    def run(self) -> "Segments":
        """A name that stands for two different values is no fault yet: the pieces below it are cut further up."""
        for _ in range(_ROUNDS):
            alignment = Alignment(*self.graphs, self.dropped)
            segments = {claim: alignment.segment(claim) for claim in alignment.claims}
            failed = self._failures(segments)
            # If a difference was followed until the pieces got too large, it has not healed either.
            self.doubt = next(filter(None, failed.values()), None) or (self.doubt if failed else None)
            if not (inner := {claim: found for claim, found in failed.items() if not claim.is_output}):
                self.fault = next(filter(None, failed.values()), None) or self._stress(alignment, segments)
                break
            self.dropped.update(inner)
        return self

    def _failures(self, segments: dict[Claim, Segment | None]) -> dict[Claim, Mismatch | None]:
        """The claims that are refuted on the first graph's own values, or that cannot be tested."""
        untested = {claim: s for claim, s in segments.items() if not s or self.agreeing.get(claim) != s.nodes}
        records = list(self._records(filter(None, untested.values()), self.feeds))
        failed: dict[Claim, Mismatch | None] = {}
        unsound: set[OutPort] = set()
        for claim, segment in untested.items():
            self.agreeing.pop(claim, None)
            if segment is None:
                failed[claim] = None
            elif not unsound.isdisjoint(segment.cones[1].leaves):
                continue
            elif not (results := self._results(segment, [_feed(segment, values) for values in records])):
                failed[claim] = None
            elif found := results[-1]:
                failed[claim] = self._origin(segment) or found._replace(tensor=claim.name)
            else:
                self.agreeing[claim] = segment.nodes
            if claim in failed and not claim.is_output:
                unsound.add(claim.after)
        return failed

    def _stress(self, alignment: Alignment, segments: dict[Claim, Segment | None]) -> Mismatch | None:
        """Tries extreme values where the graph could hold any, which the model's inputs may hardly ever bring about."""
        opened = {
            claim: found
            for claim, segment in segments.items()
            if segment and _computes(segment) and (found := alignment.open_segment(claim)) and _can_vary(*found)
        }
        for values in self._records((segment for segment, _ in opened.values()), self.feeds[:1]):
            for claim, (segment, free) in opened.items():
                usual = _feed(segment, values)
                with np.errstate(all="ignore"):
                    feeds = [
                        {**usual, **{name: np.asarray(change(usual[name]), usual[name].dtype) for name in free}}
                        for change in _EXTREMES.values()
                    ]
                if (results := self._results(segment, feeds)) and (found := results[-1]):
                    kind = next(label for label, feed in zip(_EXTREMES, feeds, strict=True) if feed is found.feed)
                    ports = [segment.inputs[name] for name in free]
                    where = ", ".join(repr(self.graphs[0].nodes[key].label(index)) for key, index in ports)
                    return found._replace(tensor=claim.name, reason=f"with {kind} in {where}, {found.reason}")
        return None

    def _records(self, segments: Iterable[Segment], feeds: Sequence[Feed]) -> Iterator[dict[OutPort, Data]]:
        """For each feed, the values that the first graph has at the segments' inputs."""
        ports = [port for segment in segments for port in segment.inputs.values()]
        run, size, is_stateful = None, 0, is_random(self.graphs[0])
        for feed in feeds if ports else feeds[:1]:
            try:
                run = record(self.graphs[0], ports) if run is None or is_stateful else run
                values = run(feed)
            except CANNOT_RUN:
                continue
            yield values
            if (size := size + sum(data.nbytes for data in values.values())) > _MOST_RECORDED:
                return

    def _results(self, segment: Segment, feeds: list[Feed]) -> list[Mismatch | None]:
        """One for each feed that the first side runs on, as far as the first mismatch."""
        pair = Pair(Runner(segment.graphs[0]), Runner(segment.graphs[1]), self.demand)
        results: list[Mismatch | None] = []
        for feed in feeds if segment.inputs else feeds[:1]:
            with suppress(*CANNOT_RUN):
                results.append(pair.mismatch(feed, pair.before(feed)))
                if results[-1]:
                    break
        return results

    def _origin(self, segment: Segment) -> Mismatch | None:
        inside = segment.cones[1].inside
        return next((found for claim, found in self.dropped.items() if found and claim.after.node in inside), None)


def _feed(segment: Segment, values: dict[OutPort, Data]) -> Feed:
    return {name: values[port] for name, port in segment.inputs.items()}


def _computes(segment: Segment) -> bool:
    return any(
        node.op not in MOVES and any(fact and fact.dtype.is_float for fact in graph.operand_facts(node.inputs))
        for graph in segment.graphs
        for _, node in graph.operations()
    )


def _can_vary(segment: Segment, free: list[str]) -> bool:
    """Whether other numbers in these inputs still fit the sizes of the rest."""
    return bool(free) and not any(decide_sizes(g, {g.port(name).node for name in free}) for g in segment.graphs)
