"""The two sides of a rewrite as small graphs, in the compact form that the report's script lays out."""

from collections.abc import Sequence
from enum import IntEnum

from fir.formats.views.overview import name_of
from fir.ir import CONSTANT, INPUT, UNKNOWN, Graph, Node, OutPort, bodies_of, printable
from fir.ir.places import scopes
from fir.ir.text import attributes, literal, short_constant
from fir.rewriting import Step
from fir.rewriting.provenance import change_of, changed_nodes

_MOST_OPERANDS, _LONGEST_TEXT = 8, 1000  # in the text of a box
_WIDEST = 16  # edges into a box


class Role(IntEnum):
    CONTEXT = 0  # only read by the rewrite
    KEPT = 1
    CHANGED = 2


class Drawings:
    """Texts and nodes repeat from rewrite to rewrite, so each is stored once and given by its number."""

    def __init__(self) -> None:
        self.texts: dict[str, int] = {"": 0}
        self.nodes: dict[tuple[int, ...], int] = {}

    def text(self, text: str) -> int:
        return self.texts.setdefault(printable(text[:_LONGEST_TEXT]), len(self.texts))

    def node(self, node: Node, details: str = "") -> int:
        """Operator, name, names of the outputs, types, and details."""
        types = ", ".join(str(fact) for fact in node.facts[:_MOST_OPERANDS] if fact != UNKNOWN)
        parts = "input" if node.op == INPUT else node.op, name_of(node), " ".join(node.labels), types, details
        return self.nodes.setdefault(tuple(map(self.text, parts)), len(self.nodes))

    def rewrite(self, step: Step) -> list[list[list[int]]]:
        """The boxes before, and those after."""
        if step.replaced:
            old, new = change_of(step)
            return [self._boxes([], step.before, old, step.after), self._boxes([], step.after, new, step.before)]
        before, after = dict(scopes(step.before)), dict(scopes(step.after))
        sides: list[list[list[int]]] = [[], []]
        for boxes, version, other in zip(sides, (before, after), (after, before), strict=True):
            for path, keys in changed_nodes(version, other).items():
                self._boxes(boxes, version[path], keys, None)
        return sides

    def _boxes(self, boxes: list[list[int]], graph: Graph, keys: Sequence[int], other: Graph | None) -> list[list[int]]:
        """Adds [node, role, *positions of its operands] for each node. Those that `other` has too are kept."""
        drawn = dict.fromkeys([key for key in keys if graph.nodes[key].op != CONSTANT] or keys)
        inside, positions = set(keys), dict[int, int]()

        def add(key: int, operands: Sequence[OutPort] = ()) -> int:
            node = graph.nodes[key]
            role = Role.CHANGED if other is None or key not in other.nodes else Role.KEPT
            sources = [positions[port.node] if port.node in positions else add(port.node) for port in operands]
            boxes.append([self.node(node, _details(graph, node)), role if key in inside else Role.CONTEXT, *sources])
            positions[key] = len(boxes) - 1
            return positions[key]

        for key in drawn:
            operands = [p for p in graph.nodes[key].inputs if p and short_constant(graph.nodes[p.node]) is None]
            # What a surviving node reads is beside the point, unless the rewrite goes on above it.
            survives = other is not None and key in other.nodes
            add(key, [port for port in operands if port.node in drawn or not survives][:_WIDEST])
        return boxes


def _details(graph: Graph, node: Node) -> str:
    """The short constants among the operands, in their places, and the attributes."""
    if (value := short_constant(node)) is not None:
        return literal(value)
    values = [short_constant(graph.nodes[port.node]) if port else None for port in node.inputs[:_MOST_OPERANDS]]
    operands = ["·" if value is None else literal(value) for value in values] if any(values) else []
    bodies = [f"{name}: {sum(body.op_counts.values())} nodes" for name, body in sorted(bodies_of(node.attrs).items())]
    return ", ".join([*operands, *attributes(graph, node), *bodies])
