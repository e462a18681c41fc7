from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import by_definition, sizes, weights


@st.composite
def decompose_group_normalization(draw):
    groups, width, length = sizes(draw, 3, least=2)
    x = fir.parameter("x", "float32", [2, groups * width, length])
    scale, bias = (weights(draw, groups * width) for _ in range(2))
    return by_definition(fir.build([x], op.GroupNormalization(x, scale, bias, num_groups=groups), opset=21))
