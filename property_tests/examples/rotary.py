from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import data, on_one_feed, pick, rarely, sizes, times, weights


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
def fuse_rotary_embedding(draw):
    x, a, b, angles = _operands(draw)
    twice = op.Concat(angles, -angles if rarely(draw) else angles, axis=-1)
    other = op.Concat(angles, -angles, axis=-1) if rarely(draw) else twice
    turned = times(draw, x, op.Cos(twice)) + times(draw, op.Concat(-b, a, axis=-1), op.Sin(other))
    return on_one_feed(fir.build([x, angles], turned, opset=23))


@st.composite
def fuse_rotary_halves(draw):
    x, a, b, angles = _operands(draw)
    cos, sin = op.Cos(angles), op.Sin(angles)
    return on_one_feed(fir.build([x, angles], op.Concat(a * cos - b * sin, a * sin + b * cos, axis=3), opset=23))


@st.composite
def fuse_partial_rotary_embedding(draw):
    batch, heads, length, half, rest = sizes(draw, 5)
    x = fir.parameter("x", "float32", [batch, heads, length, 2 * (half + rest)])
    turned, passed = _halves(draw, x, 2 * half, 2 * rest)
    passed = op.Slice(x, [0], [2 * rest], [3]) if rarely(draw) else passed
    tables = (weights(draw, batch, length, half) for _ in range(2))
    turned = op.RotaryEmbedding(turned, *tables, interleaved=draw(st.booleans()))
    return on_one_feed(fir.build([x], op.Concat(turned, -passed if rarely(draw) else passed, axis=-1), opset=23))


@st.composite
def heads_into_rotary_embedding(draw):
    batch, heads, length, half = sizes(draw, 4)
    x = fir.parameter("x", "float32", [batch, length, heads, 2 * half])
    tables = (weights(draw, batch, length, half) for _ in range(2))
    turned = op.RotaryEmbedding(op.Transpose(x, (0, 2, 1, 3)), *tables, interleaved=draw(st.booleans()))
    return on_one_feed(fir.build([x], turned, opset=23))
