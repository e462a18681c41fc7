"""Why a rule leaves a node alone."""

from fir.ir import STRUCTURAL, Graph, UsageError, unknown_name
from fir.rewriting import Pass, Rule, explain


def why_not(rule: Pass, graph: Graph, name: str) -> str | None:
    """Why a rule does not rewrite the node that has this name, or makes this tensor, in a body too. None if it does."""
    if not isinstance(rule, Rule):
        raise UsageError(f"{rule.name} is a pass over the whole graph; only a rule matches nodes")
    if (found := find_node(graph, name)) is None:
        known = (text for part in graph.walk() for node in part.ordered.values() for text in (node.name, *node.labels))
        raise unknown_name("node or tensor", name, known)
    if rule.when and not rule.when(graph):
        return "its `when` condition does not hold for this graph"
    return explain(rule, *found)


def find_node(graph: Graph, name: str) -> tuple[Graph, int] | None:
    """The graph or body that holds the node, and its key there."""
    for part in graph.walk():
        for key, node in part.ordered.items():
            if node.name == name and node.op not in STRUCTURAL:
                return part, key
        if name in part.names:
            return part, part.names[name].node
    return None
