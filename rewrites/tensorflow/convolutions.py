"""Convolutions and pooling."""

from typing import Any

import numpy as np

from fir.ir import Dim
from fir.ops import Value, op
from fir.rewriting import Match, P, either, ints, once, others, rule, value
from rewrites.tensorflow.idioms import divided, elements_of, filled, number, size_of, vector
from rewrites.tensorflow.lowering import PREFIX, ints_of, lowering, require, static_shape_of
from rewrites.tensorflow.windows import Layout, Window

Ints = tuple[int, ...]
_DEPTHWISE = "DepthwiseConv2dNative"


def _layout(kind: str, data_format: str) -> Layout:
    return Layout.of(data_format or ("NDHWC" if "3D" in kind else "NHWC"))


def _convolving(
    x: Value, w: Value, pads: Ints, *, kind: str, strides: Ints, data_format: str = "", dilations: Ints = (), **_: Any
) -> tuple[Layout, Window, int, int]:
    """The layout and the window of a convolution, and the last two sizes of its filter."""
    *spatial, inputs, outputs = static_shape_of(w, "filter")
    layout = _layout(kind, data_format)
    kernel = layout.per_axis(spatial, 1)
    layout = layout.for_window(x, kernel, strides, pads)
    return layout, Window(layout.spatial(kernel), layout.steps(strides), layout.steps(dilations)), inputs, outputs


def _filters(w: Value, window: Window, inputs: int, outputs: int) -> Value:
    shape, count = (*window.kernel, inputs, outputs), len(window.kernel)
    return op.Transpose(w if w.shape == shape else op.Reshape(w, shape), (count + 1, count, *range(count)))


def _padding(mode: str, explicit: Ints, layout: Layout, window: Window, x: Value) -> dict[str, Any] | None:
    if mode == "SAME":
        return window.same_padding(x)
    require(mode in ("VALID", "EXPLICIT"), f"there is no padding {mode}")
    return {"pads": layout.pads(explicit)} if mode == "EXPLICIT" else {}


@lowering("Conv2D", "Conv3D", _DEPTHWISE)
def lower_conv(x: Value, w: Value, *, padding: str, explicit_paddings: Ints = (), **rest: Any) -> Value:
    """A convolution is a Conv between Transposes. A depthwise one has a group for each channel."""
    layout, window, inputs, outputs = _convolving(x, w, explicit_paddings, **rest)
    x = layout.to_onnx(x)
    if rest["kind"] == _DEPTHWISE:
        group, inputs, outputs = inputs, 1, inputs * outputs
    else:
        group = channels // inputs if isinstance(channels := size_of(x, 1), int) else 1
    if (pads := _padding(padding, explicit_paddings, layout, window, x)) is None:
        x, pads = window.padded(x), {}
    filters = _filters(w, window, inputs, outputs)
    return layout.from_onnx(op.Conv(x, filters, group=group, **window.attributes, **pads))


