"""Loop and Scan: what they need not carry or stack, how many steps they take, and the loops that take none or one."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from fir.ir import Dim, DType, dims
from fir.ops import Operand, Value, as_value, op
from fir.rewriting import Match, rule
from rewrites.common.cuts import only_cut
from rewrites.control.counters import Counter, comparison_of, conjuncts, counter_of, is_invariant
from rewrites.control.repeats import LOOP, LOOP_OR_SCAN, Repeat, State, is_true, number_in

_STATELESS_LOOPS_SINCE = 11


@rule(LOOP)
def skip_loop_without_steps(m: Match) -> dict[Value, Operand] | None:
    """A Loop that takes no step gives its initial state, and stacks nothing."""
    if not (loop := Repeat.of(m.root)):
        return None
    if number_in(loop.go) != 0 and ((limit := number_in(loop.limit)) is None or not dims.less_equal(limit, 0)):
        return None
    results: dict[Value, Operand] = {state.final: state.initial for state in loop.states if state.final}
    for stack in (each for each in loop.stacks if each.whole.uses):
        if (shape := stack.row.fact.static_shape) is None or not stack.row.dtype:
            return m.miss("the shape of what it stacks is not known")
        results[stack.whole] = np.empty((0, *shape), stack.row.dtype.numpy)
    return results


@rule(LOOP)
def inline_loop_of_one_step(m: Match) -> list[Value] | None:
    """A Loop that takes exactly one step is its body."""
    if not (loop := Repeat.of(m.root)) or not (loop.go is None or is_true(loop.go)) or loop.iteration.rank is None:
        return None
    limit = number_in(loop.limit)
    starts = loop.limit is None or (limit is not None and dims.less(0, limit))
    if limit != 1 and not (starts and loop.go and number_in(loop.again) == 0):
        return None
    count = len(loop.states)
    results = loop.at_first_step([*(state.after for state in loop.states), *(each.row for each in loop.stacks)])
    return [*results[:count], *(op.Unsqueeze(row, [0]) for row in results[count:])]


@rule(LOOP_OR_SCAN)
def hoist_invariant_state(m: Match) -> dict[Value, Value] | None:
    """State that each step hands on unchanged, or sets to its initial value, is that initial value."""
    if not (loop := Repeat.of(m.root)):
        return None
    fixed = [
        state
        for state in loop.states
        if state.after == state.before
        or loop.captured.get(state.after) == state.initial
        or (state.after.tensor is not None and state.after.tensor == state.initial.tensor)
    ]
    fixed = [state for state in fixed if not loop.slices or state.initial.tensor]  # see `iterators._handed_on`
    if not fixed:
        return None
    results = {state.final: state.initial for state in fixed if state.final}
    rest = loop._replace(states=[state for state in loop.states if state not in fixed])
    if not rest.states and not rest.stacks:
        return results
    return results | rest.rebuilt({state.before: state.initial for state in fixed}) if _can_be_spelled(rest) else None


def _can_be_spelled(loop: Repeat) -> bool:
    return bool(loop.states or loop.slices) or loop.root.header.opset >= _STATELESS_LOOPS_SINCE


@rule(LOOP_OR_SCAN)
def drop_dead_loop_values(m: Match) -> dict[Value, Value] | None:
    """State, sliced inputs and stacked outputs go if no used output depends on them."""
    if not (loop := Repeat.of(m.root)):
        return None
    stacks = [each for each in loop.stacks if each.whole.uses]
    wanted = [loop.again, *(each.row for each in stacks), *(s.before for s in loop.states if s.final and s.final.uses)]
    following = {state.before: state.after for state in loop.states}
    live: set[Value] = set()
    while wanted:
        if (each := wanted.pop()) and each not in live:
            live.add(each)
            wanted += (*each.operands, following.get(each))
    states = [state for state in loop.states if state.before in live]
    slices = [each for each in loop.slices if each.row in live] or loop.slices[:1]  # one must tell the length
    if (len(states), len(slices), len(stacks)) == (len(loop.states), len(loop.slices), len(loop.stacks)):
        return None
    rest = loop._replace(states=states, slices=slices, stacks=stacks)
    return rest.rebuilt() if (states or stacks) and _can_be_spelled(rest) else None


class _Bound(NamedTuple):
    """How many steps a condition allows, as a tensor and as a number."""

    steps: Value
    number: Dim


@rule(LOOP)
def count_trips(m: Match) -> dict[Value, Value] | None:
    """A Loop that runs while a counter has not reached a bound is a Loop with a trip count."""
    if not (loop := Repeat.of(m.root)) or not loop.go or not loop.again:
        return None
    entries, tests = conjuncts(loop.go), conjuncts(loop.again)
    bounds = {test: bound for test in tests if (bound := _bound_of(loop, test, entries))}
    if not bounds:
        return None
    go = _all_of([each for each in entries if _slack(each) not in [b.number for b in bounds.values()]], loop.go)
    again = _all_of([each for each in tests if each not in bounds and each != loop.running], loop.again)
    if go.shape != loop.go.shape or again.shape != loop.again.shape:
        return None
    counts = [bound.steps for bound in bounds.values()]
    limit = reduce(_least, [*counts, *([_as_count(loop.limit)] if loop.limit else [])])
    if (trips := number_in(limit)) is None or not dims.less_equal(0, trips):
        limit = op.Max(limit, 0)  # some runtimes read -1 as "no limit"
    return loop._replace(limit=limit, go=go, again=again).rebuilt()


def _bound_of(loop: Repeat, test: Value, entries: list[Value]) -> _Bound | None:
    if (found := comparison_of(test)) is None:
        return None
    rising = is_invariant(loop, found.large)
    moving, fixed = (found.small, found.large) if rising else (found.large, found.small)
    counter, end, step = counter_of(loop, moving), counter_of(loop, fixed), 1 if rising else -1
    if not counter or not end or counter.step != step or not is_invariant(loop, fixed):
        return None
    start = counter.start - step  # the test that ends a step speaks of the next one
    count = step * (end.start - start) + (not found.strict)
    largest = 2 ** (moving.dtype.bits - 1) - 1
    # `i <= n` never fails if n is the largest number; and neither the start nor the count may have wrapped.
    if (not found.strict and not _lies_within(end.start, largest - 1)) or not _lies_within(count, 2**63, exactly=True):
        return None
    if not dims.atom_of(start) and not _lies_within(start, largest):
        return None
    if count not in map(_slack, entries) and not dims.less(0, count):
        return None  # the first step may be taken whatever the bound
    if isinstance(count, int):
        return _Bound(as_value(count), count)
    first, last = loop.at_first_step([moving, fixed])
    first = next((state.initial for state in loop.states if state.after == moving), first - step)
    low, high = (first, last) if rising else (last, first)
    span = _as_count(high) if number_in(low) == 0 else _as_count(high) - _as_count(low)
    return _Bound(span if found.strict else span + 1, count) if dims.high(count) < 2**63 else None


def _lies_within(number: Dim, largest: int, *, exactly: bool = False) -> bool:
    """Arithmetic on the sizes of tensors is taken not to overflow, unless `exactly`."""
    is_size = not (exactly or isinstance(number, int) or dims.is_data(number))
    return is_size or -largest <= dims.low(number) <= dims.high(number) <= largest


def _slack(test: Value) -> Dim | None:
    """A number that is positive exactly if the test holds."""
    found = comparison_of(test)
    small, large = (number_in(found.small), number_in(found.large)) if found else (None, None)
    return None if not found or small is None or large is None else large - small + (not found.strict)


def _as_count(number: Value) -> Value:
    number = op.Squeeze(number) if number.rank else number
    return number if number.dtype is DType.INT64 else op.Cast(number, DType.INT64)


def _least(a: Value, b: Value) -> Value:
    x, y = number_in(a), number_in(b)
    if x is None or y is None:
        return op.Min(a, b)
    return a if dims.less_equal(x, y) else b if dims.less_equal(y, x) else op.Min(a, b)


def _all_of(tests: list[Value], like: Value) -> Value:
    tests = [test for test in tests if not is_true(test)]
    return reduce(op.And, tests) if tests else as_value(np.ones((1,) * (like.rank or 0), bool))


@rule(LOOP)
def use_iteration_number(m: Match) -> dict[Value, Value] | None:
    """State that counts from 0 by 1, and is not used after the Loop, is the Loop's own iteration number."""
    if not (loop := Repeat.of(m.root)):
        return None
    for state in loop.states:
        alike = state.before.shape == loop.iteration.shape and (
            state.before.dtype is DType.INT64 or _only_indexes(state)
        )
        if alike and state.final and not state.final.uses and counter_of(loop, state.before) == Counter(0, 1):
            rest = loop._replace(states=[each for each in loop.states if each != state])
            return rest.rebuilt({state.before: loop.iteration}) if _can_be_spelled(rest) else None
    return None


