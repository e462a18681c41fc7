"""Constant arithmetic that a Transpose parts from its convolution, as at the end of a channels-last network."""

from fir.ops import Value, op
from fir.rewriting import Match, P, ints, once, rule, value, weight
from rewrites.common.layouts import inverse

layer, k, p = value("layer"), weight("k"), ints("p")
_TRANSPOSED = once(P.Transpose(once(P("Conv", "ConvTranspose")(...)).named(layer), p))


@rule(P("Add", "Sub", "Mul", "Div")(_TRANSPOSED, k), stage=2)
def hoist_onto_convolution(m: Match) -> Value | None:
    """Transpose(Conv(x)) * k is Transpose(Conv(x) * k), for a k per channel, which the weights can then take in."""
    rank, sizes = len(m[p]), m[k].shape
    aligned = (1,) * (rank - len(sizes)) + sizes
    if len(aligned) != rank or aligned[inverse(m[p])[1]] != m[k].size:
        return None
    per_channel = m[k].reshaped((m[k].size, *[1] * (rank - 2)))
    return op.Transpose(op(m.root.op)(m[layer], per_channel), m[p])
