"""Why a rule leaves a node alone."""

from fir.ir import Graph, UsageError
from fir.ir.places import locate
from fir.rewriting import Pass, Rule, explain


def why_not(rule: Pass, graph: Graph, name: str) -> str | None:
    """Why a rule does not rewrite the node that has this name, or makes this tensor, in a body too. None if it does."""
    if not isinstance(rule, Rule):
        raise UsageError(f"{rule.name} is a pass over the whole graph; only a rule matches nodes")
    place = locate(graph, name)
    if rule.when and not rule.when(graph):
        return "its `when` condition does not hold for this graph"
    return explain(rule, place.graph, place.key)
