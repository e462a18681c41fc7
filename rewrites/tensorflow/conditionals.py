"""TensorFlow 1 conditionals: Switch and Merge become If.

A Switch gives a value to one of its outputs and leaves the others dead. Whatever reads a dead value, even by a control
edge, is dead too, up to a Merge. So each value has a guard: the branches that must be taken for it to be alive.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from fir.formats.tensorflow import CONTROL
from fir.ir import DType, Graph, ModelError, Node, OutPort, everywhere
from fir.ops import Placed, Value, constant
from rewrites.control.copying import copied
from rewrites.tensorflow.structured import MERGE, SWITCH, either_branch, numbered_branch, put_in

SWITCH_N = "tf::_SwitchN"

Guard: TypeAlias = frozenset[tuple[OutPort, int]]  # each a predicate, and which output of its Switches
_ALWAYS: Guard = frozenset()


class Choice(NamedTuple):
    """What a Merge chooses by, and for each branch of that the slot of the input that is alive."""

    predicate: OutPort
    slots: Mapping[int, int]


def without_switches(graph: Graph) -> Graph:
    """Converts the outermost conditionals, and then those that this has moved into branches."""
    while any(op in graph.op_counts for op in (MERGE, SWITCH, SWITCH_N)):
        graph = everywhere(graph, lambda each: Conditionals(each).converted())
    return graph


class Conditionals:
    """The guards of one graph's values."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.draft = graph, graph.draft()
        self.guards: dict[OutPort, Guard] = {}
        self.predicates: dict[int, OutPort] = {}  # of each Switch
        self.deciders: dict[OutPort, tuple[str, int]] = {}  # for each predicate, a kind of Switch and its width
        self.outermost: dict[OutPort, dict[int, Choice]] = {}  # the Merges of each predicate
        self.settled: dict[int, int] = {}  # the Merges of which only one input can be alive, and its slot
        self.replaced: dict[OutPort, Placed] = {}  # a predicate may itself be a Merge
        for key, node in graph.operations():
            guard = self._merged(key, node) if node.op == MERGE else self._inherited(node)
            if node.op in (SWITCH, SWITCH_N):
                predicate = self.predicates[key] = self._predicate(node)
                self.deciders[predicate] = node.op, node.attrs.get("num_outs", 2)
                self.guards.update((OutPort(key, i), guard | {(predicate, i)}) for i in range(len(node.facts)))
            elif guard:
                self.guards.update((OutPort(key, index), guard) for index in range(len(node.facts)))

    def converted(self) -> Graph:
        draft = self.draft
        if self.settled:
            for key, slot in self.settled.items():
                put_in(draft, dict(zip(self._outputs(key), self._merging(key, slot), strict=False)))
                draft.prune(key)
            return draft.commit()
        for merges in self.outermost.values():
            while merges := {key: choice for key, choice in merges.items() if key in draft.nodes}:
                # One predicate may decide several conditionals, of which one reads another's results.
                later = set(draft.downstream(reader for key in merges for reader, _ in draft.consumers[key]))
                self._convert({key: choice for key, choice in merges.items() if key not in later})
        if not self.outermost:  # with no Merge after it, a Switch's value is right whenever there is one at all
            for key in self.predicates:
                put_in(draft, dict.fromkeys(self._outputs(key), self._value(draft.nodes[key].inputs[0])))
            draft.erase([*self.predicates])
        return draft.commit()

    def _guard(self, port: OutPort | None) -> Guard:
        return self.guards.get(port, _ALWAYS) if port else _ALWAYS

    def _inherited(self, node: Node) -> Guard:
        """A control edge comes from a node, not from an output, so from a Switch it says nothing of the branch."""
        guards = [self._guard(port) for port in node.inputs]
        for slot in range(-node.attrs.get(CONTROL, 0), 0):
            if (port := node.inputs[slot]) and port.node in self.predicates:
                guards[slot] = self._inherited(self.graph.nodes[port.node])
        return _ALWAYS.union(*guards)

    def _predicate(self, switch: Node) -> OutPort:
        if (port := switch.operand(1)) is None or switch.operand(0) is None:
            raise ModelError(f"{switch.describe()} needs a value and a predicate")
        while (node := self.graph.nodes[port.node]).op == "tf::Identity" and (source := node.operand(0)):
            if self._guard(source) != self._guard(port):
                break
            port = source
        return port

    def _merged(self, key: int, node: Node) -> Guard:
        guards = [self._guard(port) for port in node.inputs[: len(node.inputs) - node.attrs.get(CONTROL, 0)]]
        alive = {slot: guard for slot, guard in enumerate(guards) if len(dict(guard)) == len(guard)}
        if len(alive) <= 1 and guards:
            self.settled[key] = slot = next(iter(alive), 0)
            return guards[slot]
        common = frozenset.intersection(*alive.values()) if alive else _ALWAYS
        for predicate, _ in sorted(next(iter(alive.values()), _ALWAYS) - common):
            slots = {dict(guard).get(predicate, -1): slot for slot, guard in alive.items()}
            if len(slots) == len(alive) and -1 not in slots:
                if not common:
                    self.outermost.setdefault(predicate, {})[key] = Choice(predicate, slots)
                return common
        raise ModelError(f"{node.describe()} is malformed: its inputs are not the branches of one Switch's predicate")

    def _convert(self, merges: Mapping[int, Choice]) -> None:
        draft = self.draft
        first, (predicate, _) = next(iter(merges.items()))
        kind, width = self.deciders[predicate]
        used = [(key, each) for key in merges for each in self._outputs(key) if each.uses]
        branches = []
        for branch in range(width):
            # Where no input is alive, nothing may use the value, so any will do.
            slots = {key: choice.slots.get(branch, min(choice.slots.values())) for key, choice in merges.items()}
            branches.append(self._branch([self._merging(key, slots[key])[each.index] for key, each in used], predicate))
        decider, name = self.replaced.get(predicate) or self._value(predicate), draft.nodes[first].name
        if used and kind == SWITCH:
            results = either_branch(decider, branches[1], branches[0], name)
        else:
            results = numbered_branch(decider, branches, name) if used else []
        self.replaced |= put_in(draft, dict(zip((each for _, each in used), results, strict=True)))
        for key in merges:
            draft.prune(key)

    def _branch(self, results: Sequence[Value], predicate: OutPort) -> list[Value]:
        def stand_in(value: Value) -> Value | None:
            if not isinstance(value, Placed) or predicate not in dict(self._guard(value.port)):
                return value
            return value.operand(0) if self.predicates.get(value.port.node) == predicate else None

        return copied(results, stand_in, self.draft.header)

    def _merging(self, key: int, slot: int) -> tuple[Value, Value]:
        """A Merge's two outputs when this input is the one alive."""
        return self._value(self.draft.nodes[key].inputs[slot]), constant(slot, DType.INT32)

    def _outputs(self, key: int) -> Sequence[Placed]:
        return Placed(self.draft, OutPort(key)).outputs

    def _value(self, port: OutPort | None) -> Placed:
        assert port is not None
        return Placed(self.draft, port)
