from itertools import permutations

import numpy as np
import pytest

import fir
import rewrites
from fir import op
from tests.support import parse, run

MEAN, SCALE = [120, 110, 100], [50, 60, 70]
WEIGHTS = np.random.default_rng(0).normal(size=(4, 3, 3, 3)).astype("f")
BGR = np.random.default_rng(1).integers(0, 256, (2, 5, 6, 3), np.uint8)
NORMALIZED = (BGR[..., ::-1] - np.float32(MEAN)) / np.float32(SCALE)
ALL_STEPS = {"dtype": "uint8", "layout": "NHWC", "reverse": True, "mean": MEAN, "scale": SCALE}


def conv_net(pad=0, channels_last=False):
    x = fir.parameter("x", "float32", ["N", "H", "W", 3] if channels_last else ["N", 3, "H", "W"])
    data = op.Transpose(x, (0, 3, 1, 2)) if channels_last else x
    return fir.build([x], op.Relu(op.Conv(data, WEIGHTS, pads=(pad,) * 4)))


def negation(shape, dtype="float32"):
    x = fir.parameter("x", dtype, shape)
    return fir.build([x], -x)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("pad", [0, 1])
def test_all_that_can_folds_into_the_convolution_but_a_mean_not_through_padding(pad, channels_last):
    graph = conv_net(pad, channels_last)
    fitted = rewrites.optimize(rewrites.preprocess(graph, "x", **ALL_STEPS))
    assert str(fitted.fact(fitted.port("x"))) == "uint8[N, H, W, 3]"
    left = dict(fitted.op_counts)
    assert left.pop("Sub", 0) + left.pop("Add", 0) == pad
    assert left == {"Cast": 1, "Transpose": 1, "Conv": 1, "Relu": 1}
    (want,) = run(graph, {"x": NORMALIZED if channels_last else NORMALIZED.transpose(0, 3, 1, 2)})
    np.testing.assert_allclose(run(fitted, {"x": BGR})[0], want, atol=1e-4)


def test_the_order_of_the_calls_does_not_matter():
    steps = [
        lambda graph: rewrites.set_input_type(graph, "x", "uint8"),
        lambda graph: rewrites.set_layout(graph, "x", "NHWC"),
        lambda graph: rewrites.reverse_channels(graph, "x"),
        lambda graph: rewrites.subtract_mean(graph, "x", MEAN),
        lambda graph: rewrites.divide_by_scale(graph, "x", SCALE),
    ]
    at_once = rewrites.preprocess(conv_net(), "x", **ALL_STEPS)
    for order in permutations(steps):
        graph = conv_net()
        for step in order:
            graph = step(graph)
        assert graph == at_once


def test_a_step_cannot_be_put_among_those_that_were_folded():
    graph = rewrites.optimize(rewrites.subtract_mean(conv_net(), "x", MEAN))
    with pytest.raises(fir.UsageError, match="before optimizing"):
        rewrites.divide_by_scale(graph, "x", SCALE)


def test_a_convolution_tells_the_channels_where_the_shape_does_not():
    graph = rewrites.set_input_shapes(conv_net(channels_last=True), {"x": [3, 3, 3, 3]})
    x = NORMALIZED[[0, 1, 0], :3, :3]
    np.testing.assert_allclose(
        run(rewrites.subtract_mean(graph, "x", MEAN), {"x": x})[0], run(graph, {"x": x - np.float32(MEAN)})[0]
    )


@pytest.mark.parametrize(
    ("shape", "layout", "given"),
    [
        ([1, 3, 5, 6], "NHWC", (1, 5, 6, 3)),
        ([1, 5, 6, 3], "nchw", (1, 3, 5, 6)),
        ([1, 5, 6, 3], "NHWC", (1, 5, 6, 3)),
        ([1, 3, 5, 6], "NWHC", (1, 6, 5, 3)),
        ([3, 5, 6], "HWC", (5, 6, 3)),
        ([2, 4, 5, 6], "NHWC->NCHW", (2, 5, 6, 4)),
        ([2, 4, 5], "TNF->NTF", (4, 2, 5)),
    ],
)
def test_layouts(shape, layout, given):
    graph = rewrites.set_layout(negation(shape), "x", layout)
    assert (graph.shape(graph.port("x")), graph.shape(graph.port("y"))) == (given, tuple(shape))


def test_one_number_needs_no_channel_axis():
    graph = rewrites.preprocess(negation(None), "x", mean=1, scale=2)
    assert run(graph, {"x": np.float32([3, 5])})[0].tolist() == [-1, -2]


@pytest.mark.parametrize(
    ("graph", "steps", "message"),
    [
        (negation([1, 3, 5, 3]), {"mean": MEAN}, "cannot tell which axis"),
        (negation([1, "C", "H", "W"]), {"reverse": True}, "cannot tell which axis"),
        (negation([1, "C", 5, 5]), {"reverse": True, "layout": "NCHW->NCHW"}, "fix their number"),
        (negation(None), {"layout": "NHWC"}, "no known rank"),
        (negation([3], "int32"), {"mean": 1}, "needs floats"),
        (conv_net(), {"mean": [1, 2]}, "has 3 channels"),
        (conv_net(), {"scale": [1, 0, 1]}, "not 0"),
        (conv_net(), {"mean": float("nan")}, "finite"),
        (conv_net(), {"mean": "red"}, "must be a number"),
        (conv_net(), {"layout": "HWC"}, "does not suit"),
        (conv_net(), {"layout": "NHHC"}, "is not a layout"),
        (conv_net(), {"layout": "NHWC-"}, "in quotes"),
        (conv_net(), {"dtype": "string"}, "must be numbers"),
        (rewrites.subtract_mean(conv_net(), "x", 1), {"mean": 2}, "already has its mean"),
        (parse("g (float[1] x) => (float[1] y) <float[1] x = {1}> { y = Neg(x) }"), {"mean": 1}, "has a default"),
    ],
)
def test_bad_preprocessing(graph, steps, message):
    with pytest.raises(fir.UsageError, match=message):
        rewrites.preprocess(graph, "x", **steps)
