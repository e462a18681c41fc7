"""A small edit to a graph on which a rule fired. If the rule lacks a guard, such a neighbour is what shows it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fir.ir import (
    CONSTANT,
    DECLARED,
    DEFAULT,
    INPUT,
    Array,
    DType,
    Fact,
    Graph,
    InPort,
    OutPort,
    Shape,
    ShapeLike,
    dims,
)
from fir.ir.facts import contradicts
from fir.ops import STANDARD
from fir.ops.kernels import opset_objection, typing_of
from fir.testing.choices import Chooser
from fir.testing.feeds import Case, Feed, first_shape, within_bounds
from fir.testing.generators import Drawn
from fir.testing.hiding import with_hidden_values
from fir.testing.neighbours import editable_attributes, other_array, other_attribute, relatives_of
from fir.testing.numbers import SEEDS
from fir.testing.scene import OPSETS

Edit: TypeAlias = Callable[[Drawn, Chooser], Drawn]

_OTHER_DTYPES = (
    DType.INT32, DType.INT32, DType.INT64, DType.FLOAT64, DType.FLOAT16, DType.FLOAT32, DType.UINT8, DType.BFLOAT16,
)  # fmt: skip


def near_miss(drawn: Drawn, chooser: Chooser) -> Drawn | None:
    """A neighbour of the graph, unless inference finds it invalid."""
    shapes, hides = _shapes_of_results(drawn), chooser.one_in(8)
    for _ in range(chooser.pick((0, 0, 1) if hides else (1, 1, 1, 2))):
        drawn = chooser.pick(list(_edits(drawn.bare)))(drawn, chooser)
        if any(fact.fault for node in drawn.bare.graph.ordered.values() for fact in node.facts):
            return None
    if drawn.bare.make_reference and not _is_well_typed(drawn.bare.graph):  # its reference might run all the same
        return None
    # The engine refuses many wrong replacements by their shapes, so a guard may matter only where those are unknown.
    if chooser.one_in(6 if _shapes_of_results(drawn) == shapes else 2):
        drawn = _without_shapes(drawn, keeps_ranks=chooser.one_in(2))
    draft = (graph := drawn.bare.graph).draft()
    draft.erase(key for key, node in graph.ordered.items() if node.op == CONSTANT and not graph.consumers[key])
    graph = draft.commit()
    case = drawn.bare._replace(graph=graph, feeds=[_fitted(feed, graph) for feed in drawn.bare.feeds])
    if hides:
        case = case._replace(graph=with_hidden_values(graph, chooser), reference=graph)
    return Drawn(case, drawn.witnesses, chooser.pick(SEEDS), {})


def _is_well_typed(graph: Graph) -> bool:
    return not any(opset_objection(*typing_of(node, graph), graph.opset) for _, node in graph.operations())


def _fitted(feed: Feed, graph: Graph) -> Feed:
    """The same numbers, in the dtypes and shapes that the edited inputs have."""
    fitted = dict(feed)
    for name, array in feed.items():
        if not isinstance(array, np.ndarray) or not (fact := graph.fact(graph.port(name))).dtype or fact.container:
            continue
        sized = array
        if fact.shape and contradicts(fact, Fact(fact.dtype, array.shape)):
            had = (*[1] * len(fact.shape), *array.shape)[-len(fact.shape) :]
            sized = np.resize(array, [within_bounds(new, old) for new, old in zip(fact.shape, had, strict=True)])
        with np.errstate(all="ignore"):
            fitted[name] = sized.astype(fact.dtype.numpy, copy=False)
    return fitted


def _shapes_of_results(drawn: Drawn) -> list[Shape | None]:
    return [drawn.bare.graph.shape(port) for port in drawn.bare.graph.results]


def _edits(case: Case) -> Iterator[Edit]:
    graph = case.graph
    yield _other_dtype if case.make_reference else _other_opset  # the graph of a conversion is at its target's opset
    if graph.inputs and not graph.bodies:
        yield from [_other_dtype] * 2
    for key in _shaped_inputs(graph):
        yield from (partial(_vaguer_input, key), partial(_other_size, key), partial(_other_size_throughout, key))
    for key, node in graph.operations():
        if any(type(each) is Graph for each in node.attrs.values()):
            continue  # a loop might never end
        for name in editable_attributes(node):
            yield partial(_other_attribute, key, name)
        for slot, port in enumerate(node.inputs):
            if port and graph.nodes[port.node].op == CONSTANT and graph.dtype(port).is_native:
                yield from [partial(_other_constant, InPort(key, slot))] * 3
            elif port and _may_be_fed(graph, port):
                yield partial(_other_operand, InPort(key, slot))
        if relatives_of(node):
            yield partial(_other_operator, key)
        if len(node.inputs) > 1 and (STANDARD[node.op].elementwise or node.op in ("Concat", "MatMul")):
            yield partial(_swapped_operands, key)


def _with(drawn: Drawn, graph: Graph, **witnesses: Any) -> Drawn:
    return drawn._replace(bare=drawn.bare._replace(graph=graph), witnesses={**drawn.witnesses, **witnesses})


def _other_opset(drawn: Drawn, chooser: Chooser) -> Drawn:
    graph = drawn.bare.graph
    return _with(drawn, graph.with_header(opsets=graph.header.opsets.set(**{"": chooser.pick(OPSETS)})))


def _other_dtype(drawn: Drawn, chooser: Chooser) -> Drawn:
    """All inputs and constants of one dtype get another, but for axes and the like."""
    graph = before = drawn.bare.graph
    old, new = graph.dtype(OutPort(chooser.pick(graph.inputs))), chooser.pick(_OTHER_DTYPES)
    for key, node in before.ordered.items():
        if node.op not in (INPUT, CONSTANT) or node.facts[0].dtype is not old or DEFAULT in node.notes:
            continue
        if (tensor := node.facts[0].value) is None:
            (draft := graph.draft()).declare(OutPort(key), node.notes[DECLARED][0]._replace(dtype=new))
            graph = draft.commit()
        elif old.is_float or all(STANDARD[before.nodes[user].op].elementwise for user, _ in before.consumers[key]):
            with np.errstate(all="ignore"):
                graph, port = graph.add_constant(tensor.array.astype(new.numpy))
            graph = graph.move(OutPort(key), port)
    return _with(drawn, graph)


def _shaped_inputs(graph: Graph) -> list[int]:
    return [key for key in graph.inputs if graph.nodes[key].facts[0].shape and DEFAULT not in graph.nodes[key].notes]


def _witness(drawn: Drawn, key: int) -> tuple[int, ...] | Array:
    node = drawn.bare.graph.nodes[key]
    return drawn.witnesses.get(node.name, first_shape(node.facts[0].shape or ()))


def _redeclared(drawn: Drawn, key: int, shape: ShapeLike | None, witness: tuple[int, ...] | Array) -> Drawn:
    graph = drawn.bare.graph
    return _with(drawn, graph.set_shape(OutPort(key), shape), **{graph.nodes[key].name: witness})


def _vaguer_input(key: int, drawn: Drawn, chooser: Chooser) -> Drawn:
    """One size is no longer declared, or not even the rank."""
    shape = drawn.bare.graph.nodes[key].facts[0].shape or ()
    axis = chooser.pick(range(len(shape)))
    vaguer = None if chooser.one_in(4) else (*shape[:axis], None, *shape[axis + 1 :])
    return _redeclared(drawn, key, vaguer, _witness(drawn, key))


def _without_shapes(drawn: Drawn, *, keeps_ranks: bool) -> Drawn:
    for key in _shaped_inputs(graph := drawn.bare.graph):
        rank = len(graph.shape(OutPort(key)) or ())
        drawn = _redeclared(drawn, key, (None,) * rank if keeps_ranks else None, _witness(drawn, key))
    return drawn


def _other_size(key: int, drawn: Drawn, chooser: Chooser) -> Drawn:
    """One size changes, or there is a further axis in front."""
    shape, witness = drawn.bare.graph.nodes[key].facts[0].shape or (), _witness(drawn, key)
    if not isinstance(witness, tuple):
        return drawn
    axis = chooser.pick(range(len(shape)))
    size = chooser.pick((1, 1, 0, 2, witness[axis] + 1, min(2 * witness[axis], 64)))
    start, stop = (0, 0) if chooser.one_in(4) else (axis, axis + 1)
    return _redeclared(drawn, key, (*shape[:start], size, *shape[stop:]), (*witness[:start], size, *witness[stop:]))


def _other_size_throughout(key: int, drawn: Drawn, chooser: Chooser) -> Drawn:
    """One size gets a name, or becomes another, in all the inputs that have it, so that they still fit each other."""
    graph = drawn.bare.graph
    old = chooser.pick(graph.shape(OutPort(key)) or ())
    name = f"size{graph.counters.next_key}_{key}"
    new = chooser.pick((name, name, dims.symbol(name, 1, 64), 0, 1))
    for each in _shaped_inputs(graph):
        shape, witness = graph.shape(OutPort(each)) or (), _witness(drawn, each)
        if old in shape and isinstance(witness, tuple):
            sizes = (new if size == old and isinstance(new, int) else n for size, n in zip(shape, witness, strict=True))
            drawn = _redeclared(drawn, each, [new if size == old else size for size in shape], tuple(sizes))
    return drawn


def _alike(graph: Graph, key: int, chooser: Chooser) -> list[int]:
    """The node, and as often as not all with its operator, since a rule may demand that they agree."""
    twins = [each for each, node in graph.operations() if node.op == graph.nodes[key].op]
    return chooser.pick(([key], twins))


def _other_attribute(key: int, name: str, drawn: Drawn, chooser: Chooser) -> Drawn:
    draft = (graph := drawn.bare.graph).draft()
    new = other_attribute(graph.nodes[key], name, chooser)
    for each in _alike(graph, key, chooser):
        draft.update(each, graph.nodes[each].inputs, graph.nodes[each].attrs.set(**{name: new}))
    return _with(drawn, draft.commit())


def _other_operator(key: int, drawn: Drawn, chooser: Chooser) -> Drawn:
    draft = (graph := drawn.bare.graph).draft()
    new = chooser.pick(relatives_of(graph.nodes[key]))
    for each in _alike(graph, key, chooser):
        if new in relatives_of(graph.nodes[each]):
            draft.put(each, graph.nodes[each]._replace(op=new))
            draft.invalidate([each])
    return _with(drawn, draft.commit())


def _swapped_operands(key: int, drawn: Drawn, _: Chooser) -> Drawn:
    node = (draft := drawn.bare.graph.draft()).nodes[key]
    draft.update(key, (*node.inputs[:-2], *node.inputs[:-3:-1]), node.attrs)
    return _with(drawn, draft.commit())


def _fed(drawn: Drawn, reader: InPort, fact: Fact, witness: tuple[int, ...] | Array) -> Drawn:
    draft, name = drawn.bare.graph.draft(), f"fed{drawn.bare.graph.counters.next_key}"
    draft.connect(draft.add_input(name, fact), reader)
    return _with(drawn, draft.commit(), **{name: witness})


def _may_be_fed(graph: Graph, port: OutPort) -> bool:
    """Whether another value could stand here, and this one would still be in use."""
    fact = graph.fact(port)
    is_data = fact.dtype.is_float or fact.dtype is DType.BOOL
    return is_data and not fact.container and fact.shape is not None and len(graph.destinations(port)) > 1


def _other_operand(reader: InPort, drawn: Drawn, _: Chooser) -> Drawn:
    """One of the readers of a value reads a new input of the same type instead."""
    fact = drawn.bare.graph.fact(reader)
    shape = [size if isinstance(size, int) else None for size in fact.shape or ()]
    known = any(fact.shape == drawn.bare.graph.shape(OutPort(key)) for key in drawn.bare.graph.inputs)
    return _fed(drawn, reader, Fact.typed(fact.dtype, fact.shape if known else shape), first_shape(fact.shape or ()))


def _other_constant(reader: InPort, drawn: Drawn, chooser: Chooser) -> Drawn:
    """It holds other numbers, or they are no longer known."""
    graph = drawn.bare.graph
    tensor = graph.value(reader)
    assert tensor is not None
    array = other_array(tensor, graph.nodes[reader.node], chooser) if tensor.size else tensor.array
    if tensor.size and not chooser.one_in(6):
        return _with(drawn, graph.set_value(reader, array))
    array = chooser.pick((tensor.array, array))
    return _fed(drawn, reader, Fact(tensor.dtype, array.shape), array)
