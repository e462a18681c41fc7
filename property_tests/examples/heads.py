from functools import partial

import numpy as np
from hypothesis import strategies as st

import fir
from fir import dims, op
from property_tests.examples.drawing import named, on_one_feed, pick, rarely, sizes
from property_tests.examples.tables import fed, given, graph_for, some, unshaped


def _parameters(**shapes):
    return [fir.parameter(name, "float32", shape) for name, shape in shapes.items()]


def _padded(data, counts, axis):
    return op.Pad(data, [0, counts[axis] - 1], None, [axis])


@st.composite
def _share_heads_in_attention(draw):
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
def _cache_into_attention(draw):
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
def _heads_into_attention(draw):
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


def _repeated(name, heads, copies):
    source = given(name, 2, heads, 3, 4)
    if copies == 1:
        return source
    return op.Reshape(op.Expand(op.Unsqueeze(source, [2]), [copies, 1, 1]), [2, heads * copies, 3, 4])


def _shared(keys, values):
    return graph_for(op.Attention(given("q", 2, 4, 3, 4), _repeated("k", *keys), _repeated("v", *values)), opset=23)


def _cached(q, keys, values=None, axis=-2, outputs=1, **attrs):
    """`keys` and `values` each hold the shapes of the past and the new."""
    k, v = (
        op.Concat(given(f"past_{name}", *past), given(name, *new), axis=axis)
        for name, (past, new) in zip("kv", (keys, values or keys), strict=True)
    )
    return graph_for(*op.Attention(given("q", *q), k, v, attrs, outputs=outputs).outputs, opset=23)


def _joined(make):
    """Attention on three operands of [batch, heads, length, width] that are made alike."""
    return graph_for(op.Transpose(op.Attention(*map(make, "qkv")), (0, 2, 1, 3)), opset=23)


def _one_head(x):
    """The shape [batch, 1, length, width] for data of [length, batch, width]."""
    return op.Concat(op.Shape(x, start=1, end=2), [1], op.Shape(x, end=1), [4], axis=0)


def _packed(name, count, batch=2):
    return op.Transpose(given(name, batch, 3, count, 2, 4), (2, 0, 3, 1, 4))


share_heads_in_attention = [
    _share_heads_in_attention,
    _shared((2, 2), (4, 1)),
    _shared((4, 1), (2, 2)),
    _shared((1, 4), (2, 2)),
]
cache_into_attention = [
    _cache_into_attention,
    _cached((1, 2, "n", 6), [(1, 2, "n", "w")] * 2, axis=3),
    _cached((1, 4, 3, 4), [(1, 2, 3, 4)] * 2, axis=1),
    _cached((1, 2, 3, 4), [(1, 2, 3, 4)] * 2, outputs=3),
    _cached((1, 3, 4), [(1, 3, 4)] * 2, q_num_heads=2, kv_num_heads=2),
    _cached((1, 2, 3, 4), [(1, 2, 2, 4), (1, 2, 3, 4)], [(1, 2, 3, 4), (1, 2, 2, 4)]),
    _cached((1, 2, 3, 4), [(1, 2, 2, 4), (1, 2, "new", 4)]),
]
heads_into_attention = [
    _heads_into_attention,
    _joined(lambda name: op.Reshape(given(name, 2, 3, 4), [2, 1, 3, 4])),
    _joined(lambda name: op.Reshape(x := given(name, some("length"), some("batch"), 4), _one_head(x))),
    _joined(lambda name: op.Reshape(given(name, 2, 3, 8), [2, 2, 3, 4])),
    _joined(lambda name: given(name, 1, 3, 4) * given(f"{name}_factor", 1, 1, 1, 1)),
    _joined(lambda name: op.Transpose(given(name, 2, 3, some("heads"), 4), (0, 2, 1, 3))),
    _joined(lambda name: unshaped(given(name, 2, 2, 3, 4))),
    _joined(lambda name: op.Gather(_packed(name, some("count")), 0)),
    _joined(lambda name: op.Gather(_packed(name, 3), -1)),
    _joined(lambda name: op.Gather(_packed(name, 2), 1, axis=1)),
    fed(
        _joined(lambda name: op.Squeeze(op.Split(_packed(name, 1, 2 * dims.symbol("n")), axis=1, outputs=2), [0])),
        **dict.fromkeys("qkv", np.ones((2, 3, 1, 2, 4))),
    ),
    _joined(lambda name: op.ReduceL1(op.Split(_packed(name, 2), outputs=2), [0], keepdims=0)),
    _joined(lambda name: op.Squeeze(op.Split(_packed(name, 3), [2, 1], outputs=2).outputs[1], [0])),
]
