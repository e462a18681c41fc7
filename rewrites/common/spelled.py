"""Small expressions that conversions, decompositions and fusions share."""

import numpy as np

from fir.ir import DType
from fir.ops import Value, as_value, op

SWAP_HEADS = (0, 2, 1, 3)


def size_of(x: Value, axis: int) -> Value:
    """One size of `x`, as a vector of one element."""
    if x.shape and isinstance(size := x.shape[axis], int):
        return as_value([size])
    return op.Shape(x, start=axis, end=axis + 1 or None)


def reshaped_like(x: Value, model: Value) -> Value:
    return op.Reshape(x, op.Shape(model), allowzero=1)


def along_channels(vector: Value, rank: int) -> Value:
    """A vector, shaped so that it broadcasts along the second of `rank` axes."""
    return op.Unsqueeze(vector, list(range(1, rank - 1))) if rank > 2 else vector


def cast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else op.Cast(x, to=dtype)


def cast_like(x: Value, model: Value) -> Value:
    return cast(x, model.dtype) if model.dtype else op.CastLike(x, model)


def narrowed(x: Value, original: Value) -> Value:
    """Undoes `widened(original)` in a value that was computed from it."""
    return cast(x, original.dtype) if original.dtype else x


def widened(x: Value) -> Value:
    """`x` as float32 if it is narrower."""
    return cast(x, DType.FLOAT32) if 0 < x.dtype.bits < 32 else x


def split_sizes(x: Value, axis: int, count: int) -> Value:
    """The sizes of the parts of a Split that is not given any: the last one is the smaller."""
    whole = size_of(x, axis)
    part = (whole + (count - 1)) / count
    return op.Concat(*[part] * (count - 1), whole - part * (count - 1), axis=0)


def indices_along(x: Value, axis: int) -> Value:
    """0, 1, 2 and so on, for each place along one axis of `x`."""
    if x.shape and isinstance(size := x.shape[axis], int):
        return as_value(np.arange(size))
    return op.Range(0, op.Gather(op.Shape(x), axis), 1)


def split_heads(x: Value, heads: int, width: int) -> Value:
    """[batch, length, heads * width] as [batch, heads, length, width]."""
    return op.Transpose(op.Reshape(x, [0, 0, heads, width]), SWAP_HEADS)


def join_heads(x: Value, hidden: int) -> Value:
    """[batch, heads, length, width] as [batch, length, hidden]."""
    return op.Reshape(op.Transpose(x, SWAP_HEADS), [0, 0, hidden])
