from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import arrays
from property_tests.examples.shaped import SIZES, graph_of, pick, size_of, target


@st.composite
def cancel_reshapes_around(draw):
    """Attention with the heads folded into the batch, and what is nearly that."""
    shape = [draw(SIZES), 2, pick(draw, 2, "t"), 2]
    q, k = fir.parameter("q", "float32", shape), fir.parameter("k", "float32", shape)
    n, t = size_of(q, 0), size_of(q, 2)
    flat_q, flat_k = (op.Reshape(each, target(n * 2, t, 2)) for each in (q, k))
    result = pick(draw, flat_q @ op.Transpose(flat_k, (0, 2, 1)), flat_q + flat_k, flat_q)
    for _ in range(draw(st.integers(0, 2))):
        bias = draw(arrays("float32", pick(draw, [], [1, 1, 1], [2], [2, 1], [2, 1, 1]), edges=False))
        result = pick(draw, result + bias, op.Neg(result), op.Softmax(result, axis=pick(draw, -1, 2, 1, 0)))
    last = size_of(result, 2)
    unfolded = op.Reshape(result, target(*pick(draw, [n, 2, t, last], [2, n, t, last], [n, t, 2, last])))
    return graph_of(draw, [q, k], unfolded, opsets=st.sampled_from([13, 18]))
