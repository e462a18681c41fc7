"""Operators that work element by element."""

from collections.abc import Callable
from functools import reduce

from fir.ir import DType
from fir.ops import Value, op
from fir.rewriting import Match, P, Rule, many, others, rule
from rewrites.tensorflow.idioms import cast, filled, is_never_negative, number
from rewrites.tensorflow.lowering import PREFIX, lowering, one_per_output, rank_of, require

_PASSING_ON = (
    "Identity", "IdentityN", "CheckNumerics", "CheckNumericsV2", "EnsureShape", "PlaceholderWithDefault",
    "PreventGradient", "ReadVariableOp", "Snapshot", "StopGradient",
)  # fmt: skip
_SAME_NAME = (
    "Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Ceil",
    "Cos", "Cosh", "Div", "Elu", "Erf", "Exp", "Floor", "Greater", "IsInf", "Less", "Log", "LogSoftmax", "Mul", "Neg",
    "Pow", "Reciprocal", "Selu", "Sigmoid", "Sign", "Sin", "Sinh", "Softmax", "Softplus", "Softsign", "Sqrt", "Sub",
    "Tan", "Tanh",
)  # fmt: skip
_RENAMED = {
    **{name: name for name in _SAME_NAME},
    "AddV2": "Add", "BiasAddV1": "Add", "GreaterEqual": "GreaterOrEqual", "Inv": "Reciprocal", "Invert": "BitwiseNot",
    "IsNan": "IsNaN", "LessEqual": "LessOrEqual", "LogicalAnd": "And", "LogicalNot": "Not", "LogicalOr": "Or",
    "Maximum": "Max", "Minimum": "Min", "RealDiv": "Div", "Rint": "Round",
}  # fmt: skip

operands = many("operands")


@rule(P(*(PREFIX + name for name in _PASSING_ON))(operands, others("attrs")).output(None), phase="front")
def lower_identity(m: Match) -> list[Value] | None:
    """Identity(x) is x, and so is each operator that only checks x or shapes its gradient."""
    return one_per_output(m, list(m[operands]))


@lowering(*_RENAMED)
def lower_namesake(*operands: Value, kind: str) -> Value:
    """An operator that ONNX has too takes ONNX's name."""
    return op(_RENAMED[kind])(*operands)


def _truncated(x: Value) -> Value:
    return op.Where(op.Less(x, 0), op.Ceil(x), op.Floor(x)) if x.dtype.is_float else x


def _formula(kind: str, function: Callable[..., Value]) -> Rule:
    return lowering(kind, name=f"lower_{kind}")(function)


FORMULAS = [
    _formula("AddN", lambda *terms: reduce(op.Add, terms)),
    _formula("ClipByValue", lambda x, low, high: op.Max(op.Min(x, high), low)),
    _formula("DivNoNan", lambda x, y: op.Where(op.Equal(y, 0), number(0, x), x / y)),
    _formula("Erfc", lambda x: 1 - op.Erf(x)),
    # These two forms keep their precision near 0, which is what the operators are for.
    _formula("Expm1", lambda x: op.Tanh(x * 0.5) * (op.Exp(x) + 1)),
    _formula("Log1p", lambda x: op.Where(op.Less(op.Abs(x), 0.5), op.Atanh(x / (x + 2)) * 2, op.Log(x + 1))),
    _formula("IsFinite", lambda x: op.Less(op.Abs(x), float("inf"))),
    _formula("LeakyRelu", lambda x, *, alpha=0.2: op.LeakyRelu(x, alpha=alpha)),
    _formula("MulNoNan", lambda x, y: op.Where(op.Equal(y, 0), number(0, x), x * y)),
    _formula("OnesLike", lambda x: filled(op.Shape(x), number(1, x))),
    _formula("Relu", lambda x: op.Relu(x) if x.dtype.is_float else op.Max(x, 0)),
    _formula("Relu6", lambda x: op.Clip(x, 0, 6)),
    _formula("Round", lambda x: op.Round(x) if x.dtype.is_float else x),
    _formula("Rsqrt", lambda x: op.Reciprocal(op.Sqrt(x))),
    _formula("Square", lambda x: x * x),
    _formula("SquaredDifference", lambda x, y: (difference := x - y) * difference),
    _formula("TruncateDiv", lambda x, y: _truncated(x / y)),
    *(_formula(kind, lambda x, y: op.Mod(x, y, fmod=1)) for kind in ("TruncateMod", "Mod")),
    _formula("Xdivy", lambda x, y: op.Where(op.Equal(x, 0), x, x / y)),
    _formula("Xlogy", lambda x, y: op.Where(op.Equal(x, 0), x, x * op.Log(y))),
    _formula("ZerosLike", lambda x: filled(op.Shape(x), number(0, x))),
]


