import math

import numpy as np
import pytest

import fir
import rewrites
from fir import dims, op
from tests.support import assert_same_outputs, lines, parse

LOWEST = np.finfo("float32").min
RANDOM = np.random.default_rng(0)
ROUNDING = {"rtol": 1e-4, "atol": 1e-5}


def floats(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def optimized(body, constants, opset=23):
    before = parse(f"g (float[N,3,4] x) => (float[?,?,?] y) <{constants}> {{ {body} }}", opset)
    after = rewrites.optimize(before)
    assert_same_outputs(before, after, {"x": floats(2, 3, 4) * 3}, **ROUNDING)
    return after


GELU = "a = Div(x, root) b = Erf(a) c = Add(one, b) d = Mul(x, c) y = Mul(d, half)"
GELU_CONSTANTS = "float root = {1.4142135}, float one = {1}, float half = {0.5}"
SWISH = "a = Add(x, three) b = Clip(a, zero, six) c = Mul(x, b) y = Div(c, six)"
SWISH_CONSTANTS = "float three = {3}, float zero = {0}, float six = {6}"
RMS = "p = Pow(c, two) v = ReduceMean(p, axes) e = Add(v, tiny) r = Sqrt(e) n = Div(c, r) y = Mul(n, gain)"
LAYER = f"m = ReduceMean(x, axes) c = Sub(x, m) {RMS}"
NORM_CONSTANTS = "int64[1] axes = {-1}, float two = {2}, float tiny = {0.5}, float[4] gain = {1,2,3,4}"


@pytest.mark.parametrize(
    ("body", "constants", "expected"),
    [
        (GELU, GELU_CONSTANTS, "y = Gelu(x)"),
        (SWISH, SWISH_CONSTANTS, "y = HardSwish(x)"),
        ("a = Softplus(x) b = Tanh(a) y = Mul(b, x)", GELU_CONSTANTS, "y = Mish(x)"),
        (LAYER, NORM_CONSTANTS, "y = LayerNormalization(x, [1.0, 2.0, 3.0, 4.0], epsilon=0.5)"),
        (f"c = Identity(x) {RMS}", NORM_CONSTANTS, "y = RMSNormalization(x, [1.0, 2.0, 3.0, 4.0], epsilon=0.5)"),
    ],
)
def test_fused(body, constants, expected):
    assert lines(optimized(body, constants)) == [expected, "return y"]


@pytest.mark.parametrize(
    ("body", "constants", "opset", "operator"),
    [
        (GELU, GELU_CONSTANTS, 19, "Gelu"),
        (GELU, GELU_CONSTANTS.replace("1.4142135", "1.414"), 23, "Gelu"),
        (SWISH, SWISH_CONSTANTS.replace("{3}", "{2}"), 23, "HardSwish"),
        (LAYER, NORM_CONSTANTS.replace("{-1}", "{1}"), 23, "LayerNormalization"),
        (LAYER, NORM_CONSTANTS.replace("{2}", "{4}"), 23, "LayerNormalization"),
    ],
)
def test_near_miss(body, constants, opset, operator):
    assert operator not in optimized(body, constants, opset).op_counts


def attention(masked=lambda scores, padding: scores, batch="batch", length="length", opset=18):
    q, k, v = (fir.parameter(name, "float32", [batch, 2, length, 4]) for name in "qkv")
    padding = fir.parameter("padding", "bool", [batch, 1, 1, length])
    scores = masked(q @ op.Transpose(k, (0, 1, 3, 2)) / 2, padding)
    return fir.build([q, k, v, padding], op.Softmax(scores, axis=-1) @ v, opset=opset)


def attention_feed():
    padding = np.array([[0, 0, 1], [1, 1, 1]], bool).reshape(2, 1, 1, 3)  # the second sample is all padding
    return {**{name: floats(2, 2, 3, 4) for name in "qkv"}, "padding": padding}


@pytest.mark.parametrize("fill", [LOWEST, np.float32(-math.inf), np.float32(-1e9)])
@pytest.mark.parametrize("added", [False, True])
def test_a_fully_masked_row_keeps_its_values(fill, added):
    before = attention(
        lambda s, hidden: s + op.Where(hidden, fill, np.float32(0)) if added else op.Where(hidden, fill, s)
    )
    after = rewrites.optimize(before, opset=23)
    assert "Softmax" not in after.op_counts
    assert_same_outputs(before, after, attention_feed(), **ROUNDING)


@pytest.mark.parametrize(
    "masked",
    [
        lambda scores, padding: op.Where(padding, -100.0, scores),
        lambda scores, padding: scores * -1,
        lambda scores, padding: op.Cast(op.Cast(scores, to=10), to=1),
        lambda scores, padding: scores + floats(5, 1, 1, 1, 1),
    ],
)
def test_attention_near_miss(masked):
    assert "Attention" not in rewrites.optimize(attention(masked), opset=23).op_counts


def test_attention_that_may_be_empty_takes_asking_for_the_opset():
    assert "Attention" not in rewrites.optimize(attention(opset=23)).op_counts
    assert "Attention" in rewrites.optimize(attention(opset=23), opset=23).op_counts
    assert "Attention" in rewrites.optimize(attention(batch=dims.symbol("batch", 1), length=3, opset=23)).op_counts
    assert "Attention" not in rewrites.optimize(attention(), opset=23, exact=True).op_counts
    assert "Attention" not in rewrites.optimize(attention(), opset=23, without=["Attention"]).op_counts


@pytest.mark.parametrize("diagonal", [0, 1])
def test_a_causal_mask_becomes_an_attribute(diagonal):
    before = attention(lambda scores, _: op.Where(np.tri(3, k=diagonal, dtype=bool), scores, LOWEST), length=3)
    after = rewrites.optimize(before, opset=23)
    assert (lines(after)[0] == "y = Attention(q, k, v, is_causal=1, scale=0.5)") == (diagonal == 0)
    assert_same_outputs(before, after, attention_feed(), **ROUNDING)


def decoder_layer(dtype):
    """Rotary embeddings, four query heads on two of keys and values, a cache, and a padding mask."""
    x, angles = (fir.parameter(name, dtype, shape) for name, shape in (("x", ["b", "n", 8]), ("angles", ["n", 2])))
    pasts = [fir.parameter(name, dtype, ["b", 2, "past", 4]) for name in ("past_k", "past_v")]
    padding = fir.parameter("padding", "bool", ["b", "total"])
    table = op.Concat(angles, angles, axis=-1)

    def heads(count):
        return op.Transpose(op.Reshape(x @ (floats(8, count * 4) / 3).astype(dtype), [0, 0, count, 4]), (0, 2, 1, 3))

    def rotated(data):
        a, b = op.Split(data, [2, 2], axis=3, outputs=2).outputs
        return data * op.Cos(table) + op.Concat(-b, a, axis=3) * op.Sin(table)

    def repeated(data):
        shape = op.Concat([0, 4], op.Shape(data, start=2), axis=0)
        return op.Reshape(op.Expand(op.Unsqueeze(data, [2]), [2, 1, 1]), shape)

    k, v = op.Concat(pasts[0], rotated(heads(2)), axis=2), op.Concat(pasts[1], heads(2), axis=2)
    mask = op.Cast(op.Unsqueeze(padding, [1, 2]), to=x.dtype) * float(np.finfo(dtype).min)
    shares = op.Softmax(rotated(heads(4)) @ op.Transpose(repeated(k), (0, 1, 3, 2)) * 0.5 + mask, axis=-1)
    y = op.Reshape(op.Transpose(shares @ repeated(v), (0, 2, 1, 3)), [0, 0, 16])
    return fir.build([x, angles, *pasts, padding], {"y": y, "k": k, "v": v})


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 1e-2)])
@pytest.mark.parametrize(("batch", "length", "past"), [(2, 3, 2), (2, 3, 0), (1, 1, 4)])
def test_a_decoder_layer(dtype, tolerance, batch, length, past):
    before = decoder_layer(dtype)
    after = rewrites.optimize(before, opset=23)
    assert (after.op_counts["Attention"], after.op_counts["RotaryEmbedding"]) == (1, 2)
    assert not {"Transpose", "Softmax", "Split"} & after.op_counts.keys()
    assert {after.node(port).op for port in after.results} == {"Attention"}
    shapes = {
        "x": (batch, length, 8),
        "angles": (length, 2),
        **dict.fromkeys(("past_k", "past_v"), (batch, 2, past, 4)),
    }
    feed = {name: floats(*shape).astype(dtype) for name, shape in shapes.items()}
    feed["padding"] = np.arange(length + past) >= np.array([[length + past - 1], [0]][:batch])
    assert_same_outputs(before, after, feed, atol=tolerance)


