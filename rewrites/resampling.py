"""Resizes and poolings that leave every pixel as it is."""

from fir.ops import Value
from fir.rewriting import Match, P, many, others, rule, value
from rewrites.common.operands import is_all

x, rest, attrs = value("x"), many("rest"), others("attrs")
_SHIFTING = ("tf_crop_and_resize", "tf_half_pixel_for_nn")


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
