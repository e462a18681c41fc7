"""What goes before operators are lowered: control edges, and calls."""

from fir.formats.tensorflow import CONTROL
from fir.ir import Graph, ModelError, everywhere
from fir.ops import Value, call
from fir.rewriting import Match, P, attribute, many, others, rule
from rewrites.cleanup import remove_dead_code

operands, function = many("operands"), attribute("function")


def without_control_edges(graph: Graph) -> Graph:
    return remove_dead_code(everywhere(graph, _without_own_control_edges))


def _without_own_control_edges(graph: Graph) -> Graph:
    draft = graph.draft()
    for key, node in graph.operations():
        if count := node.attrs.get(CONTROL):
            draft.restate(key, node.inputs[:-count], node.attrs.set(**{CONTROL: None}))
    return draft.commit()


@rule(P("tf::PartitionedCall", "tf::StatefulPartitionedCall")(operands, others("rest"), f=function).output(None))
def inline_call(m: Match) -> list[Value] | None:
    """A call is the nodes of its function."""
    body = m[function]
    if not isinstance(body, Graph) or (len(body.inputs), len(body.outputs)) != (len(m[operands]), len(m.node.facts)):
        raise ModelError(f"{m.node.describe()} does not suit the function that it calls")
    return call(body, m[operands])
