"""The persistent graph."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from fir.ir.draft import Draft
from fir.ir.errors import GraphError, unknown_name
from fir.ir.facts import Fact, ShapeLike, contradicts
from fir.ir.frozen import EMPTY, Attrs, Frozen
from fir.ir.node import CONSTANT, INPUT, STRUCTURAL, Header, InPort, Node, OutPort
from fir.ir.persistent import Table
from fir.ir.tables import ConsumerTable
from fir.ir.tensor import Tensor
from fir.ir.view import Port, Uses, View, note_key


class Counters(NamedTuple):
    next_key: int = 0
    next_symbol: int = 0
    spare_bytes: int = 0  # by how much rewrites may still grow the weights


class Graph(View, Frozen):
    """An immutable graph. Every edit returns a new one that shares what did not change.

    Graphs compare and pickle by content: node keys and inferred facts play no part in equality.
    """

    nodes: Table[int, Node]
    consumers: Table[int, Uses]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    counters: Counters

    def __init__(
        self,
        header: Header,
        nodes: Table[int, Node] = Table(),
        consumers: Table[int, Uses] = Table(),
        inputs: tuple[int, ...] = (),
        outputs: tuple[int, ...] = (),
        counters: Counters = Counters(),
    ) -> None:
        vars(self).update(
            header=header, nodes=nodes, consumers=consumers, inputs=inputs, outputs=outputs, counters=counters
        )

    # Whole-graph views, each computed on first use.

    @cached_property
    def ordered(self) -> Mapping[int, Node]:
        """Every node by its key, operands before their consumers, in a deterministic order."""
        table = _Plain(self.nodes.to_dict())
        return MappingProxyType({key: table.nodes[key] for key in table.upstream(sorted(table.nodes))})

    @cached_property
    def op_counts(self) -> Mapping[str, int]:
        """How often each operator occurs, bodies included. Inputs, outputs and constants do not count."""
        counts = Counter(node.op for node in self.ordered.values() if node.op not in STRUCTURAL)
        for body in self.bodies:
            counts.update(body.op_counts)
        return MappingProxyType(dict(sorted(counts.items())))

    @cached_property
    def bodies(self) -> tuple["Graph", ...]:
        """The bodies that this graph's own nodes hold."""
        return tuple(value for node in self.ordered.values() for value in node.attrs.values() if type(value) is Graph)

    @cached_property
    def weight_bytes(self) -> int:
        """The size of all constants, bodies included."""
        tensors = (node.facts[0].value for node in self.ordered.values() if node.op == CONSTANT)
        return sum(tensor.nbytes for tensor in tensors if tensor) + sum(body.weight_bytes for body in self.bodies)

    @cached_property
    def is_cyclic(self) -> bool:
        """Whether some node depends on itself, as in a TensorFlow 1 loop."""
        rank = {key: position for position, key in enumerate(self.ordered)}
        return any(port and rank[port.node] >= rank[key] for key, node in self.ordered.items() for port in node.inputs)

    @cached_property
    def names(self) -> Mapping[str, OutPort]:
        """Each named value. An input's or output's name wins over a label."""
        found = {
            label: OutPort(key, index)
            for key, node in reversed(list(self.ordered.items()))
            for index, label in enumerate(node.labels)
            if label
        }
        found.update((self.nodes[key].name, port) for key in self.outputs if (port := self.nodes[key].inputs[0]))
        found.update((self.nodes[key].name, OutPort(key)) for key in self.inputs)
        return MappingProxyType(found)

    def port(self, name: str) -> OutPort:
        """The value with this name."""
        if name not in self.names:
            raise unknown_name("tensor", name, self.names)
        return self.names[name]

    def operations(self) -> Iterator[tuple[int, Node]]:
        """The nodes that compute something, with their keys, in order."""
        return ((key, node) for key, node in self.ordered.items() if node.op not in STRUCTURAL)

    def walk(self) -> Iterator["Graph"]:
        """This graph and its bodies at every depth."""
        yield self
        for body in self.bodies:
            yield from body.walk()

    # Edits.

    def draft(self) -> Draft:
        """A mutable working copy, for making many edits at once. It takes time in proportion to the graph."""
        draft = Draft(self)
        draft.nodes.update(self.nodes.to_dict())
        draft.consumers.unpack()
        return draft

    def add(
        self, op: str, *inputs: OutPort | None, attrs: Mapping[str, Any] = EMPTY, outputs: int = 1, name: str = ""
    ) -> tuple["Graph", OutPort]:
        """Adds a node, and returns its first output with the new graph."""
        for port in filter(None, inputs):
            self.node(port)
        draft = Draft(self)
        key = draft.add(op, inputs, self.header.semantics.complete(op, attrs), outputs, name)
        return draft.commit(), OutPort(key)

    def add_constant(self, data: object, name: str = "") -> tuple["Graph", OutPort]:
        """Adds a constant that holds a copy of `data`, and returns its port with the new graph."""
        draft = Draft(self)
        port = draft.add_constant(Tensor.of(data), name)
        return draft.commit(), port

    def replace(self, old: OutPort, new: OutPort) -> "Graph":
        """Replaces a value by one that the caller knows to be equal. What only the old one needed is erased."""
        if contradicts(self.fact(old), self.fact(new)):
            raise GraphError(f"{self.fact(new)} cannot replace {self.fact(old)}")
        if old == new:
            return self
        if old in self.node(new).inputs:
            raise GraphError("the new value is computed from the old one; use insert or move")
        draft = Draft(self)
        if not self.consumers[new.node] and self.nodes[new.node].op != INPUT:
            draft.inherit(new.node, {new.index: old})
        draft.replace(old, new)
        draft.prune(old.node)
        return draft.commit()

    def connect(self, source: OutPort, destination: InPort) -> "Graph":
        """Makes `source` the one producer of `destination`."""
        return self._edited(lambda draft: draft.connect(source, destination))

    def disconnect(self, port: Port) -> "Graph":
        """Removes an input's connection, or all of an output's."""
        self.node(port)
        return self._edited(lambda draft: _feed(draft, None, self._readers(port)))

    def move(self, old: OutPort, new: OutPort) -> "Graph":
        """Moves a whole connection to a new source, which need not be equal. The new source keeps its own operands."""
        readers = [reader for reader in self.destinations(old) if reader.node != new.node]
        return self._edited(lambda draft: _feed(draft, new, readers))

    def insert(
        self, port: Port, op: str, *operands: OutPort | None, attrs: Mapping[str, Any] = EMPTY, name: str = ""
    ) -> tuple["Graph", OutPort]:
        """Puts a new node on a connection: before one input, or between an output and all of its consumers."""
        source = self.source(port) if isinstance(port, InPort) else port
        graph, new = self.add(op, source, *operands, attrs=attrs, name=name)
        return graph._edited(lambda draft: _feed(draft, new, self._readers(port))), new

    def erase(self, key: int, *, bypass: bool = False) -> "Graph":
        """Erases a node. Its consumers are left disconnected, or with `bypass` read its first operand."""
        self.node(key)
        graph = self.move(OutPort(key), self.source(InPort(key))) if bypass else self
        return graph._edited(lambda draft: draft.erase([key]))

    def set_shape(self, port: Port, shape: ShapeLike | None) -> "Graph":
        """States the shape of a value; on an input port, for that consumer alone."""
        graph, target = self.insert(port, "Identity") if isinstance(port, InPort) else (self, port)
        return graph._edited(lambda draft: draft.declare(target, Fact.typed(self.dtype(port), shape)))

    def set_value(self, port: Port, data: object) -> "Graph":
        """Has a constant stand for a value; on an input port, for that consumer alone."""
        graph, constant = self.add_constant(Tensor.of(data, self.dtype(port) or None))
        return graph._edited(lambda draft: _feed(draft, constant, self._readers(port)))

    def annotate(self, at: int | Port, /, **notes: object) -> "Graph":
        """Attaches hashable values to a node or to one port. None removes one."""
        if isinstance(at, int):
            return self._edited(lambda draft: draft.annotate(at, **notes))
        return self.annotate(at.node, **{note_key(at): self.annotations(at).set(**notes) or None})

    def with_header(self, **changes: Any) -> "Graph":
        """The graph with these fields of its header changed. Bodies follow, and no fact is inferred again."""
        draft = Draft(self)
        draft.header = header = self.header._replace(**changes)
        for key, node in self.ordered.items() if self.bodies else ():
            moved = {
                n: body.with_header(**body.header.inside(header)._asdict()) for n, body in bodies_of(node.attrs).items()
            }
            if any(body is not node.attrs[name] for name, body in moved.items()):
                draft.put(key, node._replace(attrs=node.attrs.set(**moved)))
        return draft.snapshot()

    def with_spare_bytes(self, spare: int | None = None) -> "Graph":
        """Sets by how much rewrites may grow the weights: by default a little under 1% plus 1 MB."""
        counters = self.counters._replace(spare_bytes=self.weight_bytes // 101 + 900_000 if spare is None else spare)
        graph = Graph(self.header, self.nodes, self.consumers, self.inputs, self.outputs, counters)
        vars(graph).update({**vars(self), "counters": counters})
        return graph

    def _edited(self, edit: Callable[[Draft], object]) -> "Graph":
        draft = Draft(self)
        edit(draft)
        return draft.commit()

    def _readers(self, port: Port) -> tuple[InPort, ...]:
        return (port,) if isinstance(port, InPort) else self.destinations(port)

    # Value semantics.

    @cached_property
    def _content(self) -> tuple[object, ...]:
        order = self.upstream((*self.inputs, *self.outputs, *self.ordered))
        number = {key: position for position, key in enumerate(order)}
        nodes = tuple(
            node._replace(
                inputs=tuple(port and OutPort(number[port.node], port.index) for port in node.inputs),
                facts=node.facts if node.op == CONSTANT else (Fact(),) * len(node.facts),
                labels=tuple(node.label(index) for index in range(len(node.facts))),
            )
            for node in map(self.ordered.__getitem__, order)
        )
        return self.header, nodes, *(tuple(number[key] for key in side) for side in (self.inputs, self.outputs))

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Graph) and hash(self) == hash(other) and self._content == other._content
        )

    def __hash__(self) -> int:
        return hash((len(self.nodes), len(self.inputs), len(self.outputs), *self.op_counts.items(), self._labels_hash))

    @cached_property
    def _labels_hash(self) -> int:
        return sum(hash((node.name, node.label(), node.attrs)) for node in self.ordered.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.header, dict(self.ordered), self.inputs, self.outputs, self.counters)

    def __repr__(self) -> str:
        return f"<Graph {self.header.name!r}: {sum(self.op_counts.values())} operations, opset {self.opset}>"

    def __str__(self) -> str:
        from fir.ir.text import to_text

        return to_text(self)

    def _repr_html_(self) -> str:
        from fir.ir.notebook import to_html

        return to_html(self)


class _Plain(View):
    """A graph's nodes in a plain dict, which is several times quicker to walk than a table."""

    def __init__(self, nodes: Mapping[int, Node]) -> None:
        self.nodes = nodes


def bodies_of(attrs: Attrs) -> dict[str, Graph]:
    """The bodies among a node's attributes."""
    return {name: value for name, value in attrs.items() if type(value) is Graph}


def _feed(draft: Draft, source: OutPort | None, readers: Any) -> None:
    for reader in readers:
        draft.connect(source, reader)


def _restored(
    header: Header, nodes: dict[int, Node], inputs: tuple[int, ...], outputs: tuple[int, ...], counters: Counters
) -> Graph:
    consumers = ConsumerTable(Table())
    consumers.update((key, {}) for key in nodes)
    for key, node in nodes.items():
        for slot, port in enumerate(node.inputs):
            if port is not None:
                consumers[port.node][key, slot] = port.index
    return Graph(header, Table[int, Node]().updated(nodes), consumers.freeze({}), inputs, outputs, counters)
