"""Operators that resample an image or move its pixels between space and depth."""

from typing import Any

import numpy as np

from fir.ir import Dim, Fact, dims, tensor_fact
from fir.ops.definition import Operator, demand, elements, fronts, operator
from fir.ops.fallback import by_reference


def _scaled(size: Dim, scale: float) -> Dim | None:
    """Runtimes multiply in float32, and the specification does not say; a size is known only where both agree."""
    demand(0 <= scale * dims.low(size) < 2**63, "a scale is out of range")
    if isinstance(size, int):
        with np.errstate(over="ignore"):
            return exact if (exact := int(size * scale)) == int(np.float32(size) * np.float32(scale)) else None
    numerator, denominator = scale.as_integer_ratio()
    return dims.floordiv(size * numerator, denominator) if 0 < numerator <= 1024 >= denominator else None


@operator("Resize")
def resize(
    x: Fact, roi: Fact | None = None, scales: Fact | None = None, sizes: Fact | None = None, **attrs: Any
) -> Fact:
    if x.shape is None:
        return Fact(x.dtype)
    axes = fronts(attrs.get("axes") or range(len(x.shape)), len(x.shape))
    found: list[Dim | None] = [None] * len(axes)
    if sizes and sizes.size != 0:
        if attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch" and (asked := elements(sizes)):
            found = [None if size is None else dims.as_size(size) for size in asked]
    elif scales and scales.value and attrs.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        found = [_scaled(x.shape[axis], scale) for axis, scale in zip(axes, scales.value.array.tolist(), strict=True)]
    resized = dict(zip(axes, found, strict=True))
    return tensor_fact(x.dtype, (resized.get(axis, size) for axis, size in enumerate(x.shape)))


def _upsample(x: Fact, scales: Fact, **_: object) -> Any:
    assert resize.infer
    return resize.infer(x, None, scales)


SUPERSEDED = [Operator(name, _upsample) for name in ("Upsample", "Resize-10")]


@operator("DepthToSpace", evaluate=by_reference("DepthToSpace"))
def depth_to_space(x: Fact, *, blocksize: int, **_: object) -> Fact | None:
    if x.shape is None:
        return None
    batch, depth, height, width = x.shape
    return Fact(x.dtype, (batch, dims.floordiv(depth, blocksize**2), height * blocksize, width * blocksize))


@operator("SpaceToDepth", evaluate=by_reference("SpaceToDepth"))
def space_to_depth(x: Fact, *, blocksize: int, **_: object) -> Fact | None:
    if x.shape is None:
        return None
    batch, depth, *space = x.shape
    return Fact(x.dtype, (batch, depth * blocksize**2, *(dims.floordiv(size, blocksize) for size in space)))
