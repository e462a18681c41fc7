"""Operators that change the shape or the order of a tensor's elements, and those that tell its shape."""

import math
from typing import Any

import numpy as np

from fir.ir import Array, Dim, DType, Fact, Poly, Shape, dims, tensor_fact
from fir.ops.definition import (
    Operator,
    broadcast_shapes,
    demand,
    elements,
    front,
    fronts,
    operator,
    replaced,
    same_size,
)


def _same(x: Array) -> Array:
    return x


def _relabelling(evaluate: Any) -> dict[str, Any]:
    return {"evaluate": evaluate, "total": True, "moves": 1, "reshapes": True}


identity = Operator("Identity", lambda x: x, **_relabelling(_same))


def _reshape(x: Array, target: Array, *, allowzero: int) -> Array:
    return x.reshape(
        [x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(target.tolist())]
    )


@operator("Reshape", **_relabelling(_reshape))
def reshape(x: Fact, target: Fact, *, allowzero: int) -> Fact:
    if (asked := elements(target)) is None:
        return Fact(x.dtype)
    sizes: list[Dim | None] = []
    for axis, size in enumerate(asked):
        if size == 0 and not allowzero:
            size = None if x.shape is None else x.shape[axis]
        elif isinstance(size, Poly) and not (dims.less_equal(0, size) or size in (x.shape or ())):
            size = None  # it could turn out to be -1
        sizes.append(dims.as_size(size) if isinstance(size, Poly) and dims.is_data(size) else size)
    known = [size for size in sizes if size is not None and size != -1]
    demand(all(dims.high(size) >= 0 for size in known) and asked.count(-1) <= 1, f"{list(asked)} is not a shape")
    if x.shape is not None:
        total, rest = dims.product(x.shape), dims.product(known)
        if len(known) == len(sizes):
            demand(dims.equal(total, rest) is not False, f"{list(x.shape)} cannot be reshaped to {sizes}")
        elif -1 in sizes and len(known) == len(sizes) - 1:
            fits = rest != 0 and not (isinstance(total, int) and isinstance(rest, int) and total % rest)
            demand(fits, f"{list(x.shape)} cannot be reshaped to {sizes}")
            sizes[sizes.index(-1)] = dims.floordiv(total, rest)
    return tensor_fact(x.dtype, (None if size == -1 else size for size in sizes))


def _flatten(x: Array, *, axis: int) -> Array:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Flatten", **_relabelling(_flatten))
def flatten(x: Fact, *, axis: int) -> Fact:
    if x.shape is None:
        return tensor_fact(x.dtype, (None if axis else 1, None))
    demand(abs(axis) <= len(x.shape), f"axis {axis} is out of range for rank {len(x.shape)}")
    return Fact(x.dtype, (dims.product(x.shape[:axis]), dims.product(x.shape[axis:])))


def _squeeze(x: Array, axes: Array | None = None) -> Array:
    return x.squeeze(None if axes is None or not axes.size else tuple(axes.ravel().tolist()))


@operator("Squeeze", **_relabelling(_squeeze))
def squeeze(x: Fact, axes: Fact | None = None) -> Fact:
    if x.shape is None or (axes is not None and not axes.ints):  # runtimes disagree on empty axes
        return Fact(x.dtype)
    if axes is None:
        ones = [dims.equal(size, 1) for size in x.shape]
        return Fact(x.dtype, None if None in ones else tuple(size for size in x.shape if size != 1))
    gone = fronts(axes.ints or (), len(x.shape))
    for axis in gone:
        same_size(x.shape[axis], 1)
    return Fact(x.dtype, tuple(size for axis, size in enumerate(x.shape) if axis not in gone))


def _unsqueeze(x: Array, axes: Array) -> Array:
    return np.expand_dims(x, tuple(axes.ravel().tolist()))


@operator("Unsqueeze", **_relabelling(_unsqueeze))
def unsqueeze(x: Fact, axes: Fact) -> Fact:
    if x.shape is None or (added := elements(axes)) is None:
        return Fact(x.dtype)
    rank, old = len(x.shape) + len(added), iter(x.shape)
    if axes.ints is None:
        return tensor_fact(x.dtype, (None,) * rank)
    new = set(fronts(axes.ints, rank))
    demand(len(new) == len(added), "an axis is given twice")
    return Fact(x.dtype, tuple(1 if axis in new else next(old) for axis in range(rank)))


def _transpose(x: Array, *, perm: tuple[int, ...] | None = None) -> Array:
    return x.transpose(perm)


