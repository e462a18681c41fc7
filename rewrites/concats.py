"""Concat and Split, and Slices that undo a Concat."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from fir.ir import Dim, dims
from fir.ops import Value, op
from fir.rewriting import Match, P, attribute, many, once, rule, value
from rewrites.common.cuts import Cut, only_cut, sliced
from rewrites.common.reshaping import RESHAPING_OPS, reshaped_like

x, inner, parts, axis = value("x"), value("inner"), many("parts"), attribute("axis")
_WIDEST = 256  # for rules that look at every part of a node once for each of its consumers
few_parts = parts.such_that(lambda given: len(given) <= _WIDEST)


def joined(pieces: Sequence[Value], along: int) -> Value:
    return pieces[0] if len(pieces) == 1 else op.Concat(*pieces, axis=along)


def axis_of(node: Value) -> int:
    """The axis of a Concat or a Split, counted from the front where the rank is known."""
    along: int = node.attrs["axis"]
    return along % node.rank if node.rank else along


def edges_of(pieces: Sequence[Value | None], along: int) -> list[Dim] | None:
    """Where each piece starts along an axis, and where the last one ends."""
    lengths = [each.shape[along] for each in pieces if each and each.shape]
    few_symbols = sum(not isinstance(length, int) for length in lengths) <= dims.LARGEST_EXPRESSION
    return [0, *accumulate(lengths)] if len(lengths) == len(pieces) and few_symbols else None


@rule(P("Concat", "Split")(x, ...))
def remove_idle_concat_or_split(m: Match) -> Value | None:
    """A Concat of one operand, or a Split into one part, is that operand."""
    return m[x] if len(m.node.inputs if m.node.op == "Concat" else m.node.facts) == 1 else None


@rule(P.Concat(parts, axis=axis))
def drop_empty_parts(m: Match) -> Value | None:
    """An operand that has size 0 along the axis adds nothing to a Concat."""
    kept = [each for each in m[parts] if not each.shape or each.shape[m[axis]] != 0]
    return joined(kept, m[axis]) if 0 < len(kept) < len(m[parts]) else None


@rule(P.Concat(parts, axis=axis), stage=1, fuses=True)
def flatten_concats(m: Match) -> Value | None:
    """Concat(Concat(a, b), c) is Concat(a, b, c)."""
    along = axis_of(m.root)
    if not any(_is_nested(each, along) for each in m[parts]):
        return None
    if m.root.uses == 1 and (user := m.root.consumers[0]).op == "Concat" and axis_of(user) == along:
        return None  # a chain is flattened from its end, in one go
    flat, stack = [], list(m[parts][::-1])
    while stack:
        if _is_nested(part := stack.pop(), along):
            stack += filter(None, part.operands[::-1])
        else:
            flat.append(part)
    return joined(flat, along)


def _is_nested(part: Value, along: int) -> bool:
    return part.op == "Concat" and part.uses == 1 and axis_of(part) == along


class _Stretch(NamedTuple):
    """Neighbouring operands of a Concat that together are `source[start:stop]`."""

    source: Value | None
    start: Dim
    stop: Dim
    pieces: list[Value]


@rule(P.Concat(parts, axis=axis), stage=1, fuses=True)
def rejoin_pieces(m: Match) -> Value | None:
    """Concat(x[a:b], x[b:c]) is x[a:c], whether Slices or a Split made the pieces."""
    along, stretches = axis_of(m.root), list[_Stretch]()
    if sum(each.op in ("Slice", "Split") for each in m[parts]) < 2:
        return None
    edges: dict[Value, list[Dim] | None] = {}  # for each output of a Split
    for part in m[parts]:
        if part.op == "Split" and part not in edges:
            edges.update(dict.fromkeys(part.outputs, edges_of(part.outputs, along) if axis_of(part) == along else None))
        new = _stretch_of(part, along, edges.get(part))
        if stretches and new.source and (stretches[-1].source, stretches[-1].stop) == (new.source, new.start):
            stretches[-1].pieces.append(part)
            stretches[-1] = stretches[-1]._replace(stop=new.stop)
        else:
            stretches.append(new)
    pieces = [piece for each in stretches for piece in _rejoined(each, along, alone=len(stretches) == 1)]
    return joined(pieces, along) if len(pieces) < len(m[parts]) else None


def _stretch_of(part: Value, along: int, edges: list[Dim] | None) -> _Stretch:
    if edges:
        return _Stretch(part.operand(0), edges[part.index], edges[part.index + 1], [part])
    cut = only_cut(part)
    if cut and (cut.axis, cut.step) == (along, 1) and (taken := cut.taken):
        return _Stretch(part.operand(0), taken[0], taken[0] + taken[1], [part])
    return _Stretch(None, 0, 0, [part])


def _rejoined(stretch: _Stretch, along: int, alone: bool) -> list[Value]:
    source, start, stop, pieces = stretch
    if len(pieces) == 1 or not source or not source.shape:
        return pieces
    cut = Cut(along, source.shape[along], start, stop)
    if (start, stop) == (0, cut.size):
        return [source]
    saves_a_node = alone or any(each.op == "Slice" and each.uses == 1 for each in pieces)
    return [sliced(source, [cut])] if saves_a_node and cut.is_constant else pieces


@rule(P.Slice(P.Concat(few_parts, axis=axis).named(inner), ...))
def slice_of_concat(m: Match) -> Value | None:
    """A Slice of a Concat reads the operands that it covers."""
    cut, along = only_cut(m.root), axis_of(m[inner])
    if not cut or (cut.axis, cut.step) != (along, 1) or not (taken := cut.taken):
        return None
    start, stop = taken[0], taken[0] + taken[1]
    if start == stop or not (edges := edges_of(m[few_parts], along)):
        return None
    if start in edges and stop in edges and (covered := m[few_parts][edges.index(start) : edges.index(stop)]):
        return joined(covered, along)
    for part, (low, high) in zip(m[few_parts], pairwise(edges), strict=True):
        within = Cut(along, high - low, start - low, stop - low)
        if within.is_constant and dims.less_equal(low, start) and dims.less_equal(stop, high):
            return sliced(part, [within])
    return None


@rule(P.Split(P.Concat(few_parts, axis=axis).named(inner), ...))
def split_of_concat(m: Match) -> list[Value | None] | None:
    """A part of a Split that is just one operand of the Concat before it is that operand."""
    along = axis_of(m.root)
    before, after = edges_of(m[few_parts], along), edges_of(m.root.outputs, along)
    if along != axis_of(m[inner]) or not before or not after:
        return None
    operand_at = dict(zip(pairwise(before), m[few_parts], strict=True))
    return [operand_at.get(bounds) for bounds in pairwise(after)]


@rule(P.Split(P.Split(x, ...).output(None).named(inner), ...), stage=1)
def merge_splits(m: Match) -> dict[Value, Value] | None:
    """A Split of one part of a Split along the same axis makes that one finer."""
    along, outer = axis_of(m.root), m[inner].outputs
    if len(outer) > _WIDEST or m[inner].uses > 1 or along != axis_of(m[inner]):
        return None
    pieces = (*outer[: m[inner].index], *m.root.outputs, *outer[m[inner].index + 1 :])
    lengths = [each.shape and each.shape[along] for each in pieces]
    if not all(isinstance(length, int) for length in lengths):
        return None
    return dict(zip(pieces, op.Split(m[x], lengths, axis=along, outputs=len(pieces)).outputs, strict=True))


@rule(P.Split(once(P.Reshape(x, ...).named(inner)), ...), stage=2)
def split_before_reshaping(m: Match) -> dict[Value, Value | None] | None:
    """Where each part of Split(Reshape(x)) is reshaped again, x itself can be split."""
    source, shape, along, pieces = m[x].shape, m[inner].shape, axis_of(m.root), m.root.outputs
    if not source or not shape or len(source) <= along or source[:along] != shape[:along]:
        return None
    if not isinstance(size := source[along], int) or not isinstance(count := shape[along], int) or not size * count:
        return None
    lengths = [each.shape and each.shape[along] * (size // count) for each in pieces]
    if size % count or not all(isinstance(length, int) for length in lengths):
        return None
    found: dict[Value, Value | None] = {}
    for old, new in zip(pieces, op.Split(m[x], lengths, axis=along, outputs=len(pieces)).outputs, strict=True):
        for user in old.consumers:
            found[user] = reshaped_like(new, user) if user.op in RESHAPING_OPS and user.operand(1) != old else None
    return found if all(found.values()) else None


@rule(P.Split(x, ...).output(None), stage=1)
def split_to_slice(m: Match) -> Value | None:
    """A Split of which only one part is used is a Slice, which copies less."""
    if len(m.node.facts) > _WIDEST or len(m.view.consumers[m.key]) != m.root.uses or not (shape := m[x].shape):
        return None
    along = axis_of(m.root)
    if not (edges := edges_of(m.root.outputs, along)):
        return None
    cut = Cut(along, shape[along], edges[m.root.index], edges[m.root.index + 1]).simplified()
    return sliced(m[x], [cut]) if cut.is_constant else None
