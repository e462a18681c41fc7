"""Gather with regular indices, where a Slice, a Split or nothing at all does the same."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from fir.ir import DType, OutPort, dims
from fir.ops import Placed, Value, op
from fir.rewriting import Match, P, attribute, ints, once, rule, siblings, value
from rewrites.common.cuts import END, Cut, cut_of, only_cut, progression, sliced
from rewrites.common.reshaping import RESHAPING, RESHAPING_OPS, reshaped
from rewrites.concats import axis_of, edges_of, few_parts
from rewrites.slices import split_into

x, inner, start, stop = value("x"), value("inner"), value("start"), value("stop")
indices, axis = ints("indices"), attribute("axis")
data = x.such_that(lambda tensor: tensor.rank and tensor.fact.contents is None)  # sizes have their own rules


def _cut_of(gather: Value) -> Cut | None:
    """The cut that takes the same elements as a Gather of evenly spaced, constant indices along a static axis."""
    source, picks = gather.operands
    if not source or not source.shape or not picks:
        return None
    along = gather.attrs["axis"] % len(source.shape)
    if not isinstance(size := source.shape[along], int):
        return None
    span = progression([index + size * (index < 0) for index in picks.ints or ()])
    return cut_of(along, size, span) if span and 0 <= min(span) <= max(span) < size else None


@rule(P.Gather(data, indices, axis=axis))
def remove_idle_gather(m: Match) -> Value | None:
    """A Gather that takes every element of its axis, in order, only changes the shape."""
    cut = _cut_of(m.root) if (m[data].shape or ())[m[axis]] == len(m[indices]) else None
    return reshaped(m[data], m.root.shape) if cut and cut.keeps_all else None


@rule(P.Gather(data, indices, axis=axis), stage=1)
def gather_to_slice(m: Match) -> Value | None:
    """A Gather of a list of neighbouring indices along a static axis is a Slice."""
    cut = _cut_of(m.root) if m.value(indices).rank == 1 else None
    return sliced(m[data], [cut]) if cut and cut.step == 1 else None


@rule(P.Gather(data, P.Range(start, stop, 1).named(inner), axis=axis), stage=1)
def gather_range_to_slice(m: Match) -> Value | None:
    """x[Range(a, b)] is x[a:b] for a and b that are not negative."""
    bounds = (*(m[start].sizes or ()), *(m[stop].sizes or ()))
    if len(bounds) != 2 or not all(dims.less_equal(0, bound) for bound in bounds):
        return None
    if bounds == (0, (m[data].shape or ())[m[axis]]):
        return m[data]
    # A bound that is computed needs an Unsqueeze, which the Range that goes pays for.
    if m[inner].uses > 1 or m[start].tensor is m[stop].tensor is None or m[inner].dtype is not DType.INT64:
        return None
    if m[start].rank != 0 or m[stop].rank != 0:  # runtimes also take a list of one
        return None
    return op.Slice(m[data], op.Unsqueeze(m[start], [0]), op.Unsqueeze(m[stop], [0]), [m[axis]], [1])


@rule(RESHAPING(once(P.Gather(x, value("picks"), axis=axis).named(inner)), ...))
def reshape_the_indices(m: Match) -> Value | None:
    """An Unsqueeze or Reshape of just the axes that a Gather made is done to its constant indices instead."""
    source, shape, picks = m[x].shape, m.root.shape, m[inner].operand(1)
    if not source or shape is None or not picks or picks.tensor is None:
        return None
    along = m[axis] % len(source)
    made = shape[along : len(shape) - (len(source) - along - 1)]
    sizes = tuple(size for size in made if isinstance(size, int))
    if shape != (*source[:along], *sizes, *source[along + 1 :]) or dims.product(sizes) != picks.tensor.size:
        return None
    return op.Gather(m[x], picks.tensor.reshaped(sizes), axis=m[axis])


@rule(RESHAPING(once(P.Slice(x, ...).named(inner)), ...), stage=2)
def squeezed_slice_to_gather(m: Match) -> Value | None:
    """Squeeze(x[i:i+1]) is x[i]."""
    if not (cut := only_cut(m[inner])) or cut.step != 1 or not isinstance(cut.start, int):
        return None
    # On an axis of unknown size, the Squeeze itself shows that the element is there.
    one_at_most = cut.end == (cut.start + 1 or END) and m.root.op == "Squeeze"
    picked = op.Gather(m[x], cut.start, axis=cut.axis) if one_at_most or len(cut.span or ()) == 1 else None
    return picked if picked and picked.shape == m.root.shape else None


@rule(P.Split(data, ...), stage=2, fuses=True)
def squeezed_split_to_gathers(m: Match) -> Mapping[Value, Value] | None:
    """A Split into single elements that are each squeezed is a Gather for each."""
    along, pieces = axis_of(m.root), m.root.outputs
    if any(not each.shape or each.shape[along] != 1 for each in pieces):
        return None
    found: dict[Value, Value] = {}
    for (key, slot), index in sorted(m.view.consumers[m.key].items()):
        user, picked = Placed(m.view, OutPort(key)), op.Gather(m[data], index, axis=along)
        if user.op not in RESHAPING_OPS or slot or user.shape != picked.shape:
            return None
        found[user] = picked
    return found


@rule(siblings(P.Gather(data, indices, axis=axis), sharing=data), stage=1)
def group_gathers(m: Match) -> Mapping[Value, Value | None] | None:
    """Gathers of separate stretches of one axis, each reshaped afterwards, are the parts of one Split."""
    by_axis: dict[int, dict[Value, range]] = defaultdict(dict)
    for gather in (sibling.root for sibling in m.siblings):
        cut, user = _cut_of(gather), gather.consumers[0] if gather.uses == 1 else None
        reshapes = user and user.op in RESHAPING_OPS and user.operand(0) == gather
        if user and reshapes and cut and (span := cut.span) and span.step == 1:
            by_axis[cut.axis][user] = span
    for along, spans in by_axis.items():
        found = {user: reshaped(part, user.shape) for user, part in (split_into(m[data], along, spans) or {}).items()}
        if found and all(found.values()):
            return found
    return None


@rule(P.Gather(P.Concat(few_parts, ...).named(inner), indices, axis=axis))
def gather_of_concat(m: Match) -> Value | None:
    """A Gather of elements that all come from one operand of a Concat reads that operand."""
    along = axis_of(m[inner])
    if not (rank := m[inner].rank) or m[axis] % rank != along or not (edges := edges_of(m[few_parts], along)):
        return None
    # Each index keeps counting from the same end, so only the sizes on that side need be known.
    lowest, highest = min(m[indices], default=-1), max(m[indices], default=0)
    if (backwards := lowest < 0) and highest >= 0:
        return None
    for part, (low, high) in zip(m[few_parts], pairwise(edges), strict=True):
        shift = edges[-1] - high if backwards else -low
        least, most = (low - high, -1) if backwards else (0, high - low - 1)
        if isinstance(shift, int) and dims.less_equal(least, lowest + shift) and dims.less_equal(highest + shift, most):
            return op.Gather(part, m.value(indices) + shift, axis=along)
    return None
