"""Operators that pick, place or pad elements."""

from typing import Any

import numpy as np

from fir.ir import Array, Dim, DType, Fact, dims, tensor_fact
from fir.ir.poly import memo
from fir.ops.definition import Operator, demand, elements, front, fronts, operator
from fir.ops.elementwise import like_input

_TO_THE_END = (2**31 - 1, 2**63 - 1)  # ONNX Runtime reads these as "to the end", even going backwards


@memo
def slice_range(size: Dim, start: Dim | None, end: Dim | None, step: int) -> tuple[Dim, Dim] | None:
    """The first index and the number of elements that a Slice takes from one axis, if they can be told."""
    if start is None or end is None or dims.is_data(start) or dims.is_data(end):
        return None
    if step > 0:
        first, stop = _clamped(start, size, 0, size), size if end in _TO_THE_END else _clamped(end, size, 0, size)
    elif end in _TO_THE_END:
        return None
    else:
        first, stop = _clamped(start, size, 0, size - 1), _clamped(end, size, -1, size - 1)
    return None if first is None or stop is None else (first, dims.as_size(dims.ceildiv(stop - first, step)))


def _clamped(index: Dim, size: Dim, least: int, most: Dim) -> Dim | None:
    if dims.less_equal(0, index):
        return dims.minimum(index, most)
    if least == 0 and dims.less_equal(index, -size):  # as in x[-n:] of n elements, even where n is 0
        return dims.minimum(0, most)
    return dims.minimum(dims.maximum(index + size, least), most) if dims.less(index, 0) else None


def _slice(x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None) -> Array | None:
    cuts = [slice(None)] * x.ndim
    for i, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        axis, step = i if axes is None else int(axes[i]), 1 if steps is None else int(steps[i])
        if (taken := slice_range(x.shape[axis], start, end, step)) is None:
            return None
        first, count = taken
        assert isinstance(first, int) and isinstance(count, int)
        stop = first + count * step
        cuts[axis] = slice(first, stop if stop >= 0 else None, step) if count else slice(0)
    return x[tuple(cuts)]


@operator("Slice", evaluate=_slice, total=True, moves=1)
def slice_(x: Fact, starts: Fact, ends: Fact, axes: Fact | None = None, steps: Fact | None = None) -> Fact:
    demand(all(each.rank in (None, 1) for each in (starts, ends, axes, steps) if each), "its bounds must be vectors")
    if x.shape is None:
        return Fact(x.dtype)
    begins = elements(starts)
    cut = axes.ints if axes else None if begins is None else range(len(begins))
    if cut is None:
        return tensor_fact(x.dtype, (None,) * len(x.shape))
    cut, unknown = fronts(cut, len(x.shape)), (None,) * len(cut)
    demand(len(set(cut)) == len(cut), "an axis is sliced twice")
    strides = (elements(steps) or unknown) if steps else (1,) * len(cut)
    sizes: list[Dim | None] = list(x.shape)
    for axis, start, end, step in zip(cut, begins or unknown, elements(ends) or unknown, strides, strict=True):
        demand(step != 0, "a step is 0")
        taken = slice_range(x.shape[axis], start, end, step) if isinstance(step, int) else None
        sizes[axis] = taken[1] if taken else None
    return tensor_fact(x.dtype, sizes)


def _gather(x: Array, indices: Array, *, axis: int) -> Any:
    return np.take(x, indices, axis)


