"""Has two models draw the same random numbers."""

from collections import Counter
from itertools import count

from fir.ir import Graph, Node, everywhere
from fir.ops import operators_of, signature


def is_random(graph: Graph) -> bool:
    return any(_draws(part) for part in graph.walk())


def seeded_alike(a: Graph, b: Graph) -> tuple[Graph, Graph]:
    """Both graphs with a seed on every random node: the same where the names are, and otherwise by position."""
    first, second = (Counter(node.label() for part in g.walk() for node in _draws(part).values()) for g in (a, b))
    names = (name for name in first if name and first[name] == second[name] == 1)
    shared = {name: number for number, name in enumerate(names)}
    return _seeded(a, shared) if first else a, _seeded(b, shared) if second else b


def _seeded(graph: Graph, shared: dict[str, int]) -> Graph:
    spare = count(len(shared))

    def seed(part: Graph) -> Graph:
        draft = part.draft()
        for key, node in _draws(part).items():
            number = shared[node.label()] if node.label() in shared else next(spare)
            if "seed" not in node.attrs:
                # The runtime's generator starts almost alike from neighbouring seeds.
                attrs = part.header.semantics.complete(node.op, {**node.attrs, "seed": (number + 1) * 104729})
                draft.put(key, node._replace(attrs=attrs))
        return draft.snapshot()

    return everywhere(graph, seed)


def _draws(graph: Graph) -> dict[int, Node]:
    """The random nodes, in an order that does not depend on the order in the file."""
    operators = operators_of(graph)
    seedable = {op for op in graph.op_counts if (found := signature(op)) and "seed" in found.attributes}
    nodes = ((key, graph.nodes[key]) for key in (graph.upstream(graph.outputs) if seedable else ()))
    return {key: node for key, node in nodes if node.op in seedable and not operators.is_pure(node, graph)}
