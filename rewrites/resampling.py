"""Resizes and poolings that leave every pixel as it is, and poolings whose size ONNX's inference gets wrong."""

from functools import partial

from fir.ir import DECLARED, View
from fir.ir.facts import contradicts
from fir.ops import Value, op
from fir.rewriting import Match, P, many, others, rule, value
from rewrites.common.operands import is_all

x, rest, attrs = value("x"), many("rest"), others("attrs")
_SHIFTING = ("tf_crop_and_resize", "tf_half_pixel_for_nn")
_LAST_WINDOW_INFERRED_SINCE = 22


@rule(P.Resize(x, rest, attrs))
def remove_idle_resize(m: Match) -> Value | None:
    """A Resize by scales of 1, or to the sizes that x has, is x."""
    if m[attrs].get("coordinate_transformation_mode") in _SHIFTING:
        return None
    scales = m.root.operand(2)
    if scales and scales.fact.size != 0:  # a scale of 1.1 may keep the size, and yet move the samples
        return m[x] if is_all(scales, 1) else None
    return m[x] if m[x].shape is not None and m[x].shape == m.root.shape else None


# Not exact: ONNX Runtime starts a sum at 0.0 and a maximum at the lowest finite number.
@rule(P("MaxPool", "AveragePool")(x, attrs), exact=False)
def remove_idle_pool(m: Match) -> Value | None:
    """A MaxPool or AveragePool of one pixel, with a stride of 1 and no padding, is x."""
    given = m[attrs]
    is_idle = {*given["kernel_shape"], *given.get("strides", ())} == {1} and not any(given.get("pads", ()))
    return m[x] if is_idle else None


@rule(P("MaxPool", "AveragePool", "LpPool")(x, attrs, ceil_mode=1, auto_pad="NOTSET"))
def pad_to_last_window(m: Match) -> Value | None:
    """A pooling that rounds up, but drops a window that starts behind the image, is padded just up to its last one.

    Before opset 22, ONNX's inference counts the dropped window, and a runtime that relies on that may fail.
    """
    if m.header.opset >= _LAST_WINDOW_INFERRED_SINCE or len(m.node.facts) > 1 or not (m[x].shape and m.root.shape):
        return None
    pool, kernel = partial(op(m.node.op), m[x], m[attrs]), m[attrs]["kernel_shape"]
    pads = m[attrs].get("pads") or (0,) * 2 * len(kernel)
    begins, ends = pads[: len(kernel)], pads[len(kernel) :]
    reaches = [_reach(m, axis, begin) for axis, begin in enumerate(begins)]
    trimmed = tuple(end if reach is None else min(reach, end) for reach, end in zip(reaches, ends, strict=True))
    if trimmed == ends or _declares_wrong_output(m.view):
        return None
    if min(trimmed) >= 0:
        return pool(ceil_mode=1, pads=(*begins, *trimmed))
    # No pad can cut the image short, but rounding down does. ONNX Runtime takes no pad as large as the kernel.
    padded = [max(n, 0) for n, width in zip(reaches, kernel, strict=True) if n is not None and n < width]
    is_same = len(padded) == len(kernel) and not m[attrs].get("count_include_pad")
    return pool(pads=(*begins, *padded)) if is_same else None


def _reach(m: Match, axis: int, begin: int) -> int | None:
    """How far the last window along a spatial axis reaches beyond the image, if that is a number."""
    image, result = m[x].shape or (), m.root.shape or ()
    stride, dilation = (each[axis] if (each := m[attrs].get(name)) else 1 for name in ("strides", "dilations"))
    span = (m[attrs]["kernel_shape"][axis] - 1) * dilation + 1
    reach = (result[2 + axis] - 1) * stride + span - begin - image[2 + axis]
    return reach if isinstance(reach, int) else None


def _declares_wrong_output(view: View) -> bool:
    """A model may have had its outputs declared by that same inference, and would then no longer pass the checker."""
    outputs = (view.nodes[key] for key in view.outputs)
    return any(
        contradicts(declared, view.fact(port))
        for node in outputs
        for declared in node.notes.get(DECLARED, ())
        if (port := node.operand(0))
    )
