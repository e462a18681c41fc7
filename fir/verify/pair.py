"""Two graphs with the same interface, and the judgement of whether they agree on a feed."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from fir.formats import save
from fir.ir import Array, Graph, ModelError
from fir.verify.closeness import (
    difference,
    exact_difference,
    farther_than,
    is_float,
    peak,
    tiny,
    tolerance,
    unequal,
    widened,
)
from fir.verify.promise import is_out_of_bounds, is_refused_as_empty
from fir.verify.randomness import is_random
from fir.verify.runtime import CANNOT_RUN, Data, Feed, Runnable, Session
from fir.verify.shaking import shaken

# What has to agree: every bit; all values up to rounding; or just those that are finite in the first graph.
Demand: TypeAlias = Literal["bits", "values", "finite"]


_DEEP = 40  # beyond so many operations, one rounding error may show anywhere in a result
_SHAKES, _DEEP_SHAKES = 24, 6
_MARGIN = 8  # how many times the scatter that was seen still counts as rounding
_LOOP_SECONDS = 600.0
GUESS_SECONDS, CHEAP_GUESS_SECONDS = 30.0, 0.5  # for a Loop, on a feed that was made up
CLOSE = 1e-3  # relative to an output's peak; a model that makes more than this out of rounding is chaotic


class Mismatch(NamedTuple):
    """Where two models differ, with two graphs and a feed on which it shows."""

    tensor: str | None  # the first that diverges; None if it is the interface, or the second model does not run
    reason: str
    before: Graph
    after: Graph
    feed: Feed
    exact: bool = False  # whether every bit had to agree

    def __str__(self) -> str:
        return self.reason if self.tensor is None else f"{self.tensor!r} is the first to diverge: {self.reason}"

    def save(self, folder: Path) -> None:
        """Writes `before.onnx`, `after.onnx` and `feed.npz`."""
        arrays = {name: np.asarray(data) for name, data in self.feed.items() if data is not None}
        arrays = {name: array.astype(str) if array.dtype == object else array for name, array in arrays.items()}
        try:
            folder.mkdir(exist_ok=True)
            np.savez(folder / "feed.npz", allow_pickle=False, **arrays)
        except OSError as error:
            raise ModelError(f"cannot write {folder}: {error.strerror}") from None
        save(self.before, folder / "before.onnx")
        save(self.after, folder / "after.onnx")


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
    def __init__(self, before: Runner, after: Runner, demand: Demand, *, is_whole: bool = False) -> None:
        self.is_whole = is_whole
        self.before, self.after, self.exact, self.finite = before, after, demand == "bits", demand == "finite"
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
        if found is None or is_out_of_bounds(self.before.graph, feed):
            return None
        return Mismatch(*found, self.before.graph, self.after.graph, feed, self.exact)

    def _difference(self, feed: Feed, want: list[Data], got: list[Data], defer: bool) -> tuple[str | None, str] | None:
        outputs = map(_Output, self.before.graph.output_names, want, got)
        differing = [each for each in outputs if not each.is_identical()]
        if differing and self.exact:
            return differing[0].name, str(exact_difference(differing[0].want, differing[0].got))
        open_ = [each for each in differing if each.unexplained(self.is_deep, self.finite)]
        for result in self._shaken_runs(feed) if open_ else ():
            for each in open_:
                each.observe(result[each.name], self.is_deep)
            if defer and self.is_deep and any(each.is_chaotic() for each in open_):
                self.undecided += [] if self.undecided and self.undecided[-1] is feed else [feed]
                open_ = [each for each in open_ if not each.is_chaotic()]
            if not (open_ := [each for each in open_ if each.unexplained(self.is_deep, self.finite)]):
                break
        if open_:
            return open_[0].name, str(open_[0].unexplained(self.is_deep, self.finite))
        if self.is_whole:
            self.largest_gap = max([self.largest_gap, *(each.gap() for each in differing)])
        return None

    def _shaken_runs(self, feed: Feed) -> Iterator[dict[str, Data]]:
        graph = self.before.graph
        for attempt in range(_DEEP_SHAKES if self.is_deep else _SHAKES):
            with suppress(*CANNOT_RUN):
                session = Session(shaken(graph, attempt)) if self.before.is_random else self._shaken
                yield dict(zip(graph.output_names, session.run(feed, seconds=_LOOP_SECONDS), strict=True))

    @cached_property
    def _shaken(self) -> Session:
        return Session(shaken(self.before.graph))


class _Output:
    """One output of both graphs, and how far it has been seen to scatter in the first."""

    def __init__(self, name: str, want: Data, got: Data) -> None:
        self.name, self.want, self.got = name, want, got
        self.scatter: list[Array] = [np.zeros((), np.float32)] * len(_arrays(want))
        self.changed_shape = False  # in a shaken run of a deep graph, where a rounded number decides a size

    def is_identical(self) -> bool:
        return _is_shaped_like(self.want, self.got) and not any(unequal(a, b).any() for a, b in self._pairs())

    def observe(self, shaken: Data, is_deep: bool) -> None:
        if not _is_shaped_like(self.want, shaken):
            self.changed_shape |= is_deep
            return
        for index, (a, b) in enumerate(zip(_arrays(self.want), _arrays(shaken), strict=True)):
            moved = _distance(a, b)
            if is_deep:
                moved = np.where(np.isfinite(moved), moved.max(initial=0, where=np.isfinite(moved)), moved)
            self.scatter[index] = np.maximum(self.scatter[index], moved)

    def unexplained(self, is_deep: bool, finite: bool) -> str | None:
        scatters = iter(self.scatter)

        def wrong(a: Array, b: Array) -> Array:
            scatter = next(scatters)
            if not is_float(a) and a.dtype.kind != "c":
                return np.asarray(unequal(a, b) & (scatter == 0))
            sizes = np.abs(widened(a))
            allowed = tolerance(a.real.dtype) * (sizes + (peak(a) if is_deep else _typical(sizes))) + _MARGIN * scatter
            if np.isfinite(allowed).all() and (np.abs(widened(a) - widened(b)) <= allowed).all():
                return np.asarray(False)
            # Whether an overflow ends as an infinity or a NaN depends on the order of a sum.
            excused = np.isinf(scatter) | (~np.isfinite(a) & (finite | (~np.isfinite(b) & (np.isnan(a) | np.isnan(b)))))
            return np.asarray(farther_than(a, b, allowed + tiny(a.dtype)) & ~excused)

        return None if self._is_resized() else difference(self.want, self.got, wrong)

    def is_chaotic(self) -> bool:
        pairs = zip(_arrays(self.want), self.scatter, strict=True)
        scatters = any(is_float(a) and peak(scatter) > CLOSE * peak(a) for a, scatter in pairs)
        return self.changed_shape or (scatters and _is_shaped_like(self.want, self.got))

    def gap(self) -> float:
        if not _is_shaped_like(self.want, self.got):
            return 1.0
        return max(peak(_distance(a, b)) / (peak(a) or 1.0 if is_float(a) else 1.0) for a, b in self._pairs())

    def _is_resized(self) -> bool:
        return self.changed_shape and not _is_shaped_like(self.want, self.got)

    def _pairs(self) -> Iterator[tuple[Array, Array]]:
        return zip(_arrays(self.want), _arrays(self.got), strict=True)


def _arrays(data: Data) -> list[Array]:
    if isinstance(data, list | dict):
        return [each for item in (data.values() if isinstance(data, dict) else data) for each in _arrays(item)]
    return [] if data is None else [np.asarray(data)]


def _is_shaped_like(a: Data, b: Data) -> bool:
    return difference(a, b, lambda *_: np.asarray(False)) is None


def _distance(a: Array, b: Array) -> Array:
    """Per element: infinite if just one of two floats is finite, and 1 for other elements that differ."""
    if not is_float(a) and a.dtype.kind != "c":
        return unequal(a, b).astype(np.float32)
    with np.errstate(all="ignore"):
        return np.where(unequal(a, b), np.nan_to_num(np.abs(widened(a) - widened(b)), nan=np.inf, posinf=np.inf), 0)


def _typical(sizes: Array) -> float:
    """The median magnitude. Unlike the peak, a few huge elements, as in a mask, do not let it hide the rest."""
    sample = sizes.ravel()[:: sizes.size // 4096 | 1]
    sample = np.sort(sample[np.isfinite(sample) & (sample > 0)])
    return float(sample[(len(sample) - 1) // 2]) if len(sample) else 0.0
