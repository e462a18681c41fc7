import logging

import numpy as np
import onnx
import onnxruntime
import pytest

import fir
import rewrites
from fir import Body, DType, op
from fir.ir.tensor import Recipe
from tests.support import run

RNG = np.random.default_rng(0)
W, X = (RNG.normal(size=shape).astype("f") / 8 for shape in ((64, 64), (4, 64)))
x = fir.parameter("x", "float32", ["N", 64])
flag = fir.parameter("flag", "bool", [])


def with_every_half_returned(graph):
    """ONNX Runtime computes float16 as float32 and rounds only what it must, which would hide an overflow."""
    draft = graph.draft()
    for key, node in graph.operations():
        if node.facts[0].dtype is DType.FLOAT16:
            draft.add_output(f"half{key}", fir.OutPort(key))
    return draft.commit()


def converted(result, feed=None, inputs=(x,), opset=18):
    """The graph in float16, once it is seen to be valid, finite and close at each optimization level."""
    graph, feed = fir.build(inputs, result, opset=opset), {"x": X, **(feed or {})}
    half = rewrites.to_float16(graph)
    fir.check(half)
    onnx.checker.check_model(model := fir.to_onnx(half), full_check=True)
    (want,), (got, *inner) = run(graph, feed), run(with_every_half_returned(half), feed)
    assert all(np.isfinite(each).all() for each in inner)
    optimized = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    for each in (got, *optimized.run(None, feed)):
        np.testing.assert_allclose(each, want, atol=4e-3 * np.abs(want).max(), strict=True)
    return half


def ops_in(dtype, graph):
    nodes = (node for each in graph.walk() for _, node in each.operations())
    return {node.op for node in nodes if node.facts[0].dtype is dtype} - {"Cast"}


@pytest.mark.parametrize("opset", [7, 11, 18])
def test_weights_are_halved_between_two_casts(opset):
    half = converted(op.Clip(op.Relu(x @ W) @ W.T, -1.0, 1.0), opset=opset)
    assert half.op_counts == {"Cast": 2, "Clip": 1, "MatMul": 2, "Relu": 1}
    assert (ops_in(DType.FLOAT32, half), half.weight_bytes) == (set(), W.nbytes + 4)


def test_a_large_weight_is_rounded_only_when_it_is_saved():
    half = converted(x @ np.tile(W, 100))
    assert any(isinstance(node.facts[0].value, Recipe) for node in half.ordered.values() if node.facts)


def spelled_layer_norm(value):
    centred = value - op.ReduceMean(value, [-1])
    return centred / op.Sqrt(op.ReduceMean(op.Pow(centred, 2.0), [-1]) + 1e-12)


@pytest.mark.parametrize("size", [0, 1e4])
@pytest.mark.parametrize(
    "normalized",
    [
        spelled_layer_norm,
        lambda value: value * op.Reciprocal(op.Sqrt(op.ReduceMean(value * value, [-1]) + 1e-9)),
        lambda value: value / op.Max(op.ReduceL2(value, [-1]), 1e-12),
        lambda value: op.LayerNormalization(value, np.ones(64, "f"), epsilon=1e-12),
    ],
)
def test_normalization_stays_in_float32_and_the_layers_around_it_do_not(normalized, size):
    half = converted(op.Relu(normalized(x @ W + W[0] * np.float32(size > 0)) @ W), {"x": X * np.float32(size)})
    assert ops_in(DType.FLOAT16, half) - {"Add"} == {"MatMul", "Relu"}  # the bias may be in either
    assert "MatMul" not in ops_in(DType.FLOAT32, half)


def test_a_mask_stays_in_float32_up_to_the_softmax_even_where_it_hides_a_whole_row():
    mask = fir.parameter("mask", "bool", ["N", 1])
    scores = x @ W + (1 - op.Cast(mask, to=1)) * float(np.finfo("f").min)
    half = converted(op.Softmax(scores) @ W, {"mask": np.array([[True], [False]] * 2)}, (x, mask))
    assert ops_in(DType.FLOAT32, half) == {"Mul", "Add", "Softmax"}


@pytest.mark.parametrize("factor", [1e6, 1e-9])
def test_weights_out_of_range_keep_what_follows_in_float32(factor):
    half = converted(op.Relu(x @ (W * np.float32(factor))) @ W)
    assert half.weight_bytes == W.nbytes * 3 // 2


def test_a_divisor_with_one_tiny_element_stays():
    converted(x @ W / np.float32([1e-8] + [1] * 63))


