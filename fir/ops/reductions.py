"""Operators that reduce axes away."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from fir.ir import Array, Dim, DType, Fact, dims, tensor_fact
from fir.ir.facts import Partial
from fir.ops.definition import Operator, elements, front, fronts, has_negative_zero, is_moderate, operator, replaced
from fir.ops.elementwise import like_input
from fir.ops.fallback import by_reference

RANK = "fir::Rank"  # only ever part of "all axes", which no opset needs spelled out
REDUCE_OPS = tuple(
    f"Reduce{name}" for name in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare")
)


@operator(RANK)
def rank(x: Fact) -> Fact:
    return Fact(DType.INT64, ()).holding([x.rank])


def _reduced(x: Fact, axes: Fact | None = None, *, keepdims: int, noop_with_empty_axes: int = 0) -> Fact:
    chosen = axes.ints if axes else ()
    if chosen == () and not noop_with_empty_axes:
        return Fact(x.dtype, () if not keepdims else None if x.shape is None else (1,) * len(x.shape))
    if x.shape is None or (chosen is None and not keepdims):
        return Fact(x.dtype)
    if chosen is None:
        return tensor_fact(x.dtype, (1 if size == 1 else None for size in x.shape))
    gone = fronts(chosen, len(x.shape))
    return Fact(x.dtype, tuple(1 if i in gone else size for i, size in enumerate(x.shape) if keepdims or i not in gone))


def _reduced_sizes(combine: Callable[[Dim, Dim], Dim], x: Fact, axes: Fact | None = None, **attrs: int) -> Fact:
    fact, sizes = _reduced(x, axes, **attrs), [size for size in x.contents or () if size is not None]
    whole = fact.size == 1 and x.value is None and sizes and len(sizes) == x.size and not any(map(dims.is_data, sizes))
    return fact.holding([reduce(combine, sizes)]) if whole else fact


def _evaluate(function: Any, x: Array, axes: Array | None = None, *, keepdims: int, noop_with_empty_axes: int) -> Any:
    chosen = () if axes is None else tuple(axes.ravel().tolist())
    if not x.size or (not chosen and noop_with_empty_axes):
        return None
    wide = x.astype(np.float64)
    result = function(wide, axis=chosen or None, keepdims=bool(keepdims))
    # Runtimes differ on NaN, on overflow and on the sign of a zero.
    if x.dtype.kind == "f":
        if function in (np.max, np.min):
            return result if np.isfinite(wide).all() and not has_negative_zero(wide) else None
        # A tiny term among large ones is only rounding, so just the largest and the result must be moderate.
        extremes = _partial_products(wide, chosen) if function is np.prod else np.abs(wide).max(chosen or None)
        return result if is_moderate(extremes, result) and not has_negative_zero(wide) else None
    if function is np.prod and not np.isfinite(_partial_products(wide, chosen)).all():
        return None
    limit = 2 if x.dtype.kind == "b" else min(2**53, np.iinfo(x.dtype).max)
    return (
        result if function not in (np.mean, _length) and max(np.abs(wide).sum(), np.abs(result).max()) < limit else None
    )


def _partial_products(x: Array, axes: tuple[int, ...]) -> Array:
    """How large, and how small without being 0, a product may get on its way, in whatever order."""
    sizes = np.where(x == 0, 1, np.abs(x))
    least = np.minimum(sizes, 1).prod(axes or None)
    return np.array([np.maximum(sizes, 1).prod(axes or None), np.maximum(least, np.finfo(x.dtype).tiny)])


def _length(x: Array, **how: Any) -> Any:
    return np.sqrt(np.square(x).sum(**how))


_EVALUATED = {
    "ReduceL2": _length,
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
}
_ON_SIZES: dict[str, Callable[[Dim, Dim], Dim]] = {
    "ReduceSum": lambda a, b: a + b,
    "ReduceProd": lambda a, b: a * b,
    "ReduceMax": dims.maximum,
    "ReduceMin": dims.minimum,
}
REDUCE = [
    Operator(
        name,
        partial(_reduced_sizes, _ON_SIZES[name]) if name in _ON_SIZES else _reduced,
        partial(_evaluate, _EVALUATED[name]) if name in _EVALUATED else None,
    )
    for name in REDUCE_OPS
]


def _index_of_extreme(x: Fact, *, axis: int, keepdims: int, **_: object) -> Fact:
    return Fact(DType.INT64, x.shape and replaced(x.shape, front(axis, len(x.shape)), *[1] * bool(keepdims)))


def _cumulative_sum(x: Array, axis: Array, *, exclusive: int, reverse: int) -> Array | None:
    along = axis.item()
    return None if exclusive or reverse or x.dtype == np.float16 else np.cumsum(x, along, x.dtype)


SCANNING = [
    *(Operator(name, _index_of_extreme, by_reference(name)) for name in ("ArgMax", "ArgMin")),
    Operator("CumSum", like_input, _cumulative_sum),
]


@operator("TopK")
def top_k(x: Fact, k: Fact, *, axis: int, **_: object) -> list[Fact]:
    (count,) = elements(k) or (None,)
    sizes: Partial | None = x.shape
    shape = sizes and replaced(sizes, front(axis, len(sizes)), None if count is None else dims.as_size(count))
    return [tensor_fact(x.dtype, shape), tensor_fact(DType.INT64, shape)]
