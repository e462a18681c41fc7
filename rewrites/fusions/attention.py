"""Softmax(q @ k.T * scale + mask) @ v becomes Attention. The rules in `heads` then take in what is around it."""

from functools import partial, wraps
from typing import NamedTuple

from fir.ir import Dim, DType, dims
from fir.ops import Value, op
from fir.rewriting import Match, P, Pass, either, others, rule, value
from rewrites.common.operands import is_dequantized, may_fuse
from rewrites.common.reshaping import RESHAPING_OPS
from rewrites.fusions.masks import Masking, as_attention_mask
from rewrites.fusions.products import as_product, transposed
from rewrites.fusions.reading import (
    KERNEL_DTYPES,
    is_last_axis,
    is_private,
    measured,
    number,
    operands,
    scaling,
    since,
)

v, attrs = value("v"), others("attrs")
_weights = P("Softmax", "Where", "Cast", "Reshape")(...)
_LONGEST = 12  # how many nodes may lie between the two products


class Scores(NamedTuple):
    """What goes into the Softmax: `q @ keys * scale`, capped, and then masked."""

    q: Value
    keys: Value  # transposed
    scale: float
    softcap: float
    maskings: list[Masking]


@rule(either(P.MatMul(_weights, v), P.Einsum(_weights, v, attrs)), stage=1, exact=False, when=since(23))
def fuse_attention(m: Match) -> Value | None:
    """Softmax(q @ k.T * scale + mask) @ v is Attention(q, k, v, mask)."""
    return _fused(m, may_be_empty=False)


def for_any_size(fusion: Pass) -> Pass:
    """`fuse_attention`, also where a batch or a sequence may be empty.

    The result is valid, but ONNX Runtime's Attention rejects empty operands. So it takes asking for an opset.
    """
    return fusion.but(function=wraps(fusion.function)(partial(_fused, may_be_empty=True)))


def _fused(m: Match, *, may_be_empty: bool) -> Value | None:
    if m.root.dtype not in KERNEL_DTYPES or (outer := as_product(m.root, given_left=True)) is None:
        return None
    softmax, zeroes_nan = _softmax_behind(outer.left, m.root.dtype)
    if softmax is None or (scores := _scores(operands(softmax)[0], m.root.dtype)) is None:
        return None
    (q, a), (keys, b) = _unscaled(scores.q), _unscaled(scores.keys)
    k, c = _unscaled(transposed(keys)) if keys.rank else (keys, 1)
    parts, scale = [q, k, outer.right], scores.scale * a * b * c
    if any(each.dtype != m.root.dtype or is_dequantized(each) for each in (*parts, keys)) or not 1e-30 < scale < 1e30:
        return None
    parts = _with_heads(parts)
    if (shape := _scores_shape(parts)) is None or outer.left.rank != outer.right.rank:
        return m.miss("the shapes of q, k and v do not provably agree")
    if outer.left.shape is None or outer.left.shape[:-1] not in (shape[:-1], (shape[0] * shape[1], shape[2])):
        return m.miss("a mask or a Reshape may change the shape of the scores")
    least = [(dims.high if may_be_empty else dims.low)(size) for each in parts for size in each.shape or ()]
    if min(least) < 1:
        return m.miss("a size may be 0")
    sizes = [measured(m, parts[0], 0), measured(m, parts[0], 2), measured(m, parts[1], 2)]
    if (masked := as_attention_mask(scores.maskings, shape, sizes, q.dtype, zeroes_nan=zeroes_nan)) is None:
        return m.miss("the mask cannot be added to the scores")
    result = op.Attention(*parts, masked.mask, scale=scale, softcap=scores.softcap, is_causal=masked.is_causal)
    if outer.left.rank != len(shape):
        result = op.Reshape(result, op.Concat([-1], measured(m, parts[0], 2), measured(m, parts[2], 3), axis=0))
    return outer.arranged(result)


