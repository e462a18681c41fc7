"""Slices: one spelling for each, none that keeps everything, and a Split for those that share an axis."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from fir.ir import dims
from fir.ops import Value, op
from fir.rewriting import Match, P, rule, siblings, value
from rewrites.common.cuts import END, Cut, cut_of, cuts_of, only_cut, sliced

x, inner = value("x"), value("inner")
_SHORT_AXIS, _MOST_COPIED = 64, 4
_MOST_USERS = 16


@rule(P.Slice(x, ...))
def canonicalize_slices(m: Match) -> Value | None:
    """A Slice gets sorted axes counted from the front, explicit steps, and constant bounds within range."""
    if not (cuts := cuts_of(m.root)):
        return None
    needed = [cut.simplified() for cut in cuts if not cut.keeps_all]
    if not needed or (needed == cuts and _is_spelled_out(m.root)):
        return None
    return sliced(m[x], needed) if all(cut.is_constant for cut in needed) else None


def _is_spelled_out(slice_: Value) -> bool:
    axes = given.ints if (given := slice_.operand(3)) and slice_.operand(4) else None
    return axes is not None and axes[0] >= 0 and sorted(axes) == list(axes)


@rule(P.Slice(x, ...), after=["canonicalize_slices"], before=["group_slices"])
def erase_useless_slices(m: Match) -> Value | None:
    """A Slice that provably keeps every element, in order, is its operand."""
    cuts = cuts_of(m.root)
    return m[x] if cuts is not None and all(cut.keeps_all for cut in cuts) else None


@rule(P.Slice(P.Slice(x, ...).named(inner), ...))
def merge_slices(m: Match) -> Mapping[Value, Value | None] | None:
    """x[a][b] is one Slice of x, if x[a] can then go."""
    users = m[inner].consumers if m[inner].uses <= _MOST_USERS else ()
    if not all(user.op == "Slice" and user.operand(0) == m[inner] for user in users):
        return None
    merged = {user: _sliced_twice(m[x], cuts_of(m[inner]), cuts_of(user)) for user in users}
    return merged if merged and all(merged.values()) else None


def _sliced_twice(data: Value, first: list[Cut] | None, second: list[Cut] | None) -> Value | None:
    if first is None or second is None or data.rank is None:
        return None
    merged = {cut.axis: cut for cut in first}
    for cut in second:
        if (both := _composed(merged[cut.axis], cut) if cut.axis in merged else cut) is None:
            return None
        merged[cut.axis] = both
    return sliced(data, merged.values()) if all(cut.is_constant for cut in merged.values()) else None


def _composed(first: Cut, second: Cut) -> Cut | None:
    if (outer := first.span) is not None and (within := second.span) is not None:
        start, step = outer.start + within.start * outer.step, outer.step * within.step
        return cut_of(first.axis, first.size, range(start, start + len(within) * step, step))
    a, b, c, d = first.start, first.end, second.start, second.end
    if not (isinstance(a, int) and isinstance(b, int) and isinstance(c, int) and isinstance(d, int)):
        return None
    if first.step != 1 or second.step < 0 or a < 0 or not 0 <= c < END - a:
        return None
    # Two ends combine if both count from the front or both from the back. "To the end" does either.
    if b >= 0 <= d:
        end = min(b, a + d)
    elif END in (b, d) and min(b, d) < 0:
        end = min(b, d)
    elif b < 0 > d and b + d > -END:
        end = b + d
    else:
        return None
    return Cut(first.axis, first.size, a + c, end, second.step)


@rule(siblings(P.Slice(x, ...), sharing=x), stage=1)
def group_slices(m: Match) -> Mapping[Value, Value] | None:
    """Slices that take separate stretches of one axis are the outputs of one Split."""
    by_axis: dict[int, dict[Value, range]] = defaultdict(dict)
    for sibling in m.siblings:
        cut = only_cut(sibling.root)
        if cut and isinstance(cut.size, int) and (span := cut.span) and span.step == 1:
            by_axis[cut.axis][sibling.root] = span
    return next(filter(None, (split_into(m[x], axis, spans) for axis, spans in by_axis.items())), None)


def split_into(data: Value, axis: int, spans: Mapping[Value, range]) -> dict[Value, Value] | None:
    """For as many of these stretches of a static axis as do not overlap, the outputs of one Split."""
    assert data.shape
    size, reached, chosen = int(dims.high(data.shape[axis])), 0, {}
    for old, span in sorted(spans.items(), key=lambda item: item[1].stop):
        if span.start >= reached:
            chosen[old], reached = span, span.stop
    # A Split also copies the gaps, which must not dwarf what is wanted.
    if len(chosen) < 2 or size > max(_SHORT_AXIS, _MOST_COPIED * sum(map(len, chosen.values()))):
        return None
    edges = sorted({0, size, *(edge for span in chosen.values() for edge in (span.start, span.stop))})
    split = op.Split(data, [b - a for a, b in pairwise(edges)], axis=axis, outputs=len(edges) - 1)
    starting_at = dict(zip(edges, split.outputs, strict=False))
    return {old: starting_at[span.start] for old, span in chosen.items()}
