"""Operators that work element by element."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fir.ir import Array, Dim, DType, Fact, dims
from fir.ops.definition import Operator, broadcast_shapes, broadcast_to, has_negative_zero, operator
from fir.ops.fallback import by_reference
from fir.ops.protos import dtype_from_number


def like_input(x: Fact, *_: Fact | None, **__: object) -> Fact:
    return Fact(x.dtype, x.shape)


def _predicate(*operands: Fact, **_: object) -> Fact:
    return Fact(DType.BOOL, broadcast_shapes(*(each.shape for each in operands)))


def _arithmetic(*operands: Fact, **_: object) -> Fact:
    return Fact(max(each.dtype for each in operands), broadcast_shapes(*(each.shape for each in operands)))


def _like_first(x: Fact, y: Fact) -> Fact:
    return Fact(x.dtype, broadcast_shapes(x.shape, y.shape))


def _unsafe_division(a: Array, b: Array) -> bool:
    return a.dtype.kind != "f" and bool((b == 0).any() or ((b == -1).any() and (a == np.iinfo(a.dtype).min).any()))


def _divide(a: Array, b: Array) -> Any:
    return None if _unsafe_division(a, b) else a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _modulo(a: Array, b: Array, *, fmod: int) -> Any:
    if _unsafe_division(a, b) or (a.dtype.kind == "f" and not fmod):
        return None
    # ONNX Runtime takes an integer fmod through doubles.
    return np.mod(a, b) if not fmod else np.fmod(a, b) if a.dtype.kind == "f" or _fit_double(a, b) else None


def _fit_double(*arrays: Array) -> bool:
    return all((np.abs(each.astype(np.float64)) < 2.0**53).all() for each in arrays)


def _pow(x: Array, y: Array) -> Any:
    exact = np.power(x.astype(np.float64), y.astype(np.float64))
    if x.dtype.kind == "f":  # numpy may take a square root instead, which differs at just these two
        return None if (y == 0.5).any() and (has_negative_zero(x) or np.isneginf(x).any()) else exact
    whole = y.dtype.kind != "f" and (y >= 0).all() and (np.abs(exact) < min(2**53, np.iinfo(x.dtype).max)).all()
    return exact if whole else None


def _extreme(choose: Callable[[Array, Array], Array]) -> Callable[..., Any]:
    def evaluate(*operands: Array) -> Any:
        # Which of 0.0 and -0.0 wins is up to the runtime.
        return None if any(map(has_negative_zero, operands)) else reduce(choose, operands)

    return evaluate


def _sum(first: Array, *rest: Array) -> Any:
    """ONNX Runtime adds float16 in float32, and rounds once."""
    return reduce(np.add, rest, first.astype(np.float32) if first.dtype == np.float16 else first)


def _truncated(a: Dim, b: Dim) -> Dim | None:
    if isinstance(b, int) and -b < dims.low(a) < 0:  # as in (n - 1) / 2: what lies just below 0 gives 0
        a = dims.maximum(a, 0)
    return dims.floordiv(a, b) if b != 0 and dims.less_equal(0, a) and dims.less_equal(0, b) else dims.quotient(a, b)


def _remainder(a: Dim, b: Dim, *, fmod: int) -> Dim | None:
    return dims.mod(a, b) if b != 0 and (not fmod or (dims.less_equal(0, a) and dims.less_equal(0, b))) else None


def _is_infinite(x: Array, *, detect_negative: int, detect_positive: int) -> Any:
    return (np.isneginf(x) & bool(detect_negative)) | (np.isposinf(x) & bool(detect_positive))


def _absolute(a: Dim) -> Dim:
    return dims.maximum(a, -a)


def _elementwise(
    name: str, infer: Callable[..., Fact], evaluate: Any = None, symbolic: Any = None, **traits: Any
) -> Operator:
    total = isinstance(evaluate, np.ufunc)
    return Operator(name, infer, evaluate, total, symbolic=symbolic, elementwise=True, **traits)


_UFUNCS = {
    "Sqrt": np.sqrt, "Reciprocal": np.reciprocal, "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint, "Exp": np.exp,
    "Log": np.log, "Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Tanh": np.tanh, "Sinh": np.sinh, "Cosh": np.cosh,
    "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan, "Asinh": np.arcsinh, "Acosh": np.arccosh,
    "Atanh": np.arctanh, "BitwiseNot": np.invert,
}  # fmt: skip
_ACTIVATIONS = (
    "Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "Mish", "Selu", "Softplus", "Softsign",
    "ThresholdedRelu",
)  # fmt: skip
_shrink = by_reference("Shrink")

UNARY = [
    *(_elementwise(name, like_input, ufunc) for name, ufunc in _UFUNCS.items()),
    *(_elementwise(name, like_input, by_reference(name)) for name in _ACTIVATIONS),
    *(_elementwise(name, like_input) for name in ("Swish", "Expm1", "Log1p")),
    _elementwise("Sigmoid", like_input, lambda x: 1 / (1 + np.exp(-x.astype(np.float64)))),
    _elementwise("Sign", like_input, lambda x: None if np.isnan(x).any() else np.sign(x)),
    _elementwise("LeakyRelu", like_input, lambda x, alpha: np.where(x < 0, x * np.float32(alpha), x)),
    # ONNX Runtime shrinks by way of float32, which loses digits of large integers and of float64.
    _elementwise("Shrink", like_input, lambda x, **attrs: _shrink(x, **attrs) if x.dtype == np.float32 else None),
    _elementwise("Neg", like_input, np.negative, lambda a: -a),
    _elementwise("Abs", like_input, np.abs, _absolute),
    _elementwise("Relu", like_input, lambda x: _extreme(np.maximum)(x, np.zeros((), x.dtype))),
    _elementwise("Erf", like_input, lambda x: np.vectorize(math.erf, [np.float64])(x) if x.size <= 1 << 16 else None),
    _elementwise("Not", _predicate, np.logical_not, lambda a: 1 - a),
    _elementwise("IsNaN", _predicate, np.isnan),
    _elementwise("IsInf", _predicate, _is_infinite),
]
BINARY = [
    _elementwise("Add", _arithmetic, np.add, lambda a, b: a + b, commutative=True),
    _elementwise("Sub", _arithmetic, np.subtract, lambda a, b: a - b),
    _elementwise("Mul", _arithmetic, np.multiply, lambda a, b: a * b, commutative=True),
    _elementwise("Div", _arithmetic, _divide, _truncated),
    _elementwise("Mod", _arithmetic, _modulo, _remainder),
    _elementwise("Pow", _like_first, _pow),
    _elementwise("PRelu", lambda x, slope: Fact(x.dtype, broadcast_to(x, slope))),
    _elementwise("BitShift", _arithmetic),
    _elementwise("BitwiseAnd", _arithmetic, np.bitwise_and, commutative=True),
    _elementwise("BitwiseOr", _arithmetic, np.bitwise_or, commutative=True),
    _elementwise("BitwiseXor", _arithmetic, np.bitwise_xor, commutative=True),
    _elementwise("And", _predicate, np.logical_and, lambda a, b: a * b, commutative=True),
    _elementwise("Or", _predicate, np.logical_or, dims.maximum, commutative=True),
    _elementwise("Xor", _predicate, np.logical_xor, commutative=True),
    _elementwise("Equal", _predicate, np.equal, dims.equal, commutative=True),
    _elementwise("Less", _predicate, np.less, dims.less),
    _elementwise("LessOrEqual", _predicate, np.less_equal, dims.less_equal),
    _elementwise("Greater", _predicate, np.greater, lambda a, b: dims.less(b, a)),
    _elementwise("GreaterOrEqual", _predicate, np.greater_equal, lambda a, b: dims.less_equal(b, a)),
]
VARIADIC = [
    _elementwise("Max", _arithmetic, _extreme(np.maximum), lambda *each: reduce(dims.maximum, each), commutative=True),
    _elementwise("Min", _arithmetic, _extreme(np.minimum), lambda *each: reduce(dims.minimum, each), commutative=True),
    _elementwise("Sum", _arithmetic, _sum, commutative=True),
    _elementwise("Mean", _arithmetic, commutative=True),
]


def _where(condition: Array, a: Array, b: Array) -> Array | None:
    result = np.where(condition, a, b)
    return None if has_negative_zero(result) else result  # ONNX Runtime does not always keep its sign


@operator("Where", evaluate=_where, elementwise=True, symbolic=lambda c, a, b: {0: b, 1: a}.get(c))
def where(condition: Fact, a: Fact, b: Fact) -> Fact:
    return Fact(a.dtype or b.dtype, broadcast_shapes(condition.shape, a.shape, b.shape))


def _clip(x: Array, low: Array | None = None, high: Array | None = None) -> Any:
    bounds = [bound for bound in (low, high) if bound is not None]
    if any(np.isnan(bound).any() for bound in bounds) or not np.isfinite(x).all():
        return None
    x = x if low is None else np.where(x < low, low.reshape(()), x)
    x = x if high is None else np.where(x > high, high.reshape(()), x)
    return x if np.isfinite(x).all() else None  # an absent bound is the largest finite number


clip = _elementwise("Clip", like_input, _clip)


def _cast(x: Array, *, to: int, **_: object) -> Any:
    source, target = DType.of(x.dtype), DType(to)
    if not all(dtype.is_native or dtype is DType.BFLOAT16 for dtype in (source, target)):
        return None
    if source.is_float and target.is_integer:  # out of range, the result is undefined
        limits, wide = np.iinfo(target.numpy), x.astype(np.float64)
        if not ((wide > limits.min - 1) & (wide < limits.max + 1)).all():
            return None
    # ONNX Runtime reaches the 16-bit floats by way of float32, which can round twice.
    return (x.astype(np.float32) if target.is_float and target.bits == 16 else x).astype(target.numpy)


def _cast_symbol(a: Dim, *, to: int, **_: object) -> Dim | None:
    return a if to != DType.BOOL else None if (zero := dims.equal(a, 0)) is None else int(not zero)


@operator("Cast", evaluate=_cast, any_dtype=True, elementwise=True, symbolic=_cast_symbol)
def cast(x: Fact, *, to: int, **_: object) -> Fact:
    return Fact(dtype_from_number(to), x.shape)


@operator("CastLike")
def cast_like(x: Fact, like: Fact, **_: object) -> Fact:
    return Fact(like.dtype, x.shape)
