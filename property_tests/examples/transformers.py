import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import Case
from property_tests.examples.drawing import by_definition, named, on_one_feed, pick, sizes, weights
from property_tests.examples.tables import given, graph_for, untyped


def _heads(name, flat, batch, heads, length, width):
    return fir.parameter(name, "float32", [batch, length, heads * width] if flat else [batch, heads, length, width])


@st.composite
def _decompose_attention(draw):
    batch, shared, rows, columns, width = sizes(draw, 5)
    heads, flat, past = shared * pick(draw, 1, 2), draw(st.booleans()), pick(draw, 0, 2)
    inputs = [_heads("q", flat, batch, heads, rows, width)]
    inputs += [_heads(name, flat, batch, shared, columns, width) for name in "kv"]
    mask = pick(draw, None, weights(draw, rows, past + columns), weights(draw, rows, past + columns, dtype="bool"))
    cache = [weights(draw, batch, shared, past, width) for _ in range(2) if past]
    attrs = {"is_causal": draw(st.booleans()), "softcap": pick(draw, 0.0, 2.0), "scale": pick(draw, None, 0.25)}
    attrs |= {"q_num_heads": heads, "kv_num_heads": shared} if flat else {}
    result = op.Attention(*inputs, mask, *cache, attrs, outputs=3 if past else 1)
    # ONNX Runtime ignores `is_causal` for one query after a cache, even if there are several new keys.
    return by_definition(fir.build(inputs, named(*result.outputs), opset=23))


@st.composite
def decompose_rotary_embedding(draw):
    batch, heads, length, half = sizes(draw, 4)
    flat, rest = draw(st.booleans()), pick(draw, 0, 2)
    x = _heads("x", flat, batch, heads, length, 2 * half + rest)
    if draw(st.booleans()):
        tables = [weights(draw, batch, length, half) for _ in range(2)]
    else:
        tables = [weights(draw, 9, half), weights(draw, 9, half), [[*range(2, 2 + length)]] * batch]
    attrs = {"interleaved": draw(st.booleans()), "rotary_embedding_dim": 2 * half if rest else 0}
    return on_one_feed(
        fir.build([x], op.RotaryEmbedding(x, *tables, attrs, num_heads=heads if flat else None), opset=23)
    )


def _attention(*mask, heads=2, dtype="float32", hidden="", outputs=1):
    operands = (given(name, 1, heads, 3, 4, dtype=dtype) for name in "qkv")
    q, k, v = (
        op.Reshape(untyped(x), x.shape) if name == hidden else x for name, x in zip("qkv", operands, strict=True)
    )
    return graph_for(*op.Attention(q, k, v, *mask, outputs=outputs).outputs, opset=23)


def _with_a_short_mask():
    """It hides the keys that it does not reach."""
    q, k, v = (given(name, 1, 2, 3, 4) for name in "qkv")
    mask, first = np.zeros((3, 1), "float32"), (op.Slice(each, [0], [1], [2]) for each in (k, v))
    return Case(
        graph_for(op.Attention(q, k, v, mask), opset=24), reference=graph_for(op.Attention(q, *first), opset=24)
    )


decompose_attention = [
    _decompose_attention,
    _attention(outputs=4),
    _attention(heads="heads"),
    _attention(given("mask", 3, 3), hidden="q"),
    _attention(hidden="v"),
    _attention(untyped(given("mask", 3, 3, dtype="bool"))),
    _with_a_short_mask(),
]
