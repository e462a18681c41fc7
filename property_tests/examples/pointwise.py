from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import by_definition, data, pick, sizes


@st.composite
def decompose_swish(draw):
    x = data(draw, *sizes(draw, 1))
    return by_definition(fir.build([x], op.Swish(x, alpha=pick(draw, 1.0, 1.702, -0.5)), opset=24))
