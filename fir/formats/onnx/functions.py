"""A model's local functions, which stay in ONNX form until a call is expanded."""

from collections.abc import Sequence
from functools import lru_cache

import onnx

from fir.formats.onnx.leftovers import FUNCTIONS
from fir.formats.onnx.reader import OVERLOAD, Reader, Scope, op_name, opsets_of
from fir.formats.onnx.weights import Weights
from fir.ir import Attrs, Graph, Header, bodies_of
from fir.ops import Value, call


def has_functions(graph: Graph) -> bool:
    return FUNCTIONS in graph.header.notes


def expand_call(top: Header, op: str, operands: Sequence[Value | None], attrs: Attrs) -> list[Value] | None:
    """The results of a call as expressions, if the model with the header `top` has such a function."""
    function = _by_name(top.notes.get(FUNCTIONS, ())).get((op, attrs.get(OVERLOAD, "")))
    if function is None or bodies_of(attrs):
        return None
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
        used |= {name for (op, _), function in functions.items() if op in used for name in _called(function.node)}
    kept = tuple(function.SerializeToString() for (op, _), function in functions.items() if op in used)
    return (
        graph
        if len(kept) == len(stored)
        else graph.with_header(notes=graph.header.notes.set(**{FUNCTIONS: kept or None}))
    )


@lru_cache(maxsize=1)
def _by_name(stored: tuple[bytes, ...]) -> dict[tuple[str, str], onnx.FunctionProto]:
    return {
        (op_name(each.domain, each.name), each.overload): each for each in map(onnx.FunctionProto.FromString, stored)
    }


def _called(nodes: Sequence[onnx.NodeProto]) -> set[str]:
    inner = (_called(attribute.g.node) for node in nodes for attribute in node.attribute)
    return {op_name(node.domain, node.op_type) for node in nodes}.union(*inner)
