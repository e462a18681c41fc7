"""Operators without the attributes, operands and dtypes that later opsets gave them."""

import numpy as np

from fir.ir import DType, Tensor, dims
from fir.ops import REDUCE_OPS, Value, as_value, op
from fir.rewriting import Match, P, attribute, ints, many, optional, others, rule, value
from rewrites.common.spelled import cast_like

x, y, shape, pads, fill, roi, scales, sizes = map(value, ("x", "y", "shape", "pads", "fill", "roi", "scales", "sizes"))
start, end, axis = map(attribute, ("start", "end", "axis"))
axes, dilations, operands, attrs = ints("axes"), ints("dilations"), many("operands"), others("attrs")

_NO_FLOATS = np.zeros(0, np.float32)


@rule(P.Shape(x, start=start, end=end))
def slice_whole_shape(m: Match) -> Value | None:
    """Shape(x, start, end) is Shape(x)[start:end]."""
    if m[start] == 0 and m[end] is None:
        return None
    return op.Slice(op.Shape(m[x]), [m[start]], [np.iinfo(np.int64).max if m[end] is None else m[end]])


@rule(P.Reshape(x, shape, allowzero=1))
def reshape_without_allowzero(m: Match) -> Value | None:
    """A 0 in the target may copy the operand's size where that is 0 too, which a Slice can see to."""
    target, source = m[shape].sizes, m[x].shape or ()
    if target is None:
        return None
    risky = [i for i, size in enumerate(target) if dims.low(size) < 1 and source[i : i + 1] != (size,)]
    if -1 in target or not risky:  # allowzero forbids a 0 beside a -1
        return op.Reshape(m[x], m[shape])
    if any(dims.low(size) < 0 for size in target):
        return None
    # With 1 for each 0, and -1 for one size, this is the result itself unless it is empty.
    inferred = np.arange(len(target)) == risky[0]
    nonzero = m[shape] + op.Cast(op.Equal(m[shape], 0), to=DType.INT64)
    filled = op.Reshape(m[x], nonzero * (~inferred).astype(np.int64) - inferred.astype(np.int64))
    if sum(dims.low(size) < 1 for size in target) == 1:
        return filled
    return op.Reshape(op.Slice(filled, [0] * len(target), m[shape]), m[shape])


@rule(P.Pad(x, pads, optional(fill), axes, attrs))
def pad_all_axes(m: Match) -> Value | None:
    """A Pad of some axes pads the others by 0."""
    if (rank := m[x].rank) is None:
        return None
    chosen = [each % rank for each in m[axes]]
    everywhere = _spread(m[pads], [*chosen, *(each + rank for each in chosen)], as_value([0] * 2 * rank))
    return op.Pad(m[x], everywhere, m.get(fill), m[attrs])


@rule(
    P.Resize(x, optional(roi), optional(scales), optional(sizes), attrs, axes=axes, keep_aspect_ratio_policy="stretch")
)
def resize_all_axes(m: Match) -> Value | None:
    """A Resize of some axes scales the others by 1."""
    if (rank := m[x].rank) is None:
        return None
    chosen = [each % rank for each in m[axes]]
    region, factors, wanted = (
        each if each and each.fact.size != 0 else None for each in map(m.get, (roi, scales, sizes))
    )
    # Any other mode ignores the region, which may then be empty.
    crops = m[attrs]["coordinate_transformation_mode"] == "tf_crop_and_resize"
    ends, whole = [*chosen, *(each + rank for each in chosen)], as_value([0] * rank + [1] * rank)
    return op.Resize(
        m[x],
        _spread(region, ends, cast_like(whole, region)) if region and crops else None,
        factors and _spread(factors, chosen, as_value([1.0] * rank)),
        wanted and _spread(wanted, chosen, op.Shape(m[x])),
        m[attrs],
    )


def _spread(given: Value, places: list[int], usual: Value) -> Value:
    """The vector `usual`, with the given elements put in these places."""
    count, both = usual.fact.size or 0, op.Concat(usual, given, axis=0)
    return op.Gather(both, [count + places.index(i) if i in places else i for i in range(count)])


@rule(P.Resize(x, optional(roi), optional(scales), optional(sizes), attrs))
def resize_with_empty_operands(m: Match) -> Value | None:
    """Before opset 13, Resize takes an empty tensor for an absent region or absent scales."""
    if m.get(roi) and m.get(scales):
        return None
    return op.Resize(m[x], m.get(roi) or _NO_FLOATS, m.get(scales) or _NO_FLOATS, m.get(sizes), m[attrs])


@rule(P(*REDUCE_OPS)(x, optional(axes), attrs, noop_with_empty_axes=1))
def reduce_without_noop(m: Match) -> Value | None:
    """`noop_with_empty_axes` means nothing beside some axes; without any, each element is reduced on its own."""
    if m.get(axes):
        return op(m.node.op)(m[x], m[axes], m[attrs])
    if m.node.op in ("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"):
        return m[x]
    return op(m.node.op)(op.Unsqueeze(m[x], [0]), [0], keepdims=0)


@rule(P("AveragePool", "MaxPool", "LpPool")(x, attrs, dilations=dilations))
def pool_without_dilations(m: Match) -> Value | None:
    """Dilations of 1 are the default."""
    return op(m.node.op)(m[x], m[attrs]) if set(m[dilations]) == {1} else None


@rule(P.Gemm(x, y, attrs))
def gemm_with_bias(m: Match) -> Value | None:
    """Before opset 11, Gemm needs a bias, which a beta of 0 has it ignore."""
    beta = m[attrs]["beta"] * 0  # its sign shows in ONNX Runtime where the inner size is 0
    return op.Gemm(m[x], m[y], Tensor.of([0.0], m[x].dtype), m[attrs].set(beta=beta)) if m[x].dtype else None


@rule(P.Pow(x, y), exact=False)
def power_of_one_dtype(m: Match) -> Value | None:
    """Before opset 12, an exponent has the dtype of its base."""
    exponent, dtype = m[y].tensor, m[x].dtype
    if exponent is None or not dtype.is_float or exponent.dtype == dtype:
        return None
    return op.Pow(m[x], cast) if ((cast := Tensor.of(exponent, dtype)).array == exponent.array).all() else None


@rule(P("Softmax", "LogSoftmax", "Hardmax")(x, axis=axis))
def softmax_over_last_axis(m: Match) -> Value | None:
    """Softmax over any axis is Softmax over the last, where all opsets agree, between two Transposes."""
    if (rank := m[x].rank) is None or m[axis] % rank == rank - 1:
        return None
    order = list(range(rank))
    order[m[axis]], order[-1] = order[-1], order[m[axis]]
    return op.Transpose(op(m.node.op)(op.Transpose(m[x], order), axis=-1), order)
