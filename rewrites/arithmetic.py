"""Identities of arithmetic that hold bit for bit: for both zeros, infinities, NaN, and integers that wrap."""

from fir.ir import DType, Tensor
from fir.ops import Operand, Value, op
from fir.rewriting import Match, P, either, many, once, others, rule, value
from rewrites.common.operands import fits_into, is_all, is_inference_dropout, uniform

x, y, inner, k = value("x"), value("y"), value("inner"), uniform("k")
rest, attrs = many("rest"), others("attrs")

_ROUNDING = ("Floor", "Ceil", "Round")


def _unless_enlarged(m: Match, neutral: float) -> Value | None:
    return m[x] if is_all(m[k], neutral) and fits_into(m[k], m[x]) else None


@rule(P("Mul", "Div")(x, k))
def remove_times_one(m: Match) -> Value | None:
    """x * 1 and x / 1 are x."""
    return _unless_enlarged(m, 1)


@rule(P.Add(x, k))
def remove_plus_zero(m: Match) -> Value | None:
    """x + -0.0 is x, and so is x + 0 for integers. Adding +0.0 would turn -0.0 into +0.0."""
    return _unless_enlarged(m, -0.0)


@rule(P.Softmax(once(P.Add(x, k)), attrs))
def remove_zero_before_softmax(m: Match) -> Value | None:
    """Softmax(x + 0.0) is Softmax(x), which does not tell the two zeros apart."""
    return op.Softmax(m[x], m[attrs]) if _unless_enlarged(m, 0) else None


@rule(P.Sub(x, k))
def remove_minus_zero(m: Match) -> Value | None:
    """x - 0 is x."""
    return _unless_enlarged(m, 0)


@rule(P.Pow(x, k))
def remove_first_power(m: Match) -> Value | None:
    """Pow(x, 1) is x."""
    may_round = m[x].dtype in (DType.INT64, DType.UNDEFINED)  # runtimes take an int64 through doubles
    return None if may_round else _unless_enlarged(m, 1)


@rule(P("Sum", "Mean", "Max", "Min")(x))
def remove_single_operand(m: Match) -> Value:
    """The Sum, Mean, Max or Min of x alone is x."""
    return m[x]


@rule(P.Dropout(x, rest, attrs))
def remove_inference_dropout(m: Match) -> list[Operand] | None:
    """Outside training, Dropout(x) is x, and its mask is all true."""
    if not is_inference_dropout(m.root):
        return None
    shape = m[x].fact.static_shape
    # To make a mask of a dynamic shape would take more nodes than the Dropout does.
    mask = None if shape is None or len(m.node.facts) < 2 else op.Expand(Tensor.of(True), shape)
    return [m[x], mask] if mask else [m[x]]


@rule(P("Dropout-7", "Dropout-10")(x, attrs))
def bypass_old_dropout(m: Match) -> Value:
    """Before opset 12, Dropout(x) is x. The mask was not defined, so the node stays for whatever reads that."""
    return m[x]


@rule(P.Sum(x, y))
def sum_of_two_to_add(m: Match) -> Value:
    """Sum(x, y) is x + y, which more rules and runtimes fuse."""
    return m[x] + m[y]


@rule(P("Max", "Min", "And", "Or", "BitwiseAnd", "BitwiseOr")(x, x))
def remove_repeated_operand(m: Match) -> Value:
    """Max, Min, And and Or of x and x are x."""
    return m[x]


@rule(either(*(P(name)(P(name)(x)) for name in ("Neg", "Not", "BitwiseNot"))))
def cancel_involution(m: Match) -> Value:
    """Neg(Neg(x)), Not(Not(x)) and BitwiseNot(BitwiseNot(x)) are x."""
    return m[x]


@rule(
    either(
        P(*_ROUNDING)(P(*_ROUNDING, "Sign")(x).named(inner)),
        *(P(name)(P(name)(x).named(inner)) for name in ("Abs", "Relu", "Sign")),
    )
)
def remove_idempotent(m: Match) -> Value:
    """f(f(x)) is f(x) for Abs, Relu and Sign, and rounding a whole number leaves it as it is."""
    return m[inner]


@rule(P.Abs(P.Neg(x)))
def skip_neg_before_abs(m: Match) -> Value:
    """Abs(-x) is Abs(x)."""
    return op.Abs(m[x])


@rule(P("Add", "Sub")(x, P.Neg(y)))
def absorb_neg(m: Match) -> Value:
    """x + -y is x - y, and x - -y is x + y."""
    return m[x] - m[y] if m.root.op == "Add" else m[x] + m[y]


@rule(P.Mul(P.Neg(x), P.Neg(y)))
def cancel_negated_factors(m: Match) -> Value:
    """-x * -y is x * y."""
    return m[x] * m[y]


@rule(either(P.Sub(P.Add(x, y), y), P.Add(P.Sub(x, y), y)))
def cancel_integer_term(m: Match) -> Value | None:
    """(x + y) - y and (x - y) + y are x for integers."""
    return m[x] if m[x].dtype.is_integer and fits_into(m[y], m[x]) else None


@rule(P.Mul(x, k))
def integer_times_zero(m: Match) -> Value | None:
    """x * 0 is 0 for integers, where x does not enlarge the 0."""
    return m[k] if m[x].dtype.is_integer and fits_into(m[x], m[k]) and is_all(m[k], 0) else None


@rule(P.Mul(x, either(once(P.Reciprocal(y)), once(P.Div(k, y)))), stage=1, exact=False)
def reciprocal_to_division(m: Match) -> Value | None:
    """x * (1 / y) is x / y, unless it is then rounded or compared: 41 * (1 / 41) is just below 1."""
    numerator = m.get(k)
    if not m[x].dtype.is_float or (numerator and not (is_all(numerator, 1) and fits_into(numerator, m[y]))):
        return None
    return None if any(map(_takes_steps, m.root.consumers)) else m[x] / m[y]


def _takes_steps(reader: Value) -> bool:
    """Whether the last bit of a float operand can decide the result: a rounding, a comparison, a Cast to integers."""
    return reader.op in (*_ROUNDING, "Mod") or bool(reader.dtype and not reader.dtype.is_float and reader.op != "Shape")
