import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import data, on_one_feed, pick, rarely, sizes, times, weights
from property_tests.examples.tables import fed, given, graph_for, some, unshaped, untyped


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
def _fuse_layer_normalization(draw):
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
def _fuse_rms_normalization(draw):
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
def _scale_into_normalization(draw):
    x = data(draw, *sizes(draw, 2, least=2))
    bare = _bare(draw, x, "LayerNormalization", "RMSNormalization")
    return on_one_feed(fir.build([x], times(draw, bare, _operand(draw, x)), opset=23))


@st.composite
def bias_into_normalization(draw):
    x = data(draw, *sizes(draw, 2, least=2))
    return on_one_feed(fir.build([x], _bare(draw, x, "LayerNormalization") + _operand(draw, x), opset=17))


@st.composite
def _casts_into_normalization(draw):
    x = data(draw, *sizes(draw, 2, least=2), dtype="float16")
    bare = _bare(draw, op.Cast(x, to=1), "LayerNormalization", "RMSNormalization")
    return on_one_feed(fir.build([x], op.Cast(bare, to=10), opset=23))


@st.composite
def _fuse_group_normalization(draw):
    groups, width, length = sizes(draw, 3, least=2)
    channels, length = pick(draw, *[(groups * width, length)] * 2, (groups * width,) * 2, (groups + 1, 2 * groups))
    x = fir.parameter("x", "float32", [pick(draw, 1, 2), channels, length])
    scale = np.full(groups, 2 if rarely(draw) else 1, "float32")
    normal = op.InstanceNormalization(op.Reshape(x, [0, groups, -1]), scale, scale * 0)
    gain, shift = (weights(draw, *pick(draw, *[[channels, 1]] * 3, [length])) for _ in range(2))
    return on_one_feed(fir.build([x], op.Reshape(normal, op.Shape(x)) * gain + shift, opset=21))


def _layer(x, axes=(-1,)):
    centred = x - op.ReduceMean(x, axes)
    return graph_for(centred / op.Sqrt(op.ReduceMean(centred * centred, axes) + 0.1))


def _root_mean_square(x, axes):
    return graph_for(x / op.Sqrt(op.ReduceMean(x * x, axes) + 0.1), opset=23)


def _scaled(x, factor, axis=-1):
    return graph_for(op.LayerNormalization(x, [1.0], axis=axis) * factor)


def _between_casts(x, scale=(1.0, 1.0, 1.0)):
    return graph_for(op.Cast(op.LayerNormalization(op.Cast(x, to=1), scale), to=10))


def _in_groups(shape=(2, 4, 3), grouped=(0, 2, -1), *, groups=2, factor=(4, 1), term=(4, 1), bias=0):
    x = given("x", *shape)
    ones = np.ones(groups, "float32")
    normal = op.InstanceNormalization(op.Reshape(x, grouped(x) if callable(grouped) else grouped), ones, ones * bias)
    return graph_for(op.Reshape(normal, op.Shape(x)) * given("factor", *factor) + given("term", *term), opset=21)


fuse_layer_normalization = [
    _fuse_layer_normalization,
    _layer(given("x", 2, 3, dtype="float64")),
    _layer(given("x", 2, "n")),
    _layer(given("x", 2, 0)),
    _layer(given("x", 2, "n"), axes=()),
]
fuse_rms_normalization = [_fuse_rms_normalization, _root_mean_square(given("x", 4, "n"), ())]
scale_into_normalization = [
    _scale_into_normalization,
    _scaled(unshaped(given("x", 2, 3)), 2),
    _scaled(given("x", 2, 3, 4, 5), given("factor", 2, 1, 4, 1)),
    _scaled(given("x", 2, some("n")), [2.0]),
    _scaled(given("x", 2, some("n")), [2.0], axis=0),
]
casts_into_normalization = [
    _casts_into_normalization,
    _between_casts(untyped(given("x", 2, 3))),
    fed(_between_casts(given("x", 3, dtype="float16"), (7e4, 1.0, 1.0)), x=[0.1, -1, 1]),
]
fuse_group_normalization = [
    _fuse_group_normalization,
    _in_groups(grouped=(1, 2, -1)),
    _in_groups(grouped=lambda _: unshaped(op.Identity([2, 2, 6]))),
    _in_groups(grouped=lambda _: op.Concat([2], op.Cast(given("none", 1) * 0 + 2, to=7), [6], axis=0)),
    _in_groups((2, 3, 4), factor=(3, 1), term=(3, 1)),
    _in_groups((2, some("c"), 4), factor=(some("c"), 1), term=(some("c"), 1)),
    _in_groups((4,), (4, 1, 1), groups=1, factor=(4,), term=(4,)),
    _in_groups((2, 4, 4), factor=(4,)),
    _in_groups((2, 4, 4), factor=(4,), term=(4,)),
    _in_groups((2, 0, 3), (0, 0, 3), groups=0, factor=(0, 1), term=(0, 1)),
    _in_groups(bias=1),
]
