from functools import reduce
from itertools import pairwise
from operator import mul

import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import Case, arrays
from property_tests.examples.listing import blurred, listed, numbers
from property_tests.examples.shaped import graph_of, pick, size_of, target, tensor
from property_tests.examples.tables import fed, given, graph_for, some, unshaped


def regrouped(draw, data, sizes):
    """A Reshape that joins some of these sizes, which may come in another order, and the sizes that it has."""
    sizes = draw(st.permutations(sizes)) if draw(st.integers(0, 3)) == 3 else sizes
    edges = [0, *sorted(draw(st.lists(st.integers(0, len(sizes)), max_size=3))), len(sizes)]
    joined = [reduce(mul, sizes[a:b]) if a < b else 1 for a, b in pairwise(edges)]
    hidden = draw(st.integers(-2, len(joined) - 1))
    return op.Reshape(data, target(*(-1 if axis == hidden else size for axis, size in enumerate(joined)))), joined


def sizes_in(data):
    return [size if isinstance(size, int) else size_of(data, axis) for axis, size in enumerate(data.shape)]


@st.composite
def _regrouping(draw):
    x = tensor(draw, least=2, most=4)
    return graph_of(draw, [x], regrouped(draw, x, sizes_in(x))[0])


@st.composite
def _two_regroupings(draw):
    x = tensor(draw, least=2, most=4)
    inner = pick(draw, regrouped(draw, x, sizes_in(x))[0], op.Flatten(x), op.Unsqueeze(x, [1]))
    return graph_of(draw, [x], regrouped(draw, inner, sizes_in(x))[0])


@st.composite
def _copying_a_size(draw):
    """The second target has a 0, which would copy another size from x."""
    x = fir.parameter("x", "float32", pick(draw, ["a", "b", "c"], [2, "b", "c"], None))
    inner = pick(draw, op.Flatten(x, axis=2), op.Unsqueeze(x, [0]), op.Unsqueeze(x, [1]))
    sizes = pick(draw, [0, 0, -1], [0, -1], [0, 1, -1], [0, 0, 1, -1])
    return graph_of(draw, [x], op.Reshape(inner, sizes))


merge_reshapes = [
    _two_regroupings,
    _two_regroupings,
    _copying_a_size,
    *blurred(op.Reshape(op.Unsqueeze(given("x", 2, 3, 4), [0]), [0, 0, -1]), opset=13),
]


def _axes(draw):
    return np.array(draw(st.lists(st.sampled_from([0, 1, 2, -1]), max_size=2)), np.int64)


@st.composite
def _squeezed(draw, first):
    """With an empty list of axes, ONNX Runtime drops every axis of size 1."""
    x, axes = fir.parameter("x", "float32", None), _axes(draw)
    result = op.Squeeze(first(x, axes), pick(draw, axes, _axes(draw)))
    feeds = [{"x": np.ones(shape, np.float32)} for shape in ((1, 1, 1, 1, 2), (1, 2, 1, 1), (2, 1, 3, 1))]
    return Case(graph_of(draw, [x], result, opsets=st.sampled_from([13, 18])), feeds)


merge_squeezes, cancel_unsqueeze = _squeezed(op.Squeeze), _squeezed(op.Unsqueeze)


@st.composite
def _folded_gemm(draw):
    """The matrices are square, so that a transposed one fits too."""
    leading, rows = pick(draw, ([2, 2], 4), ([2, 2], 4), (["n", 2], 6), ([2, "n"], 6))
    x = fir.parameter("x", "float32", [*leading, 4])
    w, c = (draw(arrays("float32", shape, edges=False)) for shape in ((4, 4), pick(draw, [4], [1, 4], [rows, 1])))
    c = pick(draw, c, c, None)
    attrs = pick(draw, {}, {}, {"transA": 1}, {"transB": 1}, {"alpha": 0.5}, {"beta": 0.5})
    product = op.Gemm(op.Reshape(x, [-1, 4]), w, c, attrs)
    last = pick(draw, [-1, 2, 4], [2, -1, 4], target(size_of(x, 0), 2, 4), [-1, 4, 2], [1, 1, -1])
    return graph_of(draw, [x], op.Reshape(product, last))


def _flat_product(data, weights, bias=None, *, to):
    flat = op.Flatten(data, axis=2)
    return op.Reshape(flat @ weights if bias is None else op.Gemm(flat, weights, bias), to)


_rows, _pairs, _open = given("x", 2, 2, 4), given("x", "n", 2, 4), given("x", "a", "b", 4)
_wide, _counts = given("x", some("p"), "n", "a", "b"), unshaped(given("x", 2, dtype="int64"))
_squares, _tall = given("x", "n", 2, 2), given("x", "n", some("p"), some("q"))
_shared = given("w", 4, 4)
_sizes, _column, _single = sizes_in(_wide), given("x", 2, 1), given("x", 1)

remove_idle_reshape = [
    *blurred(op.Reshape(_column, op.Shape(_column, end=1)), op.Unsqueeze(_single, op.Shape(_single))),
    fed(graph_for(op.Reshape(_counts, op.Abs(_counts))), x=[1, 2]),
]
make_reshape_constant = [
    _regrouping,
    *listed(op.Reshape(given("x", 0), target(size_of(given("y", "n"), 0), 0), allowzero=1)),
    Case(graph_for(op.Reshape(_wide, target(*_sizes[:2], _sizes[2] * _sizes[3]))), [{"x": numbers(2, 0, 2, 2)}]),
    fed(graph_for(op.Reshape(_tall, target(-1, size_of(_tall, 1) * size_of(_tall, 2)))), n=0),
]
batch_matrix_product = [
    _folded_gemm,
    *listed(
        _flat_product(_rows, unshaped(given("w", 2, 4, 4)), to=[2, 4, 4]),
        _flat_product(_rows, numbers(4, 4), unshaped(given("c", 4)), to=[2, 2, 4]),
        _flat_product(_pairs, numbers(4, 4), op.Flatten(-_pairs, axis=2), to=[-1, 2, 4]),
        op.Unsqueeze(op.Reshape(given("x", 1, 1), [1]) @ numbers(1, 2), [0, 1]),
        op.Reshape(op.Flatten(_squares) @ numbers(4, 4), op.Shape(_squares)),
        _flat_product(_open, numbers(4, 4), to=op.Gather(op.Shape(_open), [1, 0, 2])),
        (op.Reshape(op.Gemm(op.Flatten(_rows, axis=2), _shared, transB=1), [2, 2, 4]), -_shared),
    ),
]
