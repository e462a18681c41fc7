import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.shaped import graph_of, pick


@st.composite
def compare_cast_condition(draw):
    c, dtype = fir.parameter("c", "bool", pick(draw, [2], ["n", 3], None)), pick(draw, "int32", "int64", "float32")
    number = np.full(pick(draw, (), (1,), (1,) * 5), pick(draw, 0, 1, 1, 2), dtype)
    return graph_of(draw, [c], op.Equal(op.Cast(c, fir.DType.of(dtype)), number))


@st.composite
def merge_wheres(draw):
    """What ONNX Runtime makes of -0.0 depends on which operands it broadcasts."""
    dtype = pick(draw, "float32", "float32", "int32")
    c = fir.parameter("c", "bool", pick(draw, [9], []))
    inputs = a, b, d = [fir.parameter(name, dtype, pick(draw, [9], [])) for name in "abd"]
    a, b = (pick(draw, each, each, op.Abs(each), np.full(each.shape, -0.0, dtype)) for each in (a, b))
    result = pick(draw, op.Where(c, op.Where(c, a, d), b), op.Where(c, a, op.Where(c, d, b)))
    return graph_of(draw, [c, *inputs], result)
