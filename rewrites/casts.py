"""Casts that change nothing, or whose work a neighbour does anyway."""

from fir.ir import DType
from fir.ops import Value, op
from fir.rewriting import Match, P, others, rule, value

x, like, inner = value("x"), value("like"), value("inner")
attrs = others("attrs")

# The bits of the significand, and of the exponent.
_FLOATS = {DType.FLOAT16: (11, 5), DType.BFLOAT16: (8, 8), DType.FLOAT32: (24, 8), DType.FLOAT64: (53, 11)}
_SIGNED = frozenset({DType.INT8, DType.INT16, DType.INT32, DType.INT64})


def is_plain(dtype: DType) -> bool:
    """Whether this is a bool, or a real number type of ordinary width."""
    return dtype.is_native or dtype is DType.BFLOAT16


def holds_all(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is a value of `wide`."""
    if not (is_plain(wide) and is_plain(narrow)):
        return False
    if narrow in (wide, DType.BOOL):
        return True
    if narrow.is_float:
        return wide.is_float and all(a >= b for a, b in zip(_FLOATS[wide], _FLOATS[narrow], strict=True))
    digits = narrow.bits - (narrow in _SIGNED)
    if wide.is_float:
        return digits <= _FLOATS[wide][0]
    return wide.is_integer and digits <= wide.bits - (wide in _SIGNED) and (wide in _SIGNED or narrow not in _SIGNED)


@rule(P.Cast(x, attrs))
def remove_same_type_cast(m: Match) -> Value | None:
    """Cast(x) to the type of x is x."""
    dtype = m[x].dtype
    saturates = dtype.is_float and dtype.bits <= 8
    return m[x] if dtype and dtype == m.root.dtype and not saturates else None


@rule(P.CastLike(x, like, attrs))
def cast_like_to_cast(m: Match) -> Value | None:
    """CastLike(x, y) is Cast(x) to the type of y."""
    return op.Cast(m[x], m[attrs], to=int(m[like].dtype)) if m[like].dtype else None


@rule(P.Cast(P.Cast(x, ...).named(inner), attrs))
def merge_casts(m: Match) -> Value | None:
    """Cast(Cast(x)) is Cast(x) if the first loses nothing that the second would keep."""
    source, middle, target = m[x].dtype, m[inner].dtype, m.root.dtype
    if not (is_plain(source) and is_plain(middle) and is_plain(target)):
        return None
    if source.is_integer and target.is_integer:  # integers wrap, but a float that is out of range does not
        same = middle.bits >= target.bits and middle.is_integer
        same = same or (holds_all(middle, source) and (middle.is_integer or holds_all(target, source)))
    else:
        same = holds_all(middle, source)
    return None if not same else m[x] if source == target else op.Cast(m[x], m[attrs])
