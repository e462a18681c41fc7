"""Recipes for operators that work element by element, and for reductions."""

import numpy as np

from fir.ir import DType
from fir.ops import REDUCE_OPS
from fir.testing.scene import DTYPES, FLOATS, RANKS
from fir.testing.site import Site, recipe

_WITH_AXES = tuple(rank for rank in RANKS if rank)


@recipe(
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "BitwiseNot", "Ceil", "Celu", "Cos", "Cosh", "Elu", "Erf",
    "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "Identity", "IsInf", "IsNaN", "LeakyRelu", "Log", "Mish", "Neg",
    "Not", "Reciprocal", "Relu", "Round", "Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign",
    "Sqrt", "Swish", "Tan", "Tanh", "ThresholdedRelu",
)  # fmt: skip
def unary(s: Site) -> None:
    s.data()
    for name, kind in s.signature.attributes.items():
        if kind == "FLOAT":
            s.attr(name, None, 1.0, 0.5, 2.0, 1 / 6, *(() if s.op == "Celu" else (0.0, -0.5)))
        else:
            s.attr(name, None, "tanh" if name == "approximate" else 0)


@recipe(
    "Add", "Sub", "Mul", "And", "Or", "Xor", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "BitwiseAnd",
    "BitwiseOr", "BitwiseXor", "Max", "Min", "Sum", "Mean",
)  # fmt: skip
def broadcasting(s: Site) -> None:
    slots = range(s.count((2, 2, 2, 1, 3)) if s.signature.variadic else 2)
    x = s.data(slot=(leader := s.leader(slots)))
    for slot in slots:
        if slot != leader:
            s.operand(slot, x.dtype, s.broadcastable(x.shape))


@recipe("Div", "Mod", "Pow", "BitShift")
def with_limited_second_operand(s: Site) -> None:
    if s.leader((0, 1)) == 1 and s.op == "Div":
        y = s.data(dtypes=FLOATS, slot=1)
        return s.operand(0, y.dtype, s.broadcastable(y.shape))
    x = s.data()
    shape = s.broadcastable(x.shape)
    s.attr("fmod", *((1,) if x.dtype.is_float else (0, 1)))
    s.attr("direction", "LEFT", "RIGHT")
    if x.dtype.is_float and (s.op != "Pow" or s.one_in(3)):
        return s.operand(1, x.dtype, shape)
    # Integer division by 0, and of the least integer by -1, is undefined.
    numbers: list[float] = [
        1,
        2,
        3,
        *((4, 7) if s.op != "Pow" else (0, 2, 0.5, -1, -0.5) if x.dtype.is_float else (0,)),
    ]
    numbers += [-2, -3] * (s.op in ("Div", "Mod") and x.dtype.numpy.kind == "i")
    s.setting(1, np.resize([s.pick(numbers) for _ in range(s.pick((1, 1, 2)))], shape), x.dtype)


@recipe("PRelu")
def prelu(s: Site) -> None:
    x = s.data()
    s.operand(1, x.dtype, s.broadcastable(x.shape, may_grow=False))


@recipe("Where")
def where(s: Site) -> None:
    if (leader := s.leader((0, 1, 2))) == 0:
        shape = s.data(dtypes=(DType.BOOL,)).shape
        x = s.data(slot=1, shape=s.broadcastable(shape))
    else:
        x = s.data(slot=leader)
        s.operand(0, DType.BOOL, s.broadcastable(shape := x.shape))
    s.operand(1 if leader == 2 else 2, x.dtype, s.broadcastable(shape))


@recipe("Clip")
def clip(s: Site) -> None:
    x = s.data()
    for slot in filter(s.has, (1, 2)):
        s.operand(slot, x.dtype, ())


@recipe("Cast", "CastLike")
def cast(s: Site) -> None:
    x = s.data(dtypes=DTYPES if s.one_in(2) else (s.pick(DTYPES),) if not s.scene.pool else DTYPES)
    targets = [
        each for each in (*[x.dtype, s.scene.dtype(DTYPES), *FLOATS, DType.INT32] * 2, *DTYPES) if each in s.want.dtypes
    ]
    if s.op == "Cast":
        s.attr("to", *map(int, targets))
    else:
        s.operand(1, s.pick(targets), s.pick(((), (2,))), is_weight=False)


@recipe("Dropout")
def dropout(s: Site) -> None:
    s.data()
    if s.op != "Dropout":  # the superseded form, which has a mask
        s.outputs = 2
        return
    is_training = s.has(2) and s.one_in(3)
    if s.has(1) or is_training:
        s.setting(1, 0.0 if is_training else s.pick((0.0, 0.5)), DType.FLOAT32)  # so that the result is never random
    if is_training or s.has(2):
        s.setting(2, is_training, DType.BOOL)
    s.outputs = s.pick((1, 1, 2)) if s.scene.opset >= 12 else 1


@recipe("QuantizeLinear", "DequantizeLinear")
def quantization(s: Site) -> None:
    narrow = (DType.UINT8, DType.INT8)
    x = s.data(dtypes=(DType.FLOAT32,) if s.op == "QuantizeLinear" else narrow)
    shape = (x.shape[s.axis(x.rank)],) if x.rank and s.scene.opset >= 13 and s.one_in(3) else ()
    s.setting(1, np.full(shape, s.pick((1.0, 0.5, 0.1))), DType.FLOAT32)
    if s.has(2):
        s.operand(2, x.dtype if x.dtype in narrow else s.pick(narrow), shape)


@recipe(*REDUCE_OPS)
def reduction(s: Site) -> None:
    x = s.data()
    s.attr("keepdims", 1, 0)
    s.attr("noop_with_empty_axes", 0, 0, 1)
    if s.has(1):
        s.setting(1, s.either_end(s.scene.subset(range(x.rank)), x.rank))


@recipe("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization")
def along_axis(s: Site) -> None:
    s.axis(s.data(_WITH_AXES).rank)
    s.attr("keepdims", 1, 0)
    s.attr("select_last_index", 0, 1)
    s.attr("p", 2, 1)


@recipe("CumSum")
def cumulative_sum(s: Site) -> None:
    x = s.data(_WITH_AXES)
    s.setting(1, s.pick(range(-x.rank, x.rank)))
    s.attr("exclusive", 0, 1)
    s.attr("reverse", 0, 1)


@recipe("TopK")
def top_k(s: Site) -> None:
    x = s.data(_WITH_AXES)
    size = x.shape[s.axis(x.rank)]
    s.setting(1, [min(size, s.pick((1, 2, size)))])
    s.attr("largest", 1, 0)
    s.outputs = 2
