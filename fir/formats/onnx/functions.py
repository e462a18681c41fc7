"""A model's local functions, which stay in ONNX form until a call is expanded."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import onnx

from fir.formats.onnx.leftovers import FUNCTIONS
from fir.formats.onnx.reader import OVERLOAD, Reader, Scope, op_name, opsets_of
from fir.formats.onnx.weights import Weights
from fir.ir import Attrs, Graph, Header, bodies_of
from fir.ops import STANDARD, Value, call, signature
from fir.ops.protos import fill_attribute, fill_type


def has_functions(graph: Graph) -> bool:
    return FUNCTIONS in graph.header.notes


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
