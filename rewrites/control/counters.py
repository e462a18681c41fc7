"""Integers that change by a fixed amount at each step of a loop, and the conditions and reads that are made of them."""

from collections.abc import Iterator
from typing import NamedTuple

from fir.ir import Dim, DType, dims
from fir.ops import Value
from rewrites.control.repeats import Repeat, Rows, number_in

_REGROUPING = frozenset({"Identity", "Reshape", "Squeeze", "Unsqueeze"})
_NEVER_FAILING = frozenset({"Shape", "Size", "Cast", "Identity"})
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Neg", "Min", "Max"})
_COUNTING_TYPES = (DType.INT32, DType.INT64)
_FAR_FROM_WRAPPING = 1 << 30
_DEEPEST = 8


class Counter(NamedTuple):
    """`start + step * k` at step `k`, before any wrapping."""

    start: Dim
    step: int


class Comparison(NamedTuple):
    """`small < large`, or `small <= large` if it is not strict."""

    small: Value
    large: Value
    strict: bool

    def negated(self) -> "Comparison":
        return Comparison(self.large, self.small, not self.strict)


def counter_of(loop: Repeat, value: Value, depth: int = _DEEPEST) -> Counter | None:
    """How a one-element integer of the body changes from step to step, if it does so evenly."""
    if value.dtype not in _COUNTING_TYPES or value.fact.size != 1 or not depth:
        return None
    if loop.root.op == "Loop" and value == loop.iteration:
        return Counter(0, 1)
    for state in loop.states:
        if value == state.before:
            start, step = number_in(state.initial), _increment(state.after, value)
            return None if start is None or step is None else Counter(start, step)
    if is_invariant(loop, value):
        start = number_in(loop.at_first_step([value])[0])
        return None if start is None else Counter(start, 0)
    if value.op not in (*_REGROUPING, "Cast", "Add", "Sub", "Neg"):
        return None
    count = 2 if value.op in ("Add", "Sub") else 1
    parts = [part for each in value.operands[:count] if each and (part := counter_of(loop, each, depth - 1))]
    if len(parts) < count or (value.op == "Cast" and _may_wrap_soon(parts[0])):
        return None
    if value.op in ("Sub", "Neg"):
        parts[-1] = Counter(-parts[-1].start, -parts[-1].step)
    return Counter(sum(part.start for part in parts), sum(part.step for part in parts))


def _increment(after: Value, before: Value) -> int | None:
    if after.op not in ("Add", "Sub"):
        return None
    left, right = after.operands[:: -1 if after.op == "Add" and after.operand(1) == before else 1]
    step = number_in(right)
    return None if left != before or not isinstance(step, int) else step if after.op == "Add" else -step


def _may_wrap_soon(counter: Counter) -> bool:
    start = counter.start
    return abs(counter.step) > 1 or (abs(start) > _FAR_FROM_WRAPPING if isinstance(start, int) else dims.is_data(start))


def is_invariant(loop: Repeat, value: Value, depth: int = _DEEPEST) -> bool:
    """Whether a value is the same at every step, and can be computed before the loop without a risk of failing."""
    if value in loop.captured or value.op == "Constant":
        return True
    operands = [each for each in value.operands if each]
    if value.op in _ARITHMETIC:
        safe = all(each.fact.size == 1 for each in operands)
    elif value.op in (*_REGROUPING, "Gather", "Slice"):
        safe = operands[0].fact.size is not None and all(each.tensor for each in operands[1:])
    else:
        safe = value.op in _NEVER_FAILING
    return safe and depth > 0 and all(is_invariant(loop, each, depth - 1) for each in operands)


def conjuncts(condition: Value) -> list[Value]:
    """The distinct conditions of which this is the And."""
    found: dict[Value, None] = {}
    stack = [condition]
    while stack:
        if (each := stack.pop()) not in found:
            found[each] = None
            if _is_conjunction(each):
                stack += filter(None, reversed(each.operands))
    return [each for each in found if not _is_conjunction(each)]


def _is_conjunction(condition: Value) -> bool:
    return condition.op in ("And", "Identity")


def comparison_of(condition: Value) -> Comparison | None:
    """The order of two integers that a condition tests."""
    negated = condition.op == "Not"
    test = condition.operand(0) if negated else condition
    if test is None or test.op not in ("Less", "LessOrEqual", "Greater", "GreaterOrEqual"):
        return None
    small, large = test.operands[:: 1 if test.op.startswith("Less") else -1]
    if not small or not large or small.dtype not in _COUNTING_TYPES:
        return None
    found = Comparison(small, large, not test.op.endswith("Equal"))
    return found.negated() if negated else found


class Read(NamedTuple):
    """A row that each step takes from a captured tensor, at an index that counts."""

    whole: Value
    row: Value
    axis: int
    size: Dim
    counter: Counter

    @property
    def rows(self) -> Rows | None:
        """The read as a sliced input, if it starts at one end of the axis and skips nothing."""
        backwards = self.counter in (Counter(self.size - 1, -1), Counter(-1, -1))
        return Rows(self.whole, self.row, self.axis, backwards) if backwards or self.counter == (0, 1) else None


def reads_of(loop: Repeat) -> Iterator[Read]:
    """Each row that a Loop's body takes by a counter."""
    for inner, outer in loop.captured.items():
        for row in inner.consumers if outer.shape else ():
            index = row.operand(1) if row.op == "Gather" and row.operand(0) == inner else None
            if index and outer.shape and index.rank == 0 and (counter := counter_of(loop, index)) and counter.step:
                axis = row.attrs["axis"] % len(outer.shape)
                yield Read(outer, row, axis, outer.shape[axis], counter)
