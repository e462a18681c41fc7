from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.shaped import graph_of, pick


@st.composite
def merge_reductions(draw):
    x = fir.parameter("x", pick(draw, "float32", "int32"), [pick(draw, 2, 3, "n"), 3, 5])
    reduce, keepdims = pick(draw, op.ReduceMean, op.ReduceMean, op.ReduceSum, op.ReduceMax), pick(draw, 0, 1)
    inner = reduce(x, [pick(draw, 0, 1, -1)], keepdims=keepdims)
    return graph_of(draw, [x], reduce(inner, [pick(draw, 0, 1, -1)], keepdims=keepdims))


@st.composite
def reshape_into_keepdims(draw):
    """Without a rank, only the operator and its axes tell whether it undoes the reduction."""
    x, keepdims = fir.parameter("x", "float32", pick(draw, None, None, [2, "n", 3])), pick(draw, 0, 1)
    reduced = pick(draw, op.ReduceSum, op.ReduceMax)(x, [along := pick(draw, 0, -1)], keepdims=keepdims)
    return graph_of(draw, [x], pick(draw, op.Squeeze, op.Unsqueeze)(reduced, [pick(draw, along, along, 0)]))
