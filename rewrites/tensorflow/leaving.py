"""After lowering, nothing of TensorFlow may remain. One error lists whatever does."""

from collections.abc import Sequence

from fir.formats.tensorflow import DOMAIN, HOW_TO_FREEZE
from fir.ir import Graph, ModelError, Node, UnsupportedError
from fir.rewriting import Rule, explain
from fir.rewriting.patterns import Op
from rewrites.cleanup import remove_dead_code
from rewrites.tensorflow.lowering import PREFIX

# A Placeholder that is still there stands for the handle of a variable.
_VARIABLES = frozenset(PREFIX + op for op in ("Variable", "VariableV2", "VarHandleOp", "Placeholder"))
_NAMES_SHOWN = 3


def without_domain(graph: Graph, rules: Sequence[Rule]) -> Graph:
    graph = remove_dead_code(graph)
    left = [(each, key, node) for each in graph.walk() for key, node in each.operations() if _is_foreign(node)]
    if variables := [node for _, _, node in left if node.op in _VARIABLES]:
        raise ModelError(f"the graph still has variables ({_names(variables)}). {HOW_TO_FREEZE}")
    if not graph.outputs:
        raise ModelError("the graph has no outputs: no node computes a value that is left unused")
    if left:
        raise UnsupportedError(_report(graph, left, rules))
    return graph.with_header(opsets=graph.header.opsets.set(**{DOMAIN: None}))


def _is_foreign(node: Node) -> bool:
    return node.op.startswith(PREFIX)


def _report(graph: Graph, left: list[tuple[Graph, int, Node]], rules: Sequence[Rule]) -> str:
    """Lists the operators that have no lowering, and those whose lowering declined through no fault of another."""
    roots = [(each.pattern, each) for each in rules if isinstance(each.pattern, Op)]
    # Of several rules for an operator, the one that asks least of its operands has the reason that matters.
    lowering = {op: each for root, each in sorted(roots, key=lambda pair: -len(pair[0].operands)) for op in root.ops}
    behind = {id(each): _behind_foreign_nodes(each) for each in graph.walk()}
    groups: dict[tuple[str, str], list[Node]] = {}
    for owner, key, node in left:
        if node.op not in lowering:
            groups.setdefault((node.op, ""), []).append(node)
        elif key not in behind[id(owner)] and all(owner.fact(port).dtype for port in node.inputs if port):
            why = explain(lowering[node.op], owner, key) or "its lowering was skipped"
            groups.setdefault((node.op, f": {why.removeprefix('the pattern matches, but ')}"), []).append(node)
    if not groups:
        for _, _, node in left:
            groups.setdefault((node.op, ": the type of an operand is unknown"), []).append(node)
    lines = [f"  {op.removeprefix(PREFIX)} ({_names(nodes)}){why}" for (op, why), nodes in sorted(groups.items())]
    if open_ranks := [repr(graph.nodes[key].name) for key in graph.inputs if graph.nodes[key].facts[0].shape is None]:
        lines.append(f"The rank of {', '.join(open_ranks)} is unknown; state it with --input-shape.")
    return "\n".join(["these TensorFlow operators cannot be converted:", *lines])


def _behind_foreign_nodes(graph: Graph) -> set[int]:
    foreign = (key for key, node in graph.operations() if _is_foreign(node))
    return set(graph.downstream(consumer for key in foreign for consumer, _ in graph.consumers[key]))


def _names(nodes: Sequence[Node]) -> str:
    names = ", ".join(repr(node.name or node.label()) for node in nodes[:_NAMES_SHOWN])
    return f"{names} and {len(nodes) - _NAMES_SHOWN} more" if len(nodes) > _NAMES_SHOWN else names
