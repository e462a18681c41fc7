import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import data, on_one_feed, pick, rarely, sizes, times, weights


def _axes(draw):
    return [1] if rarely(draw) else pick(draw, [-1], [2], [1, 2], [-1, -2])


def _inverse_root(draw, x, axes):
    square = op.Pow(x, 4) if rarely(draw) else pick(draw, op.Pow(x, 2), x * x)
    floored = op.ReduceMean(square, axes) + pick(draw, 1e-5, 0.5)
    return floored, pick(draw, op.Reciprocal(op.Sqrt(floored)), 1 / op.Sqrt(floored), op.Pow(floored, -0.5))


def _normalized(draw, x, axes):
    floored, inverse = _inverse_root(draw, x, axes)
    return x / op.Sqrt(floored) if draw(st.booleans()) else times(draw, x, inverse)


@st.composite
def fuse_layer_normalization(draw):
    x, axes = data(draw, *sizes(draw, 2, least=2)), _axes(draw)
    centred = x - op.ReduceMean(x, _axes(draw) if rarely(draw) else axes)
    return on_one_feed(fir.build([x], _normalized(draw, centred, axes), opset=17))


@st.composite
def fuse_distributed_layer_normalization(draw):
    x, axes = data(draw, *sizes(draw, 2, least=2)), _axes(draw)
    mean = op.ReduceMean(x, axes)
    gain = _inverse_root(draw, x - mean, axes)[1] * weights(draw, x.shape[-1])
    return on_one_feed(fir.build([x], x * gain + (weights(draw, x.shape[-1]) - mean * gain), opset=18))


@st.composite
def fuse_rms_normalization(draw):
    x = data(draw, *sizes(draw, 2))
    return on_one_feed(fir.build([x], _normalized(draw, x, _axes(draw)), opset=23))


def _bare(draw, x, *names):
    axis = pick(draw, -1, 2, -2)
    scale = np.full(x.shape[axis:], 2 if rarely(draw) else 1, "float32")
    return op(pick(draw, *names))(x, scale, axis=axis)


def _operand(draw, x):
    _, rows, columns = x.shape
    return weights(draw, *pick(draw, [columns], [1, 1, columns], [1], [rows, columns], [rows, 1], [1, 1, 1, columns]))


@st.composite
def scale_into_normalization(draw):
    x = data(draw, *sizes(draw, 2, least=2))
    bare = _bare(draw, x, "LayerNormalization", "RMSNormalization")
    return on_one_feed(fir.build([x], times(draw, bare, _operand(draw, x)), opset=23))


@st.composite
def bias_into_normalization(draw):
    x = data(draw, *sizes(draw, 2, least=2))
    return on_one_feed(fir.build([x], _bare(draw, x, "LayerNormalization") + _operand(draw, x), opset=17))


@st.composite
def casts_into_normalization(draw):
    x = data(draw, *sizes(draw, 2, least=2), dtype="float16")
    bare = _bare(draw, op.Cast(x, to=1), "LayerNormalization", "RMSNormalization")
    return on_one_feed(fir.build([x], op.Cast(bare, to=10), opset=23))


@st.composite
def fuse_group_normalization(draw):
    groups, width, length = sizes(draw, 3, least=2)
    channels, length = pick(draw, *[(groups * width, length)] * 2, (groups * width,) * 2, (groups + 1, 2 * groups))
    x = fir.parameter("x", "float32", [pick(draw, 1, 2), channels, length])
    scale = np.full(groups, 2 if rarely(draw) else 1, "float32")
    normal = op.InstanceNormalization(op.Reshape(x, [0, groups, -1]), scale, scale * 0)
    gain, shift = (weights(draw, *pick(draw, *[[channels, 1]] * 3, [length])) for _ in range(2))
    return on_one_feed(fir.build([x], op.Reshape(normal, op.Shape(x)) * gain + shift, opset=21))
