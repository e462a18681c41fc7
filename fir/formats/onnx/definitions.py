"""The functions by which ONNX defines some of its own operators."""

from collections.abc import Sequence
from typing import Any

import onnx

from fir.formats.onnx.functions import expanded
from fir.ir import bodies_of
from fir.ops import STANDARD, Value, signature
from fir.ops.protos import fill_attribute, fill_type


def expand_definition(value: Value, opset: int) -> list[Value] | None:
    """The outputs of the node that makes `value`, computed by the function that defines its operator at this opset."""
    found = None if "::" in value.op or bodies_of(value.attrs) else signature(value.op, opset)
    if found is None or not all(each.dtype for each in value.operands if each):
        return None
    usual, newer = STANDARD.complete(value.op, {}), value.attrs.keys() - found.attributes.keys()
    if len(value.operands) > len(found.operands) or any(value.attrs[name] != usual.get(name) for name in newer):
        return None
    function = onnx.FunctionProto.FromString(_definition(found.schema, value, opset))
    if not function.node:
        return None
    del function.output[len(value.outputs) :]
    return expanded(function, value.header, value.operands, value.attrs)


def _definition(schema: Any, value: Value, opset: int) -> bytes:
    """The serialized function, which may depend on the node's attributes and types. Empty if there is none."""
    if schema.has_context_dependent_function:
        version = _latest(schema.context_dependent_function_opset_versions, opset)
        types = [_serialized_type(each) for each in value.operands]
        data = schema.get_context_dependent_function_with_opset_version(version, _serialized_node(schema, value), types)
    else:
        data = schema.has_function and schema.get_function_with_opset_version(
            _latest(schema.function_opset_versions, opset)
        )
    return data or b""


def _serialized_node(schema: Any, value: Value) -> bytes:
    node = onnx.NodeProto(op_type=schema.name, output=[f"out{each.index}" for each in value.outputs])
    node.input.extend(f"in{slot}" if each else "" for slot, each in enumerate(value.operands))
    for name in sorted(value.attrs.keys() & schema.attributes.keys()):
        fill_attribute(node.attribute.add(), name, value.attrs[name])
    return node.SerializeToString()


def _serialized_type(operand: Value | None) -> bytes:
    proto = onnx.TypeProto()
    if operand:
        fill_type(proto, operand.fact)
    return proto.SerializeToString()


def _latest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=versions[0])
