"""Chains of constant Mul, Add, Sub, Div, Neg and BatchNormalization collapse to at most one Mul and one Add."""

import numpy as np

from fir.ir import Tensor
from fir.ops import Value, op
from fir.rewriting import Match, P, many, rule, value
from rewrites.common.affine import Affine, affine_of, per_channel, step_pattern

_TWO_STEPS = step_pattern(step_pattern(value("x"), "a", single_use=True), "b")
_LOOKBACK = 3  # any three steps make at most two nodes, so a longer chain collapses piece by piece
_EPSILON = 2.0**-10


@rule(_TWO_STEPS, stage=1, exact=False)
def collapse_linear_chain(m: Match) -> Value | None:
    """(x * a + b) * c + d is x * (a * c) + (b * c + d), if that takes fewer nodes and no constant overflows."""
    return _collapsed(m.root) if m.root.dtype.is_float else None


@rule(_TWO_STEPS, stage=1)
def collapse_integer_chain(m: Match) -> Value | None:
    """The same for Mul, Add, Sub and Neg of integers, where it is exact even if they wrap."""
    return _collapsed(m.root) if m.root.dtype.is_integer else None


@rule(P.Sum(many("terms")), exact=False)
def merge_constants_of_sum(m: Match) -> Value | None:
    """Sum(a, x, b) is Sum(x, a + b) for constants a and b, unless they overflow or a large one cancels."""
    terms = [each for each in m.root.operands if each]
    varying, constants = [each for each in terms if each.tensor is None], [each.tensor for each in terms if each.tensor]
    if not varying or len(constants) < 2 or not m.root.dtype.is_native:
        return None
    total: Affine | None = Affine(m.root)
    for each in constants:
        total = total and total.then(Affine(m.root, None, each.array.astype(np.float64)))
    if not total or not total.is_representable():
        return None
    return op.Sum(*varying, Tensor.of(total.shift, m.root.dtype))


def _collapsed(last: Value) -> Value | None:
    chain, steps = affine_of(last), [last]
    while chain and len(steps) < _LOOKBACK and chain.source.uses == 1 and (inner := affine_of(chain.source)):
        steps.append(chain.source)
        if (chain := inner.then(chain)) and chain.is_representable():
            if any(step.op == "BatchNormalization" for step in steps) and (single := _as_normalization(chain, last)):
                return single
            if chain.nodes < len(steps):
                return chain.written()
    return None


def _as_normalization(chain: Affine, result: Value) -> Value | None:
    """The chain as one BatchNormalization, if it works channel by channel."""
    shape, dtype = chain.source.shape, result.dtype
    if not shape or len(shape) < 2 or shape != result.shape or not isinstance(channels := shape[1], int):
        return None
    scale, shift = (
        None if each is None else per_channel(each, channels, 1 - len(shape), len(shape)) for each in chain[1:]
    )
    if scale is None or shift is None:
        return None
    # The variance and epsilon add up to exactly 1; some runtimes refuse an epsilon of 0.
    terms = (scale, shift, np.zeros(channels), np.full(channels, 1 - _EPSILON))
    return op.BatchNormalization(chain.source, *(Tensor.of(each, dtype) for each in terms), epsilon=_EPSILON)
