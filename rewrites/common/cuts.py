"""A Slice as what it takes from each axis, and back."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from fir.ir import Dim, dims
from fir.ops import Value, op
from fir.ops.indexing import slice_range

END, BEFORE_START = 2**63 - 1, -(2**63)
_ANY_SIZE = dims.symbol("?any", scope=0)


class Cut(NamedTuple):
    """`start:end:step` along an axis of some size."""

    axis: int
    size: Dim
    start: Dim
    end: Dim
    step: int = 1

    @property
    def taken(self) -> tuple[Dim, Dim] | None:
        """The first index and the number of elements, if they can be told."""
        return slice_range(self.size, self.start, self.end, self.step)

    @property
    def span(self) -> range | None:
        """The indices, if they are the same on every run."""
        first, count = self.taken or (None, None)
        static = isinstance(first, int) and isinstance(count, int)
        return range(first, first + count * self.step, self.step) if static else None  # type: ignore[arg-type, operator]

    @property
    def keeps_all(self) -> bool:
        """Whether it provably keeps every element, in order."""
        taken = self.taken
        return taken is not None and taken[1] == self.size and (self.step == 1 or dims.high(self.size) <= 1)

    @property
    def is_constant(self) -> bool:
        return isinstance(self.start, int) and isinstance(self.end, int)

    def simplified(self) -> "Cut":
        """The same cut with bounds that are numbers where possible, and lie within an axis of known size."""
        if isinstance(self.size, int) and (span := self.span) is not None:
            return cut_of(self.axis, self.size, span)
        if self.step < 0:
            return self
        return self._replace(start=_as_number(self.start, self.size), end=_as_number(self.end, self.size))


def cut_of(axis: int, size: Dim, span: range) -> Cut:
    """The one cut that takes these indices, which lie within the axis."""
    if len(span) <= 1:
        return Cut(axis, size, span[0], span[0] + 1) if span else Cut(axis, size, 0, 0)
    end = span[-1] + (1 if span.step > 0 else -1)
    return Cut(axis, size, span[0], BEFORE_START if end < 0 else end, span.step)


def progression(indices: Sequence[int]) -> range | None:
    """The indices as a range, if there are any and they are evenly spaced."""
    step = indices[1] - indices[0] if len(indices) > 1 else 1
    if not indices or not step or any(b - a != step for a, b in pairwise(indices)):
        return None
    return range(indices[0], indices[-1] + step, step)


def cuts_of(value: Value) -> list[Cut] | None:
    """The cuts of a Slice, if its axes and steps are constant. Axes count from the front where the rank is known."""
    data, starts, ends, axes, steps = (*value.operands, None, None)[:5]
    assert data and starts and ends
    begins, stops, shape = starts.sizes, ends.sizes, data.shape
    if begins is None or stops is None:
        return None
    along, strides = axes.ints if axes else range(len(begins)), steps.ints if steps else (1,) * len(begins)
    if along is None or strides is None or 0 in strides or not len(along) == len(strides) == len(begins) == len(stops):
        return None
    return [
        Cut(axis % len(shape) if shape else axis, shape[axis] if shape else _ANY_SIZE, start, end, step)
        for axis, start, end, step in zip(along, begins, stops, strides, strict=True)
    ]


def only_cut(value: Value) -> Cut | None:
    """The cut of a Slice of known rank that cuts one axis."""
    cuts = cuts_of(value) if value.op == "Slice" and value.rank else None
    return cuts[0] if cuts and len(cuts) == 1 else None


def sliced(data: Value, cuts: Iterable[Cut]) -> Value:
    """The Slice that makes these constant cuts, or `data` itself if there are none."""
    if not (ordered := sorted(cuts, key=lambda cut: cut.axis)):
        return data
    axes, _, starts, ends, steps = zip(*ordered, strict=True)
    return op.Slice(data, starts, ends, axes, steps)


def _as_number(bound: Dim, size: Dim) -> Dim:
    """A bound of a forward cut as a number, if one means the same for every size."""
    if dims.is_data(bound):
        return bound
    if dims.less_equal(size, bound):
        return END
    from_the_end = bound - size
    return from_the_end if isinstance(from_the_end, int) and dims.less_equal(0, bound) else bound
