"""What every graph needs: dead code, local functions, and values that are computed twice."""

from collections.abc import Hashable

from fir.formats import expand_call, has_functions, inlinable_calls, without_unused_functions
from fir.ir import STRUCTURAL, Graph, Node, View, everywhere
from fir.ir.bodies import trim_captures
from fir.ops import Value, op, operators_of
from fir.rewriting import Match, P, graph_pass, many, merge, others, rule, value
from rewrites.common.synonyms import RESPELLED

x, operands, attrs = value("x"), many("operands"), others("attrs")


@graph_pass(phase="front", when=has_functions)
def inline_functions(graph: Graph) -> Graph:
    """Each call of a local function becomes the function's nodes. A recursive one stays a call."""
    is_inlinable = inlinable_calls(graph)

    @rule(P()(operands, attrs).output(None))
    def inline_call(m: Match) -> list[Value] | None:
        results = expand_call(graph.header, m.node.op, m[operands], m[attrs]) if is_inlinable(m.node) else None
        return results and results[: len(m.node.facts)]

    return without_unused_functions(inline_call(graph))


@graph_pass(phase="front")
def remove_dead_code(graph: Graph) -> Graph:
    """Nodes and weights that no output depends on go. Unused inputs stay."""
    return everywhere(graph, _without_dead_code)


def _without_dead_code(graph: Graph) -> Graph:
    draft = graph.draft()
    for key in graph.ordered if graph.bodies else ():
        if key in draft.nodes:
            trim_captures(draft, key)
    live = set(draft.upstream((*graph.inputs, *graph.outputs)))
    draft.erase(key for key in graph.ordered if key not in live and key in draft.nodes)
    return draft.commit()


@rule(P.Identity(x))
def remove_identity(m: Match) -> Value:
    """Identity(x) is x."""
    return m[x]


@rule(P.LayerNormalization(operands, attrs))
def drop_unused_statistics(m: Match) -> Value | None:
    """A LayerNormalization is not asked for statistics that nothing reads, which lets it be fused."""
    statistics = m.root.outputs[1:]
    unused = statistics and not any(each.uses for each in statistics)
    return op.LayerNormalization(*m[operands], m[attrs]) if unused else None


@merge(P.Constant())
def merge_equal_constants(node: Node, _: View) -> Hashable:
    """Constants with the same dtype, shape and bits become one."""
    return node.facts[0].value


@merge(P()(...))
def merge_equal_nodes(node: Node, view: View) -> Hashable | None:
    """Nodes with the same operator, operands and attributes, however spelled, become one, unless random or opaque."""
    if node.op in STRUCTURAL or not operators_of(view).is_pure(node, view):
        return None
    if respell := RESPELLED.get(node.op):
        node = respell(node, view)
    swaps = node.op in _SYMMETRIC and len(node.inputs) == 2
    return node.op, frozenset(node.inputs) if swaps else node.inputs, node.attrs or None, len(node.facts)


# Max and Min are left out: which of 0.0 and -0.0 they return can depend on the order.
_SYMMETRIC = frozenset({"Add", "Mul", "And", "Or", "Xor", "Equal"})


@merge(P()(...))
def merge_equal_sizes(node: Node, _: View) -> Hashable | None:
    """Small integer tensors that provably hold the same sizes become one, however each was computed."""
    fact = node.facts[0]
    return fact if fact.contents and len(node.facts) == 1 and None not in fact.contents else None
