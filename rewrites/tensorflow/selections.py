"""Operators that sort elements into groups, or keep some of them."""

from fir.ir import DType
from fir.ops import Value, constant, op
from rewrites.common.cuts import END
from rewrites.tensorflow.idioms import cast, elements_of, filled, flat, int64, number, size_of, vector
from rewrites.tensorflow.lowering import ints_of, lowering


@lowering("UnsortedSegmentSum")
def lower_segment_sum(x: Value, segments: Value, count: Value) -> Value:
    """UnsortedSegmentSum adds rows to zeros. Those with a negative segment go to a spare row, which is cut off."""
    rows, row_shape = int64(flat(count)), op.Slice(op.Shape(x), op.Shape(op.Shape(segments)), (END,))
    zeros = filled(op.Concat(rows + 1, row_shape, axis=0), number(0, x))
    sums = op.ScatterND(zeros, op.Unsqueeze(op.Max(int64(segments), -1), (-1,)), x, reduction="add")
    return op.Slice(sums, (0,), rows)


@lowering("Unique")
def lower_unique(x: Value, *, out_idx: int = DType.INT32) -> list[Value]:
    """Unique is a Unique that keeps the order."""
    values, _, positions = op.Unique(x, sorted=0, outputs=3).outputs
    return [values, cast(positions, out_idx)]


@lowering("Roll")
def lower_roll(x: Value, shifts: Value, axes: Value) -> Value:
    """Roll swaps the two parts of each axis."""
    for shift, axis in zip(elements_of(shifts, "shifts"), ints_of(axes, "axes"), strict=True):
        cut = op.Mod(vector([-shift]), op.Max(vector([size_of(x, axis)]), 1))
        x = op.Concat(op.Slice(x, cut, (END,), (axis,)), op.Slice(x, (0,), cut, (axis,)), axis=axis)
    return x


@lowering("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def lower_non_max_suppression(boxes: Value, scores: Value, most: Value, *thresholds: Value) -> Value:
    """NonMaxSuppression is ONNX's, for one image and one class."""
    limits = [flat(cast(each, DType.FLOAT32)) for each in thresholds]
    boxes, scores = op.Unsqueeze(cast(boxes, DType.FLOAT32), (0,)), op.Unsqueeze(cast(scores, DType.FLOAT32), (0, 1))
    kept = op.NonMaxSuppression(boxes, scores, int64(flat(most)), *limits)
    return cast(op.Gather(kept, constant(2), axis=1), DType.INT32)
