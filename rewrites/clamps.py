"""Relu, Clip, and Max and Min with a scalar: two in a row are one."""

import math
import sys

from fir.ir import Tensor
from fir.ops import Value, op
from fir.rewriting import Match, P, Pattern, either, once, optional, rule, scalar, value
from fir.rewriting.patterns import Op
from rewrites.common.operands import fits_into

x, inner = value("x"), value("inner")
_ABSENT = sys.float_info.max  # a Clip without a bound still stops at the largest finite number


def _clamps(data: Pattern, name: str) -> list[Op]:
    low, high = scalar(f"{name}_low"), scalar(f"{name}_high")
    return [P.Relu(data), P.Clip(data, optional(low), optional(high)), P("Max", "Min")(data, low)]


def _number(bound: Value | None, default: float) -> float:
    return default if bound is None or bound.tensor is None else bound.tensor.array.item()


def _is_float_zero(bound: float) -> bool:
    """Such a bound is no job for Max or Min: runtimes give Max(-0.0, 0.0) either sign, and a Clip keeps it."""
    return bound == 0 and isinstance(bound, float)


def _bounds(clamp: Value, data: Value) -> tuple[float, float] | None:
    if clamp.op == "Relu":
        return 0.0 if clamp.dtype.is_float else 0, math.inf
    if clamp.op == "Clip":
        low, high = _number(clamp.operand(1), -_ABSENT), _number(clamp.operand(2), _ABSENT)
    else:
        bound = next((each for each in clamp.operands if each != data), None)
        if bound is None or bound.tensor is None or not fits_into(bound, data):
            return None
        if _is_float_zero(number := bound.tensor.array.item()):
            return None
        low, high = (number, math.inf) if clamp.op == "Max" else (-math.inf, number)
    return (low, high) if low <= high else None


@rule(either(*_clamps(either(*(once(each.named(inner)) for each in _clamps(x, "first"))), "second")))
def merge_clamps(m: Match) -> Value | None:
    """Clip(Clip(x, a, b), c, d) is Clip(x, Clip(a, c, d), Clip(b, c, d)); Relu, Max and Min count as Clips."""
    dtype = m[x].dtype
    first, then = (_bounds(m[inner], m[x]), _bounds(m.root, m[inner])) if dtype.is_native else (None, None)
    if first is None or then is None:
        return None
    low, high = (min(max(bound, then[0]), then[1]) for bound in first)
    if (low, high) == first:
        return m[inner]
    if dtype.is_float and low == high == 0:  # a Clip would let -0.0 through
        return None
    if low == _ABSENT or high == -_ABSENT:  # on the other side, leaving it out would not say the same
        return None
    unbounded = (_ABSENT,) if dtype.is_float else (_ABSENT, math.inf)
    lower, upper = (None if abs(each) in unbounded else Tensor.of(each, dtype) for each in (low, high))
    if high == math.inf and not low and math.copysign(1, low) > 0:
        return op.Relu(m[x])
    if high == math.inf and lower and not _is_float_zero(low):
        return op.Max(m[x], lower)
    if low == -math.inf and upper and not _is_float_zero(high):
        return op.Min(m[x], upper)
    return op.Clip(m[x], lower, upper)