@lowering("Equal", "NotEqual")
def lower_equal(x: Value, y: Value, *, kind: str, incompatible_shape_error: int = 1) -> Value:
    """NotEqual(x, y) is Not(Equal(x, y))."""
    surely_broadcast = 0 in (x.rank, y.rank) or (x.shape is not None and x.shape == y.shape)
    require(incompatible_shape_error or surely_broadcast, "it compares tensors whose shapes may not broadcast")
    return op.Equal(x, y) if kind == "Equal" else op.Not(op.Equal(x, y))


@lowering("Cast")
def lower_cast(x: Value, *, DstT: int, Truncate: int = 0) -> Value:  # noqa: N803
    """Cast is Cast."""
    require(not (Truncate and x.dtype.is_float and DType(DstT).is_float), "ONNX cannot truncate a mantissa")
    return cast(x, DstT)


@lowering("FloorDiv")
def lower_floor_div(x: Value, y: Value) -> Value:
    """FloorDiv rounds down, where an integer Div rounds toward 0."""
    if x.dtype.is_float:
        return op.Floor(x / y)
    if x.dtype.numpy.kind == "u" or (is_never_negative(x) and is_never_negative(y)):
        return x / y
    if x.sizes is not None:  # inference follows this form, which wraps around only near the ends of the type
        return (x - op.Mod(x, y)) / y
    rest = op.Mod(x, y, fmod=1) * op.Sign(y)  # negative where Div has rounded up
    rest = cast(rest, DType.INT32) if x.dtype is DType.INT16 else rest  # ONNX Runtime has no Clip for these
    return x / y + cast(op.Clip(rest, -1, 0), x.dtype)


@lowering("FloorMod")
def lower_floor_mod(x: Value, y: Value) -> Value:
    """FloorMod has the sign of the divisor, where a float Mod has that of the dividend."""
    if not x.dtype.is_float:
        return op.Mod(x, y)
    rest = op.Mod(x, y, fmod=1)
    return op.Where(op.Less(rest * op.Sign(y), 0), rest + y, rest)


@lowering("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def lower_fake_quant(
    x: Value, *limits: Value, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: int = 0
) -> Value:
    """FakeQuant clamps x and rounds it, half up, to a grid that is nudged to hold 0."""
    low, high = limits or (number(min, x), number(max, x))
    steps = 2**num_bits - 1 - narrow_range
    scale = (high - low) / steps
    zero = op.Clip(op.Floor(0.5 - low / scale), 0, steps)
    start, end = -zero * scale, (steps - zero) * scale
    rounded = op.Floor((op.Max(op.Min(x, end), start) - start) * op.Reciprocal(scale) + 0.5) * scale + start
    is_empty = op.And(op.Equal(low, 0), op.Equal(high, 0))
    return rounded if set(is_empty.fact.contents or (1,)) == {0} else op.Where(is_empty, number(0, x), rounded)


@lowering("BiasAdd")
def lower_bias_add(x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    """BiasAdd is an Add along the channel axis."""
    behind = rank_of(x) - 2 if data_format.startswith("NC") else 0
    return x + (op.Unsqueeze(bias, tuple(range(1, 1 + behind))) if behind else bias)


@lowering("Select", "SelectV2")
def lower_select(condition: Value, x: Value, y: Value, *, kind: str) -> Value:
    """SelectV2 is Where. Select also lets a vector choose whole rows."""
    if kind == "Select" and condition.rank in (1, None):
        condition = _aligned_in_front(condition, y if x.rank is None else x)
    if x.dtype is DType.BOOL:  # ONNX Runtime has no Where for these
        return op.Or(op.And(condition, x), op.And(op.Not(condition), y))
    return op.Where(condition, x, y)


def _aligned_in_front(condition: Value, x: Value) -> Value:
    if condition.rank and x.rank:
        return op.Unsqueeze(condition, tuple(range(1, x.rank))) if x.rank > 1 else condition
    # A loop's state has no rank until its whole body is lowered. This folds away once it has.
    shape = op.Shape(condition)
    ones = filled(op.Shape(op.Shape(x)) - op.Shape(shape), number(1, shape))
    return op.Reshape(condition, op.Concat(shape, ones, axis=0), allowzero=1)
