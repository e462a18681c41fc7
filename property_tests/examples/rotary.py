import numpy as np
from hypothesis import strategies as st

import fir
from fir import dims, op
from fir.testing import Case
from property_tests.examples.drawing import data, on_one_feed, pick, rarely, sizes, times, weights
from property_tests.examples.tables import doubled, given, graph_for, only_shaped, some, stated, unshaped


def _halves(draw, x, first, second):
    if draw(st.booleans()):
        return op.Split(x, [first, second], axis=3, outputs=2).outputs
    if rarely(draw):  # as many elements, from the same start
        return op.Slice(x, [0], [2 * first], [3], [2]), op.Slice(x, [first], [99], [-1])
    return op.Slice(x, [0], [first], [3]), op.Slice(x, [first], [99], [-1])


def _operands(draw):
    """The data, its halves, and angles for one half."""
    heads, length, half = sizes(draw, 3)
    length = pick(draw, length, "length")
    shape, table = pick(draw, ([heads, length], [length, half]), ([length, heads], [1, length, 1, half]))
    x, angles = data(draw, *shape, 2 * half), fir.parameter("angles", "float32", table)
    return x, *_halves(draw, x, half, half)[:: -1 if rarely(draw) else 1], angles


@st.composite
def _fuse_rotary_embedding(draw):
    x, a, b, angles = _operands(draw)
    twice = op.Concat(angles, -angles if rarely(draw) else angles, axis=-1)
    other = op.Concat(angles, -angles, axis=-1) if rarely(draw) else twice
    turned = times(draw, x, op.Cos(twice)) + times(draw, op.Concat(-b, a, axis=-1), op.Sin(other))
    return on_one_feed(fir.build([x, angles], turned, opset=23))


@st.composite
def _fuse_rotary_halves(draw):
    x, a, b, angles = _operands(draw)
    cos, sin = op.Cos(angles), op.Sin(angles)
    return on_one_feed(fir.build([x, angles], op.Concat(a * cos - b * sin, a * sin + b * cos, axis=3), opset=23))


@st.composite
def _fuse_partial_rotary_embedding(draw):
    batch, heads, length, half, rest = sizes(draw, 5)
    x = fir.parameter("x", "float32", [batch, heads, length, 2 * (half + rest)])
    turned, passed = _halves(draw, x, 2 * half, 2 * rest)
    passed = op.Slice(x, [0], [2 * rest], [3]) if rarely(draw) else passed
    tables = (weights(draw, batch, length, half) for _ in range(2))
    turned = op.RotaryEmbedding(turned, *tables, interleaved=draw(st.booleans()))
    return on_one_feed(fir.build([x], op.Concat(turned, -passed if rarely(draw) else passed, axis=-1), opset=23))


@st.composite
def _heads_into_rotary_embedding(draw):
    batch, heads, length, half = sizes(draw, 4)
    x = fir.parameter("x", "float32", [batch, length, heads, 2 * half])
    tables = (weights(draw, batch, length, half) for _ in range(2))
    turned = op.RotaryEmbedding(op.Transpose(x, (0, 2, 1, 3)), *tables, interleaved=draw(st.booleans()))
    return on_one_feed(fir.build([x], turned, opset=23))


def _sliced(x, half):
    return op.Slice(x, [0], [half], [-1]), op.Slice(x, [half], [2 * half], [-1])


def _twice(*shape):
    return op.Concat(*[given("angles", *shape)] * 2, axis=-1)


