"""Identities of Not, And, Or, Where and comparisons."""

import numpy as np

from fir.ir import DType
from fir.ops import Value, op
from fir.rewriting import Match, P, either, once, rule, scalar, value
from rewrites.common.operands import fits_into, ignores_sign_of_zero, is_all, uniform

a, b, c, d, inner, k = value("a"), value("b"), value("c"), value("d"), value("inner"), uniform("k")
number = scalar("number")
_OPPOSITE = {"Less": "GreaterOrEqual", "Greater": "LessOrEqual", "LessOrEqual": "Greater", "GreaterOrEqual": "Less"}


@rule(P("And", "Or", "Xor", "Equal")(a, k))
def remove_neutral_logic(m: Match) -> Value | None:
    """a and true, a or false, a xor false and a == true are a."""
    neutral = m.root.op in ("And", "Equal")
    return m[a] if m[a].dtype is DType.BOOL and is_all(m[k], neutral) and fits_into(m[k], m[a]) else None


@rule(P("And", "Or")(a, k))
def decide_logic(m: Match) -> Value | None:
    """a and false is false, and a or true is true, where a does not enlarge the constant."""
    return m[k] if is_all(m[k], m.root.op == "Or") and fits_into(m[a], m[k]) else None


@rule(P("And", "Or")(once(P.Not(a)), once(P.Not(b))))
def de_morgan(m: Match) -> Value:
    """Not(a) and Not(b) is Not(a or b), and the other way round."""
    return op.Not(op("Or" if m.root.op == "And" else "And")(m[a], m[b]))


@rule(P.Not(once(P(*_OPPOSITE)(a, b).named(inner))))
def negate_comparison(m: Match) -> Value | None:
    """Not(a < b) is a >= b for integers. A NaN fails both comparisons."""
    return op(_OPPOSITE[m[inner].op])(m[a], m[b]) if m[a].dtype.is_integer else None


@rule(P.Or(P("Less", "Greater")(a, b).named(inner), P.Equal(a, b)))
def merge_comparisons(m: Match) -> Value:
    """a < b or a == b is a <= b, and likewise for >."""
    return op(f"{m[inner].op}OrEqual")(m[a], m[b])


@rule(P.Equal(P.Cast(c, ...), number))
def compare_cast_condition(m: Match) -> Value | None:
    """For a bool c, Cast(c) == 1 is c, and Cast(c) == 0 is Not(c)."""
    if m[c].dtype is not DType.BOOL or not m.value(number).dtype.is_native or not fits_into(m.value(number), m[c]):
        return None
    return m[c] if m[number] == 1 else op.Not(m[c]) if m[number] == 0 else None


def _keeps_zeros(where: Value, *branches: Value) -> bool:
    """ONNX Runtime's Where turns -0.0 into 0.0 for some branches and shapes. Tells if that cannot show."""
    return ignores_sign_of_zero(where) or not any(map(_may_hold_negative_zero, branches))


def _may_hold_negative_zero(branch: Value) -> bool:
    if (tensor := branch.tensor) is None or not tensor.dtype.is_native:
        return branch.op not in ("Abs", "Exp", "Sigmoid", "Softmax")
    return bool((np.signbit(numbers := tensor.array) & (numbers == 0)).any())


@rule(P.Where(P.Not(c), a, b))
def swap_negated_where(m: Match) -> Value | None:
    """Where(Not(c), a, b) is Where(c, b, a)."""
    return op.Where(m[c], m[b], m[a]) if _keeps_zeros(m.root, m[a], m[b]) else None


@rule(either(P.Where(k, a, b), P.Where(c, a, a)))
def decide_where(m: Match) -> Value | None:
    """Where(true, a, b), Where(false, b, a) and Where(c, a, a) are a, if the others do not enlarge it."""
    condition, yes, no = (each for each in m.root.operands if each)
    chosen = yes if yes == no or is_all(condition, 1) else no if is_all(condition, 0) else None
    fits = chosen and all(fits_into(each, chosen) for each in (condition, yes, no))
    return chosen if chosen and fits and _keeps_zeros(m.root, chosen) else None


@rule(either(P.Where(c, P.Where(c, a, d), b), P.Where(c, a, P.Where(c, d, b))))
def merge_wheres(m: Match) -> Value | None:
    """Where(c, Where(c, a, d), b) and Where(c, a, Where(c, d, b)) are Where(c, a, b)."""
    fits = any(fits_into(m[d], m[each]) for each in (a, b, c))
    return op.Where(m[c], m[a], m[b]) if fits and _keeps_zeros(m.root, m[a], m[b]) else None
