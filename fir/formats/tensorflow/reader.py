"""From a GraphDef to a graph, node for node. What the operators mean is for `rewrites.tensorflow` to say."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from google.protobuf import message, text_format
from tensorboard.compat.proto.graph_pb2 import GraphDef

from fir.formats.onnx.wire import DEEPEST_NESTING, Tokens
from fir.formats.storage import SourceFile
from fir.formats.tensorflow import CONTROL, DOMAIN
from fir.formats.tensorflow.protos import dtype_of, fill_of, shape_of, tensor_of, without_weights
from fir.formats.tensorflow.signatures import output_layout
from fir.ir import DEFAULT, EMPTY, Attrs, DType, Fact, Graph, Header, InPort, ModelError, OutPort, Tensor
from fir.ops import Operators, Value, place

OPSET = 18
_MOST_OUTPUTS = 1 << 20
_LAST_PRODUCER_WITHOUT_SCALARS = 21  # up to this version, a placeholder's empty shape meant "unknown"
# Left over without consumers, these are not what anyone meant to compute.
_NEVER_ENDS = frozenset({
    "Assert", "Assign", "AssignVariableOp", "Enter", "LoopCond", "MergeV2Checkpoints", "NextIteration", "NoOp",
    "SaveV2", "Switch", "TensorArrayCloseV3",
})  # fmt: skip
_LITTER = "unused_control_flow_input"  # placeholders that freezing leaves beside a loop
_SOURCES = frozenset({"Const", "Placeholder", "PlaceholderV2", "PlaceholderWithDefault"})


def read_file(file: SourceFile, operators: Operators) -> Graph:
    tokens = Tokens()
    try:
        if file.path.suffix.lower() == ".pbtxt":
            graph_def = text_format.Parse(file.read(0, file.size).decode("utf-8-sig"), GraphDef())
        else:
            graph_def = GraphDef.FromString(without_weights(file, tokens))
    except (message.DecodeError, text_format.ParseError, UnicodeDecodeError, RecursionError) as error:
        raise ModelError(f"it is not a valid GraphDef: {str(error)[:200]}") from None
    if not graph_def.node:
        raise ModelError("it has no nodes")
    library = Library(graph_def, partial(tensor_of, file=file, tokens=tokens))
    scope = Scope(library, Header(operators, Attrs({"": OPSET, DOMAIN: 1})))
    scope.read_nodes(graph_def.node)
    for port in scope.ends():
        scope.draft.add_output(scope.draft.node(port).label(port.index), port)
    return scope.draft.commit().with_spare_bytes()


class Reference(NamedTuple):
    """One input of a node: `node`, `node:1` or `^node`, and inside a function `node:output:1`."""

    node: str
    output: str
    position: int
    is_control: bool

    @staticmethod
    def parse(text: str) -> Reference:
        node, *rest = text.removeprefix("^").split(":")
        position = int(rest.pop()) if rest and rest[-1].isdecimal() and len(rest[-1]) < 7 else 0
        return Reference(node, ":".join(rest), position, text.startswith("^"))


class Library:
    """What all scopes of a GraphDef share. A function is read once for each depth at which it is called."""

    def __init__(self, graph_def: Any, tensor: Callable[[Any], Tensor | None]) -> None:
        self.tensor = tensor
        self.functions = {function.signature.name: function for function in graph_def.library.function}
        self.has_scalars = not 0 < graph_def.versions.producer <= _LAST_PRODUCER_WITHOUT_SCALARS
        self._bodies: dict[tuple[str, int, Attrs], Graph] = {}

    def body(self, name: str, owner: Header, arguments: Attrs) -> Graph:
        if name not in self.functions:
            raise ModelError(f"the function {name!r} is not in the graph's library")
        if owner.depth >= DEEPEST_NESTING:
            raise ModelError(f"the function {name!r} is recursive, or nested more than {DEEPEST_NESTING} deep")
        if (key := (name, owner.depth, arguments)) not in self._bodies:
            scope = Scope(self, Header(*owner[:3], name=name, depth=owner.depth + 1), arguments)
            self._bodies[key] = scope.read_function(self.functions[name])
        return self._bodies[key]


class Scope:
    """The main graph, or one function, as it is being read. `arguments` are the attributes of a function's call."""

    def __init__(self, library: Library, header: Header, arguments: Attrs = EMPTY) -> None:
        self.library, self.arguments = library, arguments
        self.draft = Graph(header).draft()
        self.protos: dict[str, Any] = {}
        self.references: dict[str, list[Reference]] = {}
        self.keys: dict[str, int] = {}
        self.layouts: dict[str, dict[str, int]] = {}
        self.widths: dict[str, int] = {}  # how many outputs each node must have, going by its consumers
        self.defaults: set[str] = set()  # of placeholders; an input's default has to be a constant

    def read_function(self, function: Any) -> Graph:
        for argument in function.signature.input_arg:
            dtype = DType(self.arguments.get(argument.type_attr) or dtype_of(argument.type))
            self.keys[argument.name] = self.draft.add_input(argument.name, Fact(dtype)).node
        names = [argument.name for argument in function.signature.output_arg]
        results = [Reference.parse(function.ret.get(name, name)) for name in names]
        self.read_nodes(function.node_def, results)
        for name, result in zip(names, results, strict=True):
            self.draft.add_output(name, self._port(result, name))
        return self.draft.commit()

    def read_nodes(self, protos: Sequence[Any], results: Sequence[Reference] = ()) -> None:
        self._register(protos, results)
        back_edges: list[tuple[str, int]] = []
        for name in self._operands_first():
            references = self.references[name]
            back_edges += [(name, slot) for slot, each in enumerate(references) if each.node not in self.keys]
            inputs = tuple([self._port(each, name) if each.node in self.keys else None for each in references])
            try:
                self.keys[name] = self._add(self.protos[name], inputs, sum(each.is_control for each in references))
            except ModelError as error:
                raise error if self.draft.header.depth else ModelError(f"node {name!r}: {error}") from None
        for name, slot in back_edges:
            source = self._port(self.references[name][slot], name)
            if self.protos[name].op != "Merge" or self.draft.node(source).op != f"{DOMAIN}::NextIteration":
                raise ModelError(f"node {name!r} lies on a cycle that is not a while loop")
            self.draft.connect(source, InPort(self.keys[name], slot))
        listed = {self.keys[name]: position for position, name in enumerate(self.protos)}
        self.draft.inputs = sorted(self.draft.inputs, key=lambda key: listed.get(key, -1))

    def ends(self) -> Iterator[OutPort]:
        """The values that nothing uses. A stray constant or placeholder counts only where there is nothing else."""
        unused = [name for name in self.protos if name not in self.widths and self._could_be_end(name)]
        for name in [name for name in unused if self.protos[name].op not in _SOURCES] or unused:
            key, op = self.keys[name], self.protos[name].op
            only_first = op == "Merge" or op.startswith("FusedBatchNorm")
            yield from (OutPort(key, index) for index in range(1 if only_first else len(self.draft.nodes[key].facts)))

    def _register(self, protos: Sequence[Any], results: Sequence[Reference]) -> None:
        """Notes what has to be known of all nodes before the first is added."""
        for proto in protos:
            if proto.name in self.protos or proto.name in self.keys:
                raise ModelError(f"two nodes are named {proto.name!r}")
            self.protos[proto.name] = proto
            self.references[proto.name] = sorted(map(Reference.parse, proto.input), key=lambda each: each.is_control)
            if proto.op == "PlaceholderWithDefault":
                self.defaults.update(each.node for each in self.references[proto.name])
        for each in (*results, *(each for found in self.references.values() for each in found)):
            self.widths[each.node] = max(self.widths.get(each.node, 0), each.position + 1)

    def _could_be_end(self, name: str) -> bool:
        """The Identity on a Switch is the pivot of a branch, and has a value only if that branch is taken."""
        op = self.protos[name].op
        is_pivot = op == "Identity" and any(self.protos[each.node].op == "Switch" for each in self.references[name])
        return op not in _NEVER_ENDS and not is_pivot

    def _operands_first(self) -> Iterator[str]:
        """A GraphDef lists its nodes in any order. A loop is entered at its Merges, so only back edges point ahead."""
        seen: set[str] = set()
        stack = [(name, False) for name in reversed(self.protos)]
        while stack:
            name, ready = stack.pop()
            if ready:
                yield name
            elif name not in seen:
                seen.add(name)
                stack.append((name, True))
                sources = [each.node for each in reversed(self.references[name]) if each.node in self.protos]
                if self.protos[name].op == "Merge":
                    sources = [source for source in sources if self.protos[source].op != "NextIteration"]
                stack += [(source, False) for source in sources]

    def _port(self, reference: Reference, reader: str) -> OutPort:
        name, index = reference.node, reference.position
        if name not in self.keys:
            raise ModelError(f"node {reader!r} reads {name!r}, which is not in the graph")
        if reference.output and (layout := self.layouts.get(name)):
            if reference.output not in layout:
                raise ModelError(f"node {reader!r} reads the output {reference.output!r} of {name!r}, which has none")
            index += sum(list(layout.values())[: list(layout).index(reference.output)])
        if index >= len(self.draft.nodes[self.keys[name]].facts):
            raise ModelError(f"node {reader!r} reads output {index} of {name!r}, which has no such output")
        return OutPort(self.keys[name], index)

    def _add(self, proto: Any, inputs: tuple[OutPort | None, ...], controls: int) -> int:
        draft, op, name = self.draft, proto.op, proto.name
        if op == "Const" and (fill := self._fill(proto)):
            return self._add_operation(
                "Identity", name, (*place(draft, [fill]), *inputs), Attrs(T=int(fill.dtype)), controls
            )
        attrs = self._attributes(proto.attr)
        if op == "Const" and isinstance(tensor := attrs.get("value"), Tensor):
            if not controls:
                return draft.add_constant(tensor, f"{name}:0").node
            # A constant has no operands, so an Identity takes its control inputs.
            op, inputs, attrs = "Identity", (draft.add_constant(tensor), *inputs), Attrs(T=attrs.get("dtype", 0))
        elif op.startswith("Placeholder") and (key := self._placeholder(proto, attrs, inputs)) is not None:
            return key
        return self._add_operation(op, name, inputs, attrs, controls)

    def _fill(self, const: Any) -> Value | None:
        may_be_computed = "value" in const.attr and const.name not in self.defaults
        return fill_of(const.attr["value"].tensor) if may_be_computed else None

    def _add_operation(
        self, op: str, name: str, inputs: tuple[OutPort | None, ...], attrs: Attrs, controls: int
    ) -> int:
        draft = self.draft
        if op in self.library.functions:
            returns = self.library.functions[op].signature.output_arg
            layout = {argument.name: 1 for argument in returns}
            op, attrs = "PartitionedCall", Attrs(f=self.library.body(op, draft.header, attrs))
        else:
            layout = output_layout(op, attrs)
        self.layouts[name] = layout
        if not 0 <= (count := sum(layout.values()) if layout else self.widths.get(name, 1)) <= _MOST_OUTPUTS:
            raise ModelError(f"it cannot have {count} outputs")
        labels = tuple([f"{name}:{index}" for index in range(count)])
        attrs = attrs.set(**{CONTROL: controls}) if controls else attrs
        return draft.add(f"{DOMAIN}::{op}", inputs, attrs, count or 1, name, labels)

    def _placeholder(self, proto: Any, attrs: Attrs, inputs: tuple[OutPort | None, ...]) -> int | None:
        """The input for a placeholder, unless nobody is meant to feed it or its default has to be computed."""
        default = self.draft.value(inputs[0]) if proto.op == "PlaceholderWithDefault" and inputs and inputs[0] else None
        is_litter = _LITTER in proto.name and proto.name not in self.widths
        if (proto.op == "PlaceholderWithDefault" and default is None) or is_litter or not attrs.get("dtype"):
            return None
        shape = attrs.get("shape") if self.library.has_scalars else attrs.get("shape") or None
        fact = Fact.typed(attrs["dtype"], None if shape is None else [None if size < 0 else size for size in shape])
        return self.draft.add_input(f"{proto.name}:0", fact, EMPTY.set(**{DEFAULT: default})).node

    def _attributes(self, protos: Mapping[str, Any]) -> Attrs:
        found: dict[str, Any] = {}
        for name in sorted(name for name in protos if not name.startswith("_")):
            proto = protos[name]
            if (kind := proto.WhichOneof("value")) != "list":
                found[name] = kind and self._decoded(kind, getattr(proto, kind))
                continue
            items = [self._decoded(field.name, item) for field, listed in proto.list.ListFields() for item in listed]
            if proto.list.func:  # the branches of a Case: each body needs an attribute of its own
                found.update((f"{name}{index}", body) for index, body in enumerate(items))
            else:
                found[name] = tuple(items)
        return EMPTY.set(**found)

    def _decoded(self, kind: str, value: Any) -> Any:
        match kind:
            case "s":
                return value.decode(errors="surrogateescape")
            case "type":
                return int(dtype_of(value))
            case "shape":
                return shape_of(value)
            case "tensor":
                return self.library.tensor(value)
            case "func":
                return self.library.body(value.name, self.draft.header, self._attributes(value.attr))
            case "placeholder":
                return self.arguments.get(value)
        return value if kind == "f" else int(value)
