"""A graph as a notebook shows it. However large the graph, the page stays small."""

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice

from fir.ir.graph import Graph, bodies_of
from fir.ir.node import InPort, OutPort
from fir.ir.text import Writer, attributes, printable

_MOST_ROWS, _MOST_OPERATORS, _OPEN_UP_TO, _LONGEST_CELL = 100, 20, 25, 160
_CELL = 'style="text-align:left;vertical-align:top;font-family:monospace;padding:2px 10px"'


def to_html(graph: Graph) -> str:
    """The interface, the commonest operators, and the first operations with their types."""
    writer, count = Writer(graph), sum(1 for _ in graph.operations())
    inputs = (("input", graph.nodes[key].name, str(graph.fact(OutPort(key)))) for key in graph.inputs)
    outputs = (("output", graph.nodes[key].name, str(graph.fact(InPort(key)))) for key in graph.outputs)
    common = [f"{number} {op}" for op, number in Counter(graph.op_counts).most_common(_MOST_OPERATORS)]
    operations = (_operation(writer, key) for key, _ in graph.operations())
    return (
        f"<div><p><b>Graph {_text(graph.header.name)}</b>: {sum(graph.op_counts.values()):,} operations, "
        f"{graph.weight_bytes:,} bytes of weights, opset {graph.opset}</p>"
        f"<p>{', '.join(map(_text, common))}{', ...' * (len(graph.op_counts) > _MOST_OPERATORS)}</p>"
        f"<table>{_rows(inputs, len(graph.inputs))}{_rows(outputs, len(graph.outputs))}</table>"
        f"<details{' open' * (count <= _OPEN_UP_TO)}><summary>Operations</summary>"
        f"<table>{_rows(operations, count)}</table></details></div>"
    )


def _operation(writer: Writer, key: int) -> Sequence[str]:
    node = writer.graph.nodes[key]
    bodies = [f"{name}={body!r}" for name, body in sorted(bodies_of(node.attrs).items())]
    return (
        ", ".join(writer.value(OutPort(key, index)) for index in range(len(node.facts))),
        node.op,
        ", ".join([*map(writer.value, node.inputs), *attributes(writer.graph, node), *bodies]),
        ", ".join(map(str, node.facts)),
    )


def _rows(rows: Iterable[Sequence[str]], count: int) -> str:
    shown = [*islice(rows, _MOST_ROWS), *[[f"and {count - _MOST_ROWS:,} more"]] * (count > _MOST_ROWS)]
    return "".join("<tr>" + "".join(f"<td {_CELL}>{_text(cell)}</td>" for cell in row) + "</tr>" for row in shown)


def _text(text: str) -> str:
    short = printable(text[:_LONGEST_CELL]) + "..." * (len(text) > _LONGEST_CELL)
    return escape(short).replace("$", "<span>$</span>")  # a notebook sets what lies between dollars as mathematics
