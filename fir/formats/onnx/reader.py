"""From ONNX messages to a graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, GraphProto, NodeProto

from fir.formats.onnx import leftovers
from fir.formats.onnx.leftovers import SPARSE, leftover
from fir.formats.onnx.oddities import check_names, checked_op, in_order, refuse_conflicts, with_type
from fir.formats.onnx.weights import Weights
from fir.formats.onnx.wire import DEEPEST_NESTING, TOO_DEEP
from fir.ir import (
    CONSTANT,
    DECLARED,
    DEFAULT,
    EMPTY,
    MERGED,
    SOURCE,
    UNKNOWN,
    Attrs,
    DType,
    Fact,
    Graph,
    Header,
    ModelError,
    OutPort,
    Tensor,
    UnsupportedError,
)
from fir.ir.node import new_port
from fir.ops import NEWEST_OPSET, Operators, operators_of
from fir.ops.protos import Verbatim, dtype_from_number, fact_from_type, plain_attribute
from fir.ops.spelling import spelling

OVERLOAD = "@overload"  # as an attribute, so that calls of different overloads differ
_LITERAL_DTYPES = {"value_float": DType.FLOAT32, "value_int": DType.INT64, "value_string": DType.STRING}
_BODY_OR_UNTYPED = (AttributeProto.GRAPH, AttributeProto.UNDEFINED)
_SHORT = 512  # bytes: attributes up to this size are decoded once for all the nodes that have them


def _states_shapes(graph: GraphProto) -> bool:
    """Whether the file gives the shape of its values. Filling in gaps can steer a runtime to slower fused kernels."""
    tensors = [value.type.tensor_type for value in graph.value_info if value.type.HasField("tensor_type")]
    has_sizes = any(dim.WhichOneof("value") for each in tensors for dim in each.shape.dim)
    return has_sizes and all(each.HasField("shape") for each in tensors)


class UndefinedNameError(ModelError):
    def __init__(self, name: str) -> None:
        super().__init__(f"the value {name!r} is used but never defined")
        self.name = name


def read_model(model: onnx.ModelProto, weights: Weights, operators: Operators, merge_constants: bool = True) -> Graph:
    if not model.HasField("graph") or not model.opset_import:
        lack = "names no opset" if model.HasField("graph") else "has no graph"
        raise ModelError(f"the model {lack}: it is cut short, or not an ONNX model")
    if model.training_info:
        raise UnsupportedError(
            "the model has training_info, which names and updates values that a rewrite would change; "
            "to use it for inference, clear that field first"
        )
    for function in model.functions:
        check_names(function.name, function.domain, function.overload)
    opsets = {
        **opsets_of(each for function in model.functions for each in function.opset_import),
        **opsets_of(model.opset_import),
    }
    check_names(*opsets)
    if not all(0 <= version < 1 << 31 for version in opsets.values()):
        raise ModelError(f"it has an impossible opset among {opsets}")
    if (opset := opsets.get("", 0)) > NEWEST_OPSET:
        raise UnsupportedError(f"opset {opset} is newer than the installed onnx package, which knows {NEWEST_OPSET}")
    reader = Reader(weights, opset, overridable=model.ir_version >= 4, merge_constants=merge_constants)
    scope = Scope(reader, Header(operators, Attrs(opsets)))
    scope.read_graph(model.graph)
    notes = {
        leftovers.MODEL: leftover(model, leftovers.MODEL_FIELDS),
        leftovers.FUNCTIONS: tuple(map(weights.carried, model.functions)) or None,
        leftovers.EXTERNAL: weights.data_files(),
        leftovers.ORIGINAL_OPSET: opset,
        leftovers.TYPED: _states_shapes(model.graph) or None,
    }
    draft = scope.draft
    draft.header = draft.header._replace(notes=draft.header.notes.set(**notes))
    return draft.commit().with_spare_bytes()


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if each.domain == "ai.onnx" else each.domain: each.version for each in imports}


class Reader:
    """What all the graphs of one model or function are read with. `arguments` are a call's attributes."""

    def __init__(
        self,
        weights: Weights,
        opset: int,
        *,
        overridable: bool = True,
        arguments: Mapping[str, Any] = EMPTY,
        merge_constants: bool = True,
    ) -> None:
        self.weights, self.opset, self.overridable, self.arguments = weights, opset, overridable, arguments
        self.merge_constants = merge_constants
        self._decoded: dict[tuple[bytes, ...], Attrs] = {}

    def attributes(self, protos: Sequence[AttributeProto]) -> tuple[Attrs, list[AttributeProto]]:
        """The attributes that are not bodies, decoded, and those that are."""
        others, bodies = protos, []
        if any([proto.type in _BODY_OR_UNTYPED for proto in protos]):  # noqa: C419
            typed = [proto if proto.type else with_type(proto) for proto in protos]
            bodies = [proto for proto in typed if proto.type == AttributeProto.GRAPH]
            others = [proto for proto in typed if proto.type != AttributeProto.GRAPH]
            check_names(*(proto.name for proto in bodies))
        key = tuple([proto.SerializeToString() for proto in others])
        if (attrs := self._decoded.get(key)) is None:
            attrs = Attrs((proto.name, value) for proto in others if (value := self._attribute(proto)) is not None)
            if sum(map(len, key)) <= _SHORT:
                self._decoded[key] = attrs
        return attrs, bodies

    def _attribute(self, proto: AttributeProto) -> Any:
        check_names(proto.name)
        if proto.ref_attr_name:
            return self.arguments.get(proto.ref_attr_name)
        if proto.type == AttributeProto.GRAPHS:
            raise UnsupportedError(f"attribute {proto.name!r} is a list of graphs, which fir does not read")
        if proto.type == AttributeProto.TENSOR:
            return self.weights.tensor(proto.t)
        value = plain_attribute(proto)
        return Verbatim(self.weights.carried(proto)) if isinstance(value, Verbatim) else value


