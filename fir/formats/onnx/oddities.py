"""What real files get wrong: the reader mends it where the meaning is plain, and otherwise names it."""

import graphlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from onnx import AttributeProto, NodeProto, TensorProto

from fir.formats.onnx.weights import Weights
from fir.ir import ModelError
from fir.ops.schema import split_name

_TYPE_BY_FIELD = {
    "f": AttributeProto.FLOAT, "i": AttributeProto.INT, "s": AttributeProto.STRING, "t": AttributeProto.TENSOR,
    "g": AttributeProto.GRAPH, "floats": AttributeProto.FLOATS, "ints": AttributeProto.INTS,
    "strings": AttributeProto.STRINGS,
}  # fmt: skip


def op_name(domain: str, name: str) -> str:
    return name if domain in ("", "ai.onnx") else f"{domain}::{name}"


def check_names(*names: str | bytes) -> None:
    """Protobuf hands back bytes for text that is not valid UTF-8."""
    for name in names:
        if not isinstance(name, str):
            raise ModelError(f"the name {name!r} is not valid UTF-8")


@cache
def checked_op(domain: str, name: str) -> str:
    check_names(domain, name)
    op = op_name(domain, name)
    if not name or domain == "fir" or "::" in name or (op == name and split_name(op)[2] is not None):
        raise ModelError(f"a node has the impossible operator {op!r}")
    return op


def with_type(proto: AttributeProto) -> AttributeProto:
    """Early exporters, and people, leave out an attribute's type. The field that is set tells it."""
    kinds = [kind for field, _ in proto.ListFields() if (kind := _TYPE_BY_FIELD.get(field.name))]
    if len(kinds) != 1 and not proto.ref_attr_name:
        raise ModelError(f"attribute {proto.name!r} has no type, and not exactly one value")
    typed = AttributeProto.FromString(proto.SerializeToString())
    typed.type = kinds[0] if kinds else typed.type
    return typed


def refuse_conflicts(tensors: Iterable[TensorProto], kept: Mapping[str, TensorProto], weights: Weights) -> None:
    """Some exporters write a shared weight twice, which does no harm."""
    for tensor in tensors:
        if tensor != kept[tensor.name] and weights.tensor(tensor) != weights.tensor(kept[tensor.name]):
            raise ModelError(f"the value {tensor.name!r} has two producers: initializers that differ")


def in_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    producer = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {
        index: [producer[name] for name in _names_read(node) if name in producer] for index, node in enumerate(nodes)
    }
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        cycle = " -> ".join(repr(next(filter(None, nodes[index].output))) for index in error.args[1][:8])
        raise ModelError(f"its nodes form a cycle: {cycle}") from None


def _names_read(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for body in (attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH):
        own = {each.name for each in body.input} | {each.name for each in body.initializer}
        own |= {name for each in body.node for name in each.output}
        read = (*(name for each in body.node for name in _names_read(each)), *(each.name for each in body.output))
        yield from (name for name in read if name not in own)
