import numpy as np
import pytest

import fir
import rewrites
from fir import op
from tests.support import assert_same_outputs, lines, operators, parse

RANDOM = np.random.default_rng(0)
FIRST, LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def numbers(*shape):
    return RANDOM.uniform(-0.5, 0.5, shape).astype("float32")


def optimized(make, **options):
    before = fir.build([x := fir.parameter("x", "float32", ["n", 6, 6, 4])], make(x))
    after = rewrites.optimize(before, **options)
    assert_same_outputs(before, after, {"x": numbers(2, 6, 6, 4)}, rtol=1e-4, atol=1e-5)
    return after


@pytest.mark.parametrize(
    ("shape", "nodes", "result"),
    [
        ("[2, 3, 4]", "y = Transpose<perm = [0, 1, 2]>(x)", []),
        ("[1, N, 1]", "y = Transpose(x)", []),
        ("[2, 2]", "y = Transpose(x)", ["y = Transpose(x)"]),
        ("[2, 3, 4]", "t = Transpose(x) y = Transpose<perm = [0, 2, 1]>(t)", ["y = Transpose(x, perm=[2, 0, 1])"]),
        ("[N, 3]", "t = Transpose(x) r = Relu(t) y = Transpose(r)", ["y = Relu(x)"]),
        ("[N, 3]", "u = Unsqueeze(x, one) y = Transpose<perm = [0, 2, 1]>(u)", ["y = Unsqueeze(x, [2])"]),
        ("[N, 3, 1]", "t = Transpose<perm = [0, 2, 1]>(x) y = Squeeze(t, one)", ["y = Squeeze(x, [2])"]),
        ("[3, 3]", "t = Transpose(x) y = MatMul(t, x)", ["y = Gemm(x, x, transA=1)"]),
        ("[3, 3]", "p = MatMul(x, x) y = Transpose(p)", ["y = Gemm(x, x, transA=1, transB=1)"]),
    ],
)
def test_small_cases(shape, nodes, result):
    graph = parse(f"g (float{shape} x) => (y) <int64[1] one = {{1}}> {{ {nodes} }}")
    assert lines(rewrites.optimize(graph))[:-1] == result


