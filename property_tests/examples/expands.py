import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import arrays
from property_tests.examples.shaped import graph_of, pick, size_of, target


@st.composite
def omit_zero_initial_state(draw):
    kind, gates = pick(draw, ("LSTM", 4), ("GRU", 3), ("RNN", 1))
    x = fir.parameter("x", "float32", [pick(draw, 2, "t"), pick(draw, 1, 2, "n"), 2])
    w, r = (draw(arrays("float32", [1, 2 * gates, 2], edges=False)) for _ in range(2))

    def state():
        fill, shape = np.array([pick(draw, 0.0, 0.0, 0.0, 0.5)], np.float32), target(2, size_of(x, 1), 2)
        return op.Slice(pick(draw, op.Expand(fill, shape), op.ConstantOfShape(shape, value=fill)), [1], [2])

    states = [state() for _ in range(1 + (kind == "LSTM"))]
    return graph_of(draw, [x], *op(kind)(x, w, r, None, None, *states, hidden_size=2, outputs=2).outputs)
