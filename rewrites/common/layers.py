"""Nodes with a constant weight and bias, seen alike, so that an affine map folds into any of them."""

import math
from typing import NamedTuple

import numpy as np

from fir.ir import Array, Attrs, DType, Tensor
from fir.ops import Operand, Value, op
from rewrites.common.affine import LARGEST_CANCELLED, Affine, fits_as_factor, fits_as_term, per_channel
from rewrites.common.operands import is_dequantized, may_fuse

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
NORMALIZATIONS = ("InstanceNormalization", "LayerNormalization")
_ORDINARY_SHIFT, _LARGEST_SHIFT = 8, 256  # as large as activations are, and as large as a pixel
_MOST_COLOURS = 4


class Layer(NamedTuple):
    """The weight is viewed as [groups, a, b, kernel], where one of a and b runs over a group's outputs."""

    node: Value
    data: Value
    weight: Value
    bias: Value | None
    view: tuple[int, int, int, int]
    outputs_at: int  # 1 for a, 2 for b
    axis: int  # of the channels in the data and the result, from the end

    def followed_by(self, step: Affine, spare_bytes: int) -> Value | None:
        """One layer that computes `step(layer(data))`."""
        scale, bias = step.scale, self._bias()
        if bias is None or any(self._along(each, self.outputs_at) is None for each in step[1:] if each is not None):
            return None
        if scale is not None and bias.shift is not None:
            bias = bias._replace(shift=np.asarray(bias.shift * scale))
        if (both := bias.then(step._replace(scale=None))) is None or not fits_as_term(both.shift, self.node.dtype):
            return None
        weight = self.weight if scale is None else self._scaled(scale, self.outputs_at, spare_bytes)
        return None if weight is None else self._rebuilt(self.data, weight, both.shift)

    def preceded_by(self, step: Affine, spare_bytes: int) -> Value | None:
        """One layer that computes `layer(step(source))`."""
        inputs_at, bias = 3 - self.outputs_at, self._bias()
        if bias is None or any(self._along(each, inputs_at) is None for each in step[1:] if each is not None):
            return None
        if not self._has_all_inputs(step) or is_dequantized(step.source):
            return None
        total = bias.shift
        if step.shift is not None:
            if (response := self._response(step)) is None:
                return None
            total = response if total is None else total + response
        weight = self.weight if step.scale is None else self._scaled(step.scale, inputs_at, spare_bytes)
        if weight is None or not fits_as_term(total, self.node.dtype):
            return None
        return self._rebuilt(step.source, weight, total)

    def _has_all_inputs(self, step: Affine) -> bool:
        """Whether the step's source has the data's shape without being broadcast."""
        if self.node.attrs.get("transA") and any(each is not None and each.size > 1 for each in step[1:]):
            return False
        known = step.source.shape is not None and step.source.shape == self.data.shape
        return known or all(each is None or not each.ndim for each in step[1:])

    def _response(self, step: Affine) -> Array | None:
        """What the layer, without its bias, makes of the step's shift, if that is the same at every position."""
        attrs, tensor, inputs_at = self.node.attrs, self.weight.tensor, 3 - self.outputs_at
        pads = any(attrs.get("pads", ())) or (attrs.get("auto_pad", "").startswith("SAME") and self.view[3] > 1)
        shift = None if step.shift is None else self._along(step.shift, inputs_at)
        if pads or self.node.op == "ConvTranspose" or tensor is None or shift is None:
            return None
        # Inputs near a large offset lose their digits if it is taken off only after the sum.
        if (largest := np.abs(shift).max()) > min(_LARGEST_SHIFT, step.cancellation_limit):
            return None
        subscripts = "gabk,gb->ga" if inputs_at == 2 else "gabk,ga->gb"
        weights, shift = tensor.array.reshape(self.view), shift.reshape(self.view[0], -1) * attrs.get("alpha", 1.0)
        is_image = self.node.op == "Conv" and shift.size <= _MOST_COLOURS  # pixels spread as far as their mean is large
        if largest > _ORDINARY_SHIFT and not is_image:
            terms = np.einsum(subscripts, np.abs(weights), np.abs(shift), dtype=np.float64)
            if terms.max() > LARGEST_CANCELLED:
                return None
        sums: Array = np.einsum(subscripts, weights, shift, dtype=np.float64)
        return self._spread(sums.ravel())

    def _bias(self) -> Affine | None:
        """The bias as a step after the product; None if it is no constant."""
        if self.bias is None:
            return Affine(self.node)
        if self.bias.tensor is None:
            return None
        with np.errstate(all="ignore"):
            numbers = self.bias.tensor.array.astype(np.float64) * self.node.attrs.get("beta", 1.0)
        return Affine(self.node, None, np.asarray(numbers) if self.axis == -1 else self._spread(numbers))

    def _spread(self, per_output: Array) -> Array:
        return per_output.reshape(-1, *[1] * (-self.axis - 1))

    def _along(self, term: Array, at: int) -> Array | None:
        """A term of a step, shaped to broadcast over the view of the weight."""
        groups, rank = self.view[0], self.node.rank if at == self.outputs_at else self.data.rank
        numbers = per_channel(term, groups * self.view[at], self.axis, rank)
        return None if numbers is None else numbers.reshape((groups, -1, 1, 1) if at == 1 else (groups, 1, -1, 1))

    def _scaled(self, scale: Array, at: int, spare_bytes: int) -> Tensor | None:
        tensor, factors = self.weight.tensor, self._along(scale, at)
        if tensor is None or factors is None or (self.weight.uses > 1 and tensor.nbytes > spare_bytes):
            return None
        return _times(tensor, self.view, factors, at)

    def _rebuilt(self, data: Value, weight: Operand, total: Array | None) -> Value:
        kind, attrs = self.node.op, self.node.attrs
        if total is not None and kind not in ("Gemm", "MatMul"):
            total = np.broadcast_to(total.ravel(), (self.view[0] * self.view[self.outputs_at],))
        bias = None if total is None else Tensor.of(total, self.node.dtype)
        if kind == "MatMul":
            return data @ weight if bias is None else data @ weight + bias
        return op(kind)(data, weight, bias, attrs.set(beta=1.0) if kind == "Gemm" else attrs)


