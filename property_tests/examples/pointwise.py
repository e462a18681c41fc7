import math

from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import by_definition, data, pick, sizes
from property_tests.examples.tables import fed, given, graph_for, unshaped


@st.composite
def decompose_swish(draw):
    x = data(draw, *sizes(draw, 1))
    return by_definition(fir.build([x], op.Swish(x, alpha=pick(draw, 1.0, 1.702, -0.5)), opset=24))


decompose_clip = [graph_for(op.Clip(given("x", 2), math.nan, 1))]
decompose_power = [
    fed(graph_for(op.Pow(given("x", 1, dtype="int64"), 3)), x=[2**20 + 1]),
    graph_for(op.Pow(unshaped(given("x", 2)), [[2.0]])),
]
