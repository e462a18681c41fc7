import numpy as np
import pytest

import fir
import rewrites
from fir import op
from tests.support import assert_same_outputs, lines, operators, parse

RANDOM = np.random.default_rng(0)


def numbers(*shape):
    return RANDOM.uniform(0.5, 2, shape).astype("float32")


def normalized(x, channels=4):
    return op.BatchNormalization(x, *(numbers(channels) for _ in range(4)))


def operators_after(make, shape=(2, 4, 4, 4)):
    """The operators that are left of `make(x)`, which must compute what it did."""
    before = fir.build([x := fir.parameter("x", "float32", shape)], make(x))
    after = rewrites.optimize(before)
    assert_same_outputs(before, after, {"x": numbers(*shape)}, rtol=1e-4, atol=1e-4)
    return " ".join(operators(after))


def chain(nodes, constants, dtype="float"):
    return parse(f"g ({dtype}[N] x) => ({dtype}[N] y) <{constants}> {{ {nodes} }}")


def test_a_chain_becomes_one_mul_and_one_add():
    graph = chain(
        "p = Mul(x, a) q = Sub(b, p) r = Div(q, c) y = Add(a, r)", "float a = {2}, float b = {8}, float c = {4}"
    )
    product, total, _ = lines(rewrites.collapse_linear_chain(graph))
    assert product.endswith("= Mul(x, -0.5)")
    assert total.endswith(", 4.0)")


def test_an_integer_chain_wraps_as_it_did():
    graph = chain("p = Mul(x, a) y = Mul(p, a)", "int32 a = {65537}", "int32")
    assert lines(rewrites.optimize(graph, exact=True)) == ["y = Mul(x, int32(131073))", "return y"]


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ("p = Mul(x, a) y = Mul(p, a)", "float a = {1e30}"),
        ("p = Mul(x, a) y = Mul(p, a)", "float a = {1e-30}"),
        ("p = Add(x, a) y = Sub(p, a)", "float a = {12582912}"),  # rounds to a whole number
        ("p = Sub(a, x) q = Mul(p, b) y = Add(q, a)", "float a = {1}, float b = {-1e30}"),  # an attention mask
        ("p = Div(a, x) y = Mul(p, a)", "float a = {2}"),
        ("p = Add(x, a) y = Mul(p, a)", "float a = {2}"),
    ],
)
def test_chains_that_stay(nodes, constants):
    graph = chain(nodes, constants)
    assert rewrites.fuse_linear(graph) is graph


def conv(x, **attrs):
    return op.Conv(x, numbers(4, 2, 3, 3), numbers(4), group=2, **attrs)


def channels_last(x):
    return op.Transpose(x, (0, 2, 3, 1))


@pytest.mark.parametrize(
    ("make", "left"),
    [
        (normalized, "BatchNormalization"),
        (lambda x: normalized(x) * numbers(4, 1, 1) + 1, "BatchNormalization"),
        (lambda x: normalized(x * 2) * numbers(4) + 1, "Mul Add"),
        (lambda x: (numbers(1, 4, 1, 1) - normalized(conv(x))) / 3, "Conv"),
        (lambda x: normalized(op.ConvTranspose(x, numbers(4, 2, 2, 2), group=2)), "ConvTranspose"),
        (lambda x: op.Conv(x, numbers(4, 4, 1, 1)) * 2, "Conv"),
        (lambda x: conv(x) * 32767, "Conv"),
        (lambda x: conv(x) * numbers(2), "Conv Mul"),
        (lambda x: conv(x) * numbers(1, 1, 1, 1, 1), "Conv Mul"),
        (lambda x: conv(normalized(x)), "Conv"),
        (lambda x: conv(x * numbers(4, 1, 1), pads=(1, 1, 1, 1)), "Conv"),
        (lambda x: conv(x + 1, pads=(1, 1, 1, 1)), "Add Conv"),
        (lambda x: conv(x + 1, auto_pad="SAME_UPPER"), "Add Conv"),
        (lambda x: op.ConvTranspose(x + 1, numbers(4, 2, 2, 2)), "Add ConvTranspose"),
        (lambda x: (x @ numbers(4, 3) + numbers(3)) * numbers(3) - 1, "MatMul Add"),
        (lambda x: (x * numbers(4) + 1) @ numbers(4, 3), "MatMul Add"),
        (lambda x: op.LayerNormalization(x, numbers(4)) * numbers(4) + 1, "LayerNormalization"),
        (lambda x: channels_last(conv(x)) * numbers(4) + numbers(4), "Conv Transpose"),
        (lambda x: conv(channels_last(x * numbers(4, 1) + 1)), "Transpose Conv"),
        (lambda x: channels_last(op.Reshape(x @ numbers(4, 4), [2, 16, 2, 2])) / 8, "MatMul Reshape Transpose"),
        (lambda x: op.Reshape(x @ numbers(4, 4), [2, 16, 2, 2]) * numbers(2), "MatMul Reshape Mul"),
    ],
)
def test_folding(make, left):
    assert operators_after(make) == left