def _softmax_behind(weights: Value, dtype: DType) -> tuple[Value | None, bool]:
    """The Softmax that the weights come from, and whether its NaNs are replaced by 0 on the way."""
    for _ in range(_LONGEST):
        if not is_private(weights):
            break
        if weights.op == "Softmax":
            return weights if is_last_axis(weights.attrs["axis"], weights) else None, False
        if weights.op == "Where":
            test, zero, source = operands(weights)
            guards = test.op == "IsNaN" and test.operand(0) == source and number(zero, source) == 0
            plain = source.op == "Softmax" and source.uses == 2 and test.uses == 1 and may_fuse(source)
            return source if guards and plain and is_last_axis(source.attrs["axis"], source) else None, True
        if not _changes_nothing(weights, dtype):
            break
        weights = operands(weights)[0]
    return None, False


def _changes_nothing(step: Value, dtype: DType) -> bool:
    """Whether this is a Cast that only adds precision to float16, or a Reshape of the batch and head axes."""
    if step.op == "Cast":
        return dtype is DType.FLOAT16 and step.dtype in KERNEL_DTYPES and operands(step)[0].dtype in KERNEL_DTYPES
    before = operands(step)[0].shape if step.op in RESHAPING_OPS else None
    return before is not None and step.shape is not None and before[-2:] == step.shape[-2:]


def _scores(value: Value, dtype: DType) -> Scores | None:
    """Walks up from the operand of the Softmax to the first product."""
    scale, softcap, maskings = 1.0, 0.0, list[Masking]()
    for _ in range(_LONGEST):
        if not is_private(value):
            return None
        if product := as_product(value):
            return Scores(product.left, product.right, scale, softcap, maskings[::-1])
        if found := scaling(value):
            value, scale = found[0], scale * found[1]
        elif value.op == "Tanh" and not softcap:  # c * Tanh(s) is c * Tanh(s * c / c)
            value, softcap = operands(value)[0], scale
        elif _changes_nothing(value, dtype):
            value = operands(value)[0]
        elif value.op in ("Add", "Where", "Max") and not softcap and (source := _masked_operand(value)):
            maskings.append(Masking(value, source, scale))
            value = source
        else:
            return None
    return None


def _masked_operand(step: Value) -> Value | None:
    """The operand that holds the scores: the first one that leads to a product by a path of its own."""
    if len(pair := operands(step)[-2:]) < 2:
        return None
    candidates = [each for each in pair if each.tensor is None and is_private(each)]
    return next((each for each in candidates if _leads_to_product(each, _LONGEST)), None)


def _leads_to_product(value: Value, depth: int) -> bool:
    if value.op in ("MatMul", "Einsum"):
        return True
    passes = value.op in ("Add", "Where", "Max", "Mul", "Div", "Tanh", "Cast") or value.op in RESHAPING_OPS
    inner = (each for each in operands(value) if each.dtype.is_float and is_private(each))
    return passes and depth > 0 and any(_leads_to_product(each, depth - 1) for each in inner)


def _unscaled(value: Value) -> tuple[Value, float]:
    found = scaling(value) if may_fuse(value) else None
    return found or (value, 1.0)


def _with_heads(parts: list[Value]) -> list[Value]:
    """Operands of rank 3 as they were before batch and heads were merged, or else as one head."""
    if any(each.rank != 3 for each in parts):
        return parts
    if all(each.op == "Reshape" and _changes_nothing(each, each.dtype) and may_fuse(each) for each in parts):
        sources = [operands(each)[0] for each in parts]
        if len({each.shape and each.shape[:-2] for each in sources}) == 1 and sources[0].rank == 4:
            return sources
    return [op.Unsqueeze(each, [1]) for each in parts]


def _scores_shape(parts: list[Value]) -> tuple[Dim, ...] | None:
    q, k, values = (each.shape or () for each in parts)
    if not len(q) == len(k) == len(values) == 4 or k[:3] != values[:3] or q[0] != k[0] or k[1] not in (1, q[1]):
        return None
    return (*q[:3], k[2])
