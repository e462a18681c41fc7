from functools import partial

from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import named, on_one_feed, pick, rarely, sizes


def _parameters(**shapes):
    return [fir.parameter(name, "float32", shape) for name, shape in shapes.items()]


def _padded(data, counts, axis):
    return op.Pad(data, [0, counts[axis] - 1], None, [axis])


@st.composite
def share_heads_in_attention(draw):
    batch, shared, length, width = sizes(draw, 4)
    copies, axis = pick(draw, 2, 3), 1 if rarely(draw) else 2
    shape = [batch, shared, length, width]
    inputs = q, k, v = _parameters(q=[batch, shared * copies, 2, width], k=shape, v=shape)
    counts, repeat = [copies if each == axis else 1 for each in range(5)], pick(draw, op.Expand, op.Tile)
    if rarely(draw):  # the same shape, but no copies
        repeat = partial(_padded, axis=axis)
    k, v = (op.Reshape(repeat(op.Unsqueeze(each, [axis]), counts), [0, -1, length, width]) for each in (k, v))
    return on_one_feed(fir.build(inputs, op.Attention(q, k, v), opset=23))


@st.composite
def cache_into_attention(draw):
    batch, heads, length, width = sizes(draw, 4)
    new, past = ([batch, heads, size, width] for size in (length, pick(draw, "past", 2)))
    inputs = q, k, v, past_k, past_v = _parameters(q=new, k=new, v=new, past_k=past, past_v=past)
    k, v = op.Concat(past_k, k, axis=2), op.Concat(*[past_v, v][:: -1 if rarely(draw) else 1], axis=-2)
    if rarely(draw):  # the cache holds further heads
        past_k, past_v = _parameters(past_k=new, past_v=new)
        inputs = [*inputs[:3], past_k, past_v]
        q, k, v = op.Concat(q, q, axis=1), op.Concat(past_k, inputs[1], axis=1), op.Concat(past_v, inputs[2], axis=1)
    result = op.Attention(q, k, v, is_causal=rarely(draw))
    return on_one_feed(fir.build(inputs, named(result, k, v) if draw(st.booleans()) else result, opset=23))


@st.composite
def heads_into_attention(draw):
    batch, heads, length, width = pick(draw, sizes(draw, 4), [2] * 4, [3] * 4)  # any order of equal axes fits
    (x,) = _parameters(x=[batch, length, 3 * heads * width])
    packed = op.Transpose(op.Reshape(x, [0, 0, 3, heads, width]), pick(draw, *[(2, 0, 3, 1, 4)] * 2, (2, 0, 1, 3, 4)))
    order = pick(draw, *[(0, 2, 1, 3)] * 2, (2, 0, 1, 3))
    parts = pick(
        draw,
        [op.Gather(packed, index) for index in (2, 0, 1)],
        [op.Squeeze(each, [0]) for each in op.Split(packed, outputs=3).outputs],
        [
            op.Transpose(op.Reshape(each, [0, 0, heads, width]), order)
            for each in op.Split(x, axis=2, outputs=3).outputs
        ],
    )
    return on_one_feed(
        fir.build([x], op.Transpose(op.Attention(*parts, is_causal=draw(st.booleans())), order), opset=23)
    )
