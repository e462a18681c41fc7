"""Writing graphs and replacements as expressions: `build([x], {"y": op.Relu(x) * 2})`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from fir.ir import (
    CONSTANT,
    DECLARED,
    DEFAULT,
    INPUT,
    OUTPUT,
    Attrs,
    Draft,
    DTypeLike,
    Fact,
    Graph,
    Header,
    OutPort,
    RuleError,
    ShapeLike,
    Tensor,
    UsageError,
    unknown_name,
)
from fir.ops.placing import place
from fir.ops.schema import NEWEST_OPSET, OLDEST_OPSET, signature, split_name
from fir.ops.semantics import STANDARD, Operators
from fir.ops.values import LOOSE, Expression, Literal, Operand, Operation, Value, apply, as_value, source

DEFAULT_OPSET = 18


class Body(NamedTuple):
    """A body for If, Loop or Scan, given as an attribute.

    Values of a graph, and parameters that are not its own, are captured. So is each expression in `outside`;
    any other expression that the results need is computed in the body.
    """

    parameters: Sequence[Value]
    results: Sequence[Value]
    outside: Sequence[Value] = ()


class Operations:
    """`op.Conv(x, w, strides=(2, 2))` is the first output of a new Conv; `op("domain::Name")` is any operator.

    Operands are values, arrays, numbers or None. After them may come an operator's main attribute, and a mapping
    of more attributes. `outputs=` gives the number of outputs, and `name=` names the node and its value.
    """

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name.startswith("_"):
            raise AttributeError(name)
        if signature(name) is None:
            from onnx import defs

            raise unknown_name("operator", name, (schema.name for schema in defs.get_all_schemas()))
        return vars(self).setdefault(name, self(name))  # type: ignore[no-any-return]

    def __call__(self, op: str) -> Callable[..., Value]:
        def make(*arguments: Any, outputs: int = 1, name: str = "", **attrs: Any) -> Value:
            operands = list(arguments)
            if operands and isinstance(operands[-1], Mapping):
                attrs = {**operands.pop(), **attrs}
            if main := main_attribute(op, len(operands)):
                attrs[main] = operands.pop()
            if any(isinstance(value, Body) for value in attrs.values()):
                bodies, captured = close({key: value for key, value in attrs.items() if isinstance(value, Body)})
                attrs, operands = (
                    {**attrs, **bodies},
                    [*operands, *[None] * (2 - len(operands)) * (op == "Loop"), *captured],
                )
            value = apply(op, operands, attrs, outputs)
            if name:
                value.operation.name, value.operation.labels = name, (name,)
            return value

        return make


op = Operations()


@cache
def main_attribute(op: str, arguments: int) -> str | None:
    """The attribute that a positional argument after all the operands stands for, if there is such an argument."""
    found = signature(op)
    if found is None or found.variadic or arguments <= len(found.operands) or "GRAPH" in found.attributes.values():
        return None
    names = found.required_attributes or found.attributes
    if len(names) != 1 or arguments > len(found.operands) + 1:
        raise RuleError(f"{op} takes {len(found.operands)} operands; give its attributes by name")
    return next(iter(names))


def parameter(
    name: str, dtype: DTypeLike | Fact = "float32", shape: ShapeLike | None = None, default: Literal | None = None
) -> Value:
    """An input of a graph or of a body. In the shape, a string names a size and None leaves it open."""
    value = source(INPUT, dtype if isinstance(dtype, Fact) else Fact.typed(dtype, shape), name)
    if default is not None:
        value.operation.notes = value.operation.notes.set(**{DEFAULT: Tensor.of(default, value.dtype)})
    return value


def constant(data: Literal, dtype: DTypeLike | None = None, name: str = "") -> Value:
    """A constant that holds a copy of `data`."""
    tensor = as_value(data).tensor if dtype is None else Tensor.of(data, dtype)
    assert tensor is not None
    return source(CONSTANT, Fact.of(tensor), name)


def build(
    inputs: Sequence[Value],
    outputs: Mapping[str, Value] | Value,
    *,
    opset: int = DEFAULT_OPSET,
    operators: Operators = STANDARD,
    name: str = "main",
) -> Graph:
    """The graph from these parameters to these named values. A lone output is `y`, or `y_1` if that is taken."""
    if not OLDEST_OPSET <= opset <= NEWEST_OPSET:
        raise UsageError(f"the opset must be from {OLDEST_OPSET} to {NEWEST_OPSET}, not {opset}")
    draft = Graph(Header(operators, Attrs({"": opset}), name=name)).draft()
    given = _add_inputs(draft, inputs)
    named = _named_outputs(inputs, draft.input_names, outputs)
    for label, port in zip(named, place(draft, [*named.values()], given), strict=True):
        draft.add_output(label, port)
    graph = draft.commit()
    domains = {split_name(each)[0] for each in graph.op_counts} - {"", "fir"}
    return graph.with_header(opsets=Attrs({"": opset, **dict.fromkeys(sorted(domains), 1)})).with_spare_bytes()


def close(bodies: Mapping[str, Body]) -> tuple[dict[str, Graph], list[Value]]:
    """The bodies of one node as closed graphs, and the values that they capture between them."""
    captured = dict.fromkeys(value for body in bodies.values() for value in body.outside)
    drafts = {}
    for name, body in bodies.items():
        header = next((value.header for value in body.results if value.header is not LOOSE), LOOSE)
        draft = Graph(Header(header.semantics, header.opsets, header.banned, name, header.depth + 1)).draft()
        own, inner = _add_inputs(draft, body.parameters), dict[Value, OutPort]()

        def capture(value: Value, draft: Draft = draft, inner: dict[Value, OutPort] = inner) -> OutPort:
            captured.setdefault(value)
            if value not in inner:
                inner[value] = draft.add_input("", value.fact)
            return inner[value]

        for port in place(draft, body.results, {**{value: capture(value) for value in body.outside}, **own}, capture):
            draft.add_output("", port)
        drafts[name] = draft, own, capture
    for draft, own, capture in drafts.values():
        draft.inputs = [port.node for port in (*own.values(), *map(capture, list(captured)))]
        draft.header = draft.header._replace(captured=len(captured))
    return {name: draft.commit() for name, (draft, _, _) in drafts.items()}, list(captured)


def call(graph: Graph, operands: Iterable[Operand]) -> list[Value]:
    """The outputs of a graph or a body as expressions, with these values for all of its inputs."""
    given = zip(graph.inputs, operands, strict=True)
    made: dict[int, Sequence[Value | None]] = {key: [None if each is None else as_value(each)] for key, each in given}
    for key in graph.upstream(graph.outputs):
        node = graph.nodes[key]
        values = tuple([port and made[port.node][port.index] for port in node.inputs])
        if node.op == CONSTANT:
            made[key] = [source(CONSTANT, node.facts[0])]
        elif node.op == OUTPUT:
            made[key] = values
        elif node.op != INPUT:
            # Labels stay behind: a body's names need not be unique outside it.
            operation = Operation(node.op, values, node.attrs, len(node.facts), graph.header)
            operation.name, operation.notes = node.name, node.notes
            made[key] = Expression(operation).outputs
    return [value for key in graph.outputs for value in made[key] if value]


def _named_outputs(
    inputs: Sequence[Value], names: Sequence[str], outputs: Mapping[str, Value] | Value
) -> Mapping[str, Value]:
    """The outputs by name. In the interface of a graph, each name stands for one value."""
    if isinstance(outputs, Value):
        outputs = {
            next(name for name in ("y", *(f"y_{n + 1}" for n in range(len(names)))) if name not in names): outputs
        }
    if not isinstance(outputs, Mapping):
        raise UsageError(f"the outputs are one value or a mapping from names to values, not {type(outputs).__name__}")
    if "" in names or "" in outputs:
        raise UsageError("each input and output of a graph needs a name")
    values: dict[str, Value] = {}
    for name, value in zip(names, inputs, strict=True):
        if name in values:
            raise UsageError(f"two inputs are named {name!r}")
        values[name] = value
    for name, value in outputs.items():
        if values.get(name, value) != value:
            raise UsageError(f"the output {name!r} has the name of an input but another value")
    return outputs


def _add_inputs(draft: Draft, parameters: Sequence[Value]) -> dict[Value, OutPort]:
    ports: dict[Value, OutPort] = {}
    for value in parameters:
        if not isinstance(value, Expression) or value.op != INPUT:
            raise UsageError(f"{value} is not a parameter")
        ports[value] = draft.add_input(value.operation.name, value.operation.notes[DECLARED][0], value.operation.notes)
    return ports
