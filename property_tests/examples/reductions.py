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