def test_a_model_that_quantizes_is_left_alone():
    body = f"{GELU} q, step, zero = DynamicQuantizeLinear(y)"
    graph = parse(f"g (float[4] x) => (uint8[4] q) <{GELU_CONSTANTS}> {{ {body} }}", 23)
    assert "Gelu" not in rewrites.optimize(graph).op_counts


def test_a_rotation_of_no_elements_is_not_one_of_all():
    x, table = fir.parameter("x", "float32", [1, 2, 3, 4]), floats(1, 3, 0)
    turned, passed = op.Split(x, [0, 4], axis=3, outputs=2).outputs
    graph = fir.build([x], op.Concat(op.RotaryEmbedding(turned, table, table), passed, axis=3), opset=23)
    assert_same_outputs(graph, rewrites.fusions.rotary.fuse_partial_rotary_embedding(graph), {"x": floats(1, 2, 3, 4)})


@pytest.mark.parametrize(("rest", "fuses"), [(2, True), (3, False)])
def test_only_an_even_head_is_rotated_in_part(rest, fuses):
    x, table = fir.parameter("x", "float32", [1, 2, 3, 2 + rest]), floats(1, 3, 1)
    turned, passed = op.Split(x, [2, rest], axis=3, outputs=2).outputs
    graph = fir.build([x], op.Concat(op.RotaryEmbedding(turned, table, table), passed, axis=3), opset=23)
    assert (rewrites.fusions.rotary.fuse_partial_rotary_embedding(graph) is not graph) == fuses
