"""Replacing inputs by constants."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fir.ir import DEFAULT, Array, Dim, DType, Fact, Graph, Node, OutPort, Shape, Tensor, UsageError
from fir.ir.facts import contradicts
from fir.ops import Placed, Value, as_value, op, place
from rewrites.interface.faults import checked
from rewrites.interface.names import by_input
from rewrites.interface.restating import finish, name_of

_FIRST_EXPAND = 8  # opset
_LARGEST_FILLED = 1 << 14  # elements; a larger broadcast is left to folding, which minds the weight budget


def freeze(graph: Graph, values: Mapping[str, object]) -> Graph:
    """The graph without these inputs, and with constants in their place.

    A value is a scalar, a nested list or an array, and is converted to the input's dtype. One of lower rank is
    broadcast; the sizes that are dynamic are then read from other inputs that have the same names for them.
    """
    given = by_input(graph, values)
    return _frozen(graph, {key: _tensor_for(graph.nodes[key], value) for key, value in given.items()})


def freeze_defaults(graph: Graph) -> Graph:
    """The graph with each overridable initializer made a constant, and no longer an input."""
    nodes = {key: graph.nodes[key] for key in graph.inputs}
    return _frozen(graph, {key: node.notes[DEFAULT] for key, node in nodes.items() if DEFAULT in node.notes})


def _frozen(graph: Graph, tensors: Mapping[int, Tensor]) -> Graph:
    if not tensors:
        return graph
    draft, changed, narrows = graph.draft(), [], True
    others = [Placed(draft, OutPort(key)) for key in graph.inputs if key not in tensors]
    for key, tensor in tensors.items():
        node, readers = graph.nodes[key], graph.destinations(OutPort(key))
        if not readers:
            continue
        shape = node.facts[0].shape
        if shape is None or tensor.rank >= len(shape):
            port = draft.add_constant(tensor, node.name)
        else:
            (port,) = place(draft, [_broadcast(tensor, node.name, shape, others, graph.opset)])
        for reader in readers:
            draft.connect(port, reader)
        changed.append(port.node)
        # The other inputs no longer have to agree with this one on a named size.
        narrows &= not any(name_of(size) for size in (shape or ())[::-1][: tensor.rank])
    draft.erase(tensors)
    names = [repr(graph.nodes[key].name) for key in tensors]
    change = f"the value for {', '.join(names if len(names) <= 5 else [*names[:5], '...'])}"
    return checked(graph, finish(graph, draft, changed, {} if narrows else None), change)


def _tensor_for(node: Node, value: object) -> Tensor:
    fact = node.facts[0]
    if fact.container or not fact.dtype:
        raise UsageError(f"the input {node.name!r} is {fact}; only a tensor of a known dtype can be frozen")
    array = _converted(value.array if isinstance(value, Tensor) else value, fact.dtype, node.name)
    if array.ndim == 1 and array.size == fact.size:
        array = array.reshape(fact.static_shape or ())
    if fact.shape is not None:
        last = fact.shape[max(0, len(fact.shape) - array.ndim) :]
        if contradicts(Fact(shape=array.shape), Fact(shape=last)):
            raise UsageError(f"a value of shape {list(array.shape)} does not fit the input {node.name!r}, {fact}")
    return Tensor.of(array)


def _converted(value: object, dtype: DType, name: str) -> Array:
    """Floats may round, and nothing else may change."""
    try:
        given = np.asarray(value)
        is_text, is_complex = DType.of(given.dtype) is DType.STRING, given.dtype.kind == "c"
        if is_text != (dtype is DType.STRING) or (is_complex and dtype.numpy.kind != "c"):
            raise ValueError
        with np.errstate(all="ignore"):
            array = given.astype(dtype.numpy)
            exact = dtype.is_integer or dtype is DType.BOOL
            kept = array == given if exact else is_text or np.isfinite(array) == np.isfinite(given)
    except (ValueError, TypeError, OverflowError):
        raise UsageError(f"the value for {name!r} is not a scalar or a regular array of {dtype}") from None
    if not np.all(kept):
        raise UsageError(f"the input {name!r} is {dtype}, which cannot hold {given[~np.asarray(kept)].flat[0]}")
    return array


def _broadcast(tensor: Tensor, name: str, shape: Shape, others: Sequence[Value], opset: int) -> Value:
    leading = shape[: len(shape) - tensor.rank]
    if (numbers := Fact(shape=leading).static_shape) and math.prod(numbers) * tensor.size <= _LARGEST_FILLED:
        return as_value(np.broadcast_to(tensor.array, (*numbers, *tensor.shape)))
    repeats = (*leading, *[1] * tensor.rank)
    if (twin := next((each for each in others if each.shape == repeats), None)) and not numbers:
        target = op.Shape(twin)
    else:
        target = op.Concat(*(_size_from(others, size, name, axis) for axis, size in enumerate(repeats)), axis=0)
    if opset < _FIRST_EXPAND:
        return op.Tile(tensor.reshaped((*[1] * len(leading), *tensor.shape)), target)
    return op.Expand(tensor, target)


def _size_from(inputs: Sequence[Value], size: Dim, name: str, axis: int) -> Value:
    if isinstance(size, int):
        return as_value([size])
    for each in inputs:
        if each.shape and size in each.shape:
            return op.Gather(op.Shape(each), [each.shape.index(size)])
    raise UsageError(
        f"cannot broadcast the value for {name!r}: no remaining input tells the size of its axis {axis}"
        f" ({size.name or 'unnamed'}); fix that size (--input-shape, --dim) or give the whole array"
    )
