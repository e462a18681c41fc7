"""Whether two results agree: bit for bit, or up to rounding. Each check returns what differs, or None."""

from collections.abc import Callable
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from fir.ir import Array, DType
from fir.verify.runtime import Data

Wrong: TypeAlias = Callable[[Array, Array], Array]  # marks the elements that disagree

_finfo: Callable[..., Any] = ml_dtypes.finfo  # numpy's, for the narrow floats too

ULPS = 256  # how many units in the last place count as rounding in float32 and float64
_NARROW_ULPS = 8  # and in the narrower floats, where so many would leave no digit


def exact_difference(want: Data, got: Data) -> str | None:
    """How two results differ in type, shape or any bit. Any NaN equals any NaN; 0.0 and -0.0 differ."""
    return difference(want, got, unequal)


def rounding_difference(want: Data, got: Data, *, slack: float | Array = 0.0, overflow: bool = False) -> str | None:
    """How two results differ by more than rounding, which is measured against the largest finite value of `want`.

    `slack` is allowed on top, for a result that is small because large terms cancel. With `overflow`, an element that
    is NaN or infinite in `want` may be anything. All but floats must be equal.
    """

    def wrong(a: Array, b: Array) -> Array:
        if not is_float(a):
            return unequal(a, b)
        allowed = tolerance(a.dtype) * peak(a) + tiny(a.dtype) + slack
        return farther_than(a, b, allowed) & (np.isfinite(a) | (not overflow))

    return difference(want, got, wrong)


def difference(want: Data, got: Data, wrong: Wrong) -> str | None:
    """How two results differ in structure, or in the elements that `wrong` marks."""
    if _kind(want) != _kind(got):
        return f"{_kind(want)} became {_kind(got)}"
    if isinstance(want, list | tuple | dict):
        keys: Any = want if isinstance(want, dict) else range(len(want))
        found = ((key, difference(want[key], got[key], wrong)) for key in keys)
        return next((f"item {key!r}: {text}" for key, text in found if text), None)
    if want is None:
        return None
    a, b = np.asarray(want), np.asarray(got)
    with np.errstate(all="ignore"):
        if not (marked := np.asarray(wrong(a, b))).any():
            return None
        gaps = np.nan_to_num(np.abs(widened(a) - widened(b)), nan=np.inf) if is_float(a) else marked
        worst = tuple(map(int, np.unravel_index(np.where(marked, gaps, -1).argmax(), a.shape)))
    where = f"{marked.sum()} of {a.size} elements differ; at {list(worst)}, " if a.ndim else ""
    return f"{where}{a[worst]!s} became {b[worst]!s}"


def unequal(a: Array, b: Array) -> Array:
    """Marks the elements whose bits differ, other than two NaNs."""
    if a.dtype.kind == "c":
        return np.asarray(unequal(a.real, b.real) | unequal(a.imag, b.imag))
    if not is_float(a):
        return np.asarray(a.astype(object) != b.astype(object) if a.dtype.kind in "OSU" else a != b)
    bits = f"u{a.itemsize}"
    return np.asarray((a.view(bits) != b.view(bits)) & ~(np.isnan(a) & np.isnan(b)))


def farther_than(a: Array, b: Array, allowed: float | Array) -> Array:
    """Marks the floats that lie farther apart than allowed. An infinity or a NaN is near only to itself."""
    a, b = widened(a), widened(b)
    near = (np.abs(a - b) <= allowed) & np.isfinite(a) & np.isfinite(b)
    return np.asarray(~(near | (a == b) | (np.isnan(a) & np.isnan(b))))


def tolerance(dtype: np.dtype[Any]) -> float:
    """The relative error that counts as rounding in a float type."""
    return float(_finfo(dtype).eps) * {1: 1, 2: _NARROW_ULPS}.get(dtype.itemsize, ULPS)


def tiny(dtype: np.dtype[Any]) -> float:
    """The smallest normal number of a float type. Below it, a runtime may flush to zero."""
    return float(_finfo(dtype).tiny)


def peak(array: Array) -> float:
    """The largest finite magnitude."""
    values = np.abs(widened(array))
    return float(values.max(initial=0.0, where=np.isfinite(values)))


def is_float(data: Data) -> bool:
    return isinstance(data, np.ndarray | np.generic) and DType.of(data.dtype).is_float


def widened(array: Array) -> Array:
    """Floats in a type that numpy computes with."""
    return array if array.itemsize >= 4 else array.astype(np.float32)


def _kind(data: Data) -> str:
    if data is None:
        return "an empty optional"
    if isinstance(data, dict):
        return f"a map with the keys {sorted(data)}"
    if isinstance(data, list | tuple):
        return f"a sequence of {len(data)}"
    return f"{DType.of(np.asarray(data).dtype)}{list(np.shape(data))}"