def test_positions_keep_their_digits():
    positions = fir.parameter("p", "int64", ["N", 1])
    angles = op.Cast(positions, to=1) @ np.linspace(0.1, 1, 64, dtype="f")[None]
    half = converted(x @ W * op.Cos(angles), {"p": np.int64([[1], [2049], [5001], [70001]])}, (x, positions))
    assert ops_in(DType.FLOAT16, half) == {"MatMul", "Mul"}


def test_float_arithmetic_that_ends_in_an_index_keeps_its_digits():
    converted(op.Cast(op.Cast(op.Floor(x * 1000.1 + 0.3), to=7) * 4999, to=1))


@pytest.mark.parametrize("opset", [10, 11, 18])
def test_resize_keeps_its_scales(opset):
    image, scales = op.Reshape(x @ W, [1, 1, -1, 64]), np.float32([1, 1, 1.4999, 1])
    resized = op("Resize-10")(image, scales) if opset == 10 else op.Resize(image, np.float32([]), scales)
    assert ops_in(DType.FLOAT32, converted(resized, opset=opset)) == set()


def test_a_quantized_layer_is_left_whole():
    def quantized(value):
        return op.DequantizeLinear(op.QuantizeLinear(value, 0.01, np.int8(0)), 0.01, np.int8(0))

    graph = fir.build([x], quantized(quantized(x) @ op.DequantizeLinear((W * 100).astype("i1"), 0.01)))
    assert rewrites.to_float16(graph) is graph


def test_unknown_operators_and_sequences_read_float32():
    items = op.SplitToSequence(x @ W)
    assert "ConcatFromSequence" in ops_in(DType.FLOAT32, converted(op.ConcatFromSequence(items, axis=0) @ W))
    half = rewrites.to_float16(fir.build([x], op("my::Op")(x @ W, W.T)))
    assert {half.dtype(port) for port in half.node(half.results[0]).inputs} == {DType.FLOAT32}


@pytest.mark.parametrize("taken", [False, True])
def test_branches_compute_in_float16_with_captured_weights_halved(taken):
    weights, epsilon, hidden = fir.constant(W), fir.constant(1e-12), op.Relu(x)
    outside = [weights, epsilon, hidden]
    branches = {"then_branch": hidden @ weights, "else_branch": (hidden - hidden) / (hidden - hidden + epsilon) + 1}
    result = op.If(flag, **{name: Body([], [value], outside) for name, value in branches.items()})
    half = converted(result, {"flag": np.array(taken)}, (x, flag))
    assert "MatMul" in ops_in(DType.FLOAT16, half)
    assert half.weight_bytes < W.nbytes * 0.51


def test_a_loop_keeps_its_state_in_float32():
    step, go, total = fir.parameter("i", "int64", []), fir.parameter("go", "bool", []), fir.parameter("t", x.fact)
    body = Body([step, go, total], [go, total + op.Sigmoid(x @ W)])
    half = converted(op.Loop(3000, True, x, body=body))
    assert ops_in(DType.FLOAT32, half) == {"Loop", "Add", "Sigmoid"}
    assert "MatMul" in ops_in(DType.FLOAT16, half)


def test_bytes_are_cast_straight_to_float16():
    half = converted(
        op.Cast(pixels := fir.parameter("x", "uint8", ["N", 64]), to=1) @ W,
        {"x": np.full((1, 64), 200, "u1")},
        [pixels],
    )
    assert half.op_counts["Cast"] == 2


def test_what_is_kept_is_reported(caplog):
    graph = fir.build([x], op.LayerNormalization(x @ W, np.ones(64, "f"), name="norm"))
    assert [(each.node.name, each.reason) for each in rewrites.kept_in_float32(graph)] == [("norm", "normalization")]
    with caplog.at_level(logging.INFO):
        rewrites.to_float16(graph)
    assert "for normalization: 1 LayerNormalization" in caplog.text


@pytest.mark.parametrize("opset", [11, 17, 18])
@pytest.mark.parametrize("source", [x, x @ W, x @ W + W[2]])
@pytest.mark.parametrize(
    "normalized", [spelled_layer_norm, lambda value: value / op.Sqrt(op.ReduceMean(op.Pow(value, 2.0), [-1]) + 1e-6)]
)
def test_the_runtime_can_fuse_a_spelled_out_normalization(normalized, source, opset):
    converted((normalized(source) * W[0] + W[1]) @ W, opset=opset)


@pytest.mark.parametrize("opset", [10, 13])
@pytest.mark.parametrize("low", [None, -0.5, 0.01])
def test_the_runtime_can_fuse_a_relu_and_a_clip(low, opset):
    converted(op.Clip(op.Relu(x @ W), low, 0.1), opset=opset)
