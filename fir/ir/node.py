"""Nodes, their ports, and the header that a graph's nodes are read against."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

from fir.ir.facts import Fact
from fir.ir.frozen import EMPTY, Attrs

# The three kinds of node that the IR itself gives meaning to. Every other operator is defined by `Semantics`.
INPUT = "fir::Input"
OUTPUT = "fir::Output"
CONSTANT = "Constant"
STRUCTURAL = frozenset({INPUT, OUTPUT, CONSTANT})

# Keys of `Node.notes`.
DECLARED = "declared"  # one Fact per output (of an Output node: for its operand), stated rather than inferred
DEFAULT = "default"  # the Tensor that an input takes when it is not fed
FUSING = "fusing"  # a Mark
MERGED = "merged"  # on a constant that a reader let stand for several equal ones
SOURCE = "source"  # bytes that a file format keeps for itself, such as doc strings


class OutPort(NamedTuple):
    """One output of a node."""

    node: int
    index: int = 0  # type: ignore[assignment]


@dataclass(frozen=True, slots=True, order=True)
class InPort:
    """One input of a node."""

    node: int
    index: int = 0


class Mark(NamedTuple):
    """Whether rules may fuse a node with its neighbours, and why."""

    fusable: bool
    reason: str
    by_user: bool = False


class Node(NamedTuple):
    """One operation. `op` is `Name` for a standard operator and `domain::Name` for any other."""

    op: str
    inputs: tuple[OutPort | None, ...]
    attrs: Attrs
    facts: tuple[Fact, ...]  # one per output
    name: str = ""
    labels: tuple[str, ...] = ()  # the names of the outputs, if they have any
    notes: Attrs = EMPTY

    def label(self, index: int = 0) -> str:
        return self.labels[index] if index < len(self.labels) else ""

    def operand(self, index: int) -> OutPort | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def describe(self) -> str:
        """The node as an error message names it."""
        name = self.name or next(filter(None, self.labels), "")
        return f"{self.op} {name!r}" if name else self.op


# For the hot paths: these take all fields as one tuple, and skip the Python frame of a named tuple's constructor.
new_port: Callable[[tuple[int, int]], OutPort] = partial(tuple.__new__, OutPort)
new_node: Callable[[tuple[Any, ...]], Node] = partial(tuple.__new__, Node)


class Semantics(Protocol):
    """What operators mean, as far as the IR needs to know."""

    def complete(self, op: str, attrs: Mapping[str, Any]) -> Attrs:
        """The attributes as a node holds them: defaults filled in, and each of the type that the operator gives it."""

    def infer(
        self, op: str, attrs: Attrs, operands: Sequence[Fact | None], outputs: int, header: "Header"
    ) -> tuple[Fact, ...]:
        """One fact per output. It never raises: a node that cannot run gets facts with a `fault`."""

    def bind(self, op: str, attrs: Attrs, operands: Sequence[Fact | None], header: "Header") -> Attrs:
        """The attributes, with the facts about the operands carried into each body."""


class Header(NamedTuple):
    """What holds for a whole graph. A body shares the first three fields with its owner."""

    semantics: Semantics
    opsets: Attrs  # domain -> version
    banned: frozenset[str] = frozenset()  # operators that no rule may introduce
    name: str = "main"
    depth: int = 0  # how many bodies enclose this graph
    captured: int = 0  # how many of a body's last inputs stand for the last operands of its owner
    notes: Attrs = EMPTY

    @property
    def opset(self) -> int:
        """The version of the standard domain."""
        version: int = self.opsets.get("", 0)
        return version

    def inside(self, owner: "Header") -> "Header":
        """This header, for a body whose owner lies in a graph with the given one."""
        return Header(
            owner.semantics, owner.opsets, owner.banned, self.name, owner.depth + 1, self.captured, self.notes
        )
