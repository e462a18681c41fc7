"""Transposes: merged, moved until they cancel, and absorbed by their neighbours."""

from fir.ops import Operand, Placed, Value, op
from fir.rewriting import Match, P, attribute, rule, value
from rewrites.common import regions
from rewrites.common.layouts import Perm, compose, inverse, is_identity, may_restate, perm_of
from rewrites.common.reshaping import RESHAPING, reshaped

x, inner = value("x"), value("inner")
p, q = attribute("p"), attribute("q")
_NEARBY = 8


@rule(P.Transpose(x, p))
def remove_identity_transpose(m: Match) -> Value | None:
    """Transpose(x) is x if it only swaps axes of size 1 with each other, or none at all."""
    perm = perm_of(m.root)
    if perm is None:
        return None
    shape = m[x].shape
    stays = (axis == place or (shape and shape[axis] == shape[place] == 1) for place, axis in enumerate(perm))
    return m[x] if all(stays) else None


@rule(P.Transpose(P.Transpose(x, p).named(inner), q))
def merge_transposes(m: Match) -> Value | None:
    """Transpose(Transpose(x, p), q) is Transpose(x, p[q])."""
    first, then = perm_of(m[inner]), perm_of(m.root)
    if first is None or then is None:
        return m[x] if m[p] is m[q] is None else None
    return m[x] if is_identity(perm := compose(first, then)) else op.Transpose(m[x], perm)


@rule(P.Transpose(x, p), stage=2)
def cancel_transposes(m: Match) -> dict[Value, Operand] | None:
    """f(Transpose(x)) is Transpose(f(x)), for a whole region of such f, if that leaves fewer Transposes."""
    return _move_neighbours(m, exact=True)


@rule(P.Transpose(x, p), stage=2, exact=False, before=["cancel_transposes"])
def cancel_transposes_across_sums(m: Match) -> dict[Value, Operand] | None:
    """The same for regions with reductions, Softmax or interpolation, where the layout decides the rounding."""
    return _move_neighbours(m, exact=False)


def _move_neighbours(m: Match, *, exact: bool) -> dict[Value, Operand] | None:
    for starts, wanted in m.shared(_directions, m.root):
        members, meets_sums = m.shared(regions.grow, m.root, starts, wanted, True)
        if meets_sums and not exact:
            members = regions.grow(m.root, starts, wanted, False).members
        if exact or not all(member.change.exact for member in members):
            if move := regions.best_move(members):
                return move
        elif 0 < len(members) <= _NEARBY and regions.Region(members).gain() > 0:
            break  # the exact rule takes this one, and looking the other way each time would be quadratic
    return None


def _directions(transpose: Placed) -> list[tuple[tuple[Placed, ...], Perm]]:
    """Where a region may start, below and above the Transpose, and by what its operands are to be transposed."""
    perm, source = perm_of(transpose), transpose.operand(0)
    if perm is None or source is None:
        return []
    below = [(transpose.consumers, inverse(perm))] if regions.may_sink(transpose) else []
    return [*below, ((regions.first_output(source),), perm)] if may_restate(source.op) else below


def _keeps_order(transpose: Value) -> bool:
    """Whether only axes of size 1 move, so that the elements stay in their order."""
    perm, shape = perm_of(transpose), transpose.shape
    if perm is None or shape is None:
        return False
    moved = [axis for axis, size in zip(perm, shape, strict=True) if size != 1]
    return moved == sorted(moved)


@rule(RESHAPING(P.Transpose(x, p).named(inner), ...), stage=2)
def skip_transpose_before_reshape(m: Match) -> Value | None:
    """Reshape(Transpose(x)) is Reshape(x) if the Transpose moves only axes of size 1."""
    return reshaped(m[x], m.root.shape) if _keeps_order(m[inner]) else None


@rule(P.Transpose(RESHAPING(x, ...), p), stage=2)
def transpose_into_reshape(m: Match) -> Value | None:
    """Transpose(Reshape(x)) is one Reshape if the Transpose moves only axes of size 1."""
    return reshaped(m[x], m.root.shape) if _keeps_order(m.root) else None