def layer_of(node: Value | None) -> Layer | None:
    """The layer that ends in this value. A MatMul may end in the Add of its bias."""
    if node is None or not may_fuse(node) or node.dtype not in (DType.FLOAT16, DType.FLOAT32, DType.FLOAT64):
        return None
    if node.op == "Add":
        for product, bias in (node.operands, node.operands[::-1]):
            if product and product.op == "MatMul" and product.uses == 1 and (layer := layer_of(product)):
                return layer._replace(bias=bias)
    if node.op not in PRODUCTS + NORMALIZATIONS or len(node.outputs) > 1:
        return None
    data, weight, bias = map(node.operand, range(3))
    shape = weight.fact.static_shape if weight else None
    if not data or not weight or not shape or 0 in shape or is_dequantized(weight):
        return None
    if node.op in ("Conv", "ConvTranspose"):
        groups = node.attrs["group"]
        view = (groups, shape[0] // groups, shape[1], math.prod(shape[2:]))
        return Layer(node, data, weight, bias, view, 1 if node.op == "Conv" else 2, 1 - len(shape))
    if node.op in NORMALIZATIONS:
        rank = node.rank or 0
        axis = 1 - rank if node.op == "InstanceNormalization" else -1
        if len(shape) != 1 or rank < 2 or node.attrs.get("axis", -1) not in (-1, rank - 1):
            return None
        fits = bias is None or bias.shape == shape
        return Layer(node, data, weight, bias, (1, shape[0], 1, 1), 1, axis) if fits else None
    if len(shape) != 2:
        return None
    return Layer(node, data, weight, bias, (1, shape[0], shape[1], 1), 1 if node.attrs.get("transB") else 2, -1)


def scaled_matrices(tensor: Tensor, scale: Array, *, summed: int) -> Tensor | None:
    """A stack of matrices times a scale that neither enlarges it nor varies along the axis that a MatMul sums."""
    shape = list(tensor.shape)
    shape[summed] = 1
    pairs = zip(scale.shape[::-1], shape[::-1], strict=False)
    if not tensor.size or scale.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in pairs):
        return None
    factors = np.broadcast_to(scale, shape).reshape(-1, *shape[-2:], 1)
    return _times(tensor, (len(factors), *tensor.shape[-2:], 1), factors, -summed)


def _times(tensor: Tensor, view: tuple[int, ...], factors: Array, at: int) -> Tensor | None:
    precision = DType.FLOAT64 if tensor.dtype is DType.FLOAT64 else DType.FLOAT32
    if not fits_as_factor(factors, precision) or not _survives(tensor.array.reshape(view), factors, at):
        return None
    factor = Tensor.of(factors, precision)
    return Tensor.derived(tensor.dtype, tensor.shape, _product, tensor, factor, attrs=Attrs(view=view))


def _product(weights: Array, factors: Array, view: tuple[int, ...]) -> Array:
    result: Array = weights.reshape(view) * factors
    return result


def _survives(weights: Array, factors: Array, at: int) -> bool:
    """Whether no scaled weight overflows or becomes 0, and each channel's largest keeps its precision."""
    limits, sizes, others = np.finfo(weights.dtype), np.abs(factors), (3 - at, 3)
    with np.errstate(all="ignore"):
        ends = weights.max(others, keepdims=True), -weights.min(others, keepdims=True)
        largest = np.maximum(*ends).astype(np.float64)
        scaled = largest * sizes
        precise = (scaled >= np.minimum(limits.tiny, largest / 2)) | (sizes == 0)
        if not ((scaled <= limits.max) & precise).all():
            return False
        if ((sizes >= limits.eps) | (sizes == 0)).all():  # too mild to take a normal number to 0
            return True
        magnitudes = np.abs(weights)
        least = magnitudes.min(others, keepdims=True, where=magnitudes >= limits.tiny, initial=limits.max)
        return bool(((least * sizes >= limits.smallest_subnormal) | (sizes == 0)).all())
