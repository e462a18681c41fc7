"""Constant folding. The engine keeps the weights within their budget."""

from fir.ir import DType, Tensor
from fir.ops import operators_of
from fir.rewriting import Match, P, many, others, rule, weight

known, first = weight("known"), weight("first")
rest, attrs = many("rest"), others("attrs")
_QUANTIZED_BITS, _FEW = 8, 64


@rule(known)
def fold_known_values(m: Match) -> Tensor:
    """A small value that inference has worked out, from constants or from static sizes, becomes a constant."""
    return m[known]


@rule(P()(first, rest, attrs))
def fold_constants(m: Match) -> list[Tensor] | None:
    """A node whose operands are all constant is computed. A large result is computed when it is saved."""
    operators, operands = operators_of(m.view), [m[first], *(each.tensor if each else None for each in m[rest])]
    if any(each and each.tensor is None for each in m[rest]) or not operators.is_pure(m.node, m.view):
        return None
    if _dequantizes(m[first], m.root.dtype):
        return None
    return operators.fold(m.node, operands, m.spare_bytes + sum(each.nbytes for each in operands if each))


def _dequantizes(source: Tensor, target: DType) -> bool:
    return source.dtype is not DType.BOOL and source.dtype.bits <= _QUANTIZED_BITS < target.bits and source.size > _FEW
