"""Fusing marks: whether rules may fuse a node with its neighbours, and why. A node without a mark may be fused."""

import re
from collections.abc import Callable, Iterable

from fir.formats import names_in_functions
from fir.ir import FUSING, Graph, Mark, Node, UsageError, View, everywhere, unknown_name
from fir.rewriting import Pass, Pipeline, graph_pass


@graph_pass(phase="front", default=False)
def mark_fusable(graph: Graph) -> Graph:
    """Each Mul and Add with a constant operand is marked as fusable, unless the user has said otherwise."""
    return _marked(graph, _constant_operand)


def _constant_operand(node: Node, view: View) -> Mark | None:
    if node.op not in ("Mul", "Add") or FUSING in node.notes:
        return None
    for side, fact in zip(("first", "second"), view.operand_facts(node.inputs), strict=False):
        if fact and fact.value is not None:
            return Mark(True, f"its {side} operand is a constant")
    return None


def mark_not_fusable(graph: Graph, *expressions: str) -> Graph:
    """Marks each node in whose name one of the regular expressions is found. A nameless node goes by its output."""
    compiled = [_compiled(each) for each in expressions]
    names = [_name(node) for each in graph.walk() for _, node in each.operations()]
    names += names_in_functions(graph)
    for expression in compiled:
        if not any(map(expression.search, names)):
            nearest = unknown_name("node", expression.pattern, names)
            raise UsageError(f"the no-fuse expression {expression.pattern!r} matches no node: {nearest}")
    return _marked_by_name(graph, compiled)


def _marked_by_name(graph: Graph, compiled: list[re.Pattern[str]]) -> Graph:
    def by_name(node: Node, _: View) -> Mark | None:
        found = next((each.pattern for each in compiled if each.search(_name(node))), None)
        return None if found is None else Mark(False, f"its name matches the no-fuse expression {found!r}", True)

    return _marked(graph, by_name) if compiled else graph


def fusing_marks(graph: Graph) -> list[tuple[str, Mark]]:
    """The name and the mark of each marked node, bodies included."""
    nodes = (node for each in graph.walk() for _, node in each.operations())
    return [(_name(node), node.notes[FUSING]) for node in nodes if FUSING in node.notes]


def not_fusing(pipeline: Pipeline, expressions: str | Iterable[str]) -> Pipeline:
    """The pipeline with passes that mark the nodes that these regular expressions find, in local functions too."""
    given = [expressions] if isinstance(expressions, str) else list(expressions)
    if not given:
        return pipeline
    patterns = [_compiled(each).pattern for each in given]

    def mark_no_fuse(graph: Graph) -> Graph:
        """Nodes whose names match a no-fuse expression are marked as not fusable."""
        return mark_not_fusable(graph, *patterns)

    def mark_inlined_no_fuse(graph: Graph) -> Graph:
        """So are those that came out of local functions."""
        return _marked_by_name(graph, [re.compile(each) for each in patterns])

    marking = [Pass(mark_no_fuse, phase="front"), Pass(mark_inlined_no_fuse, phase="front")]
    passes = [marking[0]]
    for each in pipeline.passes:
        passes += [each, marking[1]] if each.name == "inline_functions" else [each]
    return Pipeline(passes, {*(each.name for each in marking), *pipeline.enabled})


def _compiled(expression: str) -> re.Pattern[str]:
    if not expression:
        raise UsageError("a no-fuse expression is empty; to match every node, write '.*'")
    try:
        return re.compile(expression)
    except (re.error, OverflowError) as error:
        raise UsageError(f"the no-fuse expression {expression!r} is no valid regular expression: {error}") from None


def _name(node: Node) -> str:
    return node.name or next(filter(None, node.labels), "")


def _marked(graph: Graph, mark_for: Callable[[Node, View], Mark | None]) -> Graph:
    def mark_one(each: Graph) -> Graph:
        draft = each.draft()
        for key, node in each.operations():
            if mark := mark_for(node, each):
                draft.annotate(key, fusing=mark)
        return draft.commit()

    return everywhere(graph, mark_one)
