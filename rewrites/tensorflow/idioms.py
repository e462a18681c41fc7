"""Short expressions that many lowerings need, above all for sizes that may or may not be known."""

from collections.abc import Iterable
from typing import TypeAlias

from fir.ir import DType, dims
from fir.ops import Value, as_value, constant, op
from rewrites.common.cuts import BEFORE_START
from rewrites.tensorflow.lowering import CannotLowerError

Size: TypeAlias = int | Value
"""An integer: a number where it is the same on every run, and otherwise an int64 vector of one element."""


def cast(x: Value, dtype: int) -> Value:
    return x if x.dtype == dtype else op.Cast(x, to=int(dtype))


def int64(x: Value) -> Value:
    """TensorFlow's sizes and indices are mostly int32, and ONNX's are int64."""
    return cast(x, DType.INT64)


def number(value: float, like: Value) -> Value:
    return constant(value, like.dtype)


def filled(shape: Value, value: Value) -> Value:
    if value.tensor is None or value.dtype is DType.STRING:
        return op.Expand(value, shape)
    return op.ConstantOfShape(shape, value=value.tensor.reshaped((1,)))


def flat(x: Value) -> Value:
    return x if x.rank == 1 else op.Reshape(x, (-1,))


def elements_of(x: Value, what: str) -> list[Size]:
    """Each element of a short integer tensor."""
    if (count := x.fact.size) is None:
        raise CannotLowerError(f"the length of its {what} must be known")
    known = x.fact.contents or x.ints or (None,) * count
    return [each if isinstance(each, int) else op.Slice(int64(flat(x)), (i,), (i + 1,)) for i, each in enumerate(known)]


def size_of(x: Value, axis: int) -> Size:
    size = x.shape[axis] if x.shape else None
    return size if isinstance(size, int) else op.Shape(x, start=axis, end=axis + 1 or None)


def vector(sizes: Iterable[Size]) -> Value:
    items = list(sizes)
    if all(isinstance(size, int) for size in items):
        return as_value(items)
    return op.Concat(*((size,) if isinstance(size, int) else size for size in items), axis=0)


def divided(size: Size, divisor: int) -> Size:
    """For a size that is not negative."""
    return size // divisor if isinstance(size, int) else size / divisor


def reshaped(x: Value, target: Value) -> Value:
    """In TensorFlow a size of 0 is 0, and never a copy of the input's."""
    never_zero = target.sizes is not None and all(dims.equal(size, 0) is False for size in target.sizes)
    return op.Reshape(x, target, allowzero=int(not never_zero))


def is_never_negative(x: Size) -> bool:
    if isinstance(x, int):
        return x >= 0
    known = x.sizes or x.ints
    return known is not None and all(dims.less_equal(0, each) for each in known)


def backwards(x: Value, axes: tuple[int, ...]) -> Value:
    count = len(axes)
    return op.Slice(x, (-1,) * count, (BEFORE_START,) * count, axes, (-1,) * count) if axes else x
