"""Activations and other elementwise operators."""

import math
from functools import reduce

import numpy as np

from fir.ir import Tensor
from fir.ops import Value, op
from fir.rewriting import Match, P, attribute, many, optional, others, rule, scalar, value

x, y, low, high = map(value, ("x", "y", "low", "high"))
alpha, beta = attribute("alpha"), attribute("beta")
operands, attrs, exponent, training = many("operands"), others("attrs"), scalar("exponent"), scalar("training")


@rule(P.Gelu(x), exact=False)
def decompose_gelu(m: Match) -> Value:
    """Gelu(x) is x * (Erf(x / sqrt(2)) + 1) * 0.5."""
    return m[x] * 0.5 * (op.Erf(m[x] / math.sqrt(2)) + 1)


@rule(P.Gelu(x, approximate="tanh"), exact=False)
def decompose_tanh_gelu(m: Match) -> Value:
    """The approximate Gelu(x) is x * 0.5 * (Tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3)) + 1)."""
    cubic, two_over_pi = np.array([0.044715, 2 / math.pi], np.float32).tolist()  # as ONNX defines them
    return m[x] * 0.5 * (op.Tanh((m[x] + op.Pow(m[x], 3) * cubic) * math.sqrt(two_over_pi)) + 1)


@rule(P.HardSwish(x), exact=False)
def decompose_hard_swish(m: Match) -> Value:
    """HardSwish(x) is x * HardSigmoid(x) with a slope of 1/6."""
    return m[x] * op.HardSigmoid(m[x], alpha=1 / 6, beta=0.5)


@rule(P.HardSigmoid(x, alpha=alpha, beta=beta), exact=False)
def decompose_hard_sigmoid(m: Match) -> Value | None:
    """HardSigmoid(x) is Clip(x * alpha + beta, 0, 1)."""
    dtype = m[x].dtype
    return op.Clip(m[x] * m[alpha] + m[beta], Tensor.of(0, dtype), Tensor.of(1, dtype)) if dtype else None


@rule(P.Mish(x), exact=False)
def decompose_mish(m: Match) -> Value:
    """Mish(x) is x * Tanh(Softplus(x))."""
    return m[x] * op.Tanh(op.Softplus(m[x]))


@rule(P.Swish(x, alpha=alpha), exact=False)
def decompose_swish(m: Match) -> Value:
    """Swish(x) is x * Sigmoid(x * alpha)."""
    return m[x] * op.Sigmoid(m[x] if m[alpha] == 1 else m[x] * m[alpha])


@rule(P.Softplus(x), exact=False)
def decompose_softplus(m: Match) -> Value:
    """Softplus(x) is Relu(x) + Log(Exp(-|x|) + 1), which does not overflow."""
    return op.Relu(m[x]) + op.Log(op.Exp(-op.Abs(m[x])) + 1)


@rule(P.Sigmoid(x), exact=False)
def decompose_sigmoid(m: Match) -> Value:
    """Sigmoid(x) is 1 / (Exp(-x) + 1)."""
    return 1 / (op.Exp(-m[x]) + 1)


@rule(P.Clip(x, optional(low), optional(high)), exact=False)
def decompose_clip(m: Match) -> Value | None:
    """Clip(x, low, high) is Min(Max(x, low), high). An absent bound is the dtype's last finite number."""
    dtype, result = m[x].dtype, m[x]
    if not dtype.is_native or any(_holds_nan(m.get(each)) for each in (low, high)):  # Clip ignores such a bound
        return None
    largest = float(np.finfo(dtype.numpy).max) if dtype.is_float else None
    for clamp, bound, sign in ((op.Max, m.get(low), -1), (op.Min, m.get(high), 1)):
        if bound:
            result = clamp(result, bound if bound.rank == 0 else op.Reshape(bound, []))
        elif largest:
            result = clamp(result, sign * largest)
    return result


@rule(P("Max", "Min")(operands))
def decompose_integer_extreme(m: Match) -> Value | None:
    """Of integers, Max(x, y) is Where(x > y, x, y), and Min(x, y) is Where(x < y, x, y)."""
    wins = op.Greater if m.node.op == "Max" else op.Less
    return reduce(lambda a, b: op.Where(wins(a, b), a, b), m[operands]) if m.root.dtype.is_integer else None


@rule(P("Sum", "Mean")(operands), exact=False)
def decompose_sum(m: Match) -> Value:
    """Sum is a chain of Adds, and Mean divides that by their number."""
    total = reduce(op.Add, m[operands])
    return total if m.node.op == "Sum" else total / len(m[operands])


@rule(P("GreaterOrEqual", "LessOrEqual")(x, y))
def decompose_weak_comparison(m: Match) -> Value:
    """x >= y is Not(x < y) where neither is NaN, and likewise x <= y."""
    result = op.Not((op.Less if m.node.op == "GreaterOrEqual" else op.Greater)(m[x], m[y]))
    for each in (m[x], m[y]):
        if not each.dtype.is_integer and (not each.tensor or _holds_nan(each)):
            result = op.And(result, op.Not(op.IsNaN(each)))
    return result


@rule(P.Pow(x, exponent), exact=False)
def decompose_power(m: Match) -> Value | None:
    """Of floats, x ** n is a product for n from 2 to 4."""
    if m[exponent] not in (2, 3, 4) or not m[x].dtype.is_float or m[x].rank is None or m[x].rank != m.root.rank:
        return None
    square = m[x] * m[x]
    return {2: square, 3: square * m[x], 4: square * square}[int(m[exponent])]


@rule(P.Reciprocal(x))
def decompose_reciprocal(m: Match) -> Value:
    """Reciprocal(x) is 1 / x."""
    return 1 / m[x]


@rule(P.Neg(x))
def decompose_negation(m: Match) -> Value:
    """-x is x * -1."""
    return m[x] * -1


@rule(P.CastLike(x, y, attrs))
def decompose_cast_like(m: Match) -> Value | None:
    """CastLike(x, y) is a Cast to the dtype of y."""
    if not m[y].dtype:
        return None
    return m[x] if m[x].dtype == m[y].dtype else op.Cast(m[x], m[attrs], to=m[y].dtype)


@rule(P.Dropout(x, optional(y), optional(training), attrs).output(None))
def decompose_dropout(m: Match) -> list[Value] | None:
    """Outside training, Dropout copies its operand and keeps every element."""
    kept = op.ConstantOfShape(op.Shape(m[x]), value=Tensor.of([True]))
    return None if m.get(training) else [m[x], kept][: len(m.node.facts)]


def _holds_nan(operand: Value | None) -> bool:
    return bool(operand and operand.tensor and np.isnan(operand.tensor.array).any())
