"""Normalization, resizing, and moves between space, depth and batch."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fir.ir import DType, dims
from fir.ops import Value, constant, op
from fir.rewriting import Match, P, ints, rule, value
from rewrites.common.cuts import END
from rewrites.tensorflow.idioms import cast, divided, elements_of, int64, reshaped, size_of, vector
from rewrites.tensorflow.lowering import ints_of, lowering, rank_of
from rewrites.tensorflow.windows import Layout

_NHWC = Layout.of("NHWC")
_NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


@lowering("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def lower_batch_norm(
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-4,
    data_format: str = "NHWC",
    is_training: int = 1,
) -> list[Value]:
    """FusedBatchNorm is a BatchNormalization. In training mode it takes its statistics from x."""
    layout = Layout.of(data_format)
    wide = cast(layout.to_onnx(x), scale.dtype)
    if is_training:
        return [layout.from_onnx(cast(_by_own_statistics(wide, scale, offset, layout.rank, epsilon), x.dtype))]
    normalized = op.BatchNormalization(wide, scale, offset, mean, variance, epsilon=epsilon)
    return [layout.from_onnx(cast(normalized, x.dtype)), mean, variance]


def _by_own_statistics(x: Value, scale: Value, offset: Value, rank: int, epsilon: float) -> Value:
    if size_of(x, 0) != 1:
        axes = (0, *range(2, rank))
        mean = op.ReduceMean(x, axes)
        variance = op.ReduceMean((centred := x - mean) * centred, axes, keepdims=0)
        return op.BatchNormalization(x, scale, offset, op.Squeeze(mean, axes), variance, epsilon=epsilon)
    # Keras normalizes a layer this way: it reshapes rows to [1, rows, width, 1], and scales them afterwards.
    rows = x.operand(0) if x.op == "Reshape" else None
    width = x.shape and dims.product(x.shape[2:])
    is_plain = _all(scale, 1) and _all(offset, 0)
    if is_plain and rows and rows.shape and isinstance(width, int) and rows.shape[-1] == width:
        ones = constant(np.ones(width), x.dtype)
        return op.Reshape(op.LayerNormalization(rows, ones, epsilon=epsilon), x.operand(1), x.attrs)
    return op.InstanceNormalization(x, scale, offset, epsilon=epsilon)


def _all(x: Value, expected: float) -> bool:
    tensor = x.attrs.get("value") if x.op == "ConstantOfShape" else x.tensor
    return tensor is not None and bool((tensor.array == expected).all())


@lowering("LRN")
def lower_lrn(x: Value, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5) -> Value:
    """LRN is LRN, whose alpha scales the mean and not the sum."""
    size = 2 * depth_radius + 1
    return _NHWC.from_onnx(op.LRN(_NHWC.to_onnx(x), size=size, bias=bias, alpha=alpha * size, beta=beta))


@lowering("ResizeBilinear", "ResizeNearestNeighbor")
def lower_resize(x: Value, size: Value, *, kind: str, align_corners: int = 0, half_pixel_centers: int = 0) -> Value:
    """A resizing is a Resize between Transposes, by constant factors where those are exact."""
    coordinates = "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    attrs = {"coordinate_transformation_mode": coordinates}
    if kind == "ResizeBilinear":
        x, attrs["mode"] = cast(x, DType.FLOAT32), "linear"
    else:
        attrs["nearest_mode"] = "floor" if coordinates == "asymmetric" else "round_prefer_ceil"
    pairs = zip(size.sizes, x.shape[1:3], strict=True) if size.sizes and x.shape else ()
    factors = [factor for new, old in pairs if old != 0 and isinstance(factor := dims.quotient(new, old), int)]
    if len(factors) == 2:
        return _scaled(x, factors, attrs)
    sizes = op.Concat(vector([size_of(x, 0), size_of(x, 3)]), int64(size), axis=0)
    return _NHWC.from_onnx(op.Resize(_NHWC.to_onnx(x), None, None, sizes, attrs))


image, taller, target = value("image"), value("taller"), value("target")
down, across = ints("down"), ints("across")
_rows_repeated = P.Reshape(P.Tile(P.Unsqueeze(image, (2,)), down), ...).named(taller)


@rule(P("tf::Reshape")(P.Tile(P.Unsqueeze(_rows_repeated, (3,)), across), target, ...), phase="front", fuses=False)
def lower_upsampling(m: Match) -> Value | None:
    """Repeating each row and then each column of an image, as Keras 3 does, is a Resize."""
    shape = m[image].shape
    if shape is None or len(shape) != 4 or not m[image].dtype.is_float:
        return None
    (batch, height, width, channels), rows, columns = shape, m[down][2], m[across][3]
    repeats = (m[down], m[across]) == ((1, 1, rows, 1, 1), (1, 1, 1, columns, 1)) and rows * columns > 0
    shapes = (batch, height * rows, width, channels), (batch, height * rows, width * columns, channels)
    if not repeats or (m[taller].shape, m[target].sizes) != shapes:
        return None
    return _scaled(m[image], (rows, columns), _NEAREST)


def _scaled(x: Value, factors: Sequence[int], attrs: Mapping[str, str]) -> Value:
    return _NHWC.from_onnx(op.Resize(_NHWC.to_onnx(x), None, constant([1, 1, *factors], "float32"), attrs))


@lowering("DepthToSpace", "SpaceToDepth")
def lower_depth_and_space(x: Value, *, kind: str, block_size: int, data_format: str = "NHWC") -> Value:
    """DepthToSpace and SpaceToDepth are their namesakes between Transposes."""
    layout = Layout.of(data_format)
    return layout.from_onnx(op(kind)(layout.to_onnx(x), blocksize=block_size))


# These two wait for a later stage, since around a convolution they only stand for its dilation.
@lowering("SpaceToBatchND", stage=1)
def lower_space_to_batch(x: Value, block_shape: Value, paddings: Value) -> Value:
    """SpaceToBatchND pads, splits each spatial axis by its block, and moves the blocks in front of the batch."""
    block, widths = ints_of(block_shape, "block shape"), elements_of(paddings, "paddings")
    count, batch = len(block), size_of(x, 0)
    rest = [size_of(x, axis) for axis in range(1 + count, rank_of(x))]
    x = op.Pad(x, vector([0, *widths[::2], *[0] * len(rest), 0, *widths[1::2], *[0] * len(rest)]))
    outer = [divided(size_of(x, 1 + i), size) for i, size in enumerate(block)]
    split = reshaped(x, vector([batch, *(size for pair in zip(outer, block, strict=True) for size in pair), *rest]))
    behind = 1 + 2 * count
    order = (*range(2, behind, 2), 0, *range(1, behind, 2), *range(behind, behind + len(rest)))
    return reshaped(op.Transpose(split, order), vector([batch * math.prod(block), *outer, *rest]))


@lowering("BatchToSpaceND", stage=1)
def lower_batch_to_space(x: Value, block_shape: Value, crops: Value) -> Value:
    """BatchToSpaceND moves the blocks from the batch into the spatial axes, and crops."""
    block, widths = ints_of(block_shape, "block shape"), elements_of(crops, "crops")
    count, batch = len(block), divided(size_of(x, 0), math.prod(block))
    inner = [size_of(x, axis) for axis in range(1, rank_of(x))]
    pairs = (axis for i in range(count) for axis in (count + 1 + i, i))
    order = (count, *pairs, *range(2 * count + 1, count + 1 + len(inner)))
    whole = [size * factor for size, factor in zip(inner, block, strict=False)]
    moved = op.Transpose(reshaped(x, vector([*block, batch, *inner])), order)
    ends = (END if cut == 0 else size - cut for size, cut in zip(whole, widths[1::2], strict=True))
    joined = reshaped(moved, vector([batch, *whole, *inner[count:]]))
    return op.Slice(joined, vector(widths[::2]), vector(ends), tuple(range(1, 1 + count)))
