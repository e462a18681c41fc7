import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import data, pick, sizes
from property_tests.examples.tables import fed, given, graph_for, untyped


@st.composite
def _resize_all_axes(draw):
    x, axes = data(draw, *sizes(draw, 3)), pick(draw, [2, 3], [3, 2], [-1], [2])
    wanted = np.array(sizes(draw, len(axes), least=2))
    operands = pick(draw, [None, wanted.astype("float32") / 2], [None, None, wanted])
    return fir.build([x], op.Resize(x, *operands, axes=axes, mode=pick(draw, "nearest", "linear")))


@st.composite
def _power_of_one_dtype(draw):
    x = data(draw, *sizes(draw, 1))
    return fir.build([x], op.Pow(x, pick(draw, np.int64(2), np.int32(-3), np.float64(1.5), np.float64(0.1))))


def _reshaped(x, *target):
    return graph_for(op.Reshape(x, op.Concat(*target, axis=0), allowzero=1))


_EMPTY = np.zeros(0, "float32")
_MATRIX = given("x", "n", "m")
_ROWS, _COLUMNS = (op.Shape(_MATRIX, start=axis, end=axis + 1) for axis in (0, 1))
reshape_without_allowzero = [
    _reshaped(_MATRIX, _COLUMNS, _ROWS),
    *(fed(_reshaped(x := given("x", "n", size), [size], op.Shape(x, end=1)), n=0) for size in (1, 3)),
    fed(_reshaped(given("x", 2, 3), given("a", 1, dtype="int64"), given("b", 1, dtype="int64")), a=[3], b=[-1]),
    fed(_reshaped(given("x", 2, 3), [1], given("a", 1, dtype="int64"), given("b", 1, dtype="int64")), a=[3], b=[-1]),
]
resize_all_axes = [
    _resize_all_axes,
    graph_for(op.Resize(given("x", 2, 3), _EMPTY, _EMPTY, [5], axes=[1])),
    fed(graph_for(op.Resize(given("x", 2, 3), given("roi", "n"), None, [5], axes=[1])), roi=[]),
    graph_for(
        op.Resize(given("x", 2, 3), None, None, [5], axes=[1], coordinate_transformation_mode="tf_crop_and_resize")
    ),
    graph_for(
        op.Resize(given("x", 2, 3), [0.25, 1], None, [5], axes=[1], coordinate_transformation_mode="tf_crop_and_resize")
    ),
]
gemm_with_bias = [graph_for(op.Gemm(untyped(given("a", 2, 2)), untyped(given("b", 2, 2))))]
power_of_one_dtype = [
    _power_of_one_dtype,
    graph_for(op.Pow(untyped(given("x", 3)), np.int64(2))),
    fed(graph_for(op.Pow(given("x", 1), np.float64(1 + 5.9e-8))), x=[1e38]),
]
