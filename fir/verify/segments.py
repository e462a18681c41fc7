"""Compares two graphs piece by piece. Both sides of a piece get the same inputs, so rounding errors do not pile up."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from fir.ir import Array, Graph, OutPort
from fir.verify.alignment import Alignment, Claim, Segment
from fir.verify.cutting import record
from fir.verify.flow import MOVES, decide_sizes
from fir.verify.pair import CANNOT_RUN, Mismatch, Pair, Runner
from fir.verify.randomness import is_random
from fir.verify.runtime import Data, Feed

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

    def __init__(self, before: Graph, after: Graph, feeds: Sequence[Feed], *, finite: bool = False) -> None:
        self.graphs, self.feeds, self.finite = (before, after), feeds, finite
        self.fault: Mismatch | None = None
        self.doubt: Mismatch | None = None
        self.agreeing: set[Claim] = set()
        self.refuted: dict[Claim, Mismatch] = {}  # each with the mismatch that it goes back to
        self._seen: set[tuple[Claim, frozenset[int], frozenset[int]]] = set()

    def run(self) -> "Segments":
        """A name that stands for two different values is no fault yet: the pieces below it are cut further up."""
        for _ in range(_ROUNDS):
            failed = self._round(Alignment(*self.graphs, self.refuted))
            self.fault = self.fault or next((found for claim, found in failed.items() if claim.is_output), None)
            self.doubt = next(iter(failed.values()), None)
            if self.fault or not failed:
                break
            self.refuted.update(failed)
        return self

    def _round(self, alignment: Alignment) -> dict[Claim, Mismatch]:
        plan = []
        for claim in alignment.claims:
            if (segment := alignment.segment(claim)) and _key(claim, segment) not in self._seen:
                plan.append((claim, segment, alignment.open_segment(claim) if _computes(segment) else None))
        pieces = [piece for _, segment, opened in plan for piece in (segment, *(opened or ())[:1])]
        records = self._records(port for piece in pieces for port in piece.inputs.values())
        failed: dict[Claim, Mismatch] = {}
        unsound: set[OutPort] = set()  # the values of the second graph whose claim has just failed
        for claim, segment, opened in plan:
            if any(port in unsound for port in segment.cones[1].leaves):
                continue
            if found := self._first_mismatch(segment, [_feed(segment, values) for values in records]):
                failed[claim] = self._origin(segment) or found._replace(tensor=claim.name)
                unsound.add(claim.after)
                self.agreeing.discard(claim)
                continue
            self._seen.add(_key(claim, segment))
            self.agreeing.add(claim)
            if opened and records and not failed and (found := self._stressed(*opened, records[0])):
                self.fault = found._replace(tensor=claim.name)
                break
        return failed

    def _records(self, ports: Iterable[OutPort]) -> list[dict[OutPort, Data]]:
        wanted, records, size = list(ports), [], 0
        run = None
        for feed in self.feeds:
            with suppress(*CANNOT_RUN):
                run = run if run and not is_random(self.graphs[0]) else record(self.graphs[0], wanted)
                records.append(run(feed))
                size += sum(getattr(data, "nbytes", 0) for data in records[-1].values())
            if size > _MOST_RECORDED or not wanted:
                break
        return records

    def _pair(self, segment: Segment) -> Pair:
        return Pair(*map(Runner, segment.graphs), finite=self.finite)

    def _first_mismatch(self, segment: Segment, feeds: list[Feed]) -> Mismatch | None:
        pair = self._pair(segment)
        for feed in feeds if segment.inputs else feeds[:1]:
            with suppress(*CANNOT_RUN):
                if found := pair.mismatch(feed, pair.before(feed)):
                    return found
        return None

    def _stressed(self, segment: Segment, free: list[str], values: dict[OutPort, Data]) -> Mismatch | None:
        """Tries extreme values where the graph could hold any, which the model's inputs may hardly ever bring about."""
        if not free or any(decide_sizes(graph, {graph.port(name).node for name in free}) for graph in segment.graphs):
            return None
        pair, usual = self._pair(segment), _feed(segment, values)
        for label, change in _EXTREMES.items():
            with suppress(*CANNOT_RUN), np.errstate(all="ignore"):
                feed = {**usual, **{name: np.asarray(change(usual[name]), usual[name].dtype) for name in free}}
                if found := pair.mismatch(feed, pair.before(feed)):
                    names = (
                        self.graphs[0].nodes[port.node].label(port.index)
                        for port in map(segment.inputs.__getitem__, free)
                    )
                    return found._replace(reason=f"with {label} in {', '.join(map(repr, names))}, {found.reason}")
        return None

    def _origin(self, segment: Segment) -> Mismatch | None:
        inside = segment.cones[1].inside
        return next((found for claim, found in self.refuted.items() if claim.after.node in inside), None)


def _key(claim: Claim, segment: Segment) -> tuple[Claim, frozenset[int], frozenset[int]]:
    return claim, segment.cones[0].inside, segment.cones[1].inside


def _feed(segment: Segment, values: dict[OutPort, Data]) -> Feed:
    return {name: values[port] for name, port in segment.inputs.items()}


def _computes(segment: Segment) -> bool:
    return any(
        node.op not in MOVES and any(fact and fact.dtype.is_float for fact in graph.operand_facts(node.inputs))
        for graph in segment.graphs
        for _, node in graph.operations()
    )
