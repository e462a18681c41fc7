"""Normalizations. The bare operator is fused first, with a scale of ones; its scale, bias and Casts follow."""

import numpy as np

from fir.ir import DType, Tensor
from fir.ops import Value, op
from fir.rewriting import (
    Match,
    P,
    Pattern,
    attribute,
    either,
    ints,
    once,
    others,
    rule,
    scalar,
    value,
)
from rewrites.common.operands import fits_into, is_all
from rewrites.fusions.reading import KERNEL_DTYPES, since

x, scale, bias, factor, term, centred, norm = map(value, ("x", "scale", "bias", "factor", "term", "centred", "norm"))
axes, mean_axes, epsilon, attrs = ints("axes"), ints("mean_axes"), scalar("epsilon"), others("attrs")
grouped, shape, to = value("grouped"), value("shape"), attribute("to")


def _floored_mean_square(data: Pattern) -> Pattern:
    mean_square = once(P.ReduceMean(either(once(P.Pow(data, 2)), once(P.Mul(data, data))), axes))
    return once(P.Add(mean_square, epsilon))


def _inverse_root(square: Pattern) -> Pattern:
    root = once(P.Sqrt(square))
    return either(once(P.Reciprocal(root)), once(P.Div(1, root)), once(P.Pow(square, -0.5)))


def _over_root_mean_square(data: Pattern, again: Pattern) -> Pattern:
    square = _floored_mean_square(again)
    return either(
        P.Div(data, either(once(P.Sqrt(square)), once(P.Pow(square, 0.5)))), P.Mul(data, _inverse_root(square))
    )


_mean = once(P.ReduceMean(x, mean_axes))
_centred = once(P.Sub(x, _mean))
_gain = once(P.Mul(_inverse_root(_floored_mean_square(_centred)), scale)).named(factor)


@rule(_over_root_mean_square(_centred, _centred), exact=False, when=since(17))
def fuse_layer_normalization(m: Match) -> Value | None:
    """(x - mean) / Sqrt(variance + epsilon) over the last axes is LayerNormalization(x)."""
    return _normalization("LayerNormalization", m)


@rule(P.Add(once(P.Mul(x, _gain)), once(P.Sub(bias, once(P.Mul(_mean, factor))))), exact=False, when=since(17))
def fuse_distributed_layer_normalization(m: Match) -> Value | None:
    """x * g + (bias - mean * g), with g = scale / Sqrt(variance + epsilon), is LayerNormalization(x) * scale + bias."""
    bare = _normalization("LayerNormalization", m)
    return bare and bare * m[scale] + m[bias]


@rule(_over_root_mean_square(x, x), exact=False, when=since(23))
def fuse_rms_normalization(m: Match) -> Value | None:
    """x / Sqrt(ReduceMean(x ** 2) + epsilon) over the last axes is RMSNormalization(x)."""
    return _normalization("RMSNormalization", m)


def _normalization(name: str, m: Match) -> Value | None:
    data, count = m[x], len(m[axes])
    if data.shape is None or data.dtype not in KERNEL_DTYPES or not 0 <= m[epsilon] < np.inf:
        return None
    rank = len(data.shape)
    last = list(range(rank - count, rank))
    for each in (m[axes], m[mean_axes]) if m.get(mean_axes) is not None else (m[axes],):
        if not 0 < count <= rank or sorted(axis % rank for axis in each) != last:
            return None
    sizes = [size for size in data.shape[-count:] if isinstance(size, int) and size]
    if len(sizes) < count or m.root.shape != data.shape:
        return None
    return op(name)(data, Tensor.of(np.ones(sizes), data.dtype), axis=-count, epsilon=m[epsilon])


_NORMS = P("LayerNormalization", "RMSNormalization")


@rule(P.Mul(once(_NORMS(x, scale, attrs)).named(norm), factor), exact=False, when=since(17))
def scale_into_normalization(m: Match) -> Value | None:
    """A normalization with a scale of ones, times a factor per normalized element, has that factor as its scale."""
    if not is_all(m[scale], 1) or (new := _per_element(m[factor], m[norm])) is None:
        return None
    return op(m[norm].op)(m[x], new, m[attrs])


@rule(P.Add(once(P.LayerNormalization(x, scale, attrs)).named(norm), term), exact=False, when=since(17))
def bias_into_normalization(m: Match) -> Value | None:
    """LayerNormalization without a bias, plus a term for each normalized element, has that term as its bias."""
    new = _per_element(m[term], m[norm])
    return new and op.LayerNormalization(m[x], m[scale], new, m[attrs])


def _per_element(operand: Value, result: Value) -> Value | None:
    """The operand in just the shape of the normalized axes, which is all that some runtimes take."""
    if result.shape is None or operand.shape is None or not fits_into(operand, result):
        return None
    wanted = result.shape[result.attrs["axis"] :]
    if operand.shape == wanted:
        return operand
    if operand.tensor is None or set(operand.shape[: -len(wanted)]) - {1} or not all(type(n) is int for n in wanted):
        return None
    return op.Expand(op.Reshape(operand, operand.shape[-len(wanted) :]), wanted)


@rule(P.Cast(once(_NORMS(once(P.Cast(x, to=1)), scale, attrs)).named(norm), to=10), exact=False, when=since(17))
def casts_into_normalization(m: Match) -> Value | None:
    """A normalization of float16 data takes its statistics in float32 without being given Casts."""
    if m[x].dtype is not DType.FLOAT16 or not is_all(m[scale], 1):
        return None
    return op(m[norm].op)(m[x], op.Cast(m[scale], to=DType.FLOAT16), m[attrs])


_in_groups = once(P.InstanceNormalization(once(P.Reshape(x, shape, ...)).named(grouped), scale, bias, attrs))


# Off by default: ONNX Runtime expands GroupNormalization into nodes that are slower, and lose more to rounding.
@rule(
    P.Add(once(P.Mul(once(P.Reshape(_in_groups, ...)).named(norm), factor)), term),
    exact=False,
    when=since(21),
    default=False,
)
def fuse_group_normalization(m: Match) -> Value | None:
    """InstanceNormalization of x reshaped into groups, reshaped back, scaled and shifted, is GroupNormalization(x)."""
    whole, parts = m[x].shape, m[grouped].shape
    if not whole or not parts or m[norm].shape != whole or parts[0] != whole[0] or m.root.shape != whole:
        return None
    if len(whole) < 3 or not isinstance(whole[1], int) or not isinstance(parts[1], int):
        return None
    if not parts[1] or whole[1] % parts[1]:
        return None
    per_channel = (whole[1], *[1] * (len(whole) - 2))
    if any(m[each].shape not in (per_channel, (1, *per_channel)) for each in (factor, term)):
        return None
    if not is_all(m[scale], 1) or not is_all(m[bias], 0):
        return None
    vectors = (op.Reshape(m[each], [-1]) for each in (factor, term))
    return op.GroupNormalization(m[x], *vectors, m[attrs], num_groups=parts[1])
