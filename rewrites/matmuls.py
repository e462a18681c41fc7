"""Matrix products: what one Gemm or one MatMul can do."""

import numpy as np

from fir.ir import DType, Tensor
from fir.ops import Value, op
from fir.rewriting import Match, P, either, once, optional, others, rule, value, weight
from rewrites.common.affine import fits_as_factor
from rewrites.common.layouts import perm_of
from rewrites.common.operands import fits_into, is_dequantized, may_fuse

a, b, c, product = value("a"), value("b"), value("c"), value("product")
attrs = others("attrs")
_PRODUCT = P("Gemm", "MatMul")
_FLIPPED = P.Transpose(value("flipped"), ...)
first, second = weight("first"), weight("second")
_MOST_WORK = 1 << 31  # multiplications, to merge two weights


def _is_plain_product(left: Value, right: Value) -> bool:
    """Two matrices, and not quantized: runtimes look for MatMul between Dequantize and Quantize."""
    return left.rank == right.rank == 2 and not is_dequantized(left) and not is_dequantized(right)


def _unflipped(matrix: Value, flag: int) -> tuple[Value, int]:
    source = matrix.operand(0) if matrix.op == "Transpose" and may_fuse(matrix) else None
    flips = source and source.tensor is None and not is_dequantized(source) and perm_of(matrix) == (1, 0)
    return (source, 1 - flag) if source and flips else (matrix, flag)


@rule(P.Add(once(_PRODUCT(a, b, attrs).named(product)), c), stage=1, exact=False)
def add_into_gemm(m: Match) -> Value | None:
    """MatMul(a, b) + c is Gemm(a, b, c) for matrices, if c does not enlarge the product."""
    if not _is_plain_product(m[a], m[b]) or not fits_into(m[c], m[product]) or m[c] == m[product]:
        return None
    return op.Gemm(m[a], m[b], m[c], m[attrs], beta=1.0)


@rule(
    either(*(_PRODUCT(*pair, optional(c), attrs) for pair in ((_FLIPPED, b), (a, _FLIPPED)))),
    stage=1,
    exact=False,
)
def transpose_into_gemm(m: Match) -> Value | None:
    """Gemm(Transpose(a), b) is Gemm(a, b) with transA, and likewise for b and for a MatMul of matrices."""
    left, right = m.root.operands[:2]
    if not left or not right or not _is_plain_product(left, right):
        return None
    new_left, flip_left = _unflipped(left, m[attrs].get("transA", 0))
    new_right, flip_right = _unflipped(right, m[attrs].get("transB", 0))
    if (new_left, new_right) == (left, right):
        return None
    return op.Gemm(new_left, new_right, m.get(c), m[attrs], transA=flip_left, transB=flip_right)


@rule(P.Transpose(once(_PRODUCT(a, b, attrs)), ...), stage=2, exact=False)
def transpose_of_product(m: Match) -> Value | None:
    """Transpose(MatMul(a, b)) is Gemm(b, a) with both operands transposed."""
    if perm_of(m.root) != (1, 0) or not _is_plain_product(m[a], m[b]) or m[b].tensor is not None:
        return None  # runtimes pack a constant second operand ahead of time
    flags = {"transA": 1 - m[attrs].get("transB", 0), "transB": 1 - m[attrs].get("transA", 0)}
    return op.Gemm(m[b], m[a], {**m[attrs], **flags})


@rule(P.MatMul(once(P.MatMul(a, first).named(product)), second), exact=False)
def merge_matmuls(m: Match) -> Value | None:
    """(x @ v) @ w is x @ (v @ w) for constant matrices, if that leaves fewer weights and so less work."""
    v, w = m[first], m[second]
    if v.rank != 2 or w.rank != 2 or v.dtype not in (DType.FLOAT32, DType.FLOAT64) or is_dequantized(m[a]):
        return None
    if not 0 < v.shape[0] * w.shape[1] < v.size + w.size or v.size * w.shape[1] > _MOST_WORK or m.root.fact.fault:
        return None
    if any(each and each.uses > 1 for each in (m[product].operand(1), m.root.operand(1))):
        return None  # a shared weight would stay
    with np.errstate(all="ignore"):
        merged = v.array.astype(np.float64) @ w.array.astype(np.float64)
    return m[a] @ Tensor.of(merged, v.dtype) if fits_as_factor(merged, v.dtype) else None
