"""Which overridable initializers it would pay to freeze."""

from fir.ir import CONSTANT, DEFAULT, Graph, Node
from fir.ops import operators_of

_SHAPED_BY = frozenset({"Reshape", "Expand", "Tile", "Slice", "Pad", "Squeeze", "Unsqueeze", "Split"})
_FOLDS_INTO_WEIGHTS = frozenset({"BatchNormalization", "Mul", "Div", "Add", "Sub"})
_WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "BatchNormalization"})


def blocking_defaults(graph: Graph) -> tuple[str, ...]:
    """The overridable initializers that keep nodes from being folded, alone or into the weights of another."""
    defaults = [key for key in graph.inputs if DEFAULT in graph.nodes[key].notes]
    fixed, operators = set(defaults), operators_of(graph)

    def blocks(node: Node, slot: int) -> bool:
        sources = [port.node for port in node.inputs if port]
        if not node.facts or not operators.is_pure(node, graph):
            return False
        if all(key in fixed or graph.nodes[key].op == CONSTANT for key in sources) or (slot and node.op in _SHAPED_BY):
            return True
        return node.op in _FOLDS_INTO_WEIGHTS and any(graph.nodes[key].op in _WEIGHTED for key in sources)

    return tuple(
        graph.nodes[key].name
        for key in defaults
        if any(blocks(graph.nodes[consumer], slot) for consumer, slot in graph.consumers[key])
    )
