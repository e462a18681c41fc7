from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import by_definition, named, on_one_feed, pick, sizes, weights


def _heads(name, flat, batch, heads, length, width):
    return fir.parameter(name, "float32", [batch, length, heads * width] if flat else [batch, heads, length, width])


@st.composite
def decompose_attention(draw):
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