def test_gemm_keeps_its_alpha_and_beta():
    def gemm(x):
        return op.Gemm(normalized(x), numbers(3, 4), numbers(3), alpha=0.5, beta=3.0, transB=1)

    assert operators_after(lambda x: normalized(gemm(x), 3), (2, 4)) == "Gemm"
    assert operators_after(lambda x: op.Gemm(x, x, numbers(4)) * 2, (4, 4)) == "Gemm"


def test_a_shared_weight_keeps_its_numbers():
    shared = fir.constant(numbers(4, 4, 1, 1))
    assert operators_after(lambda x: op.Conv(x, shared) * 2 + op.Conv(op.Relu(x), shared)).count("Mul") == 0


def test_quantized_weights_stay_quantized():
    weights = op.DequantizeLinear(np.ones((4, 4, 3, 3), "int8"), np.float32(0.5))
    assert operators_after(lambda x: op.Conv(x, weights) * 2) == "DequantizeLinear Conv Mul"


@pytest.mark.parametrize(
    ("dtype", "weights", "factor"),
    [("float16", [512, 1], 256), ("float16", [1e-3, 1e-3], 1e-3), ("float32", [1e-30, 1], 1e-20)],
)
def test_no_weight_overflows_or_vanishes(dtype, weights, factor):
    x = fir.parameter("x", dtype, ["n", 2])
    graph = fir.build([x], x @ np.array(weights, dtype)[:, None] * factor)
    assert rewrites.fuse_linear(graph) is graph


def test_a_large_folded_weight_is_a_recipe():
    x = fir.parameter("x", "float32", ["n", 256])
    after = rewrites.fuse_linear(fir.build([x], x @ numbers(256, 256) * 2))
    ((_, product),) = after.operations()
    assert type(after.value(product.inputs[1])).__name__ == "Recipe"


def erf_gelu(x):
    return x * (op.Erf(x / 2**0.5) + 1) * 0.5


def tanh_gelu(x):
    return x * 0.5 * (op.Tanh((x + op.Pow(x, 3) * 0.044715) * 0.7978846) + 1)


def layer_norm(x):
    centred = x - op.ReduceMean(x, [3])
    return centred / op.Sqrt(op.ReduceMean(op.Pow(centred, 2), [3]) + 1e-5) * numbers(4) + numbers(4)


@pytest.mark.parametrize("pattern", [erf_gelu, tanh_gelu, layer_norm])
def test_patterns_that_runtimes_fuse_stay_whole(pattern):
    x = fir.parameter("x", "float32", [2, 4, 4, 4])
    fused = rewrites.fuse_linear(fir.build([x], (pattern(x @ numbers(4, 4) * 3) * 2) @ numbers(4, 4)))
    assert fused.op_counts == fir.build([x], pattern(x @ numbers(4, 4)) @ numbers(4, 4)).op_counts


@pytest.mark.parametrize(
    ("offset", "gain", "folds"), [(1000, 0.01, False), (200, 3, False), (120, 0.1, True), (2, 99, True)]
)
def test_a_shift_that_would_cancel_stays_before_the_layer(offset, gain, folds):
    x = fir.parameter("x", "float32", ["n", 4])
    graph = fir.build([x], (x - offset) @ np.linspace(-gain, gain, 12, dtype="float32").reshape(4, 3))
    optimized = rewrites.optimize(graph)
    assert ("Sub" not in optimized.op_counts) == folds
    feed = {"x": np.random.default_rng(0).normal(offset, 1, (50, 4)).astype("float32")}
    assert_same_outputs(graph, optimized, feed, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [("2", "3", "y = Add(x, 5.0)"), ("12582912", "-12582912", None), ("3e38", "3e38", None)],
)
def test_the_constants_of_a_sum_become_one(a, b, expected):
    graph = parse(f"g (float[N] x) => (y) <float a = {{{a}}}, float b = {{{b}}}> {{ y = Sum(a, x, b) }}")
    optimized = rewrites.optimize(graph)
    assert lines(optimized) == [expected, "return y"] if expected else optimized.op_counts == {"Sum": 1}


def test_a_shift_keeps_its_digits_when_a_scale_moves_past_it():
    x = fir.parameter("x", "float16", [1, 1, 2])
    graph = fir.build([x], op.Conv(x * 1000.0 + 1e-4, np.full((1, 1, 1), 30, np.float16), pads=(1, 1)))
    assert_same_outputs(graph, rewrites.optimize(graph), {"x": np.zeros((1, 1, 2), np.float16)}, rtol=2e-3)
