import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import arrays
from property_tests.examples.listing import blurred, listed
from property_tests.examples.tables import fed, given, graph_for


@st.composite
def merge_equal_constants(draw):
    first = draw(arrays(draw(st.sampled_from(["float32", "int32", "float64"])), [draw(st.sampled_from([2, 6, 100]))]))
    flipped, changed = np.where(first == 0, -first, first), np.append(first[:-1], first[:1])
    near = [flipped, changed, first.reshape(2, -1), first.view("int32")]
    second = draw(st.sampled_from([first] * 4 + near))
    a, b = fir.constant(first, name="a"), fir.constant(second, name="b")
    return fir.build([], {"y": op.Identity(a), "z": op.Identity(b)})


@st.composite
def drop_unused_statistics(draw):
    width = draw(st.integers(1, 5))
    x = fir.parameter("x", "float32", [draw(st.sampled_from([2, "n"])), width])
    y, *statistics = op.LayerNormalization(x, draw(arrays("float32", [width])), outputs=3).outputs
    read = draw(st.sampled_from([{}, {}, {"mean": statistics[0]}, {"inverse": statistics[1]}]))
    return fir.build([x], {"y": y, **read}, opset=draw(st.sampled_from([17, 21])))


def _twins(operator, *spellings):
    """One operator in several spellings, which are an attribute table or an operand."""
    data = given("x", 2, 1, 2, 1)
    return tuple(op(operator)(data, each) for each in spellings)


def _halves_of_shapes(*inputs):
    return tuple(half for each in inputs for half in op.Split(op.Shape(each), [1, 1], outputs=2).outputs)


merge_equal_nodes = [
    *blurred(
        _twins("Softmax", {"axis": -2}, {"axis": 2}, {"axis": 0}),
        _twins("Squeeze", [-1], [3], [1], None),
        _twins("Unsqueeze", [-1], [4], [3]),
        _twins("Transpose", {}, {"perm": (3, 2, 1, 0)}, {"perm": (2, 1, 0, 3)}),
        _twins("MaxPool", *({"kernel_shape": (1, 1), "strides": each} for each in (None, (1, 1), (2, 1)))),
    ),
    *listed(op.Equal(*_twins("RandomUniformLike", {}, {}))),
    fed(graph_for(*_twins("Squeeze", *(given(name, 1, dtype="int64") for name in "ab"))), a=[1], b=[3]),
]
merge_equal_sizes = listed(
    _halves_of_shapes(given("x", "n", "a"), given("y", "n", "b")),
    tuple(op.Concat([1], given(name, 9, dtype="int64"), axis=0) for name in "xy"),
)
