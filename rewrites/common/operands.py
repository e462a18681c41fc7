"""Questions that the arithmetic rules ask about their operands."""

from functools import cache

from fir.ir import FUSING, DType, Tensor
from fir.ops import Placed, Value
from fir.rewriting import Capture, patterns

QUANTIZING = frozenset({"QuantizeLinear", "DequantizeLinear"})
_BLIND_TO_ZEROS = frozenset({"Softmax", "Exp", "Abs", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"})


def fits_into(small: Value, large: Value) -> bool:
    """Whether broadcasting the two provably gives the shape of `large`."""
    inner, outer = small.shape, large.shape
    if inner is None or outer is None:
        return inner == () or small == large
    return len(inner) <= len(outer) and all(a in (1, b) for a, b in zip(inner[::-1], outer[::-1], strict=False))


def uniform(name: str) -> Capture[Value]:
    """Captures an operand of the kinds that `is_all` can judge."""
    return patterns.value(name).such_that(
        lambda each: each.tensor is not None or each.op in ("Expand", "ConstantOfShape", "Dropout")
    )


def is_all(value: Value, number: float) -> bool:
    """Whether every element is exactly this number. The two zeros of a float type differ."""
    tensor = value.tensor
    if tensor is None:
        if value.op == "Dropout" and value.index == 1:
            return number == 1 and is_inference_dropout(value)
        source = value.operand(0) if value.op == "Expand" else None
        tensor = source.tensor if source else value.attrs.get("value") if value.op == "ConstantOfShape" else None
    if tensor is None or not tensor.size or not (tensor.dtype.is_native or tensor.dtype is DType.BFLOAT16):
        return False
    unit = _bytes_of(repr(float(number)), tensor.dtype)
    return tensor.read(0, len(unit)) == unit and all(
        chunk == unit * (len(chunk) // len(unit)) for chunk in tensor.chunks()
    )


@cache
def _bytes_of(number: str, dtype: DType) -> bytes:  # keyed by text, as 0.0 == -0.0
    return Tensor.of(float(number), dtype).array.tobytes()


def is_inference_dropout(dropout: Value) -> bool:
    training = dropout.operand(2)
    return training is None or is_all(training, 0)


def may_fuse(value: Value) -> bool:
    """For nodes that a rule reaches by itself. The engine asks this of those in the pattern."""
    mark = value.node.notes.get(FUSING) if isinstance(value, Placed) else None
    return mark is None or bool(mark.fusable)


def is_dequantized(value: Value | None) -> bool:
    return value is not None and value.op == "DequantizeLinear"


def from_front(axes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    return tuple([axis % rank for axis in axes])


def ignores_sign_of_zero(value: Value) -> bool:
    """Whether nothing downstream can tell this value's 0.0 from -0.0."""
    return bool(value.dtype and not value.dtype.is_float) or all(each.op in _BLIND_TO_ZEROS for each in value.consumers)
