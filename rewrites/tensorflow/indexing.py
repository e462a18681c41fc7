"""Operators that pick or place elements."""

from collections.abc import Sequence
from typing import NamedTuple

from fir.ir import DType, dims
from fir.ops import Value, constant, op
from rewrites.common.cuts import BEFORE_START, END
from rewrites.tensorflow.idioms import (
    Size,
    backwards,
    cast,
    elements_of,
    filled,
    int64,
    is_never_negative,
    number,
    vector,
)
from rewrites.tensorflow.lowering import axis_of, ints_of, lowering, rank_of, require

_LARGEST_INT32 = 2**31 - 1


class Stretch(NamedTuple):
    """`start:end:step` along an axis, as Python means it."""

    axis: int
    start: Size | None
    end: Size | None
    step: int = 1


@lowering("StridedSlice")
def lower_strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    """StridedSlice is a Slice, a Squeeze of the axes that it shrinks, and an Unsqueeze of those that it adds."""
    starts, ends, steps = elements_of(begin, "begin"), elements_of(end, "end"), ints_of(strides, "strides")
    entries = range(len(steps))
    dots = next((i for i in entries if ellipsis_mask >> i & 1), len(steps))
    reading = [i for i in entries if i != dots and not new_axis_mask >> i & 1]
    shrinking = [i for i in reading if shrink_axis_mask >> i & 1]
    computed = [i for i in shrinking if not isinstance(starts[i], int)]

    def axis(entry: int, among: Sequence[int]) -> int:
        """Behind the ellipsis, axes count from the back, so no rank is needed."""
        return among.index(entry) - (len(among) if entry > dots else 0)

    def stretch(i: int) -> Stretch:
        if i in shrinking:
            return Stretch(axis(i, reading), starts[i], starts[i] + 1 or None)
        start, stop = None if begin_mask >> i & 1 else starts[i], None if end_mask >> i & 1 else ends[i]
        return Stretch(axis(i, reading), start, stop, steps[i])

    x = _sliced(x, [stretch(i) for i in reading if i not in computed])
    left = list(reading)
    for i in computed:  # a computed index may be -1, so its Slice would have no plain end
        x = op.Gather(x, op.Squeeze(starts[i], (0,)), axis=axis(i, left))
        left.remove(i)
    if squeezed := [axis(i, left) for i in shrinking if i in left]:
        x = op.Squeeze(x, squeezed)
    resulting = [i for i in entries if i != dots and i not in shrinking]
    added = [axis(i, resulting) for i in resulting if i not in reading]
    return op.Unsqueeze(x, added) if added else x


@lowering("Slice")
def lower_slice(x: Value, begin: Value, size: Value) -> Value:
    """Slice(x, begin, size) is x[begin : begin + size], where a size of -1 runs to the end."""

    def end(start: Size, count: Size) -> Size | None:
        if is_never_negative(count):
            return start + count
        return None if isinstance(count, int) else op.Where(op.Less(count, 0), END, start + count)

    pairs = zip(elements_of(begin, "begin"), elements_of(size, "size"), strict=True)
    return _sliced(x, [Stretch(axis, start, end(start, count)) for axis, (start, count) in enumerate(pairs)])


def _sliced(x: Value, stretches: Sequence[Stretch]) -> Value:
    cuts = [each for each in stretches if (each.start or None, each.end, each.step) != (None, None, 1)]
    awkward = tuple(each.axis for each in cuts if not _means_the_same_in_onnx(each, x))
    cuts = [_mirrored(each) if each.axis in awkward else each for each in cuts]
    if not cuts:
        return x
    starts = vector((0 if each.step > 0 else -1) if each.start is None else each.start for each in cuts)
    ends = vector((END if each.step > 0 else BEFORE_START) if each.end is None else each.end for each in cuts)
    return op.Slice(backwards(x, awkward), starts, ends, [each.axis for each in cuts], [each.step for each in cuts])


