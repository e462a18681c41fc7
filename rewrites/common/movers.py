"""Runs of Reshapes and Transposes, and how a constant that varies along one axis is carried across them."""

from collections.abc import Sequence

from fir.ir import Array, dims
from fir.ops import Value, op
from rewrites.common.affine import Affine
from rewrites.common.layouts import perm_of
from rewrites.common.operands import may_fuse

MOVERS = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten")
_LONGEST_RUN = 4


def run_ending_in(value: Value) -> tuple[Value, list[Value]]:
    """What a run of movers with one use each starts from, and the movers from first to last."""
    movers: list[Value] = []
    while value.op in MOVERS and value.uses == 1 and may_fuse(value) and len(movers) < _LONGEST_RUN:
        movers.insert(0, value)
        value = value.operand(0) or value
    return value, movers


def replayed(movers: Sequence[Value], start: Value) -> Value:
    for mover in movers:
        start = op(mover.op)(start, *mover.operands[1:], mover.attrs)
    return start


def carried(step: Affine, movers: Sequence[Value], source: Value, *, forward: bool) -> Affine | None:
    """The step as it acts on `source`, which lies at the other end of the movers."""
    terms = []
    for term in (step.scale, step.shift):
        moved = None if term is None else _carried_term(term, step.source, movers, forward)
        if term is not None and moved is None:
            return None
        terms.append(moved)
    return Affine(source, *terms)


def _carried_term(term: Array, source: Value, movers: Sequence[Value], forward: bool) -> Array | None:
    if term.ndim > (source.rank or 0):
        return None
    if term.size == 1:
        return term.reshape(())
    if term.size not in term.shape or source.shape is None:
        return None
    axis: int | None = term.shape.index(term.size) - term.ndim
    if source.shape[axis or 0] != term.size:
        return None
    for mover in movers if forward else movers[::-1]:
        axis = None if axis is None else _carried_axis(axis, mover, forward)
    return None if axis is None else term.reshape(-1, *[1] * (-axis - 1))


def _carried_axis(axis: int, mover: Value, forward: bool) -> int | None:
    """Where an axis lies on the other side of one mover, if it stays whole. Axes count from the end."""
    data = mover.operand(0)
    if data is None or data.shape is None or mover.shape is None:
        return None
    here, there = (data.shape, mover.shape) if forward else (mover.shape, data.shape)
    if mover.op == "Transpose":
        perm = perm_of(mover) or ()
        return (perm.index(axis + len(perm)) if forward else perm[axis]) - len(perm)
    stride = dims.product(here[axis:][1:])
    same = (each for each in range(-len(there), 0) if there[each] == here[axis])
    return next((each for each in same if dims.product(there[each:][1:]) == stride), None)
