"""Operators that make tensors from sizes, or from chance."""

import math

import numpy as np

from fir.ir import Array, DType, Fact, Tensor, dims, tensor_fact
from fir.ops.definition import Operator, always, demand, elements, operator
from fir.ops.fallback import by_reference


def _fill(shape: Array, *, value: Tensor | None = None) -> Array:
    return np.broadcast_to(np.float32(0) if value is None else value.array.reshape(()), shape.tolist())


@operator("ConstantOfShape", evaluate=_fill, total=True)
def constant_of_shape(shape: Fact, *, value: Tensor | None = None) -> Fact:
    sizes = elements(shape)
    demand(not any(isinstance(size, int) and size < 0 for size in sizes or ()), "a size is negative")
    dtype = DType.FLOAT32 if value is None else value.dtype
    return tensor_fact(
        dtype, None if sizes is None else (None if size is None else dims.as_size(size) for size in sizes)
    )


def _range(start: Array, limit: Array, delta: Array, **_: object) -> Array | None:
    first, step = start.item(), delta.item()
    if start.dtype.kind != "f":
        return np.arange(first, limit.item(), step)
    # ONNX Runtime adds the step again and again, so only a range without rounding is certain.
    values = first + step * np.arange(max(0, math.ceil((limit.item() - first) / step)), dtype=np.float64)
    return values if (values.astype(start.dtype) == values).all() else None


@operator("Range", evaluate=_range)
def range_(start: Fact, limit: Fact, delta: Fact, **_: object) -> Fact:
    dtype = start.dtype or limit.dtype or delta.dtype
    first, stop, step = (fact.contents[0] if fact.contents else None for fact in (start, limit, delta))
    if dtype.is_float and start.value and limit.value and delta.value:
        low, high, stride = (float(each.array.item()) for each in (start.value, limit.value, delta.value))
        exact = stride and all(number.is_integer() and abs(number) < 2**24 for number in (low, high, stride))
        return tensor_fact(dtype, (max(0, math.ceil((high - low) / stride)) if exact else None,))
    if first is None or stop is None or not isinstance(step, int):
        return tensor_fact(dtype, (None,))
    demand(step != 0, "the step is 0")
    length = dims.as_size(dims.ceildiv(stop - first, step))
    fact = Fact(dtype, (length,))
    return fact.holding(first + step * i for i in range(length)) if isinstance(length, int) and length <= 8 else fact


EVALUATED_BY_ONNX = [Operator("EyeLike", evaluate=by_reference("EyeLike"))]


RANDOM = [
    Operator(name, random=always)
    for name in ("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "Bernoulli", "Multinomial")
]


SUPERSEDED = [Operator(f"Dropout-{version}", lambda x, **_: [x.type, Fact(shape=x.shape)]) for version in (7, 10)]


def _training(x: Fact, ratio: Fact | None = None, training: Fact | None = None, **_: object) -> bool:
    return training is not None and training.contents != (0,)


@operator("Dropout", random=_training)
def dropout(x: Fact, *_: Fact | None, **__: object) -> list[Fact]:
    return [Fact(x.dtype, x.shape), Fact(DType.BOOL, x.shape)]
