"""One small edit to a graph on which a rule fired. If the rule lacks a guard, such a neighbour is what shows it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fir.ir import CONSTANT, DECLARED, DEFAULT, INPUT, Array, DType, Fact, Graph, InPort, Node, OutPort, ShapeLike
from fir.ops import REDUCE_OPS, STANDARD
from fir.testing.choices import Chooser
from fir.testing.feeds import first_shape
from fir.testing.generators import Drawn
from fir.testing.numbers import SEEDS, edges
from fir.testing.scene import DTYPES, OPSETS

Edit: TypeAlias = Callable[[Drawn, Chooser], Drawn]

_FLAGS = frozenset({
    "allowzero", "ceil_mode", "count_include_pad", "exclusive", "keepdims", "largest", "new_axis",
    "noop_with_empty_axes", "reverse", "select_last_index", "transA", "transB", "upper",
})  # fmt: skip
_NUMBERED = frozenset({"axis", "start", "end", "to", "perm", "pads", "strides", "dilations"})
_RELATIVES = (
    ("Add", "Sub", "Mul", "Max", "Min"),
    ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"),
    ("And", "Or", "Xor"),
    ("Relu", "Neg", "Abs", "Sqrt", "Tanh", "Sigmoid", "Erf", "Floor"),
    tuple(sorted(REDUCE_OPS)),
)


def near_miss(drawn: Drawn, chooser: Chooser) -> Drawn | None:
    """A neighbour of the graph, unless inference finds it invalid."""
    # The engine refuses many wrong replacements by their shapes, so a guard may matter only where those are unknown.
    edited = _without_ranks(drawn) if chooser.one_in(6) else drawn
    edited = chooser.pick(list(_edits(edited.bare.graph)))(edited, chooser)
    graph = edited.bare.graph
    if any(fact.fault for node in graph.ordered.values() for fact in node.facts):
        return None
    draft = graph.draft()
    draft.erase(key for key, node in graph.ordered.items() if node.op == CONSTANT and not graph.consumers[key])
    return _with(edited, draft.commit())._replace(seed=chooser.pick(SEEDS), decisions={})


def _edits(graph: Graph) -> Iterator[Edit]:
    yield _other_opset
    if graph.inputs and not graph.bodies:
        yield _other_dtype
    for key in _shaped_inputs(graph):
        yield from [partial(_vaguer_input, key)] * 2
    for key, node in graph.operations():
        if any(type(each) is Graph for each in node.attrs.values()):
            continue  # a loop might never end
        for name, old in node.attrs.items():
            if name in _FLAGS or name in _NUMBERED or isinstance(old, float):
                yield partial(_other_attribute, key, name)
        for slot, port in enumerate(node.inputs):
            if port and graph.nodes[port.node].op == CONSTANT and graph.dtype(port).is_native:
                yield from [partial(_other_constant, InPort(key, slot))] * 2
        if STANDARD[node.op].elementwise or node.op in (*REDUCE_OPS, "Concat", "MatMul"):
            yield partial(_other_node, key)


def _with(drawn: Drawn, graph: Graph, **witnesses: Any) -> Drawn:
    return drawn._replace(bare=drawn.bare._replace(graph=graph), witnesses={**witnesses, **drawn.witnesses})


def _other_opset(drawn: Drawn, chooser: Chooser) -> Drawn:
    graph = drawn.bare.graph
    return _with(drawn, graph.with_header(opsets=graph.header.opsets.set(**{"": chooser.pick(OPSETS)})))


def _other_dtype(drawn: Drawn, chooser: Chooser) -> Drawn:
    """All float32 inputs and constants get another dtype."""
    graph, dtype = drawn.bare.graph, chooser.pick((DType.INT32, DType.INT64, DType.FLOAT64, DType.FLOAT16))
    for key, node in drawn.bare.graph.ordered.items():
        if node.op not in (INPUT, CONSTANT) or node.facts[0].dtype is not DType.FLOAT32:
            continue
        if (tensor := node.facts[0].value) is None:
            (draft := graph.draft()).declare(OutPort(key), node.notes[DECLARED][0]._replace(dtype=dtype))
            graph = draft.commit()
        else:
            with np.errstate(all="ignore"):
                graph, port = graph.add_constant(tensor.array.astype(dtype.numpy))
            graph = graph.move(OutPort(key), port)
    return _with(drawn, graph)


def _shaped_inputs(graph: Graph) -> list[int]:
    return [key for key in graph.inputs if graph.nodes[key].facts[0].shape and DEFAULT not in graph.nodes[key].notes]


def _vaguer_input(key: int, drawn: Drawn, chooser: Chooser) -> Drawn:
    """One size is no longer declared."""
    shape = drawn.bare.graph.nodes[key].facts[0].shape or ()
    axis = chooser.pick(range(len(shape)))
    return _redeclared(drawn, key, (*shape[:axis], None, *shape[axis + 1 :]))


def _without_ranks(drawn: Drawn) -> Drawn:
    for key in _shaped_inputs(drawn.bare.graph):
        drawn = _redeclared(drawn, key, None)
    return drawn


def _redeclared(drawn: Drawn, key: int, shape: ShapeLike | None) -> Drawn:
    graph = drawn.bare.graph
    witness = {graph.nodes[key].name: first_shape(graph.shape(OutPort(key)) or ())}
    return _with(drawn, graph.set_shape(OutPort(key), shape), **witness)


def _other_attribute(key: int, name: str, drawn: Drawn, chooser: Chooser) -> Drawn:
    node = (draft := drawn.bare.graph.draft()).nodes[key]
    old = node.attrs[name]
    if name == "perm":
        new: Any = tuple(chooser.shuffled(old))
    elif isinstance(old, tuple):
        at = chooser.pick(range(len(old) or 1))
        new = tuple(each + (index == at) for index, each in enumerate(old))
    elif isinstance(old, float):
        new = float(np.float32(chooser.pick((old * 2, old * 0.5, 1.0))))
    else:
        new = (
            int(chooser.pick((*DTYPES, DType.BFLOAT16)))
            if name == "to"
            else 1 - old
            if name in _FLAGS
            else old + chooser.pick((1, -1))
        )
    draft.update(key, node.inputs, node.attrs.set(**{name: new}))
    return _with(drawn, draft.commit())


def _other_constant(reader: InPort, drawn: Drawn, chooser: Chooser) -> Drawn:
    """One element changes, the rank grows, or the numbers are no longer known."""
    graph = drawn.bare.graph
    tensor, node = graph.value(reader), graph.nodes[reader.node]
    assert tensor is not None
    how = chooser.pick(("element", "element", "element", "element", "rank", "input"))
    if how == "input" or not tensor.size:
        draft, name = graph.draft(), f"fed{graph.counters.next_key}"
        draft.connect(draft.add_input(name, Fact(tensor.dtype, tensor.shape)), reader)
        return _with(drawn, draft.commit(), **{name: tensor.array})
    if how == "rank" and _broadcasts(node):
        return _with(
            drawn, graph.set_value(reader, tensor.array[None] if chooser.one_in(2) else tensor.array[..., None])
        )
    array: Array = tensor.array.copy()
    flat, at = array.reshape(-1), chooser.pick(range(array.size))
    old = flat[at].item()
    options: tuple[float, ...]
    if tensor.dtype.is_float:
        options = (-old, old * 1.02, old + 1, 0, chooser.pick(edges(tensor.dtype).tolist()))
    else:
        options = (old + 1, old - 1, -old, chooser.pick((0, 1, 2, -1, -2)), flat[at - 1].item())
        options = tuple(min(max(each, -(2**63)), 2**63 - 1) for each in options)
    with np.errstate(all="ignore"):
        flat[at] = np.array(chooser.pick(options)).astype(array.dtype)
    return _with(drawn, graph.set_value(reader, array))


def _broadcasts(node: Node) -> bool:
    return node.op in ("Gather", "Gemm") or (STANDARD[node.op].elementwise and node.op not in ("Clip", "PRelu"))


def _other_node(key: int, drawn: Drawn, chooser: Chooser) -> Drawn:
    """A related operator, or the last two operands swapped."""
    node = (draft := drawn.bare.graph.draft()).nodes[key]
    relatives = next((each for each in _RELATIVES if node.op in each), None)
    if relatives and (len(node.inputs) == 2 or node.op not in ("Max", "Min")) and not chooser.one_in(3):
        draft.put(key, node._replace(op=chooser.pick(relatives)))
        draft.invalidate([key])
    elif node.op not in REDUCE_OPS:
        draft.update(key, (*node.inputs[:-2], *node.inputs[:-3:-1]), node.attrs)
    return _with(drawn, draft.commit())
