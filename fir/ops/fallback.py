"""The long tail of operators: ONNX's own inference, and its reference evaluator."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx

from fir.ir import Array, Attrs, Dim, Fact, Header, Node, Poly, View, bodies_of
from fir.ir.facts import join
from fir.ops.protos import fact_from_type, fill_attribute, fill_tensor, fill_type
from fir.ops.schema import NEWEST_OPSET, signature, split_name

_LARGEST_SHOWN = 1024  # bytes of a constant operand
_LARGEST_EVALUATED = 1 << 14  # elements of an operand; parts of the reference evaluator are loops in Python
_PROBES = (5040, 1)


def infer_by_onnx(op: str, attrs: Attrs, operands: Sequence[Fact | None], outputs: int, header: Header) -> list[Fact]:
    """The facts about a node's outputs, or none if ONNX does not know the operator or cannot tell."""

    def ask(given: Sequence[Fact | None]) -> list[Fact]:
        return _ask(op, attrs, given, outputs, header) or []

    facts = ask(operands)
    if not facts or all(fact is None or fact == _probed(fact, 1) for fact in operands):
        return facts
    # Some of ONNX's rules read a symbol as 0. So a number counts only if it also comes out without symbols.
    for probe in _PROBES:
        if concrete := ask([fact and _probed(fact, probe) for fact in operands]):
            return [_confirmed(fact, other) for fact, other in zip(facts, concrete, strict=True)]
    return [fact.map_sizes(lambda size: size if isinstance(size, Poly) else None) for fact in facts]


def is_refused_by_onnx(node: Node, view: View) -> bool:
    """Whether ONNX's inference, which a runtime applies on loading, rejects the node once it knows what fir does."""
    return _ask(node.op, node.attrs, view.operand_facts(node.inputs), len(node.facts), view.header) is None


def by_reference(op: str) -> Callable[..., Any]:
    """An evaluation by `onnx.reference`, for small finite operands. A test must compare it with a runtime."""
    return partial(_evaluate, op)


def _evaluate(op: str, /, *arrays: Array | None, **attrs: Any) -> Any:
    given = {f"in{slot}": array for slot, array in enumerate(arrays) if array is not None}
    if not all(0 < array.size <= _LARGEST_EVALUATED and np.isfinite(array).all() for array in given.values()):
        return None
    from onnx.reference import ReferenceEvaluator

    try:
        results = ReferenceEvaluator(_node(op, Attrs(attrs), arrays, 1), opsets={"": NEWEST_OPSET}).run(None, given)
    except RuntimeError:
        return None
    return results if all(np.isfinite(result).all() for result in results) else None


def _node(op: str, attrs: Attrs, operands: Sequence[object], outputs: int) -> onnx.NodeProto:
    domain, name, _ = split_name(op)
    inputs = ["" if operand is None else f"in{slot}" for slot, operand in enumerate(operands)]
    node = onnx.NodeProto(op_type=name, domain=domain, input=inputs, output=[str(index) for index in range(outputs)])
    for key, value in attrs.items():
        fill_attribute(node.attribute.add(), key, value)
    return node


def _ask(op: str, attrs: Attrs, operands: Sequence[Fact | None], outputs: int, header: Header) -> list[Fact] | None:
    """None if ONNX rejects the operands, and no facts if it cannot tell."""
    domain, _, version = split_name(op)
    opset = header.opsets.get(domain, 0) if domain else version or NEWEST_OPSET
    if (found := signature(op, opset)) is None or bodies_of(attrs):
        return []
    node = _node(op, attrs, operands, outputs)
    sizes: dict[str, Dim] = {}

    def name_of(size: Poly) -> str:
        sizes[key := f"size{id(size)}"] = size
        return key

    types: dict[str, onnx.TypeProto] = {}
    values: dict[str, onnx.TensorProto] = {}
    for label, fact in zip(node.input, operands, strict=True):
        if fact:
            fill_type(types.setdefault(label, onnx.TypeProto()), fact, name_of)
            if fact.value is not None and fact.value.nbytes <= _LARGEST_SHOWN:
                fill_tensor(values.setdefault(label, onnx.TensorProto()), fact.value)
    if not all(each.WhichOneof("value") for each in types.values()):
        return []
    try:
        imports = [onnx.OperatorSetIdProto(domain=node.domain, version=opset)]
        results = onnx.shape_inference.infer_node_outputs(found.schema, node, types, values, opset_imports=imports)
    except onnx.shape_inference.InferenceError:
        return None
    except (onnx.checker.ValidationError, RuntimeError):
        return []
    return [fact_from_type(results.get(label, onnx.TypeProto()), sizes.get) for label in node.output]


def _probed(fact: Fact, number: int) -> Fact:
    symbolic = fact.container or (fact.shape is not None and fact.static_shape is None)
    return fact.map_sizes(lambda size: number if isinstance(size, Poly) else size) if symbolic else fact


def _confirmed(fact: Fact, concrete: Fact) -> Fact:
    if fact.element and concrete.element:
        return fact._replace(element=_confirmed(fact.element, concrete.element))
    if fact.shape is None or concrete.shape is None or len(fact.shape) != len(concrete.shape):
        return join(fact, concrete)
    others = iter(concrete.shape)
    return fact.map_sizes(lambda size: size if next(others) == size or isinstance(size, Poly) else None)
