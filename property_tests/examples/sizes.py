import numpy as np
from hypothesis import strategies as st

from fir import dims, op
from fir.ir import DType
from property_tests.examples.listing import listed, numbers
from property_tests.examples.shaped import graph_of, pick, size_of, target, tensor
from property_tests.examples.tables import fed, given, graph_for, some, unshaped, untyped


def _measured(draw):
    x = tensor(draw, least=2, most=4)
    moved = op.Transpose(x, draw(st.permutations(range(x.rank))))
    return x, pick(draw, op.Relu(x), moved, op.Unsqueeze(moved, [1]), op.Concat(x, x, axis=0), op.Flatten(x))


@st.composite
def _read_sizes(draw):
    x, data = _measured(draw)
    shape = op.Shape(data)
    reads = [op.Gather(shape, 0), op.Gather(shape, [-1, 0]), op.Slice(shape, [1], [3]), shape]
    return graph_of(draw, [x], data, *draw(st.lists(st.sampled_from(reads), min_size=1, max_size=2)))


@st.composite
def _computed_sizes(draw):
    x, data = _measured(draw)
    sizes = [size_of(pick(draw, x, data), axis) for axis in (0, -1)]
    for _ in range(draw(st.integers(0, 3))):
        a, b = pick(draw, *sizes), pick(draw, *sizes, 1, 2, 3)
        sizes.append(pick(draw, a + b, a - b, a * b, a / 2, (a - 1) / 2))
    vector = target(sizes[-1], *draw(st.lists(st.sampled_from([*sizes, 1, -1, 5]), max_size=3)))
    vector = pick(draw, vector, op.Where(op.Equal(vector, -1), 1, vector), op.Gather(vector, -1))
    return graph_of(draw, [x], vector, *draw(st.lists(st.sampled_from(sizes), max_size=2)))


_x = given("x", "n", "m")
_doubled = op.Shape(op.Concat(_x, _x, axis=0))
_narrow = op.Cast(op.Shape(given("x", some("n"))), DType.INT32)

read_sizes_further_up = [
    _read_sizes,
    fed(graph_for(op.Gather(_doubled, 1), op.Tile(_doubled, given("times", 1, dtype="int64"))), times=[2]),
]


def _steps_of_window():
    """The size is (h - k) // 2 + 2, where h - k may be -1, which a Div would round up."""
    signal, kernel = given("x", 1, 1, some("h")), given("w", 1, 1, dims.symbol("k", 1, 3))
    steps = size_of(op.Conv(signal, kernel, pads=(1, 1), strides=(2,)), 2)
    graph = graph_for(steps - 2, size_of(signal, 2) - size_of(kernel, 2))
    return fed(graph, x=numbers(1, 1, 2), w=numbers(1, 1, 3))


def _entwined(a, b):
    """Each step reads the two before it, so very many paths lead to the last."""
    for _ in range(40):
        a, b = b, b - a
    return b


_SIZES, _vague = op.Shape(_x), unshaped(_x)
_NEGATED = op.Neg(op.Abs(_SIZES))
compute_sizes_cheaply = [
    _computed_sizes,
    _steps_of_window(),
    *listed(
        (op.Concat([6], op.Cast(_narrow, DType.INT64), axis=0) - [1, -1], _narrow + 1),
        op.Unsqueeze(op.Mod(op.Squeeze(op.Shape(given("x", "n")), [0]), -2, fmod=1), [0]),
        _SIZES - [1, 2],
        op.Unsqueeze(size_of(_x, 0) + op.Reshape(untyped(given("k", dtype="int64")), np.int64([])), [0]),
        op.Gather(op.Shape(op.Clip(_x, None, 1.0)), 0),
        (_NEGATED, op.Slice(_SIZES, [0], [1], None, [1])),
        (_NEGATED, op.Concat(_NEGATED, _SIZES, axis=0)),
        (op.Gather(op.Shape(op.Reshape(_vague, _SIZES)), 0), op.Shape(_vague)),
        _entwined(_SIZES, _NEGATED),
    ),
]
