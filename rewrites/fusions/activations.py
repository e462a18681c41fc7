"""Activations. Each rule starts at the one operator that is no arithmetic, and reads what is around it as polynomials.

Swish is left alone: ONNX Runtime runs `x * Sigmoid(x)` faster.
"""

import math

from fir.ops import Value, op
from fir.rewriting import Match, P, attribute, once, rule, scalar, value
from rewrites.fusions.polynomials import equals, polynomial, user_that_equals, variables
from rewrites.fusions.reading import KERNEL_DTYPES, is_close, since

x, argument, top = value("x"), value("argument"), scalar("top")
alpha, beta = attribute("alpha"), attribute("beta")

_TANH_FACTOR = math.sqrt(2 / math.pi)
_GELU_ARGUMENTS = {"Erf": {(1, 0): math.sqrt(0.5)}, "Tanh": {(1, 0): _TANH_FACTOR, (3, 0): _TANH_FACTOR * 0.044715}}


@rule(P("Erf", "Tanh")(argument), exact=False, fuses=True, when=since(20))
def fuse_gelu(m: Match) -> dict[Value, Value] | None:
    """x / 2 * (1 + Erf(x / sqrt(2))) is Gelu(x), and so is its approximation by Tanh, in any arrangement."""
    for data in variables(m[argument])[1:]:
        if equals(polynomial(m[argument], data), _GELU_ARGUMENTS[m.node.op], data):
            result = user_that_equals({(1, 0): 0.5, (1, 1): 0.5}, data, m.root)
            return {result: op.Gelu(data, approximate="none" if m.node.op == "Erf" else "tanh")} if result else None
    return None


@rule(P.Clip(argument, 0.0, top), exact=False, fuses=True, when=since(1))
def fuse_hard_sigmoid(m: Match) -> dict[Value, Value] | None:
    """Clip(a * x + b, 0, top) / top is HardSigmoid(x), also where it is multiplied by x before it is divided."""
    if m.root.dtype not in KERNEL_DTYPES or not 0 < m[top] < math.inf:
        return None
    chain = variables(m[argument])
    for position in reversed(range(1, len(chain))):
        data, line = chain[position], polynomial(m[argument], chain[position])
        if line is None or line.keys() != {(0, 0), (1, 0)} or any(each.uses > 1 for each in chain[:position]):
            continue
        slope, offset = line[1, 0] / m[top], line[0, 0] / m[top]
        if not (2.0**-64 < abs(slope) < 2.0**64 and abs(offset) <= 1):
            continue
        gate = op.HardSigmoid(data, alpha=slope, beta=offset)
        if m[top] == 1:
            return {m.root: gate}
        for wanted, new in (((0, 1), gate), ((1, 1), data * gate)):
            if result := user_that_equals({wanted: 1 / m[top]}, data, m.root):
                return {result: new}
    return None


@rule(P.Mul(x, once(P.HardSigmoid(x, alpha=alpha, beta=0.5))), exact=False, when=since(14))
def fuse_hard_swish(m: Match) -> Value | None:
    """x * HardSigmoid(x), with a slope of 1/6, is HardSwish(x)."""
    return op.HardSwish(m[x]) if is_close(m[alpha], 1 / 6, m[x].dtype) else None


@rule(P.Mul(x, once(P.Tanh(once(P.Softplus(x))))), exact=False, when=since(18))
def fuse_mish(m: Match) -> Value:
    """x * Tanh(Softplus(x)) is Mish(x)."""
    return op.Mish(m[x])
