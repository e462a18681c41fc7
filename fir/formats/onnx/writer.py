"""From a graph to ONNX messages."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import onnx
from onnx import AttributeProto, GraphProto, TensorProto, ValueInfoProto

from fir.formats.onnx import leftovers
from fir.formats.onnx.hints import with_needed_types
from fir.formats.onnx.leftovers import SPARSE
from fir.formats.onnx.reader import OVERLOAD
from fir.ir import (
    CONSTANT,
    DECLARED,
    DEFAULT,
    INPUT,
    OUTPUT,
    SOURCE,
    STRUCTURAL,
    UNKNOWN,
    Attrs,
    Fact,
    Graph,
    GraphError,
    Node,
    OutPort,
    Tensor,
    UnsupportedError,
    bodies_of,
    captured_count,
)
from fir.ir.facts import meet
from fir.ir.node import new_port
from fir.ops import signature
from fir.ops.control import declared_row_sizes
from fir.ops.protos import fact_from_type, fill_attribute, fill_tensor, fill_type
from fir.ops.schema import split_name
from fir.ops.spelling import Written, write

Store: TypeAlias = Callable[[TensorProto, Tensor], None]

_LARGEST_REPEATED = 256  # bytes of a constant that two outputs each get a copy of


def write_model(graph: Graph, store: Store = fill_tensor) -> onnx.ModelProto:
    """The model. `store` puts each constant into its message, or something that stands for it."""
    notes, opsets = graph.header.notes, graph.header.opsets
    model = onnx.ModelProto.FromString(notes.get(leftovers.MODEL, b""))
    if leftovers.MODEL not in notes:
        model.producer_name = "fir"
    if graph.opset != notes.get(leftovers.ORIGINAL_OPSET):
        needed = onnx.helper.find_min_ir_version_for(
            [onnx.OperatorSetIdProto(version=graph.opset)], ignore_unknown=True
        )
        model.ir_version = max(model.ir_version, needed)
    model.ir_version = max(model.ir_version, 4)  # before that, every initializer had to be an input too
    writer = _Writer(graph, store)
    writer.write_graph(model.graph, graph, ())
    if writer.unwritable:
        more = [f"and {len(writer.unwritable) - 20} more"] * (len(writer.unwritable) > 20)
        raise UnsupportedError("\n".join([*writer.unwritable[:20], *more]))
    for domain, version in {
        **opsets,
        **{domain: 1 for domain in sorted(writer.domains) if domain not in opsets},
    }.items():
        model.opset_import.add(domain=domain, version=version)
    for function in notes.get(leftovers.FUNCTIONS, ()):
        model.functions.add().MergeFromString(function)
    return model


class _Names:
    """Hands out each name once. A made-up name avoids every reserved one, so it never stands for another value."""

    def __init__(self, reserved: set[str]) -> None:
        self.reserved, self.taken = reserved, {""}
        self._attempts: dict[str, int] = {}

    def claim(self, wanted: str, stem: str) -> str:
        name, stem = wanted, wanted or stem
        while name in self.taken or (name != wanted and name in self.reserved):
            attempt = self._attempts[stem] = self._attempts.get(stem, -1) + 1
            name = f"{stem}_{attempt}" if attempt else stem
        self.taken.add(name)
        return name


class _Writer:
    def __init__(self, top: Graph, store: Store) -> None:
        self.store, self.typed = store, leftovers.TYPED in top.header.notes
        self.names = _Names({label for graph in top.walk() for node in graph.ordered.values() for label in node.labels})
        self.names.taken.update(top.input_names, top.output_names)
        self.domains: set[str] = set()
        self.unwritable: list[str] = []
        self._attributes: dict[Attrs, bytes] = {}
        self._types: dict[Fact, bytes] = {}

    def write_graph(self, proto: GraphProto, graph: Graph, captured: Sequence[str]) -> None:
        if graph.is_cyclic:
            raise GraphError("a graph with a cycle cannot be written as ONNX")
        proto.MergeFromString(graph.header.notes.get(SOURCE, b""))
        proto.name = graph.header.name or "main"
        nodes, is_body = graph.ordered, bool(graph.header.depth)
        own = graph.inputs[: len(graph.inputs) - len(captured)]
        names = {OutPort(key): name for key, name in zip(graph.inputs[len(own) :], captured, strict=True)}
        for key in own:
            name = names[OutPort(key)] = self.names.claim(nodes[key].name, "input") if is_body else nodes[key].name
            self._write_interface(proto.input.add(), name, nodes[key], nodes[key].facts[0], is_body)
            if DEFAULT in nodes[key].notes:
                self.store(proto.initializer.add(name=name), nodes[key].notes[DEFAULT])
        copies = self._write_outputs(proto, graph, names)
        returned, node_names = set(names), _Names(set())
        types: dict[OutPort, Fact] = {}
        for key, written in reversed(self._spelled(graph)):
            node = nodes[key]
            outputs = self._output_names(graph, key, node, names)
            if node.op in (CONSTANT, SPARSE):
                self._write_constant(proto, node, outputs[0], as_node=(key, 0) in returned)
            elif written:
                name = node.name and node_names.claim(node.name, "")
                self._write_node(
                    proto, node, written, name, [names[port] if port else "" for port in written.inputs], outputs
                )
                if self.typed or DECLARED in node.notes:
                    types.update((new_port((key, index)), fact.type) for index, fact in enumerate(node.facts))
        declared = {*map(OutPort, own), *graph.results}
        for port, fact in with_needed_types(graph, types, names).items():
            if fact.dtype and names.get(port) and port not in declared:
                proto.value_info.add(name=names[port]).MergeFromString(self._encoded_type(fact))
        for port, name in copies:
            self._write_copy(proto, nodes[port.node], names[port], name)
        if proto.quantization_annotation:
            self._write_annotations(proto, graph, set(names.values()))

    def _write_copy(self, proto: GraphProto, node: Node, source: str, name: str) -> None:
        if node.op == CONSTANT and (tensor := node.facts[0].value) is not None and tensor.nbytes <= _LARGEST_REPEATED:
            self._write_constant(proto, node, name, as_node=True)
        else:
            proto.node.add(op_type="Identity", input=[source], output=[name])
            self.domains.add("")

    def _write_annotations(self, proto: GraphProto, graph: Graph, written: set[str]) -> None:
        """A quantization annotation stays if its value does, and brings along the scales that no node uses."""
        held = graph.header.notes.get(leftovers.QUANTIZATION, {})
        for index, note in reversed(list(enumerate(proto.quantization_annotation))):
            missing = [each.value for each in note.quant_parameter_tensor_names if each.value not in written]
            if note.tensor_name not in written or not all(name in held for name in missing):
                del proto.quantization_annotation[index]
                continue
            for name in dict.fromkeys(missing):
                self.store(proto.initializer.add(name=name), held[name])
                written.add(name)

    def _spelled(self, graph: Graph) -> list[tuple[int, Written | None]]:
        """The nodes to write, last first. One that serves only operands that the opset spells otherwise is left out."""
        wanted: set[int] = set()
        found: list[tuple[int, Written | None]] = []
        used = {port[0] for node in graph.ordered.values() for port in node.inputs if port}
        for key, node in reversed(list(graph.ordered.items())):
            if key in used and key not in wanted:
                continue
            written = None
            if node.op not in STRUCTURAL and node.op != SPARSE:
                try:
                    written = write(node, graph)
                except UnsupportedError as error:
                    self.unwritable.insert(0, str(error))
            wanted.update([port[0] for port in (written or node).inputs if port])
            if node.op not in (INPUT, OUTPUT):
                found.append((key, written))
        return found

    def _write_outputs(self, proto: GraphProto, graph: Graph, names: dict[OutPort, str]) -> list[tuple[OutPort, str]]:
        """Names each returned value after its output. One that has a name already needs a copy, and is returned."""
        copies: dict[str, OutPort] = {}
        own = graph.inputs[: len(graph.inputs) - graph.header.captured]
        input_names = () if graph.header.depth else set(graph.input_names)
        for key, port in zip(graph.outputs, graph.results, strict=True):
            node, is_body = graph.nodes[key], bool(graph.header.depth)
            # A Loop's condition may go straight through, as in the file. ONNX Runtime loses a Scan's state that does.
            is_condition = is_body and key == graph.outputs[0] and port.node in own[1:2]
            if is_condition and node.name and node.name == graph.nodes[port.node].name:
                name = names[port]
            else:
                name = self.names.claim(node.name, "result") if is_body else node.name
            if name in input_names and names.get(port) != name:
                raise GraphError(f"the output {name!r} has the name of an input but another value")
            if names.setdefault(port, name) != name:
                copies[name] = port
            self._write_interface(proto.output.add(), name, node, graph.fact(port), is_body)
        return [(port, name) for name, port in copies.items()]

    def _write_interface(self, proto: ValueInfoProto, name: str, node: Node, known: Fact, is_body: bool) -> None:
        """A type that still stands as the file declared it is written back untouched."""
        proto.MergeFromString(node.notes.get(SOURCE, b""))
        proto.name = name
        (declared,) = node.notes.get(DECLARED, (UNKNOWN,))
        as_declared = SOURCE in node.notes and fact_from_type(proto.type) == declared
        as_declared &= None in (known.rank, declared.rank) or known.rank == declared.rank
        if known.container == "other" or (as_declared and not (is_body and known.shape is not None)):
            return
        proto.ClearField("type")
        fill_type(proto.type, known.type if is_body and known.shape is not None else meet(known.type, declared))

    def _output_names(self, graph: Graph, key: int, node: Node, names: dict[OutPort, str]) -> list[str]:
        outputs = []
        for index in range(len(node.facts)):
            port = new_port((key, index))
            if port not in names:
                label = node.label(index)
                omitted = not label and not graph.is_connected(port) and _is_optional(node, index)
                names[port] = (
                    "" if omitted else self.names.claim(label, "" if label else f"{split_name(node.op)[1]}_{key}")
                )
            outputs.append(names[port])
        return outputs

    def _write_constant(self, proto: GraphProto, node: Node, name: str, *, as_node: bool) -> None:
        tensor = node.facts[0].value
        attributes = None
        if as_node or node.attrs.get("as_node"):
            attributes = proto.node.add(op_type=CONSTANT, output=[name]).attribute
            self.domains.add("")
        if tensor is not None:
            target = (
                proto.initializer.add()
                if attributes is None
                else attributes.add(name="value", type=AttributeProto.TENSOR).t
            )
            if node.notes:
                target.MergeFromString(node.notes.get(SOURCE, b""))
            target.name = name
            self.store(target, tensor)
        else:
            kind = AttributeProto.SPARSE_TENSOR
            sparse = (
                proto.sparse_initializer.add()
                if attributes is None
                else attributes.add(name="sparse_value", type=kind).sparse_tensor
            )
            sparse.MergeFromString(node.attrs["tensor"])
            sparse.values.name = name

    def _write_node(
        self, graph: GraphProto, node: Node, written: Written, name: str, inputs: list[str], outputs: list[str]
    ) -> None:
        attrs = written.attrs
        bodies = bodies_of(attrs) if attrs else None
        own = len(inputs) - captured_count(attrs) if bodies else len(inputs)
        proto = graph.node.add(op_type=written.name, input=inputs[:own], output=outputs, name=name or None)
        self.domains.add(written.domain)
        if written.domain:
            proto.domain = written.domain
        if node.notes:
            proto.MergeFromString(node.notes.get(SOURCE, b""))
        if bodies:
            attrs = attrs.set(**dict.fromkeys(bodies))
            for label, body in sorted(bodies.items()):
                inner = proto.attribute.add(name=label, type=AttributeProto.GRAPH).g
                self.write_graph(inner, body, inputs[own:])
                if node.op == "Loop":
                    _keep_row_sizes(inner, body)
        if attrs:
            proto.MergeFromString(self._attributes.get(attrs) or self._attributes.setdefault(attrs, _encoded(attrs)))

    def _encoded_type(self, fact: Fact) -> bytes:
        if (data := self._types.get(fact)) is None:
            fill_type((info := ValueInfoProto()).type, fact)
            data = self._types[fact] = info.SerializeToString()
        return data


def _keep_row_sizes(proto: GraphProto, body: Graph) -> None:
    """A Loop that takes no step stacks rows of the declared shape, so a size that only the file knows must stay."""
    for index, axis, size in declared_row_sizes(body):
        proto.output[index].type.tensor_type.shape.dim[axis].dim_value = size


def _encoded(attrs: Attrs) -> bytes:
    proto = onnx.NodeProto(overload=attrs.get(OVERLOAD))
    for name in sorted(attrs.keys() - {OVERLOAD}):
        fill_attribute(proto.attribute.add(), name, attrs[name])
    return proto.SerializeToString()


def _is_optional(node: Node, index: int) -> bool:
    found = signature(node.op)
    if found is None:
        return index < len(node.labels)
    # A runtime tells these operators' mode from which outputs are present.
    if node.op == "Attention" and node.operand(4):
        return index > 2
    return index in found.optional_outputs and (index < len(node.labels) or node.op != "BatchNormalization")
