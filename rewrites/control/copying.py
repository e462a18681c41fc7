"""Copying part of a graph or of an expression, with other values standing in for some of what it reads."""

from collections.abc import Callable, Sequence

from fir.ir import CONSTANT, INPUT, GraphError, Header
from fir.ops import Placed, Value
from fir.ops.values import Expression, Operation, source

StandIn = Callable[[Value], Value | None]


def copied(values: Sequence[Value], stand_in: StandIn, header: Header, *, labels: bool = True) -> list[Value]:
    """The values as expressions for a graph with this header.

    `stand_in(value)` is the value itself to keep it, None to copy its node, or another value to be treated in turn.
    """
    done: dict[Value, Value] = {}
    entered: set[Value] = set()
    stack = list(reversed(values))
    while stack:
        value = stack[-1]
        if value in done:
            stack.pop()
            continue
        other = stand_in(value)
        needed = [] if other == value else [other] if other else [each for each in value.operands if each]
        if waiting := [each for each in needed if each not in done]:
            if value in entered:
                raise GraphError(f"{describe(value)} lies on a cycle")
            entered.add(value)
            stack += reversed(waiting)
        elif other:
            done[value] = done.get(other, other)
        else:
            operands = tuple([each and done[each] for each in value.operands])
            pairs = zip(value.outputs, _repeated(value, operands, header, labels), strict=True)
            done.update((old, new) for old, new in pairs if stand_in(old) is None)
    return [done[value] for value in values]


def named(value: Value, name: str) -> Value:
    """Gives a new node a name, and its values none."""
    assert isinstance(value, Expression)
    value.operation.name = name
    return value


def describe(value: Value) -> str:
    """The node that makes a value, as a message names it."""
    return value.node.describe() if isinstance(value, Placed) else value.op


def _repeated(value: Value, operands: tuple[Value | None, ...], header: Header, labels: bool) -> Sequence[Value]:
    if isinstance(value, Expression) and operands == value.operands:
        return value.outputs
    if value.op == INPUT:
        raise GraphError(f"nothing stands in for {describe(value)}")
    was = value.node if isinstance(value, Placed) else value.operation  # type: ignore[attr-defined]
    if value.op == CONSTANT:
        return [source(CONSTANT, value.fact, was.labels[0] if labels and was.labels else "")]
    operation = Operation(was.op, operands, value.attrs, len(value.outputs), header)
    operation.name, operation.notes, operation.labels = was.name, was.notes, was.labels if labels else ()
    return Expression(operation).outputs
