"""Values: what rules look at and what they, and the builder, put together.

A value is either placed (an output of a node in a graph) or an expression, such as `op.Relu(x)`, yet to be placed.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from fir.ir import (
    CONSTANT,
    DECLARED,
    EMPTY,
    INPUT,
    UNKNOWN,
    Array,
    Attrs,
    Dim,
    DType,
    Fact,
    Header,
    Node,
    OutPort,
    Shape,
    Tensor,
    View,
    dims,
)  # fmt: skip
from fir.ir.facts import fill_gaps, has_gaps, meet
from fir.ir.node import new_port
from fir.ops.schema import NEWEST_OPSET
from fir.ops.semantics import STANDARD

Literal: TypeAlias = Tensor | Array | np.generic | float | Sequence[Any]
LOOSE = Header(STANDARD, Attrs({"": NEWEST_OPSET}))  # for expressions that touch no graph
_loose_symbols = itertools.count()
FAULTY = "fir::Faulty"


class Value:
    """One output of an operation. Arithmetic on values builds Add, Sub, Mul, Div, MatMul and Neg."""

    __slots__ = ()
    __array_ufunc__ = None  # so that `array * value` comes here
    index: int

    @property
    def op(self) -> str:
        """The operator that makes this value, or `FAULTY` if its node cannot run, so that no rule looks inside."""
        raise NotImplementedError

    @property
    def attrs(self) -> Attrs:
        raise NotImplementedError

    @property
    def operands(self) -> tuple[Value | None, ...]:
        raise NotImplementedError

    @property
    def outputs(self) -> tuple[Value, ...]:
        """All outputs of the operation that makes this value."""
        raise NotImplementedError

    @property
    def fact(self) -> Fact:
        raise NotImplementedError

    @property
    def header(self) -> Header:
        raise NotImplementedError

    @property
    def consumers(self) -> tuple[Value, ...]:
        """The first output of each node that reads this value. A graph output counts, as a `fir::Output`."""
        return ()

    @property
    def uses(self) -> int:
        """How many operands and graph outputs read this value."""
        return 0

    def operand(self, slot: int) -> Value | None:
        """One operand of the operation, or None if it is absent."""
        return operands[slot] if slot < len(operands := self.operands) else None

    @property
    def dtype(self) -> DType:
        return self.fact.dtype

    @property
    def shape(self) -> Shape | None:
        return self.fact.shape

    @property
    def rank(self) -> int | None:
        shape = self.fact.shape
        return None if shape is None else len(shape)

    @property
    def tensor(self) -> Tensor | None:
        """The constant value, if there is one."""
        return self.fact.value

    @property
    def ints(self) -> tuple[int, ...] | None:
        """The elements, if this is an integer constant."""
        return self.fact.ints

    @property
    def sizes(self) -> Shape | None:
        """The elements of a small integer tensor as symbolic sizes, if all are known."""
        contents = self.fact.contents
        return None if contents is None or None in contents else contents  # type: ignore[return-value]

    def __add__(self, other: Operand) -> Value:
        return apply("Add", (self, other))

    def __radd__(self, other: Operand) -> Value:
        return apply("Add", (other, self))

    def __sub__(self, other: Operand) -> Value:
        return apply("Sub", (self, other))

    def __rsub__(self, other: Operand) -> Value:
        return apply("Sub", (other, self))

    def __mul__(self, other: Operand) -> Value:
        return apply("Mul", (self, other))

    def __rmul__(self, other: Operand) -> Value:
        return apply("Mul", (other, self))

    def __truediv__(self, other: Operand) -> Value:
        return apply("Div", (self, other))

    def __rtruediv__(self, other: Operand) -> Value:
        return apply("Div", (other, self))

    def __matmul__(self, other: Operand) -> Value:
        return apply("MatMul", (self, other))

    def __neg__(self) -> Value:
        return apply("Neg", (self,))

    def __repr__(self) -> str:
        return f"<{self.op}: {self.fact}>"


Operand: TypeAlias = Value | Literal | None


class Placed(Value):
    """A value in a graph. Two are equal when they are the same port."""

    __slots__ = ("port", "view")

    def __init__(self, view: View, port: OutPort) -> None:
        self.view, self.port = view, port

    @property
    def node(self) -> Node:
        return self.view.nodes[self.port[0]]

    @property
    def index(self) -> int:  # type: ignore[override]
        return self.port[1]

    @property
    def op(self) -> str:
        node = self.view.nodes[self.port[0]]
        return FAULTY if node.facts and node.facts[0].fault else node.op

    @property
    def attrs(self) -> Attrs:
        return self.view.nodes[self.port[0]].attrs

    @property
    def operands(self) -> tuple[Placed | None, ...]:
        return tuple([port and Placed(self.view, port) for port in self.view.nodes[self.port[0]].inputs])

    def operand(self, slot: int) -> Placed | None:
        inputs = self.view.nodes[self.port[0]].inputs
        return Placed(self.view, port) if slot < len(inputs) and (port := inputs[slot]) else None

    @property
    def outputs(self) -> tuple[Placed, ...]:
        count = len(self.view.nodes[self.port[0]].facts)
        return (self,) if count == 1 else tuple([Placed(self.view, new_port((self.port[0], i))) for i in range(count)])

    @property
    def fact(self) -> Fact:
        facts = self.view.nodes[self.port[0]].facts
        return facts[self.port[1]] if facts else UNKNOWN

    @property
    def header(self) -> Header:
        return self.view.header

    @property
    def consumers(self) -> tuple[Placed, ...]:
        view, own = self.view, self.port[1]
        keys = {use[0] for use, index in view.consumers[self.port[0]].items() if index == own}
        return tuple([Placed(view, new_port((key, 0))) for key in sorted(keys)])

    @property
    def uses(self) -> int:
        uses = self.view.consumers[self.port[0]]
        return len(uses) if len(self.node.facts) == 1 else sum(index == self.port[1] for index in uses.values())

    def __eq__(self, other: object) -> bool:
        return type(other) is Placed and self.port == other.port and self.view is other.view

    def __hash__(self) -> int:
        return hash(self.port)


class Operation:
    """A node yet to be placed. Constants and parameters come with their facts; the rest are inferred on demand."""

    __slots__ = ("attrs", "count", "facts", "header", "labels", "name", "notes", "op", "operands")

    def __init__(self, op: str, operands: tuple[Value | None, ...], attrs: Attrs, count: int, header: Header) -> None:
        self.op, self.operands, self.attrs, self.count, self.header = op, operands, attrs, count, header
        self.facts: tuple[Fact, ...] | None = None
        self.name, self.notes = "", EMPTY
        self.labels: tuple[str, ...] = ()

    def infer(self) -> tuple[Fact, ...]:
        for each in operands_first([self], lambda operation: operation.facts is not None):
            semantics, operands = each.header.semantics, [value.fact if value else None for value in each.operands]
            attrs = semantics.bind(each.op, each.attrs, operands, each.header)
            facts = semantics.infer(each.op, attrs, operands, each.count, each.header)
            each.facts = tuple(map(_without_gaps, map(meet, facts, each.notes.get(DECLARED, facts))))
        assert self.facts is not None
        return self.facts


class Expression(Value):
    """One output of an `Operation`."""

    __slots__ = ("index", "operation")

    def __init__(self, operation: Operation, index: int = 0) -> None:
        self.operation, self.index = operation, index

    @property
    def op(self) -> str:
        return self.operation.op

    @property
    def attrs(self) -> Attrs:
        return self.operation.attrs

    @property
    def operands(self) -> tuple[Value | None, ...]:
        return self.operation.operands

    @property
    def outputs(self) -> tuple[Value, ...]:
        return tuple(Expression(self.operation, index) for index in range(self.operation.count))

    @property
    def fact(self) -> Fact:
        return (self.operation.facts or self.operation.infer())[self.index]

    @property
    def header(self) -> Header:
        return self.operation.header

    def __eq__(self, other: object) -> bool:
        return type(other) is Expression and self.operation is other.operation and self.index == other.index

    def __hash__(self) -> int:
        return hash((id(self.operation), self.index))


def source(op: str, fact: Fact, name: str = "", header: Header = LOOSE) -> Expression:
    """A constant or a parameter."""
    operation = Operation(op, (), EMPTY, 1, header)
    operation.facts, operation.name = (_without_gaps(fact),), name
    if op == INPUT:
        operation.notes = Attrs(declared=(fact,))
    return Expression(operation)


def as_value(operand: Value | Literal) -> Value:
    """A value as it is, and anything else as a constant. Python's floats become float32, and its integers int64."""
    if isinstance(operand, Value):
        return operand
    if type(operand) in (tuple, list) and len(operand) <= 16 and {int}.issuperset(map(type, operand)):  # type: ignore[arg-type]
        return source(CONSTANT, _integers(tuple(operand)))  # type: ignore[arg-type]
    if not isinstance(operand, (Tensor, np.ndarray, np.generic)):
        array = np.asarray(operand)
        operand = array.astype(np.int64 if not array.size else np.float32) if array.dtype.kind == "f" else array
    return source(CONSTANT, Fact.of(Tensor.of(operand)))


