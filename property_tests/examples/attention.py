import math

import numpy as np
from hypothesis import strategies as st

import fir
from fir import dims, op
from property_tests.examples.drawing import pick, rarely, scaled, sizes

LOWEST = float(np.finfo("float32").min)


def _causal(draw, q, length):
    """True where a query may see a key, or now and then one more."""
    shift = int(rarely(draw))
    count = op.Gather(op.Shape(q), 2)
    columns, square = op.Range(0, count, 1), op.Expand(count, [2])
    table = np.tri(8, k=shift, dtype=bool)
    return pick(
        draw,
        op.LessOrEqual(columns, op.Unsqueeze(columns + shift, [1])),
        op.Greater(op.Unsqueeze(columns + (1 + shift), [1]), columns),
        op.Equal(op.Trilu(op.ConstantOfShape(square), shift + 1) + op.Trilu(op.Expand(1.0, square), shift + 1), 0),
        op.Slice(table, [0, 0], square),
    )


def _masked(draw, scores, q, inputs):
    batch, heads, rows, columns = scores.shape
    fill = np.float32(pick(draw, LOWEST, -math.inf, -1e9, -1e4))
    if rows == columns and draw(st.booleans()):
        visible = _causal(draw, q, rows)
    else:
        shape = pick(draw, [batch, 1, 1, columns], [rows, columns], [batch, heads, rows, columns], [heads, rows, 1])
        inputs.append(visible := fir.parameter(f"mask{len(inputs)}", "bool", shape))
    return pick(
        draw,
        op.Where(visible, scores, fill),
        op.Where(op.Not(visible), fill, scores),
        scores + op.Where(visible, np.float32(0), fill),
        op.Cast(op.Not(visible), to=1) * max(fill, np.float32(LOWEST)) + scores,
    )


@st.composite
def fuse_attention(draw):
    batch, heads, width, value_width = sizes(draw, 4)
    rows = pick(draw, 1, 3, 4, dims.symbol("rows", 1, 8), "n")
    columns = pick(draw, rows, rows, 2)
    inputs = [
        fir.parameter("q", "float32", [batch, heads, rows, width]),
        fir.parameter("k", "float32", [1 if rarely(draw) else batch, shared := pick(draw, heads, 1), columns, width]),
        fir.parameter("v", "float32", [batch, shared, columns, value_width]),
    ]
    q, k, v = inputs
    q, k = (scaled(draw, each, 0.5) if rarely(draw) else each for each in (q, k))
    scores = pick(draw, q @ op.Transpose(k, (0, 1, 3, 2)), op.Einsum(q, k, equation="bhid,bhjd->bhij"))
    scores = scaled(draw, scores, 0.25) if draw(st.booleans()) else scores
    scores = op.Tanh(scores / 3) * 3 if rarely(draw) else scores
    for _ in range(pick(draw, 0, 1, 1, 2)):
        scores = _masked(draw, scores, q, inputs)
    scores = op.Tanh(scores) if rarely(draw) else scores
    shares = op.Softmax(scores, axis=2 if rarely(draw) else -1)
    if draw(st.integers(0, 3)) == 3:
        test = pick(draw, op.IsNaN(shares), op.IsNaN(shares), op.IsInf(shares), op.Less(shares, 0.3))
        shares = op.Where(test, pick(draw, 0, 0, 1), shares)
    return fir.build(inputs, pick(draw, shares @ v, op.Einsum(shares, v, equation="bhij,bhjd->bihd")), opset=23)
