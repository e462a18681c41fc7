"""A graph as readable text."""

import re
from collections.abc import Collection, Iterator

from fir.ir.bodies import captured_count
from fir.ir.graph import Graph, bodies_of
from fir.ir.node import CONSTANT, OutPort
from fir.ir.tensor import Tensor

_SHORT = 8  # a constant with at most this many elements is written where it is used


def to_text(graph: Graph, *, types: bool = True, only: Collection[int] | None = None) -> str:
    """One line per operation; with `only`, just for the nodes with these keys."""
    return "\n".join(map(printable, _lines(graph, types, only)))


def printable(text: str) -> str:
    """Text from a model, with anything that a terminal would act on escaped."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _lines(graph: Graph, types: bool, only: Collection[int] | None = None) -> Iterator[str]:
    names = {port: name for name, port in reversed(list(graph.names.items())) if name}

    def name(port: OutPort | None) -> str:
        if port is None:
            return "_"
        node = graph.nodes[port.node]
        if node.op == CONSTANT and (tensor := node.facts[0].value) is not None and tensor.size <= _SHORT:
            return _literal(tensor)
        return _quoted(names[port]) if port in names else f"%{port.node}" + f".{port.index}" * (len(node.facts) > 1)

    def defined(port: OutPort) -> str:
        return f"{name(port)}: {graph.fact(port)}" if types else name(port)

    yield f"graph {_quoted(graph.header.name)}({', '.join(defined(OutPort(key)) for key in graph.inputs)}):"
    for key, node in graph.operations():
        if only is not None and key not in only:
            continue
        bodies, own = bodies_of(node.attrs), len(node.inputs) - captured_count(node.attrs)
        usual = graph.header.semantics.complete(node.op, {})
        attrs = [f"{k}={_attribute(v)}" for k, v in sorted(node.attrs.items()) if k not in bodies and v != usual.get(k)]
        results = ", ".join(defined(OutPort(key, index)) for index in range(len(node.facts)))
        captures = f" using {', '.join(map(name, node.inputs[own:]))}" * (own < len(node.inputs))
        yield f"  {results} = {node.op}({', '.join([*map(name, node.inputs[:own]), *attrs])}){captures}"
        for label, body in sorted(bodies.items()):
            head, *rest = _lines(body, types)
            yield from (f"    {line}" for line in (f"{label} = {head}", *rest))
    if only is None:
        pairs = [(_quoted(graph.nodes[key].name), name(graph.nodes[key].inputs[0])) for key in graph.outputs]
        returned = (value if label in (value, "''") else f"{label}={value}" for label, value in pairs)
        yield f"  return {', '.join(returned)}"


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_/][\w./:-]*", name) else repr(name)


def _literal(tensor: Tensor) -> str:
    if tensor.size > _SHORT:
        return repr(tensor)
    items = ", ".join(map(str, tensor.array.flat))
    text = f"{'[' * tensor.rank}{items}{']' * tensor.rank}" if tensor.size == (tensor.shape or (1,))[-1] else None
    if text is None:
        return f"{tensor.dtype}{list(tensor.shape)}({items})"
    return text if str(tensor.dtype) in ("int64", "float32", "bool") else f"{tensor.dtype}({text})"


def _attribute(value: object) -> str:
    if isinstance(value, Tensor):
        return _literal(value)
    if type(value) is tuple:
        return f"[{', '.join(map(_attribute, value))}]"
    return f"{value:.7g}" if isinstance(value, float) else repr(value)
