import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import by_definition, data, named, on_one_feed, pick, sizes, weights
from property_tests.examples.tables import given, graph_for, unshaped, untyped


@st.composite
def _decompose_group_normalization(draw):
    groups, width, length = sizes(draw, 3, least=2)
    x = fir.parameter("x", "float32", [2, groups * width, length])
    scale, bias = (weights(draw, groups * width) for _ in range(2))
    return by_definition(fir.build([x], op.GroupNormalization(x, scale, bias, num_groups=groups), opset=21))


@st.composite
def decompose_layer_normalization(draw):
    x, axis = data(draw, *sizes(draw, 2, least=3)), pick(draw, -1, 1)
    operands = [weights(draw, *x.shape[axis:]) for _ in range(pick(draw, 1, 2))]
    result = op.LayerNormalization(x, *operands, axis=axis, outputs=pick(draw, 1, 3))
    return on_one_feed(fir.build([x], named(*result.outputs), opset=17))


_ONES = [1.0, 1.0]
_STATISTICS = [np.ones(2, "float16")] * 4
decompose_group_normalization = [
    _decompose_group_normalization,
    graph_for(op.GroupNormalization(unshaped(given("x", 2, 2, 3)), _ONES, _ONES, num_groups=1), opset=21),
]
decompose_batch_normalization = [
    graph_for(op.BatchNormalization(op.Reshape(untyped(given("x", 3, 2, dtype="float16")), [3, 2]), *_STATISTICS))
]
