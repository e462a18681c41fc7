"""The invariants of a graph, checked in full. Edits keep them; this is for tests and for graphs made by hand."""

from collections.abc import Iterator

from fir.ir.errors import GraphError
from fir.ir.facts import contradicts
from fir.ir.graph import Graph, bodies_of
from fir.ir.node import CONSTANT, INPUT, OUTPUT, STRUCTURAL, Node


def check(graph: Graph) -> None:
    """Raises a `GraphError` that lists every broken invariant, in bodies too."""
    if problems := [problem for each in graph.walk() for problem in _problems(each)]:
        raise GraphError("; ".join(problems))


def _problems(graph: Graph) -> Iterator[str]:
    nodes = dict(sorted(graph.nodes.items()))
    reads = {(key, slot): port for key, node in nodes.items() for slot, port in enumerate(node.inputs) if port}
    dangling = [
        use for use, port in reads.items() if port.node not in nodes or port.index >= len(nodes[port.node].facts)
    ]
    for key, slot in dangling:
        yield f"input {slot} of {nodes[key].describe()} reads a value that does not exist"
    listed = [(use, (key, index)) for key, uses in graph.consumers.items() for use, index in uses.items()]
    if sorted(listed) != sorted(reads.items()) or set(graph.consumers) != set(nodes):
        yield "consumers do not mirror operands"
    for op, keys in ((INPUT, graph.inputs), (OUTPUT, graph.outputs)):
        if sorted(keys) != [key for key, node in nodes.items() if node.op == op]:
            yield f"the interface does not list exactly the {op} nodes"
    if max(nodes, default=-1) >= graph.counters.next_key:
        yield "a node's key is yet to be handed out"
    if not dangling:
        for node in nodes.values():
            yield from (f"{node.describe()} {problem}" for problem in _node_problems(graph, node))


def _node_problems(graph: Graph, node: Node) -> Iterator[str]:
    if node.op == CONSTANT and node.facts[0].value is None:
        yield "has no value"
    if any(None in (fact.shape or ()) for fact in node.facts):
        yield "has a size without a symbol"
    bodies = bodies_of(node.attrs).values()
    if len({body.header.captured for body in bodies}) > 1 or any(b.header.captured > len(node.inputs) for b in bodies):
        yield "disagrees with its bodies on what they capture"
    elif any(body.header != body.header.inside(graph.header) for body in bodies):
        yield "holds a body that was made for another graph"
    if node.op not in STRUCTURAL:
        operands = graph.operand_facts(node.inputs)
        fresh = graph.header.semantics.infer(node.op, node.attrs, operands, len(node.facts), graph.header)
        for kept, inferred in zip(node.facts, fresh, strict=True):
            if contradicts(kept, inferred):
                yield f"is recorded as {kept} but gives {inferred}"
