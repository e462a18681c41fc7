"""Inference for the long tail of operators, by ONNX's own rules."""

from collections.abc import Sequence

import onnx

from fir.ir import Attrs, Dim, Fact, Header, Poly, bodies_of
from fir.ops.protos import fact_from_type, fill_attribute, fill_tensor, fill_type
from fir.ops.schema import NEWEST_OPSET, signature, split_name

_LARGEST_SHOWN = 1024  # bytes of a constant operand


def infer_by_onnx(op: str, attrs: Attrs, operands: Sequence[Fact | None], outputs: int, header: Header) -> list[Fact]:
    """The facts about a node's outputs, or none if ONNX does not know the operator or cannot tell."""
    domain, name, version = split_name(op)
    opset = header.opsets.get(domain, 0) if domain else version or NEWEST_OPSET
    found = signature(op, opset)
    if found is None or bodies_of(attrs):
        return []
    names = [f"in{slot}" if fact else "" for slot, fact in enumerate(operands)]
    node = onnx.NodeProto(op_type=name, domain=domain, input=names, output=[str(index) for index in range(outputs)])
    for key, value in attrs.items():
        fill_attribute(node.attribute.add(), key, value)
    sizes: dict[str, Dim] = {}

    def name_of(size: Poly) -> str:
        sizes[key := f"size{id(size)}"] = size
        return key

    types: dict[str, onnx.TypeProto] = {}
    values: dict[str, onnx.TensorProto] = {}
    for label, fact in zip(names, operands, strict=True):
        if fact:
            fill_type(types.setdefault(label, onnx.TypeProto()), fact, name_of)
            if fact.value is not None and fact.value.nbytes <= _LARGEST_SHOWN:
                fill_tensor(values.setdefault(label, onnx.TensorProto()), fact.value)
    if not all(each.WhichOneof("value") for each in types.values()):
        return []
    try:
        imports = [onnx.OperatorSetIdProto(domain=domain, version=opset)]
        results = onnx.shape_inference.infer_node_outputs(found.schema, node, types, values, opset_imports=imports)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError):
        return []
    return [fact_from_type(results.get(label, onnx.TypeProto()), sizes.get) for label in node.output]
