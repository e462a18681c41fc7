"""Identities of arithmetic that hold bit for bit: for both zeros, infinities, NaN, and integers that wrap."""

from fir.ir import DType, Tensor
from fir.ops import Operand, Value, op
from fir.rewriting import Match, P, many, others, rule, value
from rewrites.operands import fits_into, is_all, is_inference_dropout

x = value("x")
rest, attrs = many("rest"), others("attrs")

k = value("k").such_that(lambda each: each.tensor is not None or each.op in ("Expand", "ConstantOfShape"))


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


@rule(P.Sub(x, k))
def remove_minus_zero(m: Match) -> Value | None:
    """x - 0 is x."""
    return _unless_enlarged(m, 0)


@rule(P.Pow(x, k))
def remove_first_power(m: Match) -> Value | None:
    """Pow(x, 1) is x."""
    return None if m[x].dtype is DType.INT64 else _unless_enlarged(m, 1)  # runtimes take that through doubles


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
    return [m[x], mask][: len(m.node.facts)]
