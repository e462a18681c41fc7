"""A private, mutable working copy of a graph, for passes that make many edits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from fir.ir import dims
from fir.ir.errors import GraphError
from fir.ir.facts import UNKNOWN, Fact, contradicts, fill_gaps, has_gaps, meet
from fir.ir.frozen import EMPTY, Attrs
from fir.ir.node import CONSTANT, DECLARED, INPUT, OUTPUT, STRUCTURAL, InPort, Node, OutPort, new_node, new_port
from fir.ir.poly import Dim
from fir.ir.tables import ConsumerTable, NodeTable
from fir.ir.tensor import Tensor
from fir.ir.view import View

if TYPE_CHECKING:
    from fir.ir.graph import Graph

_LARGEST_LITERAL = 256  # bytes


class Draft(View):
    """Edits pile up here, and `commit` turns them into a new graph. The graph that it came from never changes.

    Facts are inferred as nodes are added. After `replace`, facts downstream stay true and may lag behind until
    `sharpen` or `commit`. After a raw edit (`connect`, `update`, `declare`) they are stale until `settle` or `commit`.
    """

    nodes: NodeTable
    consumers: ConsumerTable

    def __init__(self, graph: Graph) -> None:
        self.base = graph
        self.nodes, self.consumers = NodeTable(graph.nodes), ConsumerTable(graph.consumers)
        self.inputs, self.outputs, self.header = graph.inputs, graph.outputs, graph.header
        self.next_key, self.next_symbol, self.spare_bytes = graph.counters
        self.lagging: set[int] = set()  # nodes whose operands' facts have sharpened
        self.released: list[int] = []  # nodes that lost a consumer; whoever cares empties this
        self._stale: set[int] = set()
        self._literals: dict[Tensor, OutPort] = {}
        self._inferred: dict[object, tuple[tuple[Fact, ...], bool]] = {}
        self._body_type = type(graph)

    def add(
        self,
        op: str,
        inputs: tuple[OutPort | None, ...] = (),
        attrs: Attrs = EMPTY,
        outputs: int = 1,
        name: str = "",
        labels: tuple[str, ...] = (),
        notes: Attrs = EMPTY,
    ) -> int:
        """Adds an operation, infers its facts and returns its key."""
        attrs, facts = self._infer(op, inputs, attrs, outputs, notes.get(DECLARED))
        return self.insert(new_node((op, inputs, attrs, facts, name, labels, notes)))

    def add_constant(self, tensor: Tensor, label: str = "", notes: Attrs = EMPTY) -> OutPort:
        return new_port((self.insert(new_node((CONSTANT, (), EMPTY, (Fact.of(tensor),), "", (label,), notes))), 0))

    def literal(self, tensor: Tensor, label: str = "") -> OutPort:
        """A constant that, if it is small, is shared with every equal one made this way."""
        if tensor.nbytes > _LARGEST_LITERAL:
            return self.add_constant(tensor, label)
        port = self._literals.get(tensor)
        if port is None or port.node not in self.nodes:
            port = self._literals[tensor] = self.add_constant(tensor, label)
        return port

    def add_input(self, name: str, fact: Fact, notes: Attrs = EMPTY) -> OutPort:
        notes = Attrs(notes, declared=(fact,))
        key = self.insert(Node(INPUT, (), EMPTY, self._completed((fact,)), name, (name,), notes))
        self.inputs = _appended(self.inputs, key)
        return OutPort(key, 0)

    def add_output(self, name: str, source: OutPort, notes: Attrs = EMPTY) -> int:
        key = self.insert(Node(OUTPUT, (source,), EMPTY, (), name, (), notes))
        self.outputs = _appended(self.outputs, key)
        return key

    def insert(self, node: Node) -> int:
        """Adds a node whose facts are already right."""
        key = self.next_key
        self.next_key = key + 1
        nodes, consumers = self.nodes, self.consumers
        nodes[key] = node
        nodes.changed[key] = True
        consumers[key] = {}
        for slot, port in enumerate(node.inputs):
            if port is not None:
                consumers[port[0]][key, slot] = port[1]
        if node.op == CONSTANT or node.attrs:
            self.spare_bytes -= self.weight(node)
        return key

    def replace(self, old: OutPort, new: OutPort) -> list[int]:
        """Moves every use of a value to an equal one, and returns the consumers. Call `prune` on the old node after."""
        nodes, theirs, ours = self.nodes, self.consumers[old[0]], self.consumers[new[0]]
        moved = [use for use, index in theirs.items() if index == old[1]]
        for use in moved:
            del theirs[use]
            ours[use] = new[1]
            nodes.rewire(use[0], use[1], new)
        users = [use[0] for use in moved]
        if nodes[old[0]].facts[old[1]] != nodes[new[0]].facts[new[1]]:
            self.lagging.update(users)
        return users

    def inherit(self, key: int, olds: Mapping[int, OutPort]) -> None:
        """Gives outputs of a new node the names of the equal values that they replace, and what was known of those."""
        node = self.nodes[key]
        facts, labels = list(node.facts), [node.label(index) for index in range(len(node.facts))]
        for index, old in olds.items():
            was = self.nodes[old.node]
            facts[index] = meet(facts[index], was.facts[old.index])
            labels[index] = labels[index] or was.label(old.index)
        self.put(key, new_node((node.op, node.inputs, node.attrs, tuple(facts), node.name, tuple(labels), node.notes)))

    def prune(self, key: int) -> None:
        """Erases a node if nothing uses it, and then whatever only it used."""
        nodes, consumers, stack = self.nodes, self.consumers, [key]
        while stack:
            key = stack.pop()
            if nodes.changed.get(key, True) and not consumers[key] and nodes[key].op not in (INPUT, OUTPUT):
                stack += self._drop(key)

    def erase_unused(self, keys: Iterable[int]) -> None:
        """Takes back nodes that were just added, last first, and leaves their operands alone."""
        for key in keys:
            self._drop(key)

    def make_constant(self, key: int) -> None:
        """Turns a node whose one value is known into that constant."""
        node = self.nodes[key]
        self.restate(key, (), EMPTY)
        self.put(key, Node(CONSTANT, (), EMPTY, node.facts, "", node.labels))
        self.spare_bytes -= self.weight(self.nodes[key])

    def erase(self, keys: Iterable[int]) -> None:
        """Erases nodes, which may use each other. Any other consumer is left disconnected."""
        doomed = dict.fromkeys(keys)
        for key in doomed:
            for use in list(self.consumers[key]):
                if use[0] not in doomed:
                    self.connect(None, InPort(*use))
        for key in doomed:
            self._drop(key)
        self.inputs = tuple(key for key in self.inputs if key not in doomed)
        self.outputs = tuple(key for key in self.outputs if key not in doomed)

    def put(self, key: int, node: Node) -> None:
        """Stores a node that differs from the present one only in names, notes or sharper facts."""
        self.nodes[key] = node
        self.nodes.changed[key] = True

    def annotate(self, key: int, /, **notes: object) -> None:
        node = self.nodes[key]
        if (changed := node.notes.set(**notes)) != node.notes:
            self.put(key, node._replace(notes=changed))

    def restate(self, key: int, inputs: tuple[OutPort | None, ...], attrs: Attrs) -> None:
        """Gives a node other operands or attributes, with which it computes the same."""
        node = self.nodes[key]
        for slot, port in enumerate(node.inputs):
            if port is not None:
                del self.consumers[port.node][key, slot]
        for slot, port in enumerate(inputs):
            if port is not None:
                self.consumers[port.node][key, slot] = port.index
        self.put(key, node._replace(inputs=inputs, attrs=attrs))
        self.spare_bytes += self.weight(node) - self.weight(self.nodes[key])
        self.lagging.add(key)

    def update(self, key: int, inputs: tuple[OutPort | None, ...], attrs: Attrs) -> None:
        """A raw edit of a node's operands and attributes."""
        self.restate(key, inputs, attrs)
        self._stale.add(key)

    def connect(self, source: OutPort | None, destination: InPort) -> None:
        """A raw edit: the destination reads `source`, or nothing, instead of what it read."""
        key, slot = destination.node, destination.index
        node = self.node(key)
        if slot < 0 or node.op in (INPUT, CONSTANT) or (node.op == OUTPUT and slot):
            raise GraphError(f"{node.describe()} has no input {slot}")
        if source is not None:
            self.node(source)
        self.update(
            key,
            (*node.inputs[:slot], *[None] * (slot - len(node.inputs)), source, *node.inputs[slot + 1 :]),
            node.attrs,
        )

    def declare(self, port: OutPort, fact: Fact) -> None:
        """A raw edit: states what a value is. For an input, this is its type."""
        node = self.node(port)
        if node.op != INPUT and contradicts(fact, node.facts[port.index]):
            raise GraphError(f"{node.describe()} gives {node.facts[port.index]}, which cannot be {fact}")
        declared = list(node.notes.get(DECLARED) or [UNKNOWN] * len(node.facts))
        declared[port.index] = fact
        known = declared if node.op == INPUT else list(map(meet, declared, node.facts))
        self.put(port.node, node._replace(facts=self._completed(known), notes=node.notes.set(declared=tuple(declared))))
        self._stale.update(consumer for consumer, _ in self.consumers[port.node])

    def sharpen(self, key: int) -> bool:
        """Infers a node's facts again, keeping what was known. Its consumers lag if that told anything new."""
        self.lagging.discard(key)
        node = self.nodes[key]
        if node.op in STRUCTURAL:
            return False
        attrs, facts = self._infer(node.op, node.inputs, node.attrs, len(node.facts), node.facts)
        if facts == node.facts and attrs is node.attrs:
            return False
        self.put(key, Node(node.op, node.inputs, attrs, facts, node.name, node.labels, node.notes))
        if facts == node.facts:
            return False
        self.lagging.update([use[0] for use in self.consumers[key]])
        return True

    def settle(self, *, keep_declared: bool = False) -> None:
        """Brings all facts up to date. Shapes that were declared downstream of a raw edit are forgotten."""
        if stale := [key for key in self._stale if key in self.nodes]:
            self._infer_afresh([key for key in self.downstream(stale) if self.nodes[key].op != CONSTANT], keep_declared)
        self._stale.clear()
        if sharper := [key for key in sorted(self.lagging) if key in self.nodes and self.sharpen(key)]:
            for key in self.downstream(sharper):
                if key in self.lagging:
                    self.sharpen(key)
        self.lagging.clear()

    def invalidate(self, keys: Iterable[int]) -> None:
        """Has `settle` infer these nodes and all below them afresh."""
        self._stale.update(keys)

    def snapshot(self) -> Graph:
        """The graph as it stands, without waiting for facts to sharpen."""
        base = self.base
        self.inputs, self.outputs = tuple(self.inputs), tuple(self.outputs)
        if self.nodes.changed or (self.inputs, self.outputs, self.header) != (base.inputs, base.outputs, base.header):
            consumers = self.consumers.freeze(self.nodes.changed)
            counters = type(base.counters)(self.next_key, self.next_symbol, self.spare_bytes)
            self.base = type(base)(self.header, self.nodes.freeze(), consumers, self.inputs, self.outputs, counters)
        return self.base

    def commit(self) -> Graph:
        """The edited graph, or the very graph that this draft came from if nothing was edited."""
        self.settle()
        return self.snapshot()

    def weight(self, node: Node) -> int:
        """The bytes of constants that a node is, or holds in its bodies."""
        if node.op == CONSTANT:
            return node.facts[0].value.nbytes  # type: ignore[union-attr]
        total = 0
        for value in node.attrs.values():
            if type(value) is self._body_type:
                total += value.weight_bytes
        return total

    def _drop(self, key: int) -> list[int]:
        nodes, consumers = self.nodes, self.consumers
        node = nodes[key]
        del nodes[key]
        nodes.changed[key] = False
        operands = []
        for slot, port in enumerate(node.inputs):
            if port is not None:
                del consumers[port[0]][key, slot]
                operands.append(port[0])
        if node.op == CONSTANT or node.attrs:
            self.spare_bytes += self.weight(node)
        self.released += operands
        return operands

    def _infer_afresh(self, keys: list[int], keep_declared: bool) -> None:
        nodes = self.nodes
        keys = [key for key in keys if nodes[key].op != INPUT]
        for key in keys:  # first forget, so that a back edge carries nothing stale
            node = nodes[key] if keep_declared else self._undeclared(nodes[key])
            self.put(key, node._replace(facts=(UNKNOWN,) * len(node.facts)))
        for key in keys:
            if (node := nodes[key]).op != OUTPUT:
                attrs, facts = self._infer(node.op, node.inputs, node.attrs, len(node.facts), node.notes.get(DECLARED))
                nodes[key] = node._replace(attrs=attrs, facts=facts)

    def _undeclared(self, node: Node) -> Node:
        if DECLARED in node.notes:
            vague = (fact.map_sizes(lambda _: None) for fact in node.notes[DECLARED])
            node = node._replace(notes=node.notes.set(declared=tuple(vague)))
        return node

    def _infer(
        self, op: str, inputs: tuple[OutPort | None, ...], attrs: Attrs, outputs: int, known: Sequence[Fact] | None
    ) -> tuple[Attrs, tuple[Fact, ...]]:
        nodes = self.nodes
        operands = tuple([port and nodes[port[0]].facts[port[1]] for port in inputs])
        # Networks repeat themselves, so most questions have been answered before.
        question = (op, attrs or None, operands, outputs)
        if attrs and self._body_type in map(type, attrs.values()):
            attrs = self.header.semantics.bind(op, attrs, operands, self.header)
            facts, gaps = self.header.semantics.infer(op, attrs, operands, outputs, self.header), True
        elif (answer := self._inferred.get(question)) is None:
            facts = self.header.semantics.infer(op, attrs, operands, outputs, self.header)
            facts, gaps = self._inferred[question] = facts, any(map(has_gaps, facts))
        else:
            facts, gaps = answer
        if known is not None and facts != known:
            facts, gaps = tuple(map(meet, facts, known)), True
        return attrs, self._completed(facts) if gaps else facts

    def _completed(self, facts: Sequence[Fact]) -> tuple[Fact, ...]:
        return tuple([fill_gaps(fact, self.fresh) if has_gaps(fact) else fact for fact in facts])

    def fresh(self, low: int, high: int) -> Dim:
        """An unnamed symbol that differs from every other in the graph."""
        self.next_symbol += 1
        depth = self.header.depth
        return dims.symbol(f"{'?' * (depth + 1)}{self.next_symbol}", low, high, scope=depth)


def _appended(keys: Sequence[int], key: int) -> list[int]:
    grown = keys if isinstance(keys, list) else list(keys)
    grown.append(key)
    return grown
