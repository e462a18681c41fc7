"""Hides what is known of values, as an operator of another domain does in a real model."""

from fir.formats import to_onnx
from fir.ir import DECLARED, Attrs, Draft, DType, Fact, Graph, InPort, OutPort, Tensor, UnsupportedError
from fir.testing.choices import Chooser

_DOMAIN = "com.microsoft"  # ONNX Runtime runs its operators, and fir knows none of them
_ALL_OPERANDS_SINCE = 18  # an older opset may spell a constant operand as an attribute


def with_hidden_values(graph: Graph, chooser: Chooser) -> Graph:
    """An equal graph, in which one value, or every input, is read through an opaque node."""
    ports = [
        OutPort(key, index)
        for key, node in graph.ordered.items()
        for index, fact in enumerate(node.facts)
        if fact.dtype.is_native and _readers(graph, OutPort(key, index))
        if fact.value is None or graph.opset >= _ALL_OPERANDS_SINCE
    ]
    if not ports:
        return graph
    inputs = [port for port in ports if port.node in graph.inputs]
    shown = chooser.pick(("nothing", "nothing", "shape", "dtype", "rank", "type"))
    draft = graph.draft()
    for key, port in zip(graph.outputs, graph.results, strict=True):  # as a file does
        draft.annotate(key, declared=graph.nodes[key].notes.get(DECLARED) or (_without_shape(graph.fact(port)),))
    for port in inputs if inputs and chooser.one_in(3) else [chooser.pick(ports)]:
        copy = _opaque_copy(draft, port, shown)
        for reader in _readers(graph, port):
            draft.connect(copy, reader)
    hidden = draft.commit().with_header(opsets=graph.header.opsets.set(**{_DOMAIN: 1}))
    # An opset may need what is hidden: a rank, or axes that are computed from sizes. No file holds such a graph.
    return hidden if _is_writable(hidden) or not _is_writable(graph) else graph


def _is_writable(graph: Graph) -> bool:
    try:
        to_onnx(graph)
    except UnsupportedError:
        return False
    return True


def _readers(graph: Graph, port: OutPort) -> list[InPort]:
    """Those that can read another value instead: a graph's outputs must keep their types, and so must a body's."""
    readers = ((reader, graph.nodes[reader.node]) for reader in graph.destinations(port))
    return [reader for reader, node in readers if node.facts and Graph not in map(type, node.attrs.values())]


def _without_shape(fact: Fact) -> Fact:
    return fact.type if fact.container else Fact(fact.dtype)


def _opaque_copy(draft: Draft, port: OutPort, shown: str) -> OutPort:
    """An opaque node adds an axis, and a standard one takes it away again."""
    fact = draft.fact(port)
    sizes = None if fact.shape is None else (1, *fact.shape)
    declared = {
        "dtype": Fact(fact.dtype),
        "rank": Fact.typed(fact.dtype, sizes and [1, *[None] * (len(sizes) - 1)]),
        "type": Fact(fact.dtype, sizes),
    }.get(shown, Fact())
    operands = port, draft.literal(Tensor.of(0, DType.INT32))
    expanded = OutPort(draft.add(f"{_DOMAIN}::ExpandDims", operands, notes=Attrs(declared=(declared,))))
    if shown == "shape" and (shape := fact.static_shape) and all(shape):
        return OutPort(draft.add("Reshape", (expanded, draft.literal(Tensor.of(shape))), Attrs(allowzero=0)))
    return OutPort(draft.add("Squeeze", (expanded, draft.literal(Tensor.of([0], DType.INT64)))))
