"""The masks on attention scores, as the one operand that Attention adds to them.

ONNX Runtime is particular about that operand. Its last two axes do not broadcast, and a row in which nothing exceeds
the lowest finite number gives zeros, where a Softmax gives equal weights, or NaN if all are minus infinity.
"""

import math
from typing import NamedTuple

import numpy as np

from fir.ir import INPUT, DType, Shape
from fir.ops import Value, constant, op
from rewrites.fusions.causality import is_causal
from rewrites.fusions.reading import number, operands

_ABSORBING = -1e30  # adding a score to this changes nothing
_DOMINANT = -1e9  # scores near this would be all rounding error, so a weight beside it is 0
_ROOT_OF_LARGEST = 1e19  # a mask of smaller constants does not reach the lowest float32
_MOST_NODES, _MOST_ELEMENTS = 64, 1 << 22  # how much of a mask's computation is looked at


class Masking(NamedTuple):
    """An Add, Where or Max on the way from the scores to the Softmax."""

    step: Value
    scores: Value  # its operand that holds the scores
    scale: float  # what its result is multiplied by later


class Mask(NamedTuple):
    mask: Value | None = None
    is_causal: bool = False


def as_attention_mask(
    maskings: list[Masking], shape: Shape, sizes: list[Value], dtype: DType, *, zeroes_nan: bool
) -> Mask | None:
    """The mask for scores of this shape, whose numbers of samples, queries and keys `sizes` holds.

    With `zeroes_nan`, the model itself gives 0 for a row of minus infinities.
    """
    bias = None
    for masking in maskings:
        if (bias := _applied(masking, bias, shape, sizes[0], alone=len(maskings) == 1)) is None or bias.dtype != dtype:
            return None
    if bias is None:
        return Mask()
    if shape[2] == shape[3] and is_causal(bias, shape[2], _DOMINANT if dtype is DType.FLOAT32 else -math.inf):
        return Mask(is_causal=True)
    extremes = _extremes(bias)
    if dtype is DType.FLOAT16:
        # A float16 mask would blur the scores without absorbing them. Shifting a row keeps its Softmax.
        largest = op.ReduceMax(bias, [-1]) if bias.rank else bias
        bias -= op.Max(largest, float(np.finfo(np.float16).min)) if zeroes_nan else largest
    elif extremes.largest >= _ROOT_OF_LARGEST:
        bias = _above_lowest(bias)
    if bias.shape is None or bias.shape[-2:] != shape[2:]:
        bias = op.Expand(bias, op.Concat(*sizes[1:], axis=0))
    if extremes.infinite and not zeroes_nan and dtype is DType.FLOAT32:
        largest = op.ReduceMax(bias, [-1])
        bias += largest - largest  # NaN in a row of minus infinities, and otherwise 0
    return Mask(bias)


def _applied(masking: Masking, bias: Value | None, shape: Shape, batch: Value, *, alone: bool) -> Value | None:
    """What is added to the scores after this step, given what was added before it."""
    step, scores, scale = masking
    *condition, first, second = operands(step)
    other = second if first == scores else first
    if step.op == "Add":
        if (term := _per_head(other, step, shape, batch)) is None:
            return None
        term = term if scale == 1 else term * scale
        return term if bias is None else bias + term
    fill = number(other, scores)
    if fill is None or len(condition) != (step.op == "Where"):
        return None
    fill *= scale
    if step.op == "Max":
        return op.Max(bias, fill) if bias and scale == 1 and _is_lowest(fill, bias.dtype) else None
    if alone and step.dtype is DType.FLOAT32 and fill <= _DOMINANT:
        fill = min(fill, _ABSORBING)
    overflows = -math.inf < fill < float(np.finfo(step.dtype.numpy).min)
    if not fill <= _ABSORBING or overflows or (test := _per_head(condition[0], step, shape, batch)) is None:
        return None
    kept = bias or constant(0, step.dtype)
    return op.Where(test, kept, fill) if first == scores else op.Where(test, constant(fill, step.dtype), kept)


def _per_head(mask: Value, step: Value, shape: Shape, batch: Value) -> Value | None:
    """The mask so that it broadcasts with [batch, heads, queries, keys] as it did with the scores in this step."""
    if mask.shape is None or step.shape is None:
        return None
    if step.shape[:-1] == shape[:-1] or (len(mask.shape) <= 2 and step.shape[-2] == shape[2]):
        return mask
    match step.shape, (1,) * (5 - len(mask.shape)) + mask.shape:
        case (images, int(windows), *rest, _), (1, _, int(heads), int(rows), int(columns)) if windows:
            # The batch is made of the windows of each image, and each window has its mask.
            if (images * windows, *rest) == shape[:3]:
                repeated = op.Expand(mask, op.Concat(batch / windows, [windows, 1, 1, 1], axis=0))
                return op.Reshape(repeated, [-1, heads, rows, columns])
    if step.shape[:-1] != (shape[0] * shape[1], shape[2]):
        return None
    if shape[1] == 1 or mask.shape[0] == 1:
        return op.Unsqueeze(mask, [1])
    if mask.shape[0] != step.shape[0] or not isinstance(shape[1], int):
        return None
    return op.Reshape(mask, op.Concat([-1, shape[1]], op.Shape(mask, start=1), axis=0))


class _Extremes(NamedTuple):
    largest: float  # the largest finite magnitude
    infinite: bool


def _extremes(bias: Value) -> _Extremes:
    """The extremes of the constants and inputs that a mask is put together from."""
    unknown, largest, infinite = _Extremes(math.inf, True), 0.0, False
    seen, stack = {bias}, [bias]
    while stack:
        value = stack.pop()
        tensor = value.attrs.get("value") if value.op == "ConstantOfShape" else value.tensor
        if len(seen) > _MOST_NODES or (tensor.size > _MOST_ELEMENTS if tensor else value.op in _ANYTHING):
            return unknown
        if tensor is not None:
            sizes = np.abs(tensor.array.astype(np.float64))
            largest = max(largest, sizes[np.isfinite(sizes)].max(initial=0))
            infinite = infinite or bool(np.isinf(sizes).any())
        elif value.op not in _ACTIVATIONS:
            new = [each for each in operands(value) if each.dtype.is_float and each not in seen]
            seen.update(new)
            stack += new
    return _Extremes(largest, infinite)


_ANYTHING = frozenset({INPUT, "Log", "If", "Loop", "Scan"})
_ACTIVATIONS = frozenset({"MatMul", "Gemm", "Einsum", "Conv", "Sigmoid", "Tanh"})  # what they give is no mask constant


def _is_lowest(fill: float, dtype: DType) -> bool:
    return fill == float(np.finfo(dtype.numpy).min)


def _above_lowest(bias: Value) -> Value:
    """The mask times the number just below 1, which lifts the lowest number by one step and keeps minus infinity."""
    almost_one = float(1 - np.finfo(bias.dtype.numpy).epsneg)
    parts = operands(bias)
    if bias.op == "Where" and all(each.tensor for each in parts[1:]):
        return op.Where(parts[0], parts[1] * almost_one, parts[2] * almost_one)
    if bias.op == "Mul" and parts[1].tensor:
        return parts[0] * (parts[1] * almost_one)
    return bias * almost_one
