import math

import numpy as np
from hypothesis import strategies as st

import fir
from fir import dims, op
from fir.testing import Case
from property_tests.examples.attending import LOWEST, attending, merged, split, swapped
from property_tests.examples.drawing import pick, rarely, scaled, sizes
from property_tests.examples.masks import CAUSAL, MASKED
from property_tests.examples.tables import fed, given, only_shaped, parsed, some, unshaped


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
def _fuse_attention(draw):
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


def _guarded(test=op.IsNaN, softmax=op.Softmax, axis=-1):
    def shares(scores):
        found = softmax(scores, axis=axis)
        return op.Where(test(found), 0, found)

    return attending(shares=shares)


def _einsum(equation, *more):
    return lambda a, b: op.Einsum(a, b, *more, equation=equation)


def _through_float32(scores):
    return op.Cast(op.Softmax(op.Cast(scores, to=1), axis=-1), to=10)


def _swapped_while_merged(*shape):
    return lambda q, k: q @ op.Reshape(op.Transpose(merged(k), (0, 2, 1)), shape)


def _with_keys(steps):
    """The keys come out of these steps for one sample, which the product broadcasts."""
    graph = parsed(f"""
        g (float[2,3,3,4] q, float[2,3,3,4] k, float[2,3,3,4] v) => (float[2,3,3,4] y) <float[1,3,4,3] keys> {{
            {steps} scores = MatMul(q, keys) shares = Softmax(scores) y = MatMul(shares, v)
        }}""")
    return graph.with_header(opsets=graph.header.opsets.set(**{"": 23}))


_OPEN = (some("batch"), 1, 3, 4)
_SHAPES = [
    attending(v=(1, 3, 3, 4)),
    attending(k=(1, 3, 3, 4), v=(1, 3, 3, 4)),
    attending(k=(2, 1, 3, 4)),
    attending((2, 1, 3, 4), k=(2, 3, 3, 4), v=(2, 3, 3, 4)),
    attending((2, 3, 3, 4), k=(2, 3, "length", 4), v=(2, 3, "length", 4)),
    attending((2, 3, 4)),
    attending((3, 4)),
    attending(each=merged),
    attending(k=(6, 3, 4), v=(6, 3, 4), each=lambda x: merged(x) if x.rank == 4 else x),
    attending((some("batch"), 3, 4), scores=lambda s: op.Unsqueeze(s, [1])),
    attending(_OPEN, scores=lambda s: op.Unsqueeze(op.Squeeze(s, [1]), [0])),
    attending(scores=merged, shares=lambda s: split(op.Softmax(s))),
    attending(shares=lambda s: op.Reshape(op.Softmax(op.Reshape(s, [2, 3, 1, 9])), s.shape)),
    attending(scores=lambda s: op.Reshape(s, unshaped(op.Shape(s)))),
    attending((2, 3, some("length"), 4), each=lambda x: op.Concat(x, x, x, axis=2)),
]
_PRODUCTS = [
    attending(product=_einsum("bhid,bhjd,bhjd->bhij", given("more", 2, 3, 3, 4))),
    attending((2, 3, 3, 3), product=_einsum("bhid,bhid->bhid")),
    attending((3,), product=_einsum("i,j->i")),
    attending((2, 3, 3, 1), k=(2, 3, 3, 4), product=_einsum("bhid,bhjd->bhij")),
    attending(product=_einsum("bhid,bhjd->bhji")),
    attending(product=_einsum("bhid,bhjd->hbij"), result=_einsum("hbij,bhjd->bhid")),
    attending(product=_einsum("...id,...jd->...ij"), result=_einsum("...ij,...jd->...id")),
    attending((3, 3, 3, 3), product=_einsum("bhid,bhjj->bhij")),
    attending((3, 3, 3, 3), result=_einsum("bhji,bhjd->bhid")),
    attending((3, 3, 3, 3), result=_einsum("bhij,bijd->bhid")),
    attending((3, 3, 3, 3), result=_einsum("bhij,bhdd->bhid")),
    attending(product=lambda q, k: _einsum("bhid,bhjd->bhij")(unshaped(q), k)),
    attending(result=lambda shares, v: _einsum("bhij,bhjd->bhid")(shares, unshaped(v))),
    attending((3, 3, 3, 3), product=lambda q, k: q @ op.Transpose(k, (1, 0, 3, 2))),
    attending((1, 3, 3, 4), product=lambda q, k: q @ (swapped(merged(k)) * given("factor", 1, 1, 1, 1))),
    attending(product=_swapped_while_merged(2, 3, 4, 3)),
    attending((2, 2, 3, 4), k=(2, 1, 3, 4), v=(2, 1, 3, 4), product=_swapped_while_merged(1, 2, 4, 3)),
    attending(
        product=lambda q, k: (
            q @ op.Reshape(op.Transpose(op.Reshape(k, unshaped(op.Identity([6, 3, 4]))), (0, 2, 1)), [2, 3, 4, 3])
        )
    ),
    Case(
        _with_keys("keys = local.Unknown<perm = [0, 1, 3, 2]>(k)"),
        reference=_with_keys("s = Constant<value_ints = [1, 3, 4, 3]>() keys = ConstantOfShape(s)"),
    ),
]
_STEPS = [
    attending(product=lambda q, k: q * 1e-25 @ swapped(k * 1e-25)),
    attending(product=lambda q, k: q / 0 @ swapped(k)),
    attending(scores=lambda s: op.Tanh(s * -1) * -3),
    attending(scores=lambda s: op.Tanh(s + given("mask", 3, 3))),
    attending(scores=lambda s: op.Tanh(op.Tanh(s) * 2) * 3),
    attending(scores=lambda s: s - -1e9),
    attending(scores=op.Neg),
    attending(scores=op.Max),
    attending(shares=lambda s: op.Reshape(-op.Softmax(s), s.shape)),
    attending(shares=lambda s: op.Cast(op.Softmax(op.Cast(s, to=10)), to=1)),
    attending(dtype="float16", shares=_through_float32),
    attending(dtype="float16", scores=op.Neg),
    attending(dtype="float16", shares=lambda s: op.Cast(op.Softmax(op.Cast(s, to=1) + given("mask", 3, 3)), to=10)),
    attending(dtype="float64"),
    fed(
        attending(each=only_shaped, scores=lambda s: s + only_shaped(given("mask", 3, 3))), mask=np.full((3, 3), LOWEST)
    ),
    attending(scores=lambda s: op.Max(s + only_shaped(given("mask", 3, 3)), LOWEST)),
    attending(
        product=lambda q, k: only_shaped(q) @ swapped(k),
        result=lambda shares, v: op.Cast(shares, to=10) @ op.Cast(v, to=10),
    ),
    _guarded(),
    _guarded(test=lambda shares: op.Less(shares, 0.3)),
    _guarded(softmax=op.LogSoftmax),
    _guarded(axis=2),
]
fuse_attention = [_fuse_attention, *_SHAPES, *_PRODUCTS, *_STEPS, *MASKED, *CAUSAL]
