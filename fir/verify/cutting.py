"""Cutting a piece out of a graph, so that it runs by itself."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from fir.ir import CONSTANT, INPUT, Attrs, Fact, Graph, Node, OutPort
from fir.verify.flow import READS_ONLY_SIZES
from fir.verify.runtime import Data, Feed, Session

LARGEST_PIECE = 300  # in operations


class Cone(NamedTuple):
    """Some values, and the nodes that compute them from the leaves."""

    roots: tuple[OutPort, ...]
    inside: frozenset[int]
    leaves: Mapping[OutPort, bool]  # whether more than its shape is read


def cone(graph: Graph, roots: Sequence[OutPort], stops: Callable[[OutPort, bool], bool]) -> Cone | None:
    """All above the roots as far as `stops(port, whether more than its shape is read)`. None if that is a lot."""
    inside: set[int] = set()
    leaves: dict[OutPort, bool] = {}
    stack, operations = [(port, True) for port in reversed(roots)], 0
    while stack:
        port, read = stack.pop()
        if port.node in inside:
            continue
        node = graph.nodes[port.node]
        if node.op == INPUT or (node.op != CONSTANT and _is_typed(node.facts[port.index]) and stops(port, read)):
            leaves[port] = read or leaves.get(port, False)
            continue
        inside.add(port.node)
        if (operations := operations + (node.op != CONSTANT)) > LARGEST_PIECE:
            return None
        stack += [(operand, node.op not in READS_ONLY_SIZES) for operand in reversed(node.inputs) if operand]
    return Cone(tuple(roots), frozenset(inside), {port: r for port, r in leaves.items() if port.node not in inside})


def balanced(
    cones: Callable[[set[Hashable]], tuple[Cone, Cone] | None], sources: Callable[[int, Cone], set[Hashable]]
) -> tuple[Cone, Cone] | None:
    """Two cones that start from the same values, so that those may be chosen freely.

    `cones` is told which values not to stop at. `sources(side, cone)` gives the leaves that are to be chosen.
    """
    passed: set[Hashable] = set()
    while found := cones(passed):
        if not (lopsided := (sources(0, found[0]) ^ sources(1, found[1])) - passed):
            return found
        passed |= lopsided
    return None


def extract(graph: Graph, piece: Cone, names: Mapping[OutPort, str], inputs: Mapping[str, Fact]) -> Graph:
    """The cone as a graph with these inputs, where `names` tells which input stands for each leaf."""
    draft = Graph(graph.header._replace(depth=0, captured=0), counters=graph.counters).draft()
    given = {}
    for name, fact in inputs.items():  # not add_input: the facts stay as they are, so the nodes' own still hold
        given[name] = OutPort(draft.insert(Node(INPUT, (), Attrs(), (fact,), name, (name,), Attrs(declared=(fact,)))))
    draft.inputs = [port.node for port in given.values()]
    keys: dict[int, int] = {}

    def moved(port: OutPort) -> OutPort:
        return OutPort(keys[port.node], port.index) if port.node in keys else given[names[port]]

    for key in graph.upstream([port.node for port in piece.roots], piece.inside):
        node = graph.nodes[key]
        keys[key] = draft.insert(node._replace(inputs=tuple(port and moved(port) for port in node.inputs)))
    for index, port in enumerate(piece.roots):
        draft.add_output(f"output{index}", moved(port))
    return draft.snapshot()


def record(graph: Graph, ports: Iterable[OutPort]) -> Callable[[Feed], dict[OutPort, Data]]:
    """A function that runs the graph and gives the values at these ports."""
    wanted, draft = list(dict.fromkeys(ports)), graph.draft()
    draft.erase(graph.outputs)
    for index, port in enumerate(wanted):
        draft.add_output(f"recorded:{index}", port)
    for key in reversed(list(graph.ordered)):
        if key in draft.nodes:
            draft.prune(key)
    session = Session(draft.snapshot()) if wanted else None
    return lambda feed: dict(zip(wanted, session.run(feed), strict=True)) if session else {}


def _is_typed(fact: Fact) -> bool:
    return bool(fact.dtype) and not fact.container
