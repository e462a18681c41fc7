"""The one form that TensorFlow's loops and conditionals arrive at, whether they came as frames or as functions."""

from collections.abc import Callable, Mapping, Sequence

from fir.ir import UNKNOWN, Draft, DType, OutPort
from fir.ops import Body, Placed, Value, constant, op, parameter, place
from fir.ops.control import KEEPS_RANK
from fir.ops.values import Expression
from rewrites.control.copying import named

MERGE, SWITCH = "tf::Merge", "tf::Switch"  # TensorFlow 1 makes both its loops and its conditionals of these

State = Sequence[Value]


def while_loop(
    initial: State, condition: Callable[[State], Value], step: Callable[[State], State], name: str
) -> list[Value]:
    """The final state of `while condition(state): state = step(state)`. What no step changes is not carried."""
    trial = [_carried() for _ in initial]
    moving = [slot for slot, after in enumerate(step(trial)) if _past_identities(after) != trial[slot]]
    before = [trial[slot] if slot in moving else first for slot, first in enumerate(initial)]
    stepped = step(before)
    after = [stepped[slot] if slot in moving else first for slot, first in enumerate(initial)]
    counters = parameter("iteration", DType.INT64, ()), parameter("running", DType.BOOL, ())
    body = Body([*counters, *(before[slot] for slot in moving)], [condition(after), *(after[slot] for slot in moving)])
    loop = op.Loop(None, condition(initial), *(initial[slot] for slot in moving), body=body, outputs=len(moving) or 1)
    finals = dict(zip(moving, named(loop, name).outputs, strict=False))
    return [finals.get(slot, first) for slot, first in enumerate(initial)]


def either_branch(condition: Value, if_true: State, if_false: State, name: str) -> State:
    """The results of one of two branches. Only that one's expressions are computed."""
    bodies = {"then_branch": Body([], if_true), "else_branch": Body([], if_false)}
    return named(op.If(condition, bodies, outputs=len(if_true)), name).outputs


def numbered_branch(index: Value, branches: Sequence[State], name: str) -> State:
    """The results of the branch with this index, or of the last one if there is none."""
    results = branches[-1]
    for number in reversed(range(len(branches) - 1)):
        results = either_branch(op.Equal(index, constant(number, DType.INT32)), branches[number], results, name)
    return results


def put_in(draft: Draft, changes: Mapping[Placed, Value]) -> dict[OutPort, Placed]:
    """Has new values take over the uses and names of old ones, and tells where they are."""
    first = draft.next_key
    ports = dict(zip((old.port for old in changes), place(draft, list(changes.values())), strict=True))
    for old, new in ports.items():
        if new.node >= first:
            draft.inherit(new.node, {new.index: old})
        draft.replace(old, new)
    return {old: Placed(draft, new) for old, new in ports.items()}


def _past_identities(value: Value) -> Value:
    while value.op in ("tf::Identity", "tf::IdentityN") and (source := value.operand(value.index)):
        value = source
    return value


def _carried() -> Value:
    value = parameter("", UNKNOWN)
    assert isinstance(value, Expression)
    value.operation.notes = value.operation.notes.set(**{KEEPS_RANK: True})
    return value
