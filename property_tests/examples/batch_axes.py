from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import arrays
from property_tests.examples.shaped import graph_of, pick


@st.composite
def cancel_reshapes_around(draw):
    """Attention with the heads folded into the batch, and near misses. All axes have one size."""
    shape = pick(draw, [2, 2, 4, 4], [2, 2, 4, 4], [4, 2, 2, 4], [64])
    q, k = (fir.parameter(name, "float32", shape) for name in "qk")
    result, other = (op.Reshape(each, [4, 4, 4]) for each in (q, k))
    for _ in range(draw(st.integers(1, 2))):
        weight = draw(arrays("float32", pick(draw, [], [1, 1, 1], [4], [4, 1], [4, 1, 1], [4, 4]), edges=False))
        turned = op.Transpose(other, pick(draw, (0, 2, 1), (0, 2, 1), (1, 0, 2), (2, 1, 0)))
        product = result @ pick(draw, turned, other, weight if weight.shape == (4, 4) else other)
        along = op(pick(draw, "Softmax", "Softmax", "Hardmax"))(result, axis=pick(draw, -1, 2, 1, 0))
        result = pick(draw, product, result + pick(draw, weight, turned), along, -along)
    unfolded = op.Reshape(result, pick(draw, shape, shape, shape, [8, 2, 4]))
    return graph_of(draw, [q, k], unfolded, opsets=st.sampled_from([13, 18]))
