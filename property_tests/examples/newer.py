import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import Case
from property_tests.examples.drawing import data, moved, named, pick, sizes, weights
from property_tests.examples.tables import given


def image(draw):
    return data(draw, *sizes(draw, 3, least=2))


def factors(draw, *choices):
    return np.array([1, 1, pick(draw, *choices), pick(draw, *choices)], "float32")


def regions(draw):
    return np.abs(weights(draw, 2, 4).tensor.array), [0, 0]


def scattered(draw, name):
    x = image(draw)
    return x, op(name)(x, [[[[0]]]], weights(draw, 1, 1, 1, 1), axis=draw(st.integers(0, 3)))


def grid(draw):
    x = fir.parameter("x", "float32", [1, *sizes(draw, 3)])
    return x, weights(draw, 1, 2, 2, 2) / 4


@st.composite
def _upgrade_softmax(draw):
    x, version = data(draw, *sizes(draw, 2)), pick(draw, 1, 11)
    name = pick(draw, "Softmax", "LogSoftmax", "Hardmax")
    return moved([x], op(f"{name}-{version}")(x, axis=pick(draw, 0, 1)), max(version, 9))


@st.composite
def _upgrade_resize(draw):
    x, mode = image(draw), pick(draw, "nearest", "nearest", "linear")
    if draw(st.booleans()):
        return moved([x], op.Upsample(x, factors(draw, 1, 2, 1.5), mode=mode), 9)
    return moved([x], op("Resize-10")(x, factors(draw, 1, 2, 1.5, 0.5, 0.75), mode=mode), 10)


@st.composite
def upgrade_tf_half_pixel(draw):
    x, how = image(draw), {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    return moved([x], op.Resize(x, np.zeros(0, "float32"), factors(draw, 1, 2, 1.5, 0.5, 0.75), how), 11)


@st.composite
def upgrade_scatter(draw):
    x, result = scattered(draw, "Scatter")
    return moved([x], result, 9)


@st.composite
def upgrade_roi_align(draw):
    x = image(draw)
    return moved([x], op("RoiAlign-10")(x, *regions(draw), output_height=2, sampling_ratio=pick(draw, 0, 2)), 10)


@st.composite
def upgrade_grid_sample(draw):
    x, points = grid(draw)
    return moved([x], op("GridSample-16")(x, points, mode=pick(draw, "bilinear", "nearest", "bicubic")), 16)


@st.composite
def upgrade_dropout(draw):
    x = image(draw)
    kept, mask = op("Dropout-10")(x, outputs=2).outputs
    return moved([x], named(kept, op.Cast(mask, to=1)), 10)


@st.composite
def upgrade_layer_normalization(draw):
    x = image(draw)
    operands = x, weights(draw, x.shape[-1])
    old = moved([x], op("LayerNormalization-0")(*operands, axis=-1, epsilon=0.25), 13)
    return Case(old.graph, reference=fir.build([x], op.LayerNormalization(*operands, epsilon=0.25), opset=17))


@st.composite
def upgrade_group_normalization(draw):
    groups, width, length = sizes(draw, 3, least=2)
    x = fir.parameter("x", "float32", [2, groups * width, length])
    scale, bias = weights(draw, groups), weights(draw, groups)
    # The operator of opset 18 is deprecated, and no longer loads.
    repeated = (each.tensor.array.repeat(width) for each in (scale, bias))
    reference = fir.build([x], op.GroupNormalization(x, *repeated, num_groups=groups), opset=21)
    return Case(
        moved([x], op("GroupNormalization-18")(x, scale, bias, num_groups=groups), 18).graph, reference=reference
    )


@st.composite
def _upgrade_batch_normalization(draw):
    x = data(draw, *sizes(draw, 2))
    statistics = [op.Abs(weights(draw, *x.shape[1:])) for _ in range(4)]
    return moved([x], op("BatchNormalization-7")(x, *statistics, spatial=0), 7)


_IMAGE, _ROW = given("x", 1, 1, 4, 4), given("x", 2, 3)
upgrade_softmax = [_upgrade_softmax, moved([_IMAGE], op("Softmax-11")(_IMAGE, axis=0), 11)]
upgrade_resize = [
    _upgrade_resize,
    moved([_IMAGE], op("Resize-10")(_IMAGE, [1, 1, 1.5, 0.75]), 10),
]
_CENTRED = _ROW - op.ReduceMean(_ROW, [0])
_TRAINING = Case(  # which ONNX Runtime has only with `spatial=1`
    moved([_ROW], op("BatchNormalization-7")(_ROW, *[[1.0] * 3] * 4, spatial=0, outputs=5), 7).graph,
    reference=fir.build([_ROW], _CENTRED / op.Sqrt(op.ReduceMean(_CENTRED * _CENTRED, [0]) + 1e-5) + 1),
)
upgrade_batch_normalization = [_upgrade_batch_normalization, _TRAINING]