def _only_indexes(state: State) -> bool:
    """Whether a counter's type does not matter."""
    readers = [each for each in state.before.consumers if each != state.after]
    return state.after.uses == 1 and all(each.op == "Gather" and each.operand(0) != state.before for each in readers)


@rule(LOOP_OR_SCAN)
def take_last_row_from_state(m: Match) -> dict[Value, Value] | None:
    """The last row that a loop stacks of its state is its final state."""
    if not (loop := Repeat.of(m.root)) or (trips := loop.trips) is None or not dims.less(0, trips):
        return None
    finals = {state.after: state.final for state in loop.states}
    results: dict[Value, Value] = {}
    for stack in loop.stacks:
        for reader in stack.whole.consumers if (final := finals.get(stack.row)) and not stack.backwards else ():
            if final and _takes_last(reader, stack.whole, stack.axis):
                results[reader] = final if reader.op == "Gather" else op.Unsqueeze(final, [stack.axis])
    return results or None


def _takes_last(reader: Value, whole: Value, axis: int) -> bool:
    if reader.operand(0) != whole or not whole.shape:
        return False
    last = whole.shape[axis] - 1
    if reader.op == "Gather" and (index := reader.operand(1)) and index.rank == 0:
        return bool(reader.attrs["axis"] % len(whole.shape) == axis) and number_in(index) in (-1, last)
    cut = only_cut(reader)
    return cut is not None and cut.axis == axis and cut.taken == (last, 1)
