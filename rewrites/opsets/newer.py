"""Operators whose meaning changed, or that were withdrawn, in today's spelling."""

from fir.ir import Tensor
from fir.ops import Value, op
from fir.ops.schema import split_name
from fir.rewriting import Match, P, attribute, many, others, rule, value
from rewrites.common.spelled import reshaped_like, size_of

x, scales, scale, bias, mean, variance = map(value, ("x", "scales", "scale", "bias", "mean", "variance"))
axis, mode, epsilon, groups = map(attribute, ("axis", "mode", "epsilon", "groups"))
operands, attrs = many("operands"), others("attrs")
_old_resize = value("old_resize").such_that(lambda result: result.op in ("Upsample", "Resize-10"))
_old_dropout = value("old_dropout").such_that(lambda result: result.op in ("Dropout-7", "Dropout-10"))

OLD_SOFTMAXES = [f"{name}-{version}" for name in ("Softmax", "LogSoftmax", "Hardmax") for version in (1, 11)]
GRID_MODES = {"bilinear": "linear", "nearest": "nearest", "bicubic": "cubic"}


@rule(P(*OLD_SOFTMAXES)(x, axis=axis))
def upgrade_softmax(m: Match) -> Value:
    """Before opset 13, Softmax, LogSoftmax and Hardmax work on all axes from `axis` on, taken as one."""
    function, shape = op(split_name(m.node.op)[1]), m[x].shape
    if shape and all(size == 1 for size in shape[m[axis] :][1:]):
        return function(m[x], axis=m[axis])
    return reshaped_like(function(op.Flatten(m[x], axis=m[axis]), axis=-1), m[x])


@rule(P()(x, scales, mode=mode).named(_old_resize))
def upgrade_resize(m: Match) -> Value:
    """Upsample and the first Resize are asymmetric; `nearest` rounds down where it enlarges and up where it shrinks."""

    def resize(data: Value, factors: Value, rounding: str) -> Value:
        how = "linear" if m[mode] == "bilinear" else m[mode]
        return op.Resize(
            data, None, factors, mode=how, coordinate_transformation_mode="asymmetric", nearest_mode=rounding
        )

    known = m[scales].tensor
    if m[mode] != "nearest" or m.node.op == "Upsample" or (known and (known.array >= 1).all()):
        return resize(m[x], m[scales], "floor")
    if known and (known.array <= 1).all():
        return resize(m[x], m[scales], "ceil")
    return resize(resize(m[x], op.Min(m[scales], 1.0), "ceil"), op.Max(m[scales], 1.0), "floor")


@rule(
    P.Resize(
        operands, attrs, coordinate_transformation_mode="tf_half_pixel_for_nn", mode="nearest", nearest_mode="floor"
    )
)
def upgrade_tf_half_pixel(m: Match) -> Value:
    """Rounding (i + 0.5) / scale down is rounding the `half_pixel` coordinate to the nearest, ties up."""
    return op.Resize(*m[operands], m[attrs], nearest_mode="round_prefer_ceil")


@rule(P.Scatter(operands, attrs))
def upgrade_scatter(m: Match) -> Value:
    """Scatter is ScatterElements."""
    return op.ScatterElements(*m[operands], m[attrs])


@rule(P("RoiAlign-10")(operands, attrs))
def upgrade_roi_align(m: Match) -> Value:
    """Before opset 16, RoiAlign does not shift its regions by half a pixel."""
    return op.RoiAlign(*m[operands], m[attrs], coordinate_transformation_mode="output_half_pixel")


@rule(P("GridSample-16")(operands, attrs, mode=mode))
def upgrade_grid_sample(m: Match) -> Value:
    """GridSample's `bilinear` and `bicubic` became `linear` and `cubic`."""
    return op.GridSample(*m[operands], m[attrs], mode=GRID_MODES.get(m[mode], m[mode]))


@rule(P()(x, ...).named(_old_dropout).output(None))
def upgrade_dropout(m: Match) -> list[Value]:
    """Before opset 12, Dropout copies its operand, and ONNX Runtime fills the mask with zeros."""
    zero = Tensor.of([0], m[x].dtype if m.node.op == "Dropout-7" else bool)
    return [m[x], op.ConstantOfShape(op.Shape(m[x]), value=zero)]


@rule(P("LayerNormalization-0")(operands, attrs).output(None))
def upgrade_layer_normalization(m: Match) -> list[Value]:
    """The LayerNormalization that ONNX Runtime offers before opset 17 is the standard one."""
    return list(op.LayerNormalization(*m[operands], m[attrs], outputs=len(m.node.facts)).outputs)


@rule(P("GroupNormalization-18")(x, scale, bias, attrs, num_groups=groups))
def upgrade_group_normalization(m: Match) -> Value:
    """Before opset 21, GroupNormalization has one scale and bias per group, not per channel."""
    width = op.Concat([1], size_of(m[x], 1) / m[groups], axis=0)
    repeated = (op.Reshape(op.Expand(op.Unsqueeze(m[each], [1]), width), [-1]) for each in (scale, bias))
    return op.GroupNormalization(m[x], *repeated, m[attrs], num_groups=m[groups])


@rule(P("BatchNormalization-7")(x, scale, bias, mean, variance, ..., spatial=0, epsilon=epsilon), exact=False)
def upgrade_batch_normalization(m: Match) -> Value | None:
    """With `spatial=0`, BatchNormalization has statistics for each element of a sample."""
    if len(m.node.facts) > 1:
        return None
    return (m[x] - m[mean]) * (m[scale] / op.Sqrt(m[variance] + m[epsilon])) + m[bias]
