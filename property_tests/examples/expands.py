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
        filled = pick(draw, op.Expand(fill, shape), op.ConstantOfShape(shape, value=fill))
        return op.Slice(pick(draw, filled, filled, filled, op.Cos(filled)), [1], [2])

    states = [state() for _ in range(1 + (kind == "LSTM"))]
    return graph_of(draw, [x], *op(kind)(x, w, r, None, None, *states, hidden_size=2, outputs=2).outputs)


@st.composite
def _beside_an_expand(draw):
    """Operators whose last bits, zeros or errors depend on what the runtime broadcasts, on long rows."""
    name = pick(draw, "Add", "Max", "Div", "Where", "Where", "MatMul", "MatMul")
    dtype, rows = "int32" if name == "Div" else "float32", pick(draw, 3, 3, "n")
    whole = [rows, pick(draw, 1, 9), 9] if name != "MatMul" else [rows, 9, 9]
    small = pick(draw, [], [1, 1, 1], [1, *whole[1:]], [1, 1, 9])
    other = pick(draw, whole, whole, small, [rows, 1, 9])
    x, y, like = (fir.parameter(each, dtype, shape) for each, shape in (("x", small), ("y", other), ("like", whole)))
    expanded = op.Expand(x, op.Shape(like))
    if dtype == "float32":
        expanded = pick(draw, *[expanded] * 4, op.Softmax(expanded, axis=0))
    beside = pick(draw, y, y, op.Expand(y, op.Shape(like)))
    condition = fir.parameter("condition", "bool", pick(draw, whole, small))
    operands = [*[condition] * (name == "Where"), *draw(st.permutations([expanded, beside]))]
    return graph_of(draw, [x, y, like, condition], op(name)(*operands), opsets=st.just(18))


broadcast_instead_of_expanding = expand_last = _beside_an_expand()