class Scope:
    """One graph as it is being read. A name that it lacks is captured from the enclosing scope."""

    def __init__(self, reader: Reader, header: Header, outer: Scope | None = None) -> None:
        if header.depth > DEEPEST_NESTING:
            raise ModelError(TOO_DEEP)
        self.reader, self.outer = reader, outer
        self.draft = Graph(header).draft()
        self.ports: dict[str, OutPort | None] = {"": None}
        self.captured: dict[OutPort, OutPort] = {}  # the outer value -> the input that stands for it
        self._stated: dict[str, onnx.ValueInfoProto] | None = None
        self._graph, self._is_opaque = GraphProto(), operators_of(self.draft).is_opaque
        self._constants: dict[Tensor, OutPort] = {}

    def read_graph(self, graph: GraphProto) -> None:
        draft, self._graph = self.draft, graph
        draft.header = draft.header._replace(name=graph.name, notes=_source(leftover(graph, leftovers.GRAPH_FIELDS)))
        initializers = {tensor.name: tensor for tensor in graph.initializer}
        sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        if len(initializers) < len(graph.initializer):
            refuse_conflicts(graph.initializer, initializers, self.reader.weights)
        for value in (*graph.input, *graph.output):
            check_names(graph.name, value.name, *(dim.dim_param for dim in value.type.tensor_type.shape.dim))
        if graph.quantization_annotation:
            named = (each.value for note in graph.quantization_annotation for each in note.quant_parameter_tensor_names)
            held = Attrs(
                (name, self.reader.weights.tensor(initializers[name])) for name in named if name in initializers
            )
            draft.header = draft.header._replace(notes=draft.header.notes.set(**{leftovers.QUANTIZATION: held}))
        for value in graph.input:
            if value.name in initializers and not self.reader.overridable:
                continue
            notes = Attrs({SOURCE: value.SerializeToString()})
            if (default := initializers.pop(value.name, None)) is not None:
                notes = notes.set(**{DEFAULT: self.reader.weights.tensor(default)})
            elif value.name in sparse:
                raise UnsupportedError(f"input {value.name!r} has a sparse default, which fir does not read")
            fact = fact_from_type(value.type, lambda _: None) if self.outer else fact_from_type(value.type)
            self._define(value.name, draft.add_input(value.name, fact, notes))
        for name, tensor in initializers.items():
            notes = _source(leftover(tensor, leftovers.TENSOR_FIELDS))
            self._define(name, draft.add_constant(self.reader.weights.tensor(tensor), name, notes))
        for name, each in sparse.items():
            self._define(name, self._sparse(each, name, as_node=False))
        self.read_nodes(graph.node)
        for value in graph.output:
            notes = Attrs({DECLARED: (fact_from_type(value.type),), SOURCE: value.SerializeToString()})
            draft.add_output(value.name, self.value(value.name), notes)

    def read_nodes(self, nodes: Sequence[NodeProto]) -> None:
        for position, node in enumerate(nodes):
            try:
                self._read_node(node)
            except UndefinedNameError:
                for later in in_order(nodes[position:]):
                    self._read_node(later)
                return

    def value(self, name: str) -> OutPort:
        if (port := self._lookup(name)) is None:
            raise UndefinedNameError(name)
        return port

    def _lookup(self, name: str) -> OutPort | None:
        if name not in self.ports:
            if self.outer is None:
                raise UndefinedNameError(name)
            found = self.outer._lookup(name)
            return found and self._capture(found, name)
        return self.ports[name]

    def _capture(self, outer: OutPort, name: str = "") -> OutPort:
        assert self.outer
        if outer not in self.captured:
            self.captured[outer] = self.draft.add_input(
                name or self.outer.draft.node(outer).label(outer.index), self.outer.draft.fact(outer)
            )
        return self.captured[outer]

    def _define(self, name: str, port: OutPort) -> None:
        if name in self.ports or type(name) is not str:
            check_names(name)
            raise ModelError(f"the value {name!r} has two producers" if name else "an input or initializer has no name")
        self.ports[name] = port

    def _read_node(self, proto: NodeProto) -> None:
        draft, ports = self.draft, self.ports
        op, title = checked_op(proto.domain, proto.op_type), proto.name
        if type(title) is not str:
            check_names(title)
        labels = tuple(proto.output[:])
        inputs = tuple([ports[name] if name in ports else self._lookup(name) for name in proto.input[:]])
        attrs, bodies = self.reader.attributes(found) if (found := proto.attribute[:]) else (EMPTY, None)
        if op == CONSTANT:
            self._define(*self._constant(attrs, labels))
            return
        notes = EMPTY
        if proto.doc_string or proto.metadata_props or proto.device_configurations:
            notes = _source(leftover(proto, leftovers.NODE_FIELDS))
        if proto.overload:
            check_names(proto.overload)
            attrs = attrs.set(**{OVERLOAD: proto.overload})
        op, inputs, attrs = spelling(op, self.reader.opset).read(inputs, attrs, len(labels), draft)
        if bodies:
            inputs, attrs = self._with_bodies(op, inputs, attrs, bodies)
        if self._is_opaque(op):
            notes = notes.set(**{DECLARED: tuple(map(self._stated_type, labels))})
        key = draft.add(op, inputs, attrs, len(labels) or 1, title, labels, notes)
        for index, label in enumerate(labels):
            if label:
                self._define(label, new_port((key, index)))

    def _constant(self, attrs: Attrs, labels: tuple[str, ...]) -> tuple[str, OutPort]:
        if len(attrs) != 1 or len(labels) != 1:
            raise ModelError(f"the Constant for {list(labels)} does not have exactly one value and one output")
        ((kind, value),), (label,) = attrs.items(), labels
        if kind == "sparse_value" and isinstance(value, Verbatim):
            return label, self._sparse(AttributeProto.FromString(value.data).sparse_tensor, label, as_node=True)
        if not isinstance(value, Tensor):
            if (dtype := _LITERAL_DTYPES.get(kind.removesuffix("s"))) is None:
                raise ModelError(f"the Constant for {label!r} has no usable value")
            try:
                value = Tensor.of(() if isinstance(value, Verbatim) else value, dtype)
            except (ValueError, OverflowError):
                raise ModelError(f"the {kind} of the Constant for {label!r} has the wrong type") from None
        if not self.reader.merge_constants or value.nbytes > _SHORT:
            return label, self.draft.add_constant(value, label)
        if (port := self._constants.get(value)) is None:
            port = self._constants[value] = self.draft.add_constant(value, label)
        elif not self.draft.nodes[port.node].notes:
            self.draft.annotate(port.node, **{MERGED: True})
        return label, port

    def _sparse(self, proto: onnx.SparseTensorProto, label: str, *, as_node: bool) -> OutPort:
        attrs = Attrs(tensor=self.reader.weights.carried(proto), as_node=int(as_node))
        notes = Attrs({DECLARED: (Fact(dtype_from_number(proto.values.data_type), tuple(proto.dims)),)})
        return OutPort(self.draft.add(SPARSE, (), attrs, 1, "", (label,), notes))

    def _with_bodies(
        self, op: str, inputs: tuple[OutPort | None, ...], attrs: Attrs, protos: list[AttributeProto]
    ) -> tuple[tuple[OutPort | None, ...], Attrs]:
        header = self.draft.header
        scopes = {proto.name: Scope(self.reader, Header(*header[:3], depth=header.depth + 1), self) for proto in protos}
        for proto in protos:
            scopes[proto.name].read_graph(proto.g)
        captured = list(dict.fromkeys(port for scope in scopes.values() for port in scope.captured))
        for scope in scopes.values():
            draft, stand_ins = scope.draft, [scope._capture(port).node for port in captured]
            draft.inputs = [*draft.inputs[: len(draft.inputs) - len(stand_ins)], *stand_ins]
            draft.header = draft.header._replace(captured=len(captured))
        own = (*inputs, *[None] * (2 - len(inputs))) if op == "Loop" else inputs
        return (*own, *captured), attrs.set(**{name: scope.draft.commit() for name, scope in scopes.items()})

    def _stated_type(self, name: str) -> Fact:
        if self._stated is None:
            self._stated = {value.name: value for value in (*self._graph.value_info, *self._graph.output)}
        return fact_from_type(self._stated[name].type) if name in self._stated else UNKNOWN


def _source(data: bytes | None) -> Attrs:
    return EMPTY if data is None else Attrs({SOURCE: data})
