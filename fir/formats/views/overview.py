"""The facts about a graph that fit on a screen, as plain data that JSON can hold."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from onnx import FunctionProto, GraphProto, ModelProto

from fir.formats.onnx import leftovers
from fir.formats.tensorflow import is_tensorflow
from fir.ir import CONSTANT, DECLARED, DEFAULT, SOURCE, Dim, Fact, Graph, InPort, Node, OutPort, Poly, Tensor, bodies_of
from fir.ir.text import Writer, attributes


class Totals(NamedTuple):
    """How large a graph is, bodies included."""

    nodes: int
    weight_bytes: int
    operators: dict[str, int]


def totals(graph: Graph) -> Totals:
    defaults = sum(tensor.nbytes for key in graph.inputs if (tensor := graph.nodes[key].notes.get(DEFAULT)))
    return Totals(sum(graph.op_counts.values()), graph.weight_bytes + defaults, dict(graph.op_counts))


def operator_changes(before: Totals, after: Totals) -> list[tuple[str, int, int]]:
    """Each operator with its two counts, the largest change first."""
    rows = [(op, before.operators.get(op, 0), after.operators.get(op, 0)) for op in before.operators | after.operators]
    return sorted(rows, key=lambda row: (-abs(row[1] - row[2]), -row[2], row[0]))


def overview(graph: Graph) -> dict[str, Any]:
    by_dtype: Counter[str] = Counter()
    for part in graph.walk():
        for _, tensor in tensors(part):
            by_dtype[str(tensor.dtype)] += tensor.nbytes
    return {
        "format": "tensorflow" if is_tensorflow(graph) else "onnx",
        "opsets": opsets(graph),
        "metadata": metadata(graph),
        "inputs": [terminal(graph, key) for key in graph.inputs],
        "outputs": [terminal(graph, key) for key in graph.outputs],
        **totals(graph)._asdict(),
        "weight_bytes_by_dtype": dict(by_dtype.most_common()),
    }


def tensors(graph: Graph) -> Iterator[tuple[int, Tensor]]:
    """The graph's own constants and defaults of inputs, with their keys."""
    for key, node in graph.ordered.items():
        if tensor := node.facts[0].value if node.op == CONSTANT else node.notes.get(DEFAULT):
            yield key, tensor


def opsets(graph: Graph) -> dict[str, int]:
    """The version of each domain. A TensorFlow graph has no ONNX opset until it is converted."""
    found = sorted(graph.header.opsets.items())
    return {domain or "ai.onnx": version for domain, version in found if domain or not is_tensorflow(graph)}


def metadata(graph: Graph) -> dict[str, str]:
    """What an ONNX model says about itself. A part too large to read is given as a checksum."""
    if is_tensorflow(graph):
        return {}
    notes, found = graph.header.notes, {"graph name": graph.header.name}
    model = ModelProto.FromString(notes.get(leftovers.MODEL, b""))
    for prefix, proto in (("", model), ("graph ", GraphProto.FromString(notes.get(SOURCE, b"")))):
        for field, value in proto.ListFields():
            if field.name == "metadata_props":
                found.update((f"{prefix}metadata {entry.key}", str(entry.value)) for entry in value)
            elif field.message_type:
                found[prefix + field.name] = _checksum(b"".join(each.SerializeToString() for each in value))
            else:
                found[prefix + field.name] = str(value)
    for data in notes.get(leftovers.FUNCTIONS, ()):
        function = FunctionProto.FromString(data)
        found[f"function {function.domain}::{function.name} {function.overload}".strip()] = _checksum(data)
    return found


def terminal(graph: Graph, key: int) -> dict[str, Any]:
    """An input or an output. Its type is the declared one, with the gaps filled from inference."""
    node = graph.nodes[key]
    inferred = graph.fact(OutPort(key) if node.facts else InPort(key))
    declared: Fact = node.notes.get(DECLARED, (inferred,))[0]
    fact = _filled(declared, inferred)
    return {
        "name": node.name,
        "type": str(fact),
        "dtype": str(fact.dtype) if fact.dtype else None,
        "shape": None if fact.shape is None else [str(n) if isinstance(n, Poly) else n for n in fact.shape],
        **({"has_default": DEFAULT in node.notes} if node.facts else {}),
    }


def operations(graph: Graph, only: Collection[int] | None = None) -> list[dict[str, Any]]:
    """What the text form tells of each operation, or of those with these keys."""
    writer = Writer(graph)

    def value(port: OutPort) -> dict[str, str]:
        text = writer.value(port)
        return {"name": writer.names.get(port) or text, "type": str(graph.fact(port)), "text": text}

    return [
        {
            "op": node.op,
            "name": node.name,
            "inputs": [port and value(port) for port in node.inputs],
            "outputs": [value(OutPort(key, index)) for index in range(len(node.facts))],
            "attributes": dict(text.split("=", 1) for text in attributes(graph, node)),
            "bodies": {name: operations(body) for name, body in sorted(bodies_of(node.attrs).items())},
        }
        for key, node in graph.operations()
        if only is None or key in only
    ]


def in_units(count: int) -> str:
    """A number of bytes, in the decimal unit that suits it."""
    power = min((len(str(count)) - 1) // 3, 3)
    return f"{count / 1000**power:,.1f} {'kMG'[power - 1]}B" if power else f"{count} B"


def name_of(node: Node) -> str:
    """The name of a node, or else that of its first output."""
    return node.name or next(filter(None, node.labels), "")


def _filled(declared: Fact, inferred: Fact) -> Fact:
    if declared.container or inferred.container:
        return declared if declared.container else inferred
    known = None if inferred.shape is None else [_named(size) for size in inferred.shape]
    if declared.shape is not None:
        spare = known if known and len(known) == len(declared.shape) else [None] * len(declared.shape)
        known = [other if _named(size) is None else size for size, other in zip(declared.shape, spare, strict=True)]
    return Fact.typed(declared.dtype or inferred.dtype, known)


def _named(size: Dim | None) -> Dim | None:
    """None for a size that depends on an unnamed symbol, whose number means nothing outside its graph."""
    return None if size is None or "?" in str(size) else size


def _checksum(data: bytes) -> str:
    return f"{len(data)} bytes, crc {zlib.crc32(data):08x}"
