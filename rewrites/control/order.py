"""The order in which a loop sees its data: which axis comes first, and whether it is reversed."""

from typing import NamedTuple

from fir.ops import Value, op
from rewrites.common.cuts import BEFORE_START, only_cut
from rewrites.common.layouts import Perm, inverse, perm_of


def to_front(data: Value, axis: int) -> Value:
    return op.Transpose(data, _leading_with(axis, data)) if axis else data


def from_front(data: Value, axis: int) -> Value:
    return op.Transpose(data, inverse(_leading_with(axis, data))) if axis else data


def _leading_with(axis: int, data: Value) -> Perm:
    return (axis, *(each for each in range(data.rank or 0) if each != axis))


class Reversal(NamedTuple):
    """Of a whole axis, or for each item of a batch up to its length."""

    axis: int
    lengths: Value | None = None  # with these it is a ReverseSequence, whose batch is the other of the first two axes

    def of(self, data: Value) -> Value:
        if self.lengths is None:
            return op.Slice(data, [-1], [BEFORE_START], [self.axis], [-1])
        return op.ReverseSequence(data, self.lengths, time_axis=self.axis, batch_axis=1 - self.axis)


def reversal_of(value: Value) -> Reversal | None:
    """What a node does to its first operand, if it only reverses one axis."""
    if value.op == "ReverseSequence":
        return Reversal(value.attrs["time_axis"], value.operand(1))
    if (cut := only_cut(value)) is None or cut.step != -1:
        return None
    whole = (cut.start, cut.end) == (-1, BEFORE_START) or cut.taken == (cut.size - 1, cut.size)
    return Reversal(cut.axis) if whole else None


def unreversed(value: Value) -> tuple[Value, Reversal] | None:
    """A value as the reversal of another, looking through a Transpose."""
    perm = perm_of(value) if value.op == "Transpose" else None
    inner = value.operand(0) if perm else value
    if inner is None or (reversal := reversal_of(inner)) is None or (data := inner.operand(0)) is None:
        return None
    if perm is None:
        return data, reversal
    if reversal.axis not in perm or (reversal.lengths and max(perm[:2]) > 1):
        return None
    return op.Transpose(data, perm), reversal._replace(axis=perm.index(reversal.axis))