@operator("Transpose", evaluate=_transpose, total=True, moves=1)
def transpose(x: Fact, *, perm: tuple[int, ...] | None = None) -> Fact:
    if x.shape is None:
        return tensor_fact(x.dtype, None if perm is None else (None,) * len(perm))
    demand(perm is None or sorted(perm) == list(range(len(x.shape))), f"{perm} does not permute {len(x.shape)} axes")
    return Fact(x.dtype, x.shape[::-1] if perm is None else tuple(x.shape[axis] for axis in perm))


def _expand(x: Array, target: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(target.ravel().tolist())))


@operator("Expand", evaluate=_expand, total=True, moves=1)
def expand(x: Fact, target: Fact) -> Fact:
    if x.shape is None or (asked := elements(target)) is None:
        return Fact(x.dtype)
    demand(not any(isinstance(size, int) and size < 0 for size in asked), f"{list(asked)} is not a shape")
    shape = broadcast_shapes(x.shape, tuple(1 if size is None else dims.as_size(size) for size in asked)) or ()
    unsure = {axis + len(shape) - len(asked) for axis, size in enumerate(asked) if size is None}
    return tensor_fact(
        x.dtype, (None if i in unsure and dims.equal(n, 1) is not False else n for i, n in enumerate(shape))
    )


def _tile(x: Array, repeats: Array) -> Array:
    return np.tile(x, repeats.tolist())


@operator("Tile", evaluate=_tile, total=True, moves=1)
def tile(x: Fact, repeats: Fact) -> Fact:
    counts = elements(repeats)
    if x.shape is None or counts is None:
        return tensor_fact(x.dtype, None if (known := counts or x.shape) is None else (None,) * len(known))
    demand(not any(isinstance(count, int) and count < 0 for count in counts), "a repeat count is negative")
    return tensor_fact(
        x.dtype, (None if n is None else size * dims.as_size(n) for size, n in zip(x.shape, counts, strict=True))
    )


def _concat(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


@operator("Concat", evaluate=_concat, total=True, moves=-1)
def concat(*parts: Fact, axis: int) -> Fact:
    dtype, shapes = max(part.dtype for part in parts), [part.shape for part in parts if part.shape is not None]
    if not shapes:
        return Fact(dtype)
    axis = front(axis, len(shapes[0]))
    columns = list(zip(*shapes, strict=True))
    length = _sum(columns[axis]) if len(shapes) == len(parts) else None
    return tensor_fact(
        dtype, (length if i == axis else same_size(*dict.fromkeys(sizes)) for i, sizes in enumerate(columns))
    )


def _sum(sizes: Shape) -> Dim | None:
    """Gives up early on many different symbols, whose sum would take quadratic time and be discarded."""
    return sum(sizes) if len({size for size in sizes if isinstance(size, Poly)}) <= dims.LARGEST_EXPRESSION else None


def _split(x: Array, sizes: Array | None = None, *, axis: int, outputs: int) -> list[Array]:
    cuts = np.arange(1, outputs) * -(-x.shape[axis] // outputs) if sizes is None else np.cumsum(sizes[:-1])
    return np.split(x, cuts, axis)


@operator("Split", evaluate=_split, moves=1, counts_outputs=True)
def split(x: Fact, sizes: Fact | None = None, *, axis: int, outputs: int) -> list[Fact]:
    if x.shape is None:
        return [Fact(x.dtype)] * outputs
    axis = front(axis, len(x.shape))
    if sizes is None:
        part = dims.ceildiv(x.shape[axis], outputs)
        lengths: list[Dim | None] = [*[part] * (outputs - 1), dims.as_size(x.shape[axis] - part * (outputs - 1))]
    else:
        lengths = [None if size is None else dims.as_size(size) for size in elements(sizes) or (None,) * outputs]
        demand(len(lengths) == outputs, f"{len(lengths)} sizes are given for {outputs} outputs")
        if sizes.ints:
            demand(min(sizes.ints) >= 0, "a size is negative")
            same_size(x.shape[axis], sum(sizes.ints))
    return [tensor_fact(x.dtype, replaced(x.shape, axis, length)) for length in lengths]


@operator("Shape")
def shape(x: Fact, *, start: int, end: int | None = None) -> Fact:
    if x.shape is None:
        return tensor_fact(DType.INT64, (None,))
    sizes = x.shape[start:end]
    return Fact(DType.INT64, (len(sizes),)).holding(sizes)


@operator("Size")
def size(x: Fact) -> Fact:
    return Fact(DType.INT64, ()).holding([None if x.shape is None else dims.product(x.shape)])
