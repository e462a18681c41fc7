"""TensorFlow 1 loops: a cycle through Enter, Merge, Switch, LoopCond, NextIteration and Exit becomes a Loop.

A frame is whatever lies downstream of its Enters, up to its Exits. Its back edges become the Loop's state.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fir.formats.tensorflow import CONTROL
from fir.ir import OUTPUT, Draft, Graph, GraphError, ModelError, OutPort
from fir.ops import Placed, Value, op
from rewrites.control.copying import copied, describe
from rewrites.tensorflow.structured import MERGE, SWITCH, State, put_in, while_loop

ENTER, EXIT, CONDITION, NEXT = "tf::Enter", "tf::Exit", "tf::LoopCond", "tf::NextIteration"


class Variable(NamedTuple):
    """One back edge."""

    enter: Value
    merge: Value
    following: Value


def without_frames(graph: Graph) -> Graph:
    draft = graph.draft()
    waiting: dict[str, list[int]] = {}
    for key, node in graph.operations():
        if node.op == ENTER:
            waiting.setdefault(node.attrs.get("frame_name", ""), []).append(key)
    nest: list[str] = []  # each frame here lies within the one before it
    while waiting:
        nest = nest or [next(iter(waiting))]
        frame = Frame(draft, nest[-1], [key for key in waiting[nest[-1]] if key in draft.nodes])
        if frame.inner is None:
            frame.convert()
            del waiting[nest.pop()]
        elif frame.inner in nest:
            raise frame.malformed(f"it is entered again from within, as {frame.inner!r}")
        else:
            nest.append(frame.inner)
    graph = draft.commit()
    if stray := [node for _, node in graph.operations() if node.op in (EXIT, CONDITION, NEXT)]:
        raise ModelError(f"a while loop is malformed: {stray[0].describe()} lies in no frame that an Enter opens")
    return graph


def _data_operands(node: Value) -> Sequence[Value | None]:
    return node.operands[: len(node.operands) - node.attrs.get(CONTROL, 0)]


class Frame:
    """The nodes of one loop. If `inner` names a frame that lies within it, that one must be converted first."""

    def __init__(self, draft: Draft, name: str, enters: Sequence[int]) -> None:
        self.draft, self.name = draft, name
        self.members = dict.fromkeys(enters)
        self.inner: str | None = None
        stack = list(enters)
        while stack and self.inner is None:
            for key in sorted({key for key, _ in draft.consumers[stack.pop()]}):
                node = draft.nodes[key]
                if node.op == ENTER:
                    self.inner = node.attrs.get("frame_name", "")
                elif key not in self.members:
                    self.members[key] = None
                    if node.op != EXIT:
                        stack.append(key)

    def malformed(self, reason: str) -> ModelError:
        return ModelError(f"the while loop {self.name!r} is malformed: {reason}")

    def convert(self) -> None:
        if escaping := self._all(OUTPUT):
            raise self.malformed(f"the output {escaping[0].node.name!r} is read from inside it, not from an Exit")
        if len(conditions := self._all(CONDITION)) != 1:
            raise self.malformed(f"it has {len(conditions)} LoopCond nodes, not one")
        variables = self._variables()
        slots = {variable.merge: slot for slot, variable in enumerate(variables)}
        switches = {each: self._slot(each, slots) for each in self._all(SWITCH) if each.operand(1) == conditions[0]}
        exits = {each: self._exit_slot(each, switches) for each in self._all(EXIT)}

        def computed(values: Sequence[Value], state: State, *, in_body: bool) -> list[Value]:
            def stand_in(value: Value) -> Value | None:
                if not isinstance(value, Placed) or value.port.node not in self.members:
                    return value
                if value in slots:
                    return state[slots[value]]
                if value.op == SWITCH and (switch := value.outputs[0]) in switches:
                    if not in_body:
                        raise self.malformed(f"its condition depends on {describe(value)}, which depends on it")
                    return state[switches[switch]]
                if value.op == ENTER and not value.attrs.get("is_constant"):
                    raise self.malformed(f"{describe(value)} is not constant, but has no back edge")
                return self._operand(value) if value.op in (ENTER, CONDITION) else None

            try:
                return copied(values, stand_in, self.draft.header)
            except GraphError as error:
                raise self.malformed(str(error)) from None

        finals = while_loop(
            [self._entering(variable.enter) for variable in variables],
            lambda state: computed(conditions, state, in_body=False)[0],
            lambda state: computed([variable.following for variable in variables], state, in_body=True),
            self.name.removesuffix("/while_context"),
        )
        put_in(self.draft, {each: finals[slot] for each, slot in exits.items()})
        self.draft.erase(self.members)

    def _all(self, kind: str) -> list[Placed]:
        return [Placed(self.draft, OutPort(key)) for key in sorted(self.members) if self.draft.nodes[key].op == kind]

    def _operand(self, value: Value) -> Value:
        if (operand := value.operand(0)) is None:
            raise self.malformed(f"{describe(value)} has no input")
        return operand

    def _variables(self) -> list[Variable]:
        found = []
        for merge in self._all(MERGE):
            data = _data_operands(merge)
            sources = {each.op: each for each in data if each}
            if ENTER in sources or NEXT in sources:
                if len(data) != 2 or sources.keys() != {ENTER, NEXT}:
                    raise self.malformed(f"{describe(merge)} does not join one Enter and one NextIteration")
                found.append(Variable(sources[ENTER], merge, self._operand(sources[NEXT])))
        return found

    def _slot(self, switch: Value, slots: dict[Value, int]) -> int:
        if (data := self._operand(switch)) not in slots:
            raise self.malformed(f"{describe(switch)} switches {describe(data)}, which is no variable of the loop")
        if any(reader.op != EXIT and switch in _data_operands(reader) for reader in switch.consumers):
            raise self.malformed(f"the false output of {describe(switch)} is read by something other than an Exit")
        return slots[data]

    def _exit_slot(self, exit_: Value, switches: dict[Placed, int]) -> int:
        if not isinstance(source := self._operand(exit_), Placed) or source not in switches:
            raise self.malformed(
                f"{describe(exit_)} does not read the false output of a Switch on the loop's condition"
            )
        return switches[source]

    def _entering(self, enter: Value) -> Value:
        """The control inputs stay: they may be all that ties the loop to the branch or the frame that it lies in."""
        count = enter.attrs.get(CONTROL)
        return op("tf::Identity")(*enter.operands, **{CONTROL: count}) if count else self._operand(enter)
