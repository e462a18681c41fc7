"""A model's local functions, which stay in ONNX form until a call is expanded."""

import graphlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import onnx

from fir.formats.onnx.leftovers import FUNCTIONS
from fir.formats.onnx.oddities import op_name
from fir.formats.onnx.reader import OVERLOAD, Reader, Scope, opsets_of
from fir.formats.onnx.weights import Weights
from fir.formats.onnx.wire import DEEPEST_NESTING
from fir.ir import Attrs, Graph, Header, Node, UnsupportedError, bodies_of
from fir.ops import STANDARD, Value, call, signature
from fir.ops.protos import fill_attribute, fill_type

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
    stack = [function.node for function in _by_name(graph.header.notes.get(FUNCTIONS, ())).values()]
    for nodes in stack:
        yield from (node.name for node in nodes if node.name)
        stack += [attribute.g.node for node in nodes for attribute in node.attribute if attribute.g.node]


def _key(node: Node) -> Key:
    return node.op, node.attrs.get(OVERLOAD, "")


def inlinable_calls(graph: Graph) -> Callable[[Node], bool]:
    """Tells the calls of local functions that lead to no recursion. Raises if expanding them would pass a limit."""
    uses: dict[Key, list[tuple[Key, int]]] = {
        key: list(_operators_in(function.node))
        for key, function in _by_name(graph.header.notes.get(FUNCTIONS, ())).items()
    }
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
    limits = {MOST_INLINED: "nodes", DEEPEST_CALLS: "calls within calls", DEEPEST_NESTING: "bodies within bodies"}
    for found, (limit, kind) in zip(whole, limits.items(), strict=True):
        if found > limit:
            raise UnsupportedError(
                f"the local functions expand to more than {limit:,} {kind}; skip inline_functions to keep the calls"
            )
    return lambda node: _key(node) in extents


def expand_call(top: Header, op: str, operands: Sequence[Value | None], attrs: Attrs) -> list[Value] | None:
    """The results of a call as expressions, if the model with the header `top` has such a function."""
    function = _by_name(top.notes.get(FUNCTIONS, ())).get((op, attrs.get(OVERLOAD, "")))
    return None if function is None or bodies_of(attrs) else _expanded(function, top, operands, attrs)


def expand_definition(value: Value, opset: int) -> list[Value] | None:
    """The outputs of the node that makes `value`, computed by the function that defines its operator at this opset."""
    found = None if "::" in value.op or bodies_of(value.attrs) else signature(value.op, opset)
    if found is None or not all(each.dtype for each in value.operands if each):
        return None
    usual = STANDARD.complete(value.op, {})
    if len(value.operands) > len(found.operands) or any(
        value.attrs[name] != usual.get(name) for name in value.attrs.keys() - found.attributes.keys()
    ):
        return None
    schema: Any = found.schema
    if schema.has_context_dependent_function:
        node = onnx.NodeProto(op_type=schema.name, output=[f"out{each.index}" for each in value.outputs])
        node.input.extend(f"in{slot}" if each else "" for slot, each in enumerate(value.operands))
        for name in sorted(value.attrs.keys() & found.attributes.keys()):
            fill_attribute(node.attribute.add(), name, value.attrs[name])
        types = [onnx.TypeProto() for _ in value.operands]
        for proto, each in zip(types, value.operands, strict=True):
            if each:
                fill_type(proto, each.fact)
        data = schema.get_context_dependent_function_with_opset_version(
            _latest(schema.context_dependent_function_opset_versions, opset),
            node.SerializeToString(),
            [proto.SerializeToString() for proto in types],
        )
    else:
        data = schema.has_function and schema.get_function_with_opset_version(
            _latest(schema.function_opset_versions, opset)
        )
    function = onnx.FunctionProto.FromString(data or b"")
    if not function.node:
        return None
    del function.output[len(value.outputs) :]
    return _expanded(function, value.header, value.operands, value.attrs)


def _latest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=versions[0])


def _expanded(function: onnx.FunctionProto, top: Header, operands: Sequence[Value | None], attrs: Attrs) -> list[Value]:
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
    stored = graph.header.notes.get(FUNCTIONS, ())
    functions, used, size = _by_name(stored), set(graph.op_counts), 0
    while len(used) > size:
        size = len(used)
        used |= {
            name
            for (op, _), function in functions.items()
            if op in used
            for (name, _), _ in _operators_in(function.node)
        }
    kept = tuple(function.SerializeToString() for (op, _), function in functions.items() if op in used)
    return (
        graph
        if len(kept) == len(stored)
        else graph.with_header(notes=graph.header.notes.set(**{FUNCTIONS: kept or None}))
    )


@lru_cache(maxsize=1)
def _by_name(stored: tuple[bytes, ...]) -> dict[Key, onnx.FunctionProto]:
    return {
        (op_name(each.domain, each.name), each.overload): each for each in map(onnx.FunctionProto.FromString, stored)
    }


def _operators_in(nodes: Sequence[onnx.NodeProto], depth: int = 0) -> Iterator[tuple[Key, int]]:
    """The operator of each node, with the number of bodies around it."""
    for node in nodes:
        yield (op_name(node.domain, node.op_type), node.overload), depth
        for attribute in node.attribute:
            yield from _operators_in(attribute.g.node, depth + 1)
