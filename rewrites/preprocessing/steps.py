"""Putting the steps of preprocessing before an input. The pipeline then folds what it can of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fir.ir import DEFAULT, DType, DTypeLike, Fact, Graph, Node, OutPort, Shape, Tensor, UsageError
from fir.ops import Placed, Value, op, place
from rewrites.casts import is_plain
from rewrites.interface.names import by_input
from rewrites.preprocessing.axes import Layout, channel_axis

Numbers = float | Sequence[float]
_NOTE = "preprocessing"


class Steps(NamedTuple):
    """What is asked for, in the order in which it acts."""

    dtype: DType | None = None
    layout: Layout | None = None
    reverse: bool = False
    mean: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()


class Applied(NamedTuple):
    """An input's note of the steps behind it, so that a later call can fit its own in among them."""

    steps: Steps
    nodes: tuple[object, ...]  # what `_outline` gives for each


def preprocess(
    graph: Graph,
    name: str,
    *,
    dtype: DTypeLike | None = None,
    layout: str | None = None,
    reverse: bool = False,
    mean: Numbers = (),
    scale: Numbers = (),
) -> Graph:
    """The graph whose input takes raw data, with any of the steps at once. The input keeps its name."""
    (key,) = by_input(graph, {name: None})
    node = graph.nodes[key]
    steps = Steps(
        None if dtype is None else DType.of(dtype),
        None if layout is None else Layout.parse(layout),
        reverse,
        _numbers("mean", mean),
        _numbers("scale", scale),
    )
    if not any(steps):
        return graph
    if node.facts[0].container or not is_plain(node.facts[0].dtype) or not is_plain(steps.dtype or DType.BOOL):
        raise UsageError(
            f"cannot preprocess {node.name!r} from {steps.dtype or 'data'} to {node.facts[0]}: both must be numbers"
        )
    if DEFAULT in node.notes or node.name in graph.output_names:
        obstacle = "has a default" if DEFAULT in node.notes else "is also an output"
        raise UsageError(f"cannot preprocess {node.name!r}, which {obstacle}")
    if earlier := node.notes.get(_NOTE):
        graph, steps = _joined(graph, key, earlier, steps)
    return _prepended(graph, key, steps)


def _numbers(kind: str, given: Numbers) -> tuple[float, ...]:
    try:
        return tuple(np.asarray(given, np.float64).ravel().tolist())
    except (TypeError, ValueError):
        raise UsageError(f"the {kind} must be a number or a list of numbers, not {given!r}") from None


def _joined(graph: Graph, key: int, earlier: Applied, steps: Steps) -> tuple[Graph, Steps]:
    """The graph without the steps that it has, and those together with the new ones."""
    name = graph.nodes[key].name
    if twice := [field for field, old, new in zip(Steps._fields, earlier.steps, steps, strict=True) if old and new]:
        raise UsageError(f"the preprocessing of {name!r} already has its {twice[0]} step")
    end = Placed(graph, OutPort(key))
    for outline in earlier.nodes:
        if end.uses != 1 or _outline(end := end.consumers[0]) != outline:
            raise UsageError(f"the preprocessing of {name!r} has been folded; add all of its steps before optimizing")
    draft = graph.draft()
    if earlier.nodes:
        for reader in graph.destinations(end.port):
            draft.connect(OutPort(key), reader)
        draft.prune(end.port.node)
        draft.declare(OutPort(key), end.fact.type)
        draft.settle(keep_declared=True)
    both: list[Any] = [old or new for old, new in zip(earlier.steps, steps, strict=True)]
    return draft.commit(), Steps(*both)


def _outline(value: Value) -> object:
    return value.op, value.attrs, tuple(each and each.tensor for each in value.operands)


def _prepended(graph: Graph, key: int, steps: Steps) -> Graph:
    node, port, draft = graph.nodes[key], OutPort(key), graph.draft()
    own = node.facts[0]
    axis = _channels(graph, node, steps)
    order = steps.layout.order(axis) if steps.layout else ()
    shape = own.shape
    if shape and order:
        shape = tuple(shape[order.index(position)] for position in range(len(order)))
    draft.declare(port, Fact(steps.dtype or own.dtype, shape))
    chain = _chain(Placed(draft, port), node, steps, order, axis)
    (end,) = place(draft, chain[-1:])
    for reader in graph.destinations(port):
        draft.connect(end, reader)
    draft.annotate(key, **{_NOTE: Applied(steps, tuple(map(_outline, chain[1:])))})
    draft.settle(keep_declared=True)  # the model sees the type that it always did
    return draft.commit()


def _channels(graph: Graph, node: Node, steps: Steps) -> int | None:
    """The model's channel axis, if a step needs it."""
    layout, shape = steps.layout, node.facts[0].shape
    counts = {len(numbers) for numbers in (steps.mean, steps.scale)} - {0, 1}
    if not (layout or counts or steps.reverse):
        return None
    if shape is None:
        raise UsageError(f"the input {node.name!r} has no known rank; give it a shape first (--input-shape)")
    if layout and len(layout.caller) != len(shape):
        raise UsageError(f"the layout {layout.caller} does not suit the input {node.name!r}, {list(shape)}")
    if not (layout and layout.model):
        axis = channel_axis(graph, node.name, shape, min(counts, default=None))
    elif not (counts or steps.reverse):
        return None
    elif (axis := layout.model.find("C")) < 0:
        raise UsageError(f"the layout {layout.model} of {node.name!r} has no C for the channels")
    if len(sizes := counts | {size for size in shape[axis : axis + 1] if isinstance(size, int)}) > 1:
        given = " and ".join(map(str, sorted(counts)))
        raise UsageError(
            f"the input {node.name!r} has {shape[axis]} channels, but its mean or scale has {given} values"
        )
    if steps.reverse and not sizes:
        raise UsageError(f"to reverse the channels of {node.name!r}, fix their number (--input-shape)")
    return axis


def _chain(raw: Value, node: Node, steps: Steps, order: tuple[int, ...], axis: int | None) -> list[Value]:
    """The caller's data, and what it is after each step that does something."""
    chain, dtype, shape = [raw], node.facts[0].dtype, node.facts[0].shape or ()
    if raw.dtype != dtype:
        chain.append(op.Cast(chain[-1], to=int(dtype)))
    if order != tuple(sorted(order)):
        chain.append(op.Transpose(chain[-1], perm=order))
    if steps.reverse and axis is not None:
        count = size if isinstance(size := shape[axis], int) else max(len(steps.mean), len(steps.scale))
        chain.append(op.Gather(chain[-1], np.arange(count, dtype=np.int64)[::-1], axis=axis))
    for kind, numbers, make, neutral in (("mean", steps.mean, op.Sub, 0), ("scale", steps.scale, op.Div, 1)):
        if any(number != neutral for number in numbers):
            chain.append(make(chain[-1], _per_channel(kind, numbers, node, shape[axis or 0 :])))
    return chain


def _per_channel(kind: str, numbers: tuple[float, ...], node: Node, trailing: Shape) -> Tensor:
    dtype = node.facts[0].dtype
    if not dtype.is_float:
        raise UsageError(f"the model takes {node.name!r} as {dtype}, and a {kind} needs floats")
    with np.errstate(all="ignore"):
        array = np.array(numbers).astype(dtype.numpy)
    if not np.isfinite(array).all() or (kind == "scale" and not array.all()):
        demand = "finite and not 0" if kind == "scale" else "finite"
        raise UsageError(f"the {kind} of {node.name!r} must be {demand} in {dtype}")
    return Tensor.of(array.reshape((-1, *[1] * (len(trailing) - 1)) if len(numbers) > 1 else ()))
