"""Pads that add nothing, and Pads that a convolution or a pooling can do itself."""

import math

from fir.ir import DType, dims
from fir.ops import Value, op
from fir.rewriting import Match, P, either, ints, many, once, others, rule, value
from rewrites.common.layouts import compose, perm_of
from rewrites.common.operands import from_front, is_all, is_dequantized

x, w, padded, moved = value("x"), value("w"), value("padded"), value("moved")
pads, rest, attrs = ints("pads"), many("rest"), others("attrs")
constant_pad = P.Pad(x, pads, many("optional")).named(padded)
# In a channels-last network, the first Pad comes before the Transpose that is left.
padding = either(constant_pad, once(P.Transpose(constant_pad, ...).named(moved)))


def _widths(pad: Value) -> tuple[int, ...] | None:
    """What a Pad adds before each axis, and then after each."""
    given, axes, rank = pad.operand(1), pad.operand(3), pad.rank
    widths = given.ints if given else None
    if widths is None or axes is None:
        return widths
    if axes.ints is None or not rank:
        return None
    places = from_front(axes.ints, rank)
    by_place = dict(zip((*places, *(rank + axis for axis in places)), widths, strict=True))
    return tuple(by_place.get(place, 0) for place in range(2 * rank))


def _fills_with(pad: Value, number: float) -> bool:
    return is_all(fill, number) if (fill := pad.operand(2)) else number == 0


def _unpadded(m: Match) -> Value:
    return op.Transpose(m[x], transpose.attrs) if (transpose := m.get(moved)) else m[x]


def _total_pads(m: Match) -> tuple[int, ...] | None:
    """The root's `pads` with those of the Pad before it, if that only adds to spatial axes."""
    widths, mode = _widths(m[padded]), m[attrs]["auto_pad"]
    if not widths or min(widths) < 0 or mode not in ("NOTSET", "VALID") or is_dequantized(m[x]):
        return None
    before, after = widths[: len(widths) // 2], widths[len(widths) // 2 :]
    if transpose := m.get(moved):
        perm = perm_of(transpose) or tuple(reversed(range(len(before))))
        before, after = compose(before, perm), compose(after, perm)
    if any(before[:2] + after[:2]):
        return None
    spatial = before[2:] + after[2:]
    own = (mode == "NOTSET" and m[attrs].get("pads")) or (0,) * len(spatial)
    return tuple(a + b for a, b in zip(spatial, own, strict=True))


@rule(P.Pad(x, pads, rest, attrs))
def remove_empty_pad(m: Match) -> Value | None:
    """Pad(x) by 0 on every side is x."""
    return None if any(m[pads]) else m[x]


@rule(P.Pad(once(constant_pad), ints("more"), rest))
def merge_pads(m: Match) -> Value | None:
    """Pad(Pad(x, a), b) with one fill value is Pad(x, a + b)."""
    first, then, fill = _widths(m[padded]), _widths(m.root), m.root.operand(2)
    same = fill == m[padded].operand(2) or (_fills_with(m.root, 0) and _fills_with(m[padded], 0))
    if not same or not first or not then or min(first + then) < 0:
        return None
    return op.Pad(m[x], [a + b for a, b in zip(first, then, strict=True)], fill)


@rule(P("Conv", "ConvInteger")(padding, w, rest, attrs), exact=False)  # a runtime may sum in another order
def pad_into_conv(m: Match) -> Value | None:
    """Conv(Pad(x, zeros)) is Conv(x) with larger pads."""
    zero_point = m.root.operand(2) if m.root.op == "ConvInteger" else None  # its own padding is the zero point
    fill = m[padded].operand(2)
    fits = _fills_with(m[padded], 0) if zero_point is None or is_all(zero_point, 0) else fill == zero_point
    if not fits or (total := _total_pads(m)) is None:
        return None
    return op(m.root.op)(_unpadded(m), m[w], *m[rest], m[attrs], pads=total, auto_pad="NOTSET")


def _pool_pads(m: Match) -> tuple[int, ...] | None:
    """Runtimes demand pads smaller than the kernel, and with `ceil_mode` skip a window that starts in them."""
    total = _total_pads(m)
    if total is None or m[attrs].get("ceil_mode") or max(m[attrs].get("dilations") or (1,)) > 1:
        return None
    if not all(dims.low(size) > 0 for size in (_unpadded(m).shape or (0, 0, 0))[2:]):  # and they pool no empty image
        return None
    return total if all(pad < size for pad, size in zip(total, m[attrs]["kernel_shape"] * 2, strict=True)) else None


@rule(P.AveragePool(padding, attrs), exact=False)
def pad_into_average_pool(m: Match) -> Value | None:
    """AveragePool(Pad(x, zeros)) is AveragePool(x) with larger pads that count in the average."""
    uncounted = any(m[attrs].get("pads") or ()) and not m[attrs]["count_include_pad"]
    if uncounted or not _fills_with(m[padded], 0) or (total := _pool_pads(m)) is None:
        return None
    return op.AveragePool(_unpadded(m), m[attrs], pads=total, auto_pad="NOTSET", count_include_pad=1)


@rule(P.MaxPool(padding, attrs), exact=False)  # whether a NaN wins depends on where in its window it lies
def pad_into_max_pool(m: Match) -> Value | None:
    """MaxPool(Pad(x, v)) is MaxPool(x) with larger pads, if no element of x is less than v."""
    if len(m.node.facts) > 1:  # the indices count the padding
        return None
    never_negative = m[x].op == "Relu" or m[x].dtype is DType.UINT8
    lowest = never_negative and _fills_with(m[padded], 0)
    lowest = lowest or (m[x].dtype.is_float and _fills_with(m[padded], -math.inf))
    if not lowest or (total := _pool_pads(m)) is None:
        return None
    return op.MaxPool(_unpadded(m), m[attrs], pads=total, auto_pad="NOTSET")
