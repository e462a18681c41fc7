"""A model's local functions, which stay in ONNX form until a call is expanded."""

import graphlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import onnx

from fir.formats.onnx.leftovers import FUNCTIONS
from fir.formats.onnx.oddities import op_name
from fir.formats.onnx.reader import OVERLOAD, Reader, Scope, opsets_of
from fir.formats.onnx.weights import Weights
from fir.formats.onnx.wire import DEEPEST_NESTING
from fir.ir import Attrs, Graph, Header, Node, UnsupportedError, bodies_of
from fir.ops import Value, call

Key: TypeAlias = tuple[str, str]  # a function's operator and overload

MOST_INLINED = 1_000_000  # nodes
DEEPEST_CALLS = 64


class _Extent(NamedTuple):
    """What a call comes to when it is expanded all the way."""

    nodes: int = 0
    calls: int = 0  # within calls
    bodies: int = 0  # within bodies


def has_functions(graph: Graph) -> bool:
    return FUNCTIONS in graph.header.notes


def names_in_functions(graph: Graph) -> Iterator[str]:
    """The names of the nodes in the local functions."""
    stack = [function.node for function in _functions(graph.header).values()]
    for nodes in stack:
        yield from (node.name for node in nodes if node.name)
        stack += [attribute.g.node for node in nodes for attribute in node.attribute if attribute.g.node]


def _key(node: Node) -> Key:
    return node.op, node.attrs.get(OVERLOAD, "")


def inlinable_calls(graph: Graph) -> Callable[[Node], bool]:
    """Tells the calls of local functions that lead to no recursion. Raises if expanding them would pass a limit."""
    uses = {key: list(_operators_in(function.node)) for key, function in _functions(graph.header).items()}
    extents: dict[Key, _Extent] = {}

    def extent_of(used: list[tuple[Key, int]]) -> _Extent:
        parts = [(extents.get(op, _Extent(1)), depth) for op, depth in used]
        return _Extent(
            sum(part.nodes for part, _ in parts) or 1,
            max((part.calls + 1 for part, _ in parts), default=0),
            max((part.bodies + depth for part, depth in parts), default=0),
        )

    order = graphlib.TopologicalSorter({op: [name for name, _ in used if name in uses] for op, used in uses.items()})
    with suppress(graphlib.CycleError):  # what is on a cycle, or calls into one, never becomes ready
        order.prepare()
    while ready := order.get_ready():
        extents.update({op: extent_of(uses[op]) for op in ready})
        order.done(*ready)
    nodes = ((node, each.header.depth) for each in graph.walk() for _, node in each.operations())
    whole = extent_of([(key, depth) for node, depth in nodes if (key := _key(node)) in extents])
    for found, limit, kind in (
        (whole.nodes, MOST_INLINED, "nodes"),
        (whole.calls, DEEPEST_CALLS, "calls within calls"),
        (whole.bodies, DEEPEST_NESTING, "bodies within bodies"),
    ):
        if found > limit:
            raise UnsupportedError(
                f"the local functions expand to more than {limit:,} {kind}; skip inline_functions to keep the calls"
            )
    return lambda node: _key(node) in extents


def expand_call(top: Header, op: str, operands: Sequence[Value | None], attrs: Attrs) -> list[Value] | None:
    """The results of a call as expressions, if the model with the header `top` has such a function."""
    function = _functions(top).get((op, attrs.get(OVERLOAD, "")))
    return None if function is None or bodies_of(attrs) else expanded(function, top, operands, attrs)


def expanded(function: onnx.FunctionProto, top: Header, operands: Sequence[Value | None], attrs: Attrs) -> list[Value]:
    """The results of a function as expressions, for these operands and attributes."""
    defaults, _ = Reader(Weights(), top.opset).attributes(function.attribute_proto)
    reader = Reader(Weights(), opsets_of(function.opset_import).get("", top.opset), arguments={**defaults, **attrs})
    scope = Scope(reader, Header(top.semantics, top.opsets, top.banned))
    given = dict(zip(function.input, operands, strict=False))
    for name in function.input:
        scope.ports[name] = scope.draft.add_input(name, value.fact) if (value := given.get(name)) else None
    scope.read_nodes(function.node)
    for name in function.output:
        scope.draft.add_output(name, scope.value(name))
    return call(scope.draft.commit(), filter(None, given.values()))


def without_unused_functions(graph: Graph) -> Graph:
    functions, called = _functions(graph.header), defaultdict[str, list[str]](list)
    for (op, _), function in functions.items():
        called[op] += [name for (name, _), _ in _operators_in(function.node)]
    used, stack = set[str](), list(graph.op_counts)
    while stack:
        used.add(op := stack.pop())
        stack += called.pop(op, ())
    kept = tuple(function.SerializeToString() for (op, _), function in functions.items() if op in used)
    if len(kept) == len(graph.header.notes.get(FUNCTIONS, ())):
        return graph
    return graph.with_header(notes=graph.header.notes.set(**{FUNCTIONS: kept or None}))


def _functions(header: Header) -> dict[Key, onnx.FunctionProto]:
    return _parsed(header.notes.get(FUNCTIONS, ()))


@lru_cache(maxsize=1)
def _parsed(stored: tuple[bytes, ...]) -> dict[Key, onnx.FunctionProto]:
    return {
        (op_name(each.domain, each.name), each.overload): each for each in map(onnx.FunctionProto.FromString, stored)
    }


def _operators_in(nodes: Sequence[onnx.NodeProto], depth: int = 0) -> Iterator[tuple[Key, int]]:
    """The operator of each node, with the number of bodies around it."""
    for node in nodes:
        yield (op_name(node.domain, node.op_type), node.overload), depth
        for attribute in node.attribute:
            yield from _operators_in(attribute.g.node, depth + 1)
