"""Finding a node by its name, at any depth of bodies."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from fir.ir.errors import unknown_name
from fir.ir.graph import Graph, bodies_of
from fir.ir.node import STRUCTURAL, Node

Path: TypeAlias = tuple[tuple[int, str], ...]  # each enclosing node and attribute, outermost first


class Place(NamedTuple):
    """A node, in the graph or body that holds it."""

    graph: Graph
    key: int
    path: Path = ()

    @property
    def node(self) -> Node:
        return self.graph.nodes[self.key]


def scopes(graph: Graph, path: Path = ()) -> Iterator[tuple[Path, Graph]]:
    """The graph and its bodies at every depth, each with the way to it."""
    yield path, graph
    for key, node in graph.ordered.items() if graph.bodies else ():
        for name, body in bodies_of(node.attrs).items():
            yield from scopes(body, (*path, (key, name)))


def find_node(graph: Graph, name: str) -> Place | None:
    """The node that has this name, or makes the tensor with this name."""
    for path, part in scopes(graph):
        for key, node in part.ordered.items():
            if node.name == name and node.op not in STRUCTURAL:
                return Place(part, key, path)
        if name in part.names:
            return Place(part, part.names[name].node, path)
    return None


def locate(graph: Graph, name: str) -> Place:
    """As `find_node`, but an unknown name is an error that gives the nearest ones."""
    if not name or (found := find_node(graph, name)) is None:
        known = (text for part in graph.walk() for node in part.ordered.values() for text in (node.name, *node.labels))
        raise unknown_name("node or tensor", name, known)
    return found


def around(place: Place, depth: int) -> set[int]:
    """The node, with those up to `depth` edges above it and those up to `depth` edges below it."""
    graph, found = place.graph, {place.key}
    above, below = {place.key}, {place.key}
    for _ in range(min(depth, len(graph.nodes))):
        above = {port.node for key in above for port in graph.nodes[key].inputs if port} - found
        below = {user for key in below for user, _ in graph.consumers[key]} - found
        found |= above | below
    return found
