"""Compares two graphs piece by piece. Both sides of a piece get the same inputs, so rounding errors do not pile up."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from fir.ir import Array, Graph, OutPort
from fir.verify.alignment import Alignment, Claim, Segment
from fir.verify.cutting import record
from fir.verify.flow import MOVES, decide_sizes
from fir.verify.mismatch import Mismatch
from fir.verify.pair import Demand, Pair, Runner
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
        self.covers_all = False  # whether every piece on the way to the outputs was run, and agreed
        self.agreeing: dict[Claim, object] = {}  # each with the nodes that its segment had
        self.refuted: dict[Claim, Mismatch] = {}  # each with the mismatch that it goes back to

    def run(self) -> "Segments":
        """A name that stands for two different values is no fault yet: the pieces below it are cut further up."""
        for _ in range(_ROUNDS):
            alignment = Alignment(*self.graphs, self.refuted)
            segments = {claim: found for claim in alignment.claims if (found := alignment.segment(claim))}
            failed = self._failures(segments)
            # A difference that was followed until the pieces got too large has not healed either.
            lost = len(segments) < len(alignment.claims) and self._is_lost(alignment, segments)
            self.doubt = next(iter(failed.values()), self.doubt if lost else None)
            if not (inner := {claim: found for claim, found in failed.items() if not claim.is_output}):
                break
            self.refuted.update(inner)
        if failed and all(claim.is_output or claim in self.agreeing for claim in alignment.claims):
            self.fault = self.doubt
        elif not failed:
            self.covers_all = all(claim in self.agreeing for claim in alignment.claims)
            self.fault = self._stress(alignment, segments)
        return self

    def _failures(self, segments: dict[Claim, Segment]) -> dict[Claim, Mismatch]:
        """The claims that are refuted on the first graph's own values."""
        untested = {claim: each for claim, each in segments.items() if self.agreeing.get(claim) != each.nodes}
        records = list(self._records(untested.values(), self.feeds))
        failed: dict[Claim, Mismatch] = {}
        unsound: set[OutPort] = set()
        for claim, segment in untested.items():
            self.agreeing.pop(claim, None)
            if not unsound.isdisjoint(segment.cones[1].leaves):
                continue
            if (results := self._results(segment, [_feed(segment, values) for values in records])) and results[-1]:
                failed[claim] = self._origin(segment) or results[-1]._replace(tensor=claim.name)
                unsound.add(claim.after)
            elif results:
                self.agreeing[claim] = segment.nodes
        return failed

    def _is_lost(self, alignment: Alignment, segments: dict[Claim, Segment]) -> bool:
        """Whether a refuted claim leads straight to one that is too large to test."""
        after, kept = self.graphs[1], {claim.after.node for claim in segments}
        roots = [claim.after.node for claim in alignment.claims if claim not in segments]
        above = set(after.upstream(roots, after.nodes.keys() - kept)) if self.refuted else set()
        return any(claim.after.node in above for claim in self.refuted)

    def _stress(self, alignment: Alignment, segments: dict[Claim, Segment]) -> Mismatch | None:
        """Tries extreme values where the graph could hold any, which the model's inputs may hardly ever bring about."""
        opened = {
            claim: wider
            for claim, segment in segments.items()
            if claim in self.agreeing and _computes(segment)
            if (wider := alignment.open_segment(claim)) and _can_vary(*wider)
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
            if (size := size + sum(getattr(data, "nbytes", 0) for data in values.values())) > _MOST_RECORDED:
                return

    def _results(self, segment: Segment, feeds: Sequence[Feed]) -> list[Mismatch | None]:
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
        return next((found for claim, found in self.refuted.items() if claim.after.node in inside), None)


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
