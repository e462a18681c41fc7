"""Puts expressions into a graph."""

from collections.abc import Callable, Mapping, Sequence

from fir.ir import CONSTANT, INPUT, Draft, GraphError, OutPort
from fir.ops.values import Expression, Operation, Placed, Value, operands_first


def place(
    draft: Draft,
    values: Sequence[Value],
    given: Mapping[Value, OutPort] | None = None,
    outside: Callable[[Value], OutPort] | None = None,
) -> list[OutPort]:
    """Adds expressions to a draft and returns their ports.

    `given` says where some values already are. `outside` is asked for each other parameter or value of another graph.
    """
    if all(type(value) is Placed and value.view is draft for value in values):
        return [value.port for value in values]  # type: ignore[attr-defined]
    ports: dict[Value, OutPort] = dict(given or {})
    keys: dict[Operation, int] = {}

    def port_of(value: Value) -> OutPort:
        if type(value) is Placed and value.view is draft:
            return value.port
        if value in ports:
            return ports[value]
        if isinstance(value, Expression) and value.operation in keys:
            return OutPort(keys[value.operation], value.index)
        if outside is None:
            raise GraphError(f"{value} is not an input of this graph and does not belong to it")
        return ports.setdefault(value, outside(value))

    known = {value.operation for value in ports if isinstance(value, Expression)}
    roots = [value.operation for value in values if isinstance(value, Expression)]
    for each in operands_first(roots, lambda operation: operation in known or operation.op == INPUT):
        if each.op == CONSTANT and each.facts and (tensor := each.facts[0].value) is not None:
            keys[each] = (draft.add_constant(tensor, each.name) if each.name else draft.literal(tensor)).node
        else:
            inputs = tuple([port_of(value) if value else None for value in each.operands])
            keys[each] = draft.add(each.op, inputs, each.attrs, each.count, each.name, each.labels, each.notes)
    return [port_of(value) for value in values]
