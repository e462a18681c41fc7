"""Reductions: one spelling for their axes, and fewer of them."""

from fir.ops import RANK, REDUCE_OPS, Value, op
from fir.rewriting import Match, P, attribute, ints, once, optional, others, rule, value
from rewrites.common.operands import from_front
from rewrites.common.reshaping import RESHAPING

x, given, inner = value("x"), value("axes"), value("inner")
first, second, keepdims, attrs = ints("first"), ints("second"), attribute("keepdims"), others("attrs")
# These combine elements without first mapping them, so that they leave a lone element as it is.
_PLAIN = P("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")
_EXTREMES = ("ReduceMax", "ReduceMin")


@rule(P(*REDUCE_OPS)(x, optional(given), attrs))
def normalize_reduce_axes(m: Match) -> Value | None:
    """A reduction's axes are an operand: sorted and counted from the front, or Range(0, Rank(x), 1) for all."""
    operand, rank, noop = m.get(given), m[x].rank, m[attrs].get("noop_with_empty_axes")
    axes = () if operand is None or operand.fact.size == 0 else operand.ints
    if rank is not None and operand and _is_range_over(operand, m[x]):
        axes, noop = (), False
    if axes is None or (noop and not axes):
        return None
    if rank is not None:
        axes = tuple(sorted(set(from_front(axes, rank)))) if axes and rank else tuple(range(rank))
    elif axes:
        axes = tuple(sorted(axes))
    else:
        return op(m.root.op)(m[x], op.Range(0, op(RANK)(m[x]), 1), m[attrs])
    if operand and operand.ints == axes and not noop:
        return None
    return op(m.root.op)(m[x], axes, m[attrs], noop_with_empty_axes=0)


def _is_range_over(axes: Value, data: Value) -> bool:
    limit = axes.operand(1) if axes.op == "Range" else None
    return limit is not None and limit.op == RANK and limit.operand(0) == data


@rule(_PLAIN(x, optional(first), attrs))
def remove_idle_reduction(m: Match) -> Value | None:
    """A sum, mean, product or extreme over no axes, or of integers over kept axes of size 1, is x."""
    axes, shape = m.get(first), m[x].shape
    if not axes:
        return m[x] if m[attrs].get("noop_with_empty_axes") else None
    # A sum starts from +0.0 and may pass through doubles, and runtimes differ on the extreme of a NaN.
    exact = m[x].dtype.is_integer and m[attrs]["keepdims"] and (m[x].dtype.bits <= 32 or m.root.op in _EXTREMES)
    return m[x] if exact and shape and all(shape[axis] == 1 for axis in axes) else None


@rule(RESHAPING(once(P(*REDUCE_OPS, "ArgMax", "ArgMin")(x, optional(given), attrs).named(inner)), ...))
def reshape_into_keepdims(m: Match) -> Value | None:
    """Unsqueeze(Reduce(x, axes), axes) is Reduce(x, axes) with keepdims, and Squeeze is the reverse."""
    other = op(m[inner].op)(*m[inner].operands, m[attrs], keepdims=1 - m[attrs]["keepdims"])
    if m.root.shape is not None and other.shape == m.root.shape:
        return other
    undone, reduced = m.root.operand(1), m.get(given)
    undoes = m.root.op == ("Squeeze" if m[attrs]["keepdims"] else "Unsqueeze")
    same = undone and reduced and undone.ints and sorted(undone.ints) == sorted(reduced.ints or ())
    return other if undoes and same else None


@rule(_PLAIN(once(_PLAIN(x, first, keepdims=keepdims).named(inner)), second, keepdims=keepdims), exact=False)
def merge_reductions(m: Match) -> Value | None:
    """Reduce(Reduce(x, a), b) is Reduce(x, a and b), for a Max or Min, and for a Sum, Mean or Prod of floats."""
    kind, rank = m.root.op, m[x].rank
    if kind != m[inner].op or not rank or not m[first] or not m[second]:
        return None
    if kind not in _EXTREMES and not m[x].dtype.is_float:  # an integer mean truncates, and runtimes round large sums
        return None
    gone = from_front(m[first], rank)
    left = [axis for axis in range(rank) if m[keepdims] or axis not in gone]
    return op(kind)(m[x], sorted({*gone, *(left[axis] for axis in m[second])}), keepdims=m[keepdims])
