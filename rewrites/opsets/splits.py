"""A Split without sizes may be uneven from opset 18 on. Nothing in the node shows that it relies on this."""

from fir.ir import dims
from fir.ops import Value, op
from fir.rewriting import Match, P, attribute, rule, value
from rewrites.common.spelled import split_sizes

x, axis = value("x"), attribute("axis")

UNEVEN_SINCE = 18


@rule(P.Split(x, axis=axis).output(None))
def state_split_sizes(m: Match) -> list[Value] | None:
    """A Split that may be uneven gets its sizes as an operand."""
    count, shape = len(m.node.facts), m[x].shape
    if shape and dims.mod(shape[m[axis]], count) == 0:
        return None
    return list(op.Split(m[x], split_sizes(m[x], m[axis], count), axis=m[axis], outputs=count).outputs)