@lru_cache(maxsize=1024)
def _integers(items: tuple[int, ...]) -> Fact:
    """Rules spell the same few axes and sizes again and again."""
    return Fact.of(Tensor.of(items, DType.INT64))


def apply(op: str, operands: Iterable[Operand], attrs: Mapping[str, Any] = EMPTY, outputs: int = 1) -> Expression:
    """The first output of a new operation. Among elementwise operands, plain numbers take the dtype of the others."""
    given = list(operands)
    while given and given[-1] is None and op != "Loop":
        given.pop()
    values = [each for each in given if isinstance(each, Value)]
    header = next((value.header for value in values if value.header is not LOOSE), LOOSE)
    if len(values) < len(given):
        if STANDARD[op].elementwise or op == "Range":
            given = _typed_alike(given, first=int(op == "Where"))
        elif op == "Pad" and isinstance(given[2:3] and given[2], int | float):
            given[2] = Tensor.of(given[2], values[0].dtype)
    wrapped = tuple([None if each is None else as_value(each) for each in given])
    return Expression(Operation(op, wrapped, header.semantics.complete(op, attrs), outputs, header))


def _typed_alike(operands: list[Operand], first: int) -> list[Operand]:
    model = next((each for each in operands[first:] if isinstance(each, Value)), None)
    plain = (int, float, list, tuple)
    return [_like(x, model) if model and slot >= first and type(x) in plain else x for slot, x in enumerate(operands)]


def _like(numbers: Any, model: Value) -> Operand:
    """Behind an opaque node, only the runtime may know the dtype."""
    dtype = model.dtype
    return Tensor.of(numbers, dtype) if dtype else apply("CastLike", (np.asarray(numbers), model))


def operands_first(roots: Sequence[Operation], done: Callable[[Operation], bool]) -> Iterator[Operation]:
    seen: set[Operation] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        operation, ready = stack.pop()
        if ready:
            yield operation
        elif operation not in seen and not done(operation):
            seen.add(operation)
            stack.append((operation, True))
            stack += [(each.operation, False) for each in reversed(operation.operands) if type(each) is Expression]


def _without_gaps(fact: Fact) -> Fact:
    def fresh(low: int, high: int) -> Dim:  # placing infers anew, so these never reach a graph
        return dims.symbol(f"?new{next(_loose_symbols)}", low, high, scope=0)

    return fill_gaps(fact, fresh) if has_gaps(fact) else fact
