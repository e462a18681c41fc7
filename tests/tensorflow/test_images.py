"""Convolutions, pooling and the other channels-last operators against numpy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import rewrites
from tests.tensorflow.graph_defs import Fed, assert_gives, const, converted, load, node, normal, placeholder

OPEN = [None, None, None, 2]
ONES = [1, 1, 1, 1]


def windows(x, kernel, stride=1, dilation=1, padding="SAME", fill=0.0):
    """For an NHWC image, its windows as [N, H, W, C, kernel, kernel]."""
    reach = (kernel - 1) * dilation + 1
    totals = [max(0, (-(-n // stride) - 1) * stride + reach - n) * (padding == "SAME") for n in x.shape[1:3]]
    padded = np.pad(x, [(0, 0), *((n // 2, n - n // 2) for n in totals), (0, 0)], constant_values=fill)
    return sliding_window_view(padded, (reach, reach), (1, 2))[:, ::stride, ::stride, :, ::dilation, ::dilation]


def convolved(x, w, *args, **kwargs):
    return np.einsum("nhwcij,ijco->nhwo", windows(x, len(w), *args, **kwargs), w)


@pytest.mark.parametrize(("kernel", "stride"), [(1, 2), (2, 1), (2, 2), (3, 2), (4, 3), (3, 4), (3, 6)])
@pytest.mark.parametrize("declared", [OPEN, (1, 7, 8, 2)], ids=["open", "static"])
@pytest.mark.parametrize("op", ["Conv2D", "MaxPool", "AvgPool"])
def test_same_padding(op, declared, kernel, stride):
    w, attrs = normal(kernel, kernel, 2, 3), {"strides": [1, stride, stride, 1], "padding": "SAME"}
    operands, attrs = ([w], attrs) if op == "Conv2D" else ([], {**attrs, "ksize": [1, kernel, kernel, 1]})
    graph, _ = converted(op, Fed(normal(1, 7, 8, 2), declared), *operands, **attrs)
    for height in (7, 9, 11) if declared is OPEN else (7,):
        x = normal(1, height, height + 1, 2)
        pool = np.nanmax if op == "MaxPool" else np.nanmean
        expected = convolved(x, w, stride) if operands else pool(windows(x, kernel, stride, fill=np.nan), (4, 5))
        assert_gives(graph, {"x0:0": x}, expected)


def test_a_dilated_convolution_with_strides():
    x, w = normal(1, 8, 9, 2), normal(3, 3, 2, 3)
    graph, feed = converted("Conv2D", Fed(x, OPEN), w, strides=[1, 2, 2, 1], dilations=[1, 2, 2, 1], padding="SAME")
    assert_gives(graph, feed, convolved(x, w, 2, 2))


def test_depthwise_and_channels_first():
    x, w = normal(1, 5, 6, 2), normal(3, 3, 2, 3)
    expected = np.einsum("nhwcij,ijcm->ncmhw", windows(x, 3), w).reshape(1, 6, 5, 6)
    attrs = {"strides": ONES, "padding": "SAME", "data_format": "NCHW"}
    graph, feed = converted("DepthwiseConv2dNative", Fed(x.transpose(0, 3, 1, 2).copy()), w, **attrs)
    assert dict(graph.op_counts) == {"Conv": 1}
    assert_gives(graph, feed, expected)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (2, 3), (4, 1)])
@pytest.mark.parametrize("is_open", [False, True])
def test_backprop_input_is_the_adjoint_of_the_convolution(is_open, kernel, stride, padding):
    shape, w = (1, 6, 7, 2), normal(kernel, kernel, 2, 2)
    basis = np.eye(np.prod(shape), dtype=np.float32).reshape(-1, *shape[1:])
    responses = convolved(basis, w, stride, padding=padding)
    x = normal(1, *responses.shape[1:])
    operands = (Fed(np.int32(shape)), w, Fed(x, OPEN)) if is_open else (shape, w, Fed(x))
    graph, feed = converted("Conv2DBackpropInput", *operands, strides=[1, stride, stride, 1], padding=padding)
    assert_gives(graph, feed, (responses * x).sum((1, 2, 3)).reshape(shape))


@pytest.mark.parametrize("output", ["y", "spread"], ids=["alone", "shared"])
def test_space_to_batch_around_a_convolution_is_a_dilation(output):
    x, w = normal(2, 5, 6, 2), normal(3, 3, 2, 3)
    constants = {"w": w, "block": [2, 2], "paddings": [[2, 3], [2, 2]], "crops": [[0, 1], [0, 0]]}
    graph = load(
        placeholder("x", [None, 5, 6, 2]),
        *(const(name, data) for name, data in constants.items()),
        node("spread", "SpaceToBatchND", "x", "block", "paddings"),
        node("conv", "Conv2D", "spread", "w", strides=ONES, padding="VALID"),
        node("y", "BatchToSpaceND", "conv", "block", "crops"),
    )
    graph = rewrites.optimize(rewrites.cut(graph, outputs=dict.fromkeys(["y", output])))
    assert (dict(graph.op_counts) == {"Conv": 1, "Transpose": 2}) == (output == "y")
    assert_gives(rewrites.cut(graph, outputs=["y"]), {"x:0": x}, convolved(x, w, 1, 2))


def test_a_convolution_along_one_axis_is_one_node():
    x, w = normal(2, 6, 2), normal(1, 3, 2, 4)
    graph = load(
        placeholder("x", [None, None, 2]),
        const("w", w),
        const("axis", -3),
        node("image", "ExpandDims", "x", "axis"),
        node("conv", "Conv2D", "image", "w", strides=ONES, padding="VALID"),
        node("y", "Squeeze", "conv", squeeze_dims=[-3]),
    )
    graph = rewrites.optimize(graph)
    assert dict(graph.op_counts) == {"Conv": 1, "Transpose": 2}
    assert_gives(graph, {"x:0": x}, np.einsum("ntck,kco->nto", sliding_window_view(x, 3, 1), w[0]))


def test_transposes_are_left_only_at_the_ends():
    x, w, (scale, offset, mean, bias), variance = normal(2, 6, 6, 2), normal(3, 3, 2, 2), normal(4, 2), normal(2) ** 2
    constants = {"w": w, "scale": scale, "offset": offset, "mean": mean, "variance": variance, "bias": bias}
    graph = load(
        placeholder("x", OPEN),
        *(const(name, data) for name, data in constants.items()),
        node("a", "Conv2D", "x", "w", strides=ONES, padding="SAME"),
        node("b", "FusedBatchNormV3", "a", "scale", "offset", "mean", "variance", is_training=False, epsilon=0.5),
        node("c", "Relu", "b"),
        node("d", "AddV2", "c", "x"),
        node("e", "Conv2D", "d", "w", strides=ONES, padding="SAME"),
        node("y", "BiasAdd", "e", "bias"),
    )
    graph = rewrites.optimize(graph)
    assert dict(graph.op_counts) == {"Add": 1, "Conv": 2, "Relu": 1, "Transpose": 2}
    normalized = (convolved(x, w) - mean) / np.sqrt(variance + 0.5) * scale + offset
    assert_gives(graph, {"x:0": x}, convolved(np.maximum(normalized, 0) + x, w) + bias, tolerance=1e-4)


@pytest.mark.parametrize("batch", [1, 3])
def test_batch_norm_in_training_mode(batch):
    x, (scale, offset) = normal(batch, 3, 4, 2), normal(2, 2)
    expected = (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 0.5) * scale + offset
    empty = np.float32([])
    assert_gives(*converted("FusedBatchNormV3", Fed(x), scale, offset, empty, empty, epsilon=0.5), expected)


@pytest.mark.parametrize("scale", [1.0, 2.0])
def test_keras_layer_normalization(scale):
    constants = {"rows": [1, 6, 4, 1], "back": [2, 3, 4], "scale": [scale] * 6, "zeros": [0.0] * 6}
    graph = load(
        placeholder("x", [2, 3, 4]),
        *(const(name, data) for name, data in constants.items()),
        node("a", "Reshape", "x", "rows"),
        node("b", "FusedBatchNormV3", "a", "scale", "zeros", "zeros", "zeros", data_format="NCHW", epsilon=0.5),
        node("y", "Reshape", "b", "back"),
    )
    graph, x = rewrites.optimize(graph), normal(2, 3, 4)
    assert (dict(graph.op_counts) == {"LayerNormalization": 1}) == (scale == 1)
    assert_gives(graph, {"x:0": x}, scale * (x - x.mean(2, keepdims=True)) / np.sqrt(x.var(2, keepdims=True) + 0.5))


@pytest.mark.parametrize("size", [8, 7, 3])
@pytest.mark.parametrize("mode", ["", "align_corners", "half_pixel_centers"])
def test_resizing(mode, size):
    ramp = np.arange(4, dtype=np.float32).reshape(1, 4, 1, 1)
    steps, attrs = np.arange(size), {mode: True} if mode else {}
    by_mode = {"align_corners": steps * 3 / (size - 1), "half_pixel_centers": (steps + 0.5) * 4 / size - 0.5}
    places = by_mode.get(mode, steps * 4 / size)
    for op, expected in (("ResizeBilinear", places), ("ResizeNearestNeighbor", np.floor(places + 0.5 * bool(mode)))):
        assert_gives(
            *converted(op, Fed(ramp), [size, 1], **attrs), np.float32(expected).clip(0, 3).reshape(1, -1, 1, 1)
        )


@pytest.mark.parametrize("middle", [[1, 6, 3, 2], [1, 3, 6, 2]], ids=["rows", "scrambled"])
def test_repeated_rows_and_columns_are_a_resize(middle):
    constants = {"2": 2, "3": 3, "down": [1, 1, 2, 1, 1], "across": [1, 1, 1, 3, 1], "middle": middle}
    graph = load(
        placeholder("x", [1, 3, 3, 2]),
        *(const(name, data) for name, data in {**constants, "last": [1, 6, 9, 2]}.items()),
        *(node("a", "ExpandDims", "x", "2"), node("b", "Tile", "a", "down"), node("c", "Reshape", "b", "middle")),
        *(node("d", "ExpandDims", "c", "3"), node("e", "Tile", "d", "across"), node("y", "Reshape", "e", "last")),
    )
    graph, x = rewrites.optimize(graph), normal(1, 3, 3, 2)
    assert ("Resize" in graph.op_counts) == (middle[1] == 6)
    assert_gives(graph, {"x:0": x}, x.repeat(2, 1).reshape(middle).repeat(3, 2).reshape(1, 6, 9, 2))


def test_depth_and_space():
    x = normal(1, 2, 3, 8)
    spread = x.reshape(1, 2, 3, 2, 2, 2).transpose(0, 1, 3, 2, 4, 5).reshape(1, 4, 6, 2)
    assert_gives(*converted("DepthToSpace", Fed(x), block_size=2), spread)
    assert_gives(*converted("SpaceToDepth", Fed(spread), block_size=2), x)


def test_local_response_normalization():
    x = normal(1, 2, 2, 6)
    sums = sliding_window_view(np.pad(x * x, [(0, 0)] * 3 + [(1, 1)]), 3, 3).sum(-1)
    assert_gives(*converted("LRN", Fed(x), depth_radius=1, bias=2.0, alpha=0.5), x / np.sqrt(2 + 0.5 * sums))