@lowering("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def lower_conv_transpose(
    shape: Value, w: Value, x: Value, *, padding: str, explicit_paddings: Ints = (), **rest: Any
) -> Value:
    """The gradient of a convolution is a ConvTranspose, cut or extended to the shape asked for."""
    layout, window, outputs, inputs = _convolving(x, w, explicit_paddings, **rest)
    x, filters, count = layout.to_onnx(x), _filters(w, window, outputs, inputs), len(window.kernel)
    given = elements_of(shape, "output shape")
    asked = given if len(given) == layout.rank else layout.per_axis(given, outputs)
    channels = asked[-1 if layout.channels_last else 1]
    attrs = {"group": channels // outputs if isinstance(channels, int) else 1, **window.attributes}
    sizes = layout.spatial(asked)
    spans = zip(sizes, window.strides, window.reach, strict=True)
    spare = [(size_of(x, 2 + i) - 1) * stride + reach - size for i, (size, stride, reach) in enumerate(spans)]
    fixed = layout.pads(explicit_paddings)[:count] if padding == "EXPLICIT" else (0,) * count
    if (known := _numbers(vector(spare).sizes)) is not None:
        before = [max(0, each) // 2 for each in known] if padding == "SAME" else fixed
        after = [total - front for total, front in zip(known, before, strict=True)]
        attrs |= {"pads": [*before, *(max(0, each) for each in after)], "output_padding": [max(0, -n) for n in after]}
        return layout.from_onnx(op.ConvTranspose(x, filters, attrs))
    whole = op.ConvTranspose(x, filters, attrs, output_padding=[n - 1 for n in window.strides])
    starts = vector([divided(op.Max(vector(spare), 0), 2)] if padding == "SAME" else fixed)
    return layout.from_onnx(op.Slice(whole, starts, starts + vector(sizes), tuple(range(2, 2 + count))))


def _numbers(sizes: tuple[Dim, ...] | list[Dim] | None) -> list[int] | None:
    numbers = [size for size in sizes or () if isinstance(size, int)]
    return numbers if sizes is not None and len(numbers) == len(sizes) else None


@lowering("MaxPool", "MaxPoolV2", "MaxPool3D", "AvgPool", "AvgPool3D")
def lower_pool(
    x: Value,
    *sizes: Value,
    kind: str,
    padding: str,
    ksize: Ints = (),
    strides: Ints = (),
    explicit_paddings: Ints = (),
    data_format: str = "",
) -> Value:
    """A pooling is a MaxPool or an AveragePool between Transposes. Padding takes no part in either."""
    if sizes:
        ksize, strides = (ints_of(each, "window") for each in sizes)
    layout = _layout(kind, data_format).for_window(x, ksize, strides, explicit_paddings)
    x, window = layout.to_onnx(x), Window(layout.steps(ksize), layout.steps(strides), layout.steps(()))
    pool, attrs = op.MaxPool if kind.startswith("Max") else op.AveragePool, window.attributes
    if (pads := _padding(padding, explicit_paddings, layout, window, x)) is not None:
        return layout.from_onnx(pool(x, attrs, **pads))
    if kind.startswith("Max"):
        lowest = -np.inf if x.dtype.is_float else np.iinfo(x.dtype.numpy).min
        return layout.from_onnx(pool(window.padded(x, number(lowest, x)), attrs))
    inside = window.padded(filled(op.Shape(x), number(1, x)))
    return layout.from_onnx(pool(window.padded(x), attrs) / pool(inside, attrs))


x, w, paddings, crops, attrs = value("x"), value("w"), value("paddings"), value("crops"), others("attrs")
block, convolved = ints("block"), value("convolved")
_spread = once(P("tf::SpaceToBatchND")(x, block, paddings, ...))
_planar = once(P("tf::Conv2D", "tf::Conv3D", PREFIX + _DEPTHWISE)(_spread, w, attrs, padding="VALID")).named(convolved)
_as_image = once(P("tf::ExpandDims")(_spread, either(1, -3), ...))
_linear = once(P("tf::Conv2D", PREFIX + _DEPTHWISE)(_as_image, w, attrs, padding="VALID")).named(convolved)
_as_sequence = either(*(once(P("tf::Squeeze")(_linear, ..., squeeze_dims=(axis,))) for axis in (1, -3)))


@rule(P("tf::BatchToSpaceND")(either(_planar, _as_sequence), block, crops, ...), phase="front", fuses=False)
def lower_dilated_conv(m: Match) -> Value | None:
    """BatchToSpaceND(Conv(SpaceToBatchND(x))) is a dilated convolution."""
    given, padded, cropped = m[attrs], m[paddings].sizes, m[crops].sizes
    plain = {*given.get("strides", ()), *given.get("dilations", ())} == {1} and given.get("data_format", "C")[-1] == "C"
    pads = _numbers([a - b for a, b in zip(padded, cropped, strict=False)]) if padded and cropped else None
    if not plain or pads is None or min(pads) < 0:
        return None
    is_sequence = m.root.operands[0] != m[convolved]
    block_sizes, pads = ((1, *m[block]), [0, 0, *pads]) if is_sequence else (m[block], pads)
    changes = {"dilations": (1, *block_sizes, 1), "explicit_paddings": (0, 0, *pads, 0, 0)}
    if len(changes["dilations"]) != len(given["strides"]):
        return None
    image = op.Unsqueeze(m[x], (1,)) if is_sequence else m[x]
    result = op(m[convolved].op)(image, m[w], {**given, **changes, "padding": "EXPLICIT"})
    return op.Squeeze(result, (1,)) if is_sequence else result
