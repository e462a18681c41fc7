"""A graph as readable text."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from fir.ir.bodies import captured_count
from fir.ir.graph import Graph, bodies_of
from fir.ir.node import CONSTANT, Node, OutPort
from fir.ir.tensor import Tensor

SHORT = 8  # a constant with at most this many elements is written where it is used
_MOST_ITEMS, _LONGEST_ATTRIBUTE = 32, 200  # an attribute can hold a vocabulary, or a forest of decision trees


def to_text(graph: Graph, *, types: bool = True, only: Collection[int] | None = None, width: int | None = None) -> str:
    """One line per operation; with `only`, just for the nodes with these keys, and what they read as the inputs.

    With a `width`, a longer signature gets a line per input, and a longer operation is broken before its `=`.
    """
    return "\n".join(map(printable, Writer(graph).lines(types, only, width)))


def printable(text: str) -> str:
    """Text from a model, with anything that a terminal would act on escaped."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Writer:
    """Writes the parts of one graph. A value without a name of its own is called by its node's key: `%7`."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.names = {port: name for name, port in reversed(list(graph.names.items())) if name}

    def value(self, port: OutPort | None) -> str:
        """A value where it is used."""
        if port is None:
            return "_"
        node = self.graph.nodes[port.node]
        if (tensor := short_constant(node)) is not None:
            return literal(tensor)
        if port in self.names:
            return _quoted(self.names[port])
        return f"%{port.node}" + f".{port.index}" * (len(node.facts) > 1)

    def operation(self, key: int, types: bool) -> str:
        """The line of a node, without its bodies."""
        return " = ".join(self._equation(key, types))

    def _equation(self, key: int, types: bool) -> tuple[str, str]:
        node = self.graph.nodes[key]
        operands, own = list(map(self.value, node.inputs)), len(node.inputs) - captured_count(node.attrs)
        results = ", ".join(self._defined(OutPort(key, index), types) for index in range(len(node.facts)))
        captures = f" using {', '.join(operands[own:])}" * (own < len(operands))
        return results, f"{node.op}({', '.join([*operands[:own], *attributes(self.graph, node)])}){captures}"

    def lines(self, types: bool, only: Collection[int] | None, width: int | None) -> Iterator[str]:
        graph = self.graph
        shown = {key: node for key, node in graph.operations() if only is None or key in only}
        given = map(OutPort, graph.inputs) if only is None else self._read_by(shown)
        opening, parameters = f"graph {_quoted(graph.header.name)}(", [self._defined(port, types) for port in given]
        broken = [opening, *(f"    {each}," for each in parameters), "):"]
        yield from _fitted(f"{opening}{', '.join(parameters)}):", broken, width)
        for key, node in shown.items():
            results, call = self._equation(key, types)
            yield from _fitted(f"  {results} = {call}", [f"  {results}", f"      = {call}"], width)
            for label, body in sorted(bodies_of(node.attrs).items()):
                head, *rest = Writer(body).lines(types, None, width)
                yield from (f"    {line}" for line in (f"{label} = {head}", *rest))
        outputs = [graph.nodes[key] for key in graph.outputs if only is None or key in only]
        if outputs or only is None:
            pairs = [(_quoted(node.name), self.value(node.inputs[0])) for node in outputs]
            returned = (value if label in (value, "''") else f"{label}={value}" for label, value in pairs)
            yield f"  return {', '.join(returned)}"

    def _defined(self, port: OutPort, types: bool) -> str:
        return f"{self.value(port)}: {self.graph.fact(port)}" if types else self.value(port)

    def _read_by(self, part: Mapping[int, Node]) -> Iterable[OutPort]:
        ports = (port for node in part.values() for port in node.inputs if port and port.node not in part)
        return dict.fromkeys(port for port in ports if short_constant(self.graph.nodes[port.node]) is None)


def short_constant(node: Node) -> Tensor | None:
    """The value of a constant that is written where it is used."""
    tensor = node.facts[0].value if node.op == CONSTANT else None
    return tensor if tensor is not None and tensor.size <= SHORT else None


def attributes(graph: Graph, node: Node) -> list[str]:
    """`name=value` for each attribute that is neither a body nor at its default."""
    usual = graph.header.semantics.complete(node.op, {})
    given = ((name, value) for name, value in sorted(node.attrs.items()) if type(value) is not Graph)
    return [f"{name}={_attribute(value)}" for name, value in given if value != usual.get(name)]


def _fitted(line: str, broken: list[str], width: int | None) -> list[str]:
    return [line] if width is None or len(line) <= width else broken


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_/][\w./:-]*", name) else repr(name)


def literal(tensor: Tensor) -> str:
    if tensor.size > SHORT:
        return repr(tensor)
    items = ", ".join(map(str, tensor.array.flat))
    text = f"{'[' * tensor.rank}{items}{']' * tensor.rank}" if tensor.size == (tensor.shape or (1,))[-1] else None
    if text is None:
        return f"{tensor.dtype}{list(tensor.shape)}({items})"
    return text if str(tensor.dtype) in ("int64", "float32", "bool") else f"{tensor.dtype}({text})"


def _attribute(value: object) -> str:
    if isinstance(value, Tensor):
        return literal(value)
    if type(value) is tuple:
        more = [f"... {len(value)} in all"] * (len(value) > _MOST_ITEMS)
        return f"[{', '.join([*map(_attribute, value[:_MOST_ITEMS]), *more])}]"
    if isinstance(value, float):
        return f"{value:.7g}"
    return text if len(text := repr(value)) <= _LONGEST_ATTRIBUTE else f"{text[:_LONGEST_ATTRIBUTE]}..."
