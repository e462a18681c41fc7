"""Whether the difference in one output is within what rounding alone has been seen to do to it."""

from collections.abc import Iterator

import numpy as np

from fir.ir import Array
from fir.verify.closeness import difference, farther_than, is_float, peak, tiny, tolerance, unequal, widened
from fir.verify.runtime import Data

CLOSE = 1e-3  # relative to an output's peak; a model that makes more than this out of rounding is chaotic
_MARGIN = 8  # how many times the scatter that was seen still counts as rounding


class Output:
    """One output of both graphs, and how far it has been seen to scatter in the first.

    If the graph `is_deep`, an error may show in any element. With `only_finite`, what overflows in it may be anything.
    """

    def __init__(self, name: str, want: Data, got: Data, *, is_deep: bool, only_finite: bool) -> None:
        self.name, self.want, self.got = name, want, got
        self.is_deep, self.only_finite = is_deep, only_finite
        self.scatter: list[Array] = [np.zeros((), np.float32)] * len(_arrays(want))
        self.changed_shape = False  # in a shaken run of a deep graph, where a rounded number decides a size

    def is_identical(self) -> bool:
        return _is_shaped_like(self.want, self.got) and not any(unequal(a, b).any() for a, b in self._pairs())

    def observe(self, shaken: Data) -> None:
        """Takes in what the first graph gave when it rounded differently."""
        if not _is_shaped_like(self.want, shaken):
            self.changed_shape |= self.is_deep
            return
        for index, (a, b) in enumerate(zip(_arrays(self.want), _arrays(shaken), strict=True)):
            moved = _distance(a, b)
            if self.is_deep:
                moved = np.where(np.isfinite(moved), moved.max(initial=0, where=np.isfinite(moved)), moved)
            self.scatter[index] = np.maximum(self.scatter[index], moved)

    def unexplained(self) -> str | None:
        """What differs by more than the scatter so far."""
        if self.changed_shape and not _is_shaped_like(self.want, self.got):
            return None
        scatters = iter(self.scatter)
        return difference(self.want, self.got, lambda a, b: self._beyond(next(scatters), a, b))

    def is_chaotic(self) -> bool:
        pairs = zip(_arrays(self.want), self.scatter, strict=True)
        scatters = any(is_float(a) and peak(scatter) > CLOSE * peak(a) for a, scatter in pairs)
        return self.changed_shape or (scatters and _is_shaped_like(self.want, self.got))

    def gap(self) -> float:
        """The largest difference, relative to the peak."""
        if not _is_shaped_like(self.want, self.got):
            return 1.0
        return max(peak(_distance(a, b)) / ((is_float(a) and peak(a)) or 1.0) for a, b in self._pairs())

    def _beyond(self, scatter: Array, a: Array, b: Array) -> Array:
        if not _can_round(a):
            return np.asarray(unequal(a, b) & (scatter == 0))
        sizes = np.abs(widened(a))
        scale = peak(a) if self.is_deep else _typical(sizes)
        allowed = tolerance(a.real.dtype) * (sizes + scale) + _MARGIN * scatter
        if np.isfinite(allowed).all() and (np.abs(widened(a) - widened(b)) <= allowed).all():
            return np.asarray(False)
        # Whether an overflow ends as an infinity or a NaN depends on the order of a sum.
        also_overflows = ~np.isfinite(b) & (np.isnan(a) | np.isnan(b))
        excused = np.isinf(scatter) | (~np.isfinite(a) & (self.only_finite | also_overflows))
        return np.asarray(farther_than(a, b, allowed + tiny(a.dtype)) & ~excused)

    def _pairs(self) -> Iterator[tuple[Array, Array]]:
        return zip(_arrays(self.want), _arrays(self.got), strict=True)


def _arrays(data: Data) -> list[Array]:
    if isinstance(data, list | dict):
        return [each for item in (data.values() if isinstance(data, dict) else data) for each in _arrays(item)]
    return [] if data is None else [np.asarray(data)]


def _is_shaped_like(a: Data, b: Data) -> bool:
    return difference(a, b, lambda *_: np.asarray(False)) is None


def _can_round(array: Array) -> bool:
    return is_float(array) or array.dtype.kind == "c"


def _distance(a: Array, b: Array) -> Array:
    """Per element: infinite if just one of two floats is finite, and 1 for other elements that differ."""
    if not _can_round(a):
        return unequal(a, b).astype(np.float32)
    with np.errstate(all="ignore"):
        return np.where(unequal(a, b), np.nan_to_num(np.abs(widened(a) - widened(b)), nan=np.inf, posinf=np.inf), 0)


def _typical(sizes: Array) -> float:
    """The median magnitude. Unlike the peak, a few huge elements, as in a mask, do not let it hide the rest."""
    sample = sizes.ravel()[:: sizes.size // 4096 | 1]
    sample = np.sort(sample[np.isfinite(sample) & (sample > 0)])
    return float(sample[(len(sample) - 1) // 2]) if len(sample) else 0.0