def _turned(table, shape=(2, 2, 3, 4), axis=-1):
    a, b = _sliced(x := given("x", *shape), shape[-1] // 2)
    return graph_for(x * table + op.Concat(-b, a, axis=axis) * table, opset=23)


def _by_halves(shape=(2, 2, 3, 4), cos=(3, 2), sin=None, cut=lambda x: _sliced(x, 2), dtype="float32"):
    a, b = cut(given("x", *shape, dtype=dtype))
    cos, sin = given("cos", *cos, dtype=dtype), given("sin", *sin or cos, dtype=dtype)
    return graph_for(op.Concat(a * cos - b * sin, b * cos + a * sin, axis=-1), opset=23)


def _embedded(x, tables=(2, 3, 1), **attrs):
    return op.RotaryEmbedding(x, given("cos", *tables), given("sin", *tables), attrs)


def _in_part(shape=(2, 2, 3, 4), cut=lambda x: _sliced(x, 2), **attrs):
    turned, passed = cut(given("x", *shape))
    return graph_for(op.Concat(_embedded(turned, **attrs), passed, axis=-1), opset=23)


def _in_heads(*shape, **attrs):
    return graph_for(_embedded(op.Transpose(given("x", *shape), (0, 2, 1, 3)), **attrs), opset=23)


def _untyped_halves(dtype):
    x, cos, sin = (
        only_shaped(given(name, *shape, dtype=dtype))
        for name, shape in (("x", (2, 2, 3, 4)), ("cos", (3, 2)), ("sin", (3, 2)))
    )
    a, b = _sliced(x, 2)
    return graph_for(op.Concat(a * cos - b * sin, b * cos + a * sin, axis=-1), opset=23)


def _after_lookalike(shape, perm, then=lambda heads: heads):
    """An unknown operator has the attribute and the shape of a Transpose, but negates too."""
    x = given("x", *shape)
    unknown, meant = op("custom::Unknown")(x, perm=perm, name="unknown"), -op.Transpose(x, perm)
    graph, reference = (graph_for(_embedded(then(each)), opset=23) for each in (unknown, meant))
    return Case(stated(graph, "unknown", *meant.shape), reference=reference)


fuse_rotary_embedding = [
    _fuse_rotary_embedding,
    _turned(_twice(1, 1), (1, 2, "length", 2), axis=2),
    _turned(given("table")),
    _turned(given("table", 3, some("width"))),
    _turned(np.ones((3, 1), "float32")),
    _turned(np.tile(np.arange(6, dtype="float32").reshape(3, 2), 2)),
    _turned(op.Gather(_twice(5, 2), [4, 0, 1])),
    _turned(op.Gather(_twice(3, 2), [0, 1, 3, 2], axis=1)),
    _turned(op.Slice(_twice(5, 2), [1], [4])),
    _turned(op.CumSum(_twice(3, 2), -1)),
    _turned(doubled(_twice(3, 2), op.Max)),
]
fuse_rotary_halves = [
    _fuse_rotary_halves,
    _by_halves((2, 3, 4)),
    _by_halves((2, 2, 4, 3, 4)),
    _by_halves(dtype="float64"),
    _untyped_halves("float64"),
    _by_halves(cos=(3, 1)),
    _by_halves(sin=(3, 1)),
    _by_halves(cos=(2, 3, 2)),
    _by_halves((2, 3, some("heads"), 4), cos=(3, 1, 2)),
    _by_halves(("n", 0, 3, 4)),
    _by_halves(("n", 3, 0, 4), cos=(3, 1, 2)),
    _by_halves(("n", 3, 2, 0), cos=(3, 1, 0), cut=lambda x: op.Split(x, [0, 0], axis=3, outputs=2).outputs),
    _by_halves(cut=lambda x: _sliced(unshaped(x), 2)),
    stated(
        _by_halves(cut=lambda x: (op.Slice(unshaped(x), [0], [2], [-1], name="a"), _sliced(x, 2)[1])), "a", 2, 2, 3, 2
    ),
    _by_halves(cut=lambda x: (-_sliced(x, 2)[0], _sliced(x, 2)[1])),
    _by_halves(cut=lambda x: (op.Slice(x, [0, 2], [9, 4], [0, 3]), _sliced(x, 2)[1])),
    _by_halves(
        (2, 2, 3, dims.symbol("width", 5, 9)),
        cut=lambda x: op.Split(x, op.Concat(op.Shape(x, start=3) - 4, [2, 2], axis=0), axis=3, outputs=3).outputs[1:],
    ),
]
fuse_partial_rotary_embedding = [
    _fuse_partial_rotary_embedding,
    _in_part((2, 3, 8), lambda x: _sliced(x, 4), num_heads=2),
    _in_part((2, 2, 3, dims.symbol("width", 4, 8))),
    _in_part((2, 2, 3, dims.symbol("width", 4, 8)), lambda x: (_sliced(x, 2)[0], op.Slice(x, [2], [99], [-1]))),
    _in_part(cut=lambda x: (_sliced(x, 2)[0], given("other", 2, 2, 3, 2))),
    _in_part(cut=lambda x: _sliced(x, 2)[::-1]),
    _in_part(cut=lambda x: op.Split(x, [0, 4], axis=3, outputs=2).outputs, tables=(2, 3, 0)),
]
heads_into_rotary_embedding = [
    _heads_into_rotary_embedding,
    _in_heads(2, 3, some("heads"), 2),
    _in_heads(2, 3, 2, 2 * some("half"), tables=(2, 3, some("half"))),
    _in_heads("n", 3, 2, 0, tables=("n", 3, 0)),
    _in_heads("n", 3, 0, 2, tables=("n", 3, 1)),
    _after_lookalike((2, 3, 2, 2), (0, 2, 1, 3)),
    _after_lookalike((2, 3, 3, 2, 2), (2, 0, 3, 1, 4), lambda packed: op.Gather(packed, 0)),
    graph_for(_embedded(given("x", 2, 3, 4), num_heads=2), opset=23),
    graph_for(_embedded(unshaped(given("x", 2, 2, 3, 2))), opset=23),
]