def _means_the_same_in_onnx(stretch: Stretch, x: Value) -> bool:
    """Going backwards, ONNX moves a start that lies before the axis onto it, and its runtime misreads a huge end."""
    axis, start, end, step = stretch
    least = -max(1, dims.low(x.shape[axis]) if x.shape else 0)
    plain_start = start is None or is_never_negative(start) or (isinstance(start, int) and start >= least)
    return step > 0 or (plain_start and (end is None or (isinstance(end, int) and end < _LARGEST_INT32)))


def _mirrored(stretch: Stretch) -> Stretch:
    """The same elements, taken from the reversed axis."""
    axis, start, end, step = stretch
    return Stretch(axis, None if start is None else -1 - start, None if end is None else -1 - end, -step)


@lowering("GatherV2", "Gather")
def lower_gather(x: Value, indices: Value, axis: Value | None = None, *, batch_dims: int = 0) -> Value:
    """Gather is Gather, or with batch axes a GatherND."""
    along = 0 if axis is None else axis_of(axis)
    if not batch_dims:
        return op.Gather(x, indices if indices.dtype is DType.INT32 else int64(indices), axis=along)
    rank, batch = rank_of(x), batch_dims + rank_of(indices) * (batch_dims < 0)
    along, picked = along % rank, rank_of(indices) - batch
    moved = op.Transpose(x, (*range(batch), along, *range(batch, along), *range(along + 1, rank)))
    found = op.GatherND(moved, op.Unsqueeze(int64(indices), (-1,)), batch_dims=batch)
    skipped, rest = range(batch + picked, along + picked), range(along + picked, rank - 1 + picked)
    return op.Transpose(found, (*range(batch), *skipped, *range(batch, batch + picked), *rest))


@lowering("GatherNd")
def lower_gather_nd(x: Value, indices: Value) -> Value:
    """GatherNd is GatherND."""
    return op.GatherND(x, int64(indices))


@lowering("ScatterNd")
def lower_scatter_nd(indices: Value, updates: Value, shape: Value) -> Value:
    """ScatterNd adds its updates to zeros."""
    return op.ScatterND(filled(int64(shape), number(0, updates)), int64(indices), updates, reduction="add")


_SCATTERS = {f"TensorScatter{name}": name.lower() for name in ("Add", "Max", "Min")} | {"TensorScatterUpdate": "none"}


@lowering(*_SCATTERS)
def lower_tensor_scatter(x: Value, indices: Value, updates: Value, *, kind: str) -> Value:
    """TensorScatterUpdate and its kin are ScatterND."""
    return op.ScatterND(x, int64(indices), updates, reduction=_SCATTERS[kind])


@lowering("OneHot")
def lower_one_hot(indices: Value, depth: Value, on: Value, off: Value, *, axis: int = -1) -> Value:
    """OneHot compares with a Range, since ONNX's own would count a negative index from the back."""
    classes = op.Range(0, int64(depth), 1)
    if axis != -1 and (behind := rank_of(indices) - axis):
        classes = op.Unsqueeze(classes, tuple(range(1, 1 + behind)))
    hot = op.Equal(op.Unsqueeze(int64(indices), (axis,)), classes)
    plain = (on.tensor, off.tensor) == (number(1, on).tensor, number(0, on).tensor)
    return cast(hot, on.dtype) if plain else op.Where(hot, on, off)


@lowering("Where")
def lower_where(condition: Value) -> Value:
    """Where is a transposed NonZero."""
    require(condition.rank != 0, "ONNX's NonZero differs on a scalar")
    return op.Transpose(op.NonZero(cast(condition, DType.BOOL)), (1, 0))


@lowering("MatrixBandPart")
def lower_band_part(x: Value, below: Value, above: Value) -> Value:
    """MatrixBandPart is a Trilu for each side that it limits."""
    (lower,), (upper,) = ints_of(below, "band"), ints_of(above, "band")
    x = x if lower < 0 else op.Trilu(x, constant(-lower), upper=1)
    return x if upper < 0 else op.Trilu(x, constant(upper), upper=0)
