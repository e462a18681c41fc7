"""The last resort: the functions by which ONNX itself defines many operators."""

from fir.formats import expand_definition
from fir.ops import NEWEST_OPSET, REDUCE_OPS, Value
from fir.rewriting import Match, P, rule

# ONNX Runtime does not compute these as their functions do, or their functions hold a Loop.
_UNFAITHFUL = frozenset({"Range", "ReduceLogSumExp", "Bernoulli", "DynamicQuantizeLinear"})
_PLAIN_OPSET = 24  # later definitions use operators that ONNX Runtime lacks


@rule(P()(...).output(None), exact=False)
def expand_standard_function(m: Match) -> list[Value] | None:
    """An operator that ONNX defines by a function is that function's nodes."""
    if m.node.op in _UNFAITHFUL or (m.node.op in REDUCE_OPS and not m.root.dtype.is_float):
        return None
    return expand_definition(m.root, _PLAIN_OPSET) or expand_definition(m.root, NEWEST_OPSET)
