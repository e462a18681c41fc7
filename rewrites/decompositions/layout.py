"""Operators that only move or select elements."""

from functools import reduce

import numpy as np

from fir.ir import DType, Tensor
from fir.ops import Value, as_value, op
from fir.rewriting import Match, P, attribute, optional, rule, value
from rewrites.common.spelled import indices_along, size_of, split_sizes

x, sizes, axes, shape, diagonal = map(value, ("x", "sizes", "axes", "shape", "diagonal"))
axis, upper, fill = map(attribute, ("axis", "upper", "fill"))


@rule(P.Split(x, optional(sizes), axis=axis).output(None))
def decompose_split(m: Match) -> list[Value]:
    """Each part of a Split is a Slice."""
    count = len(m.node.facts)
    lengths, bounds = m.get(sizes) or split_sizes(m[x], m[axis], count), [as_value([0])]
    for index in range(count):
        bounds.append(bounds[-1] + op.Gather(lengths, [index]))
    return [op.Slice(m[x], bounds[index], bounds[index + 1], [m[axis]]) for index in range(count)]


@rule(P.Flatten(x, axis=axis))
def decompose_flatten(m: Match) -> Value | None:
    """Flatten is a Reshape to the products of the sizes before `axis` and from it on."""
    if (rank := m[x].rank) is None:
        return None
    each = [size_of(m[x], index) for index in range(rank)]
    rows, columns = (reduce(op.Mul, part or [as_value([1])]) for part in (each[: m[axis]], each[m[axis] :]))
    return op.Reshape(m[x], op.Concat(rows, columns, axis=0), allowzero=1)


@rule(P("Squeeze", "Unsqueeze")(x, optional(axes)))
def decompose_squeeze(m: Match) -> Value | None:
    """Squeeze and Unsqueeze are a Reshape."""
    old, new = m[x].shape, m.root.shape
    if old is None or new is None or not all(isinstance(size, int) or size in old for size in new):
        return None
    parts = [[size] if isinstance(size, int) else size_of(m[x], old.index(size)) for size in new]
    return op.Reshape(m[x], op.Concat(*parts, axis=0) if parts else [], allowzero=1)


@rule(P.Trilu(x, optional(diagonal), upper=upper))
def decompose_trilu(m: Match) -> Value | None:
    """Trilu keeps an element by its column less its row."""
    if not m[x].dtype.is_native:
        return None
    distance = indices_along(m[x], -1) - op.Unsqueeze(indices_along(m[x], -2), [1])
    dropped = (op.Less if m[upper] else op.Greater)(distance, m.get(diagonal) or 0)
    return op.And(op.Not(dropped), m[x]) if m[x].dtype is DType.BOOL else op.Where(dropped, 0, m[x])


@rule(P.ConstantOfShape(shape, value=fill))
def decompose_constant_of_shape(m: Match) -> Value:
    """ConstantOfShape expands one number."""
    return op.Expand(np.float32(0) if m[fill] is None else m[fill].reshaped(()), m[shape])


@rule(P.Expand(x, shape))
def decompose_expand(m: Match) -> Value | None:
    """Expand multiplies by ones."""
    if not m[x].dtype.is_native or m[shape].rank != 1 or not (rank := m[shape].fact.size):
        return None
    # The ones are tiled, since ConstantOfShape decomposes into Expand.
    ones = op.Tile(Tensor.of(np.ones((1,) * rank), m[x].dtype), m[shape])
    return op.And(m[x], ones) if m[x].dtype is DType.BOOL else m[x] * ones
