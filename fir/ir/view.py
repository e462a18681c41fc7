"""The questions that both a graph and a draft of one can answer."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from fir.ir.dtypes import DType
from fir.ir.errors import GraphError
from fir.ir.facts import UNKNOWN, Fact, Shape
from fir.ir.frozen import Attrs
from fir.ir.node import Header, InPort, Node, OutPort
from fir.ir.tensor import Tensor

Port: TypeAlias = InPort | OutPort
Uses: TypeAlias = Mapping[tuple[int, int], int]  # (consumer, its input) -> the output that it reads


class View:
    __slots__ = ()
    nodes: Mapping[int, Node]
    consumers: Mapping[int, Uses]
    inputs: Sequence[int]
    outputs: Sequence[int]
    header: Header

    @property
    def opset(self) -> int:
        """The version of the standard domain that the graph is written for."""
        return self.header.opset

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(self.nodes[key].name for key in self.inputs)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(self.nodes[key].name for key in self.outputs)

    @property
    def results(self) -> tuple[OutPort, ...]:
        """The values that the graph returns."""
        return tuple(self.source(InPort(key)) for key in self.outputs)

    def node(self, key: int | Port) -> Node:
        """The node with this key, or the one that this port belongs to."""
        try:
            node = self.nodes[key if isinstance(key, int) else key.node]
        except KeyError:
            raise GraphError(f"the graph has no node for {key}") from None
        if not isinstance(key, int) and not 0 <= key.index < len(
            node.inputs if isinstance(key, InPort) else node.facts
        ):
            raise GraphError(f"{node.describe()} has no {key}")
        return node

    def is_connected(self, port: Port) -> bool:
        """Whether an input has a producer, or an output has any consumer."""
        if isinstance(port, InPort):
            return self.node(port.node).operand(port.index) is not None
        return port.node in self.nodes and port.index in self.consumers[port.node].values()

    def source(self, port: InPort) -> OutPort:
        """The one producer of an input."""
        if (source := self.node(port).inputs[port.index]) is None:
            raise GraphError(f"input {port.index} of {self.node(port).describe()} is not connected")
        return source

    def destinations(self, port: OutPort) -> tuple[InPort, ...]:
        """Every consumer of this one output."""
        self.node(port)
        return tuple(
            InPort(*use) for use in sorted(self.consumers[port.node]) if self.consumers[port.node][use] == port.index
        )

    def destination(self, port: OutPort) -> InPort:
        """The only consumer of an output."""
        if len(found := self.destinations(port)) != 1:
            raise GraphError(f"output {port.index} of {self.node(port).describe()} has {len(found)} consumers, not one")
        return found[0]

    def fact(self, port: Port) -> Fact:
        """What is known about the value at a port."""
        if isinstance(port, InPort):
            return self.fact(self.source(port)) if self.is_connected(port) else UNKNOWN
        return self.node(port).facts[port.index]

    def dtype(self, port: Port) -> DType:
        return self.fact(port).dtype

    def shape(self, port: Port) -> Shape | None:
        """One size per axis, or None if the rank is unknown."""
        return self.fact(port).shape

    def value(self, port: Port) -> Tensor | None:
        """The constant at a port, if it is one."""
        return self.fact(port).value

    def annotations(self, at: int | Port) -> Attrs:
        """What `annotate` attached to a node or to one port."""
        found: Attrs = self.node(at).notes if isinstance(at, int) else self.node(at).notes.get(note_key(at), Attrs())
        return found

    def operand_facts(self, inputs: Iterable[OutPort | None]) -> tuple[Fact | None, ...]:
        """The fact for each of a node's inputs; None for an absent one."""
        nodes = self.nodes
        return tuple([port and nodes[port[0]].facts[port[1]] for port in inputs])

    def upstream(self, roots: Iterable[int], within: Any = None) -> list[int]:
        """The roots and all that they depend on, operands first, never leaving `within`. Back edges are ignored."""
        nodes = self.nodes
        order: list[int] = []
        seen: set[int] = set()
        stack = list(roots)[::-1]
        while stack:
            key = stack.pop()
            if key < 0:
                order.append(~key)
            elif key not in seen and (within is None or key in within):
                seen.add(key)
                stack.append(~key)
                for port in reversed(nodes[key].inputs):
                    if port is not None and port[0] not in seen:
                        stack.append(port[0])
        return order

    def downstream(self, roots: Iterable[int]) -> list[int]:
        """The roots and all that depends on them, operands first."""
        found = set(roots)
        stack = list(found)
        while stack:
            for consumer, _ in self.consumers[stack.pop()]:
                if consumer not in found:
                    found.add(consumer)
                    stack.append(consumer)
        return self.upstream(sorted(found), found)


def note_key(port: Port) -> str:
    return f"{'input' if isinstance(port, InPort) else 'output'} {port.index}"
