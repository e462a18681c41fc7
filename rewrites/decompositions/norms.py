"""Normalizations and reductions. Statistics of narrow floats are taken in float32."""

from collections.abc import Sequence

from fir.ir import DType
from fir.ops import Value, op
from fir.rewriting import Match, P, attribute, optional, rule, value
from rewrites.common.spelled import along_channels, cast, cast_like, narrowed, reshaped_like, size_of, widened

x, scale, bias, mean, variance = map(value, ("x", "scale", "bias", "mean", "variance"))
axis, epsilon, groups, order = map(attribute, ("axis", "epsilon", "groups", "order"))


@rule(P.LayerNormalization(x, scale, optional(bias), ..., axis=axis, epsilon=epsilon).output(None), exact=False)
def decompose_layer_normalization(m: Match) -> list[Value] | None:
    """LayerNormalization is (x - mean) / Sqrt(variance + epsilon) * scale + bias, over the axes from `axis` on."""
    if (axes := _axes_from(m[axis], m[x].rank)) is None:
        return None
    normal, centre, deviation = _standardized(_typed_by_scale(m), axes, m[epsilon])
    result = normal * m[scale] + m[bias] if m.get(bias) else normal * m[scale]
    statistics = zip((centre, op.Reciprocal(deviation)), m.root.outputs[1:], strict=False)
    return [result, *(cast(new, old.dtype or DType.FLOAT32) for new, old in statistics)]


@rule(P.RMSNormalization(x, scale, ..., axis=axis, epsilon=epsilon), exact=False)
def decompose_rms_normalization(m: Match) -> Value | None:
    """RMSNormalization is x / Sqrt(ReduceMean(x ** 2) + epsilon) * scale, over the axes from `axis` on."""
    if (axes := _axes_from(m[axis], m[x].rank)) is None:
        return None
    wide = widened(m[x])
    return cast_like(wide / _root_mean_square(wide, axes, m[epsilon]), m[scale]) * m[scale]


@rule(P.InstanceNormalization(x, scale, bias, epsilon=epsilon), exact=False)
def decompose_instance_normalization(m: Match) -> Value | None:
    """InstanceNormalization standardizes each channel of each sample, then scales and shifts it."""
    if (rank := m[x].rank) is None:
        return None
    wide = widened(data := _typed_by_scale(m))
    _, centre, deviation = _standardized(wide, range(2, rank), m[epsilon])
    factor, shift = (along_channels(cast_like(m[each], wide), rank) for each in (scale, bias))
    gain = op.Reciprocal(deviation) * factor
    return narrowed(wide * gain + (shift - centre * gain), data)


@rule(P.GroupNormalization(x, scale, bias, ..., num_groups=groups, epsilon=epsilon), exact=False)
def decompose_group_normalization(m: Match) -> Value | None:
    """GroupNormalization standardizes each group of channels of each sample, then scales and shifts each channel."""
    if (rank := m[x].rank) is None:
        return None
    shape = op.Concat(size_of(m[x], 0), [m[groups]], size_of(m[x], 1) / m[groups], op.Shape(m[x], start=2), axis=0)
    normal = _standardized(op.Reshape(_typed_by_scale(m), shape, allowzero=1), range(2, rank + 1), m[epsilon])[0]
    return reshaped_like(normal, m[x]) * along_channels(m[scale], rank) + along_channels(m[bias], rank)


@rule(P.BatchNormalization(x, scale, bias, mean, variance, ..., epsilon=epsilon, training_mode=0), exact=False)
def decompose_batch_normalization(m: Match) -> Value | None:
    """Outside training, BatchNormalization is (x - mean) * (scale / Sqrt(variance + epsilon)) + bias per channel."""
    if (rank := m[x].rank) is None or not m[x].dtype:
        return None
    data = widened(m[x])
    gain, shift, centre, spread = (
        along_channels(cast(m[each], data.dtype), rank) for each in (scale, bias, mean, variance)
    )
    return cast((data - centre) * (gain / op.Sqrt(spread + m[epsilon])) + shift, m[x].dtype)


@rule(P.LpNormalization(x, axis=axis, p=order), exact=False)
def decompose_lp_normalization(m: Match) -> Value:
    """LpNormalization is x / norm, and 0 where the norm is 0."""
    wide = widened(m[x])
    norm = (op.ReduceL1 if m[order] == 1 else op.ReduceL2)(wide, [m[axis]])
    return narrowed(op.Where(op.Equal(norm, 0), 0, wide / norm), m[x])


@rule(P("Softmax", "LogSoftmax")(x, axis=axis), exact=False)
def decompose_softmax(m: Match) -> Value:
    """With s = x - max, Softmax(x) is Exp(s) / sum(Exp(s)), and LogSoftmax(x) is s - Log(sum(Exp(s)))."""
    wide = widened(m[x])
    shifted = wide - op.ReduceMax(wide, [m[axis]])
    total = op.ReduceSum(powers := op.Exp(shifted), [m[axis]])
    return narrowed(powers / total if m.node.op == "Softmax" else shifted - op.Log(total), m[x])


@rule(P("GlobalAveragePool", "GlobalMaxPool")(x), exact=False)
def decompose_global_pool(m: Match) -> Value | None:
    """Global pooling reduces the spatial axes."""
    reduction = op.ReduceMean if m.node.op == "GlobalAveragePool" else op.ReduceMax
    return reduction(m[x], list(range(2, rank))) if (rank := m[x].rank or 0) > 2 else None


def _typed_by_scale(m: Match) -> Value:
    """The data, whose dtype may be known from that of its scale alone."""
    return cast(m[x], m[x].dtype or m[scale].dtype)


def _axes_from(first: int, rank: int | None) -> range | None:
    return range(first, 0) if first < 0 else None if rank is None else range(first - rank, 0)


def _root_mean_square(data: Value, axes: Sequence[int], floor: float) -> Value:
    return op.Sqrt(op.ReduceMean(op.Pow(data, 2), list(axes)) + floor)


def _standardized(data: Value, axes: Sequence[int], floor: float) -> tuple[Value, Value, Value]:
    """The data with a mean of 0 and a variance of 1, and the mean and deviation that it had."""
    wide = widened(data)
    centred = wide - (centre := op.ReduceMean(wide, list(axes)))
    deviation = _root_mean_square(centred, axes, floor)
    return narrowed(centred / deviation, data), centre, deviation
