"""Two graphs with the same interface, and the judgement of whether they agree on a feed."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Literal, TypeAlias

from fir.ir import Graph
from fir.verify.closeness import (
    exact_difference,
)
from fir.verify.mismatch import Mismatch
from fir.verify.promise import is_outside_promise, is_refused_as_empty
from fir.verify.randomness import is_random
from fir.verify.runtime import CANNOT_RUN, Data, Feed, Runnable, Session
from fir.verify.scatter import Output
from fir.verify.shaking import shaken

# What has to agree: every bit; all values up to rounding; or just those that are finite in the first graph.
Demand: TypeAlias = Literal["bits", "values", "finite"]


_DEEP = 40  # beyond so many operations, one rounding error may show anywhere in a result
_SHAKES, _DEEP_SHAKES = 24, 6
_LOOP_SECONDS = 600.0
GUESS_SECONDS, CHEAP_GUESS_SECONDS = 30.0, 0.5  # for a Loop, on a feed that was made up


class Runner:
    """Runs a graph so that a feed always gives the same result. `source` is the same model as the user gave it."""

    def __init__(self, graph: Graph, source: Runnable | None = None) -> None:
        self.graph, self.is_random = graph, is_random(graph)
        self._source = graph if source is None or self.is_random else source
        self._session: Session | None = None

    def load(self) -> Session:
        self._session = self._session or Session(self._source)
        return self._session

    def __call__(self, feed: Feed, seconds: float = _LOOP_SECONDS) -> list[Data]:
        """A graph with a Loop gets only so many seconds: a made-up feed may never let it end."""
        session = self.load()
        if self.is_random:  # a session's generators go on from where they were
            self._session = None
        return session.run(feed, seconds=seconds if "Loop" in self.graph.op_counts else None)


class Pair:
    """Judges feed after feed. The two sides are whole models if `is_whole`, and otherwise pieces of them."""

    def __init__(self, before: Runner, after: Runner, demand: Demand, *, is_whole: bool = False) -> None:
        self.before, self.after, self.is_whole = before, after, is_whole
        self.exact, self.only_finite = demand == "bits", demand == "finite"
        self.is_deep = sum(before.graph.op_counts.values()) > _DEEP
        self.largest_gap = 0.0  # between whole models: of those put down to rounding, relative to the peak
        self.undecided: list[Feed] = []

    def mismatch(self, feed: Feed, want: list[Data], *, defer: bool = False) -> Mismatch | None:
        """How the second graph's outputs differ from `want`, which the first gave, by more than rounding.

        The scatter of a chaotic output has no bound that a few runs could find. With `defer`, such an output passes
        and the feed is put in `undecided`.
        """
        try:
            found = self._difference(feed, want, self.after(feed), defer)
        except CANNOT_RUN as error:
            if is_refused_as_empty(error, feed):
                return None
            found = None, f"the second model fails where the first runs: {error}"
        if found is None or is_outside_promise(self.before.graph, feed):
            return None
        return Mismatch(*found, self.before.graph, self.after.graph, feed, self.exact)

    def _difference(self, feed: Feed, want: list[Data], got: list[Data], defer: bool) -> tuple[str | None, str] | None:
        outputs = (
            Output(*each, is_deep=self.is_deep, only_finite=self.only_finite)
            for each in zip(self.before.graph.output_names, want, got, strict=True)
        )
        differing = [each for each in outputs if not each.is_identical()]
        if differing and self.exact:
            return differing[0].name, str(exact_difference(differing[0].want, differing[0].got))
        if wrong := self._beyond_rounding(differing, feed, defer):
            return wrong[0].name, str(wrong[0].unexplained())
        if self.is_whole:
            self.largest_gap = max([self.largest_gap, *(each.gap() for each in differing)])
        return None

    def _beyond_rounding(self, outputs: list[Output], feed: Feed, defer: bool) -> list[Output]:
        """The outputs whose difference no shaken run of the first graph explains."""
        suspects = [each for each in outputs if each.unexplained()]
        for result in self._shaken_runs(feed) if suspects else ():
            for each in suspects:
                each.observe(result[each.name])
            if defer and self.is_deep and any(each.is_chaotic() for each in suspects):
                if not self.undecided or self.undecided[-1] is not feed:
                    self.undecided.append(feed)
                suspects = [each for each in suspects if not each.is_chaotic()]
            if not (suspects := [each for each in suspects if each.unexplained()]):
                break
        return suspects

    def _shaken_runs(self, feed: Feed) -> Iterator[dict[str, Data]]:
        graph = self.before.graph
        for attempt in range(_DEEP_SHAKES if self.is_deep else _SHAKES):
            with suppress(*CANNOT_RUN):
                session = Session(shaken(graph, attempt)) if self.before.is_random else self._shaken
                yield dict(zip(graph.output_names, session.run(feed, seconds=_LOOP_SECONDS), strict=True))

    @cached_property
    def _shaken(self) -> Session:
        return Session(shaken(self.before.graph))