@operator("Gather", evaluate=_gather, moves=1)
def gather(x: Fact, indices: Fact, *, axis: int) -> Fact:
    if x.shape is None or indices.shape is None:
        return Fact(x.dtype)
    axis = front(axis, len(x.shape))
    if isinstance(size := x.shape[axis], int):
        beyond = [index for index in indices.contents or () if isinstance(index, int) and not -size <= index < size]
        demand(not beyond, f"the indices {beyond} are out of range for size {size}")
    return Fact(x.dtype, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


@operator("SplitToSequence")
def split_to_sequence(x: Fact, split: Fact | None = None, *, axis: int, keepdims: int) -> Fact | None:
    """With a scalar `split`, ONNX ignores `keepdims` but ONNX Runtime does not, and torch's `unbind` counts on that."""
    if x.rank is not None:
        front(axis, x.rank)
    demand(not (split and split.rank == 0 and split.contents == (0,)), "its parts cannot have a size of 0")
    return None if keepdims or split is None or split.rank else Fact(container="sequence", element=Fact(x.dtype))


def _along(indices: Array, axis: int) -> tuple[Array, ...]:
    grid: list[Array] = list(np.indices(indices.shape, sparse=True))
    grid[axis] = indices
    return tuple(grid)


@operator("GatherElements", evaluate=lambda x, indices, *, axis: x[_along(indices, axis)], moves=1)
def gather_elements(x: Fact, indices: Fact, *, axis: int) -> Fact:
    return Fact(x.dtype, indices.shape)


def _gather_nd(x: Array, indices: Array, *, batch_dims: int) -> Any:
    return None if batch_dims else x[tuple(np.moveaxis(indices, -1, 0))]


@operator("GatherND", evaluate=_gather_nd, moves=1)
def gather_nd(x: Fact, indices: Fact, *, batch_dims: int) -> Fact:
    if x.shape is None or indices.shape is None or not isinstance(depth := indices.shape[-1], int):
        return Fact(x.dtype)
    return Fact(x.dtype, (*indices.shape[:-1], *x.shape[batch_dims + depth :]))


def _trilu(x: Array, k: Array | None = None, *, upper: int) -> Array:
    return (np.triu if upper else np.tril)(x, 0 if k is None else k.item())


def _scattered(x: Array, where: tuple[Array, ...], updates: Array, reduction: str) -> Array | None:
    places = np.arange(x.size).reshape(x.shape)[where]
    if reduction != "none" or len(np.unique(places)) < places.size:  # which of two writes wins is up to the runtime
        return None
    result: Array = x.copy()
    result[where] = updates
    return result


def _scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str) -> Array | None:
    return _scattered(x, tuple(np.moveaxis(indices, -1, 0)), updates, reduction)


def _scatter_elements(x: Array, indices: Array, updates: Array, *, axis: int, reduction: str) -> Array | None:
    return _scattered(x, _along(indices, axis), updates, reduction)


PLACING = [
    Operator("Trilu", like_input, _trilu),
    Operator("ScatterND", like_input, _scatter_nd),
    Operator("ScatterElements", like_input, _scatter_elements),
    *(Operator(name, like_input) for name in ("Scatter", "ReverseSequence")),
]


@operator("NonZero", evaluate=lambda x: np.array(np.nonzero(x)) if x.ndim else None, selects=True)
def non_zero(x: Fact) -> Fact:
    return tensor_fact(DType.INT64, (x.rank or None, None))


def _one_hot(indices: Array, depth: Array, values: Array, *, axis: int) -> Any:
    count = int(depth.item())
    if indices.dtype.kind == "f" and (indices != np.trunc(indices)).any():
        return None
    hot = np.where(indices < 0, indices + count, indices)[..., None] == np.arange(count)
    return np.moveaxis(np.where(hot, values[1], values[0]), -1, axis)


@operator("OneHot", evaluate=_one_hot)
def one_hot(indices: Fact, depth: Fact, values: Fact, *, axis: int) -> Fact:
    if indices.shape is None:
        return Fact(values.dtype)
    count = int(depth.value.array.item()) if depth.value else depth.contents[0] if depth.contents else None
    axis = front(axis, len(indices.shape) + 1)
    sizes = (*indices.shape[:axis], None if count is None else dims.as_size(count), *indices.shape[axis:])
    return tensor_fact(values.dtype, sizes)


def _pad(x: Array, pads: Array, fill: Array | None = None, axes: Array | None = None, *, mode: str) -> Array | None:
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[slice(None) if axes is None else axes] = pads.reshape(2, -1).T
    if mode != "constant" or (widths < 0).any() or not x.ndim:
        return None
    return np.pad(x, widths, constant_values=0 if fill is None else fill.reshape(()))


@operator("Pad", evaluate=_pad)
def pad(x: Fact, pads: Fact, fill: Fact | None = None, axes: Fact | None = None, *, mode: str) -> Fact:
    if x.shape is None:
        return Fact(x.dtype)
    padded, widths = axes.ints if axes else range(len(x.shape)), elements(pads)
    if padded is None or widths is None:
        return tensor_fact(x.dtype, (None,) * len(x.shape))
    sizes: list[Dim | None] = list(x.shape)
    demand(len(set(fronts(padded, len(sizes)))) == len(padded), "an axis is padded twice")
    for axis, before, after in zip(fronts(padded, len(sizes)), widths, widths[len(padded) :], strict=False):
        sizes[axis] = None if before is None or after is None else dims.as_size(x.shape[axis] + before + after)
    demand(len(widths) == 2 * len(padded), f"{len(widths)} pads are given for {len(padded)} axes")
    return tensor_fact(x.dtype, sizes)