def conv(x, channels=4, width=3):
    padded = op.Pad(x, [0, width // 2, width // 2, 0] * 2)
    weights = numbers(channels, x.shape[3], width, width)
    return op.Transpose(op.Conv(op.Transpose(padded, FIRST), weights), LAST) * numbers(channels) + numbers(channels)


def residual(x):
    return op.Relu(x + conv(op.Relu(conv(x))))


def squeeze_excite(x):
    means = op.Reshape(op.ReduceMean(x, [1, 2], keepdims=0), [-1, 1, 1, 4])
    return x * op.Sigmoid(conv(op.Relu(conv(means, 2, 1)), 4, 1))


def inception(x):
    pooled = op.Transpose(op.MaxPool(op.Transpose(x, FIRST), kernel_shape=(3, 3), pads=(1, 1, 1, 1)), LAST)
    return conv(op.Concat(op.Clip(conv(x, 2, 1), 0, 6), pooled, x, axis=-1))


def upsampled(x):
    return conv(op.Slice(op.Resize(x, None, np.array([1, 2, 2, 1], "float32"), mode="linear"), [0, 0], [6, 6], [1, 2]))


@pytest.mark.parametrize("block", [residual, squeeze_excite, inception, upsampled])
def test_a_channels_last_network_keeps_only_its_first_and_last_transpose(block):
    counts = optimized(lambda x: op.Softmax(block(block(op.Relu(conv(x)))))).op_counts
    assert counts["Transpose"] == 2
    assert "Pad" not in counts


def test_a_reduction_over_the_image_needs_no_last_transpose():
    def classifier(x):
        return op.ReduceMean(residual(conv(x)), [1, 2], keepdims=0)

    assert optimized(classifier).op_counts["Transpose"] == 1
    assert optimized(classifier, exact=True).op_counts["Transpose"] == 2


@pytest.mark.parametrize(("function", "dtype"), [("Atan", "float32"), ("Tanh", "float64")])
def test_a_function_whose_last_bit_depends_on_the_position_is_passed_only_inexactly(function, dtype):
    x = fir.parameter("x", dtype, [3, 5])
    graph = fir.build([x], op.Transpose(op(function)(op.Transpose(x))))
    assert rewrites.optimize(graph, exact=True).op_counts["Transpose"] == 2
    assert rewrites.optimize(graph).op_counts == {function: 1}


@pytest.mark.parametrize(("name", "first"), [("Min", []), ("Where", [np.arange(3) > 0])])
def test_the_layout_decides_the_sign_of_a_zero(name, first):
    x = fir.parameter("x", "float32", [3, 5])
    graph = fir.build([x], op.Transpose(op(name)(*first, op.Transpose(x), np.zeros((5, 1), "float32"))))
    assert rewrites.optimize(graph, exact=True).op_counts["Transpose"] == 2
    assert rewrites.optimize(graph).op_counts == {name: 1}


@pytest.mark.parametrize(("dtype", "exponent", "left"), [("float32", 2, 0), ("float32", 3, 2), ("int64", 2, 2)])
def test_the_layout_decides_whether_a_power_is_multiplied_out(dtype, exponent, left):
    x = fir.parameter("x", dtype, ["a", "b"])
    graph = fir.build([x], op.Transpose(op.Pow(op.Transpose(x), exponent)))
    assert rewrites.optimize(graph, exact=True).op_counts.get("Transpose", 0) == left


def test_a_sum_of_unknown_dtype_may_round():
    opaque = op("com.example::Anything")(x := fir.parameter("x", "float32", [3, 5]))
    graph = fir.build([x], op.ReduceSum(op.Transpose(opaque, (1, 0)), [0, 1], keepdims=0))
    assert "Transpose" in rewrites.optimize(graph, exact=True).op_counts
    assert "Transpose" not in rewrites.optimize(graph).op_counts


def test_nothing_moves_where_nothing_cancels():
    x, other = (fir.parameter(name, "float32", [2, 2, 2, 2]) for name in ("x", "other"))
    shared = op.Relu(op.Transpose(x, FIRST)) + other
    graph = fir.build([x, other], {"y": op.Transpose(shared, LAST), "z": shared})
    assert rewrites.optimize(graph).op_counts == graph.op_counts


def test_a_layer_norm_keeps_its_axis():
    def norm(x):
        centred = (moved := op.Transpose(x, LAST)) - op.ReduceMean(moved, [3])
        normal = centred / op.Sqrt(op.ReduceMean(op.Pow(centred, 2), [3]) + 1e-5)
        return op.Transpose(normal * numbers(6) + numbers(6), FIRST)

    assert optimized(norm).op_counts["Transpose"] == 2


def test_quantized_values_stay_beside_their_nodes():
    def quantized(x):
        return op.DequantizeLinear(op.QuantizeLinear(x, np.float32(0.01)), np.float32(0.01))

    after = optimized(lambda x: op.Transpose(quantized(op.Transpose(x, FIRST)), LAST))
    assert operators(after) == ["QuantizeLinear", "DequantizeLinear"]


def test_a_region_may_be_long_and_wide():
    result = op.Transpose(x := fir.parameter("x", "float32", [2, 3]))
    for _ in range(1500):
        result = op.Sin(result)
    parts = [op.Transpose(x * float(factor)) for factor in range(2, 200)]
    graph = fir.build([x], op.Transpose(op.Concat(result, *parts, axis=0)))
    assert "Transpose" not in rewrites.optimize(graph).op_counts


def test_a_concat_with_a_part_of_unknown_rank_keeps_its_layout():
    x, part = fir.parameter("x", "float32", [2, 2]), fir.parameter("part", "float32", None)
    before = fir.build([x, part], op.Transpose(op.Concat(op.Transpose(x), part, axis=0), (1, 0)))
    assert_same_outputs(before, rewrites.optimize(before), {"x": numbers(2, 2), "part": numbers(2, 2)})


def test_interpolation_does_not_move_to_a_leading_axis_even_if_the_size_stays():
    swap, scales = (0, 2, 1, 3), np.float32([1, 1, 1.1, 2])
    after = optimized(lambda x: op.Transpose(op.Resize(op.Transpose(x, swap), None, scales, mode="linear"), swap))
    assert after.op_counts["Transpose"] == 2


def test_interpolated_integers_keep_their_layout():
    x, scales = fir.parameter("x", "uint8", [1, 2, 5, 5]), np.float32([1, 1.5, 1.5, 1])
    graph = fir.build([x], op.Transpose(op.Resize(op.Transpose(x, LAST), None, scales, mode="linear"), FIRST))
    assert rewrites.optimize(graph).op_counts["Transpose"] == 2


@pytest.mark.parametrize(
    ("dtype", "work"), [("int64", lambda x: op.ReduceSum(x, [0])), ("float32", lambda x: op.Pow(x, numbers(3, 1)))]
)
def test_what_runtimes_round_by_the_layout_keeps_it(dtype, work):
    x = fir.parameter("x", dtype, [4, 3])
    assert rewrites.optimize(fir.build([x], op.Transpose(work(op.Transpose(x))))).op_counts["Transpose"] > 0


def test_no_axis_counts_from_the_back_before_opset_11():
    x = fir.parameter("x", "float32", [1, 3, 2])
    hidden = op.Squeeze(op("com.microsoft::ExpandDims")(x, np.int32(0)), [0])
    ranked = op.Transpose(op.Cast(hidden, to=1), (0, 1, 2))
    graph = fir.build([x], op.Transpose(op.Unsqueeze(ranked, [-1]), (3, 2, 1, 0)), opset=9)
    assert_same_outputs(graph, rewrites.optimize(graph), {"x": np.arange(6, dtype=np.float32).reshape(1, 3, 2)})
