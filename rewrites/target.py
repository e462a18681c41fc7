"""Fitting a graph to its target: another opset, and operators that it must do without.

One test, `_misfit`, says why a node does not suit the target. Conversions and decompositions are ordinary rules, which
are applied to just the nodes that fail it. Whatever still fails it in the end is listed in the error.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import NamedTuple

from onnx import defs

from fir.formats import has_functions
from fir.ir import STRUCTURAL, Graph, Node, UnsupportedError, UsageError, View, bodies_of, unknown_name
from fir.ops import NEWEST_OPSET, OLDEST_OPSET, signature
from fir.ops.kernels import opset_objection, runtime_objection, typing_of
from fir.ops.schema import split_name
from fir.ops.spelling import spelling
from fir.rewriting import Match, Pass, Pipeline, Replacement, Rule, passes_in, rewrite
from rewrites import cleanup, folding
from rewrites.fusions import attention

_ROOMY_OPSET = 21  # it spells all that conversions and decompositions give, and ONNX Runtime runs all of that
_ROUNDS = 3  # optimizing a decomposition can make constant the operand that kept another node from being converted


class Target(NamedTuple):
    opset: int
    banned: frozenset[str]
    source_opset: int


def convert_opset(graph: Graph, opset: int) -> Graph:
    """The graph at another opset. If some nodes cannot be spelled there, an `UnsupportedError` lists them."""
    return graph if opset == graph.opset else targeting(_tidying(), graph, opset=opset)(graph)


def without(graph: Graph, operators: Iterable[str]) -> Graph:
    """The graph with these operators decomposed, and banned so that no rule brings them back."""
    return targeting(_tidying(), graph, without=operators)(graph)


def targeting(pipeline: Pipeline, graph: Graph, *, opset: int | None = None, without: Iterable[str] = ()) -> Pipeline:
    """The pipeline, extended so that it also takes `graph` to this opset and removes these operators."""
    banned = frozenset(_operator(name, graph) for name in ([without] if isinstance(without, str) else without))
    if opset is None and not banned:
        return pipeline
    if opset is not None and not OLDEST_OPSET <= opset <= NEWEST_OPSET:
        raise UsageError(f"the opset must be from {OLDEST_OPSET} to {NEWEST_OPSET}, not {opset}")
    target = Target(opset or graph.opset, graph.header.banned | banned, graph.opset)
    if opset is not None:
        passes = (
            attention.for_any_size(each) if each is attention.fuse_attention else each for each in pipeline.passes
        )
        pipeline = Pipeline(passes, pipeline.enabled)
    optimize = Pipeline(pipeline.passes, (each.name for each in pipeline if each.phase == "middle"))
    return pipeline.adding(
        Pass(partial(_set, target), name="set_target", phase="front"),
        Pass(partial(_lower, target, optimize), name="lower_to_target"),
        Pass(partial(_check, target), name="check_target", phase="back"),
    )


def _tidying() -> Pipeline:
    return Pipeline(passes_in(folding, cleanup))


def _operator(name: str, graph: Graph) -> str:
    if name in graph.op_counts or (name.isalnum() and signature(name)):
        return name
    standard = (schema.name for schema in defs.get_all_schemas() if not schema.domain)
    raise unknown_name("operator", name, [*graph.op_counts, *standard])


def _set(target: Target, graph: Graph) -> Graph:
    """Changes the header, so that the optimizer works for the target, and gives it the forms that its rules know."""
    from rewrites.opsets import newer, splits

    if has_functions(graph):  # their nodes are spelled for the old opset, and may be banned
        graph = cleanup.inline_functions(graph)
    if target.opset < splits.UNEVEN_SINCE <= graph.opset:
        graph = splits.state_split_sizes(graph)
    return _converted(graph, _rules(newer), target)


def _lower(target: Target, optimize: Pipeline, graph: Graph) -> Graph:
    """Runs on the optimized graph, where operands have become constants and many misfits have gone."""
    if not any(_misfits(graph, target)):
        return graph
    from rewrites.decompositions import DECOMPOSITIONS
    from rewrites.opsets import arguments, newer, older

    for _ in range(_ROUNDS):
        lowered = _converted(graph, [*_rules(newer, arguments), *DECOMPOSITIONS], target)
        graph = optimize(rewrite(lowered, [_for_misfits(each, target) for each in _rules(older)]))
        if not any(_misfits(graph, target)):
            break
    return graph


def _check(target: Target, graph: Graph) -> Graph:
    alike: dict[str, list[Node]] = {}
    for node, reason in _misfits(graph, target):
        alike.setdefault(f"{node.op}: {reason}", []).append(node)
    if alike:
        lines = (
            f"  {nodes[-1].describe()}{f' and {len(nodes) - 1} more' * (len(nodes) > 1)}: {text.partition(': ')[2]}"
            for text, nodes in sorted(alike.items())
        )
        raise UnsupportedError("\n".join([f"these nodes do not fit the target at opset {target.opset}:", *lines]))
    return graph


def _converted(graph: Graph, rules: Sequence[Rule], target: Target) -> Graph:
    """A decomposition may need another in its turn, so the rules run under a header that allows them all."""
    opsets = graph.header.opsets
    free = graph.with_header(opsets=opsets.set(**{"": _ROOMY_OPSET}), banned=frozenset())
    done = rewrite(free, [_for_misfits(each, target) for each in rules])
    return done.with_header(opsets=opsets.set(**{"": target.opset}), banned=target.banned)


def _rules(*modules: ModuleType) -> list[Rule]:
    return [each for each in passes_in(*modules) if isinstance(each, Rule)]


def _for_misfits(rule: Rule, target: Target) -> Rule:
    def function(m: Match) -> Replacement:
        return rule.function(m) if _misfit(m.node, m.view, target) else None

    return rule.but(function=function)


def _misfits(graph: Graph, target: Target) -> Iterator[tuple[Node, str]]:
    """Last first. A node that only feeds operands which the opset spells otherwise is never written, so it fits."""
    written = set(graph.outputs)
    for key, node in reversed(list(graph.ordered.items())):
        if key not in written and graph.consumers[key]:
            continue
        inputs = node.inputs
        if node.op not in STRUCTURAL:
            if reason := _misfit(node, graph, target):
                yield node, reason
            elif not node.op.startswith("fir::"):
                inputs = spelling(node.op, target.opset).write(node, graph).inputs
        written.update(port.node for port in inputs if port)
        for body in bodies_of(node.attrs).values():
            yield from _misfits(body, target)


def _misfit(node: Node, view: View, target: Target) -> str | None:
    domain, name, version = split_name(node.op)
    if (node.op if domain else name) in target.banned or node.op in target.banned:
        return "it is to be left out, and cannot be decomposed into what the target has"
    if domain:
        return None
    if version == 0 and signature(name, target.opset):
        return "the opset gives that name to a standard operator"
    if node.attrs.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn" and target.opset >= 13:
        return "tf_half_pixel_for_nn was withdrawn"
    try:
        spelling(node.op, target.opset).write(node, view)
    except UnsupportedError as error:
        return str(error).rpartition(f"at opset {target.opset}: ")[2]
    typing = typing_of(node, view)
    if name == "Bernoulli":  # the runtime expands it into this
        typing = "RandomUniformLike", typing[1], ()
    # What was wrong with the model's types before is not the target's fault.
    had_it = signature(node.op, target.source_opset) is not None
    for objection in (opset_objection, runtime_objection):
        if (reason := objection(*typing, target.opset)) and not (had_it and objection(*typing, target.source_opset)):
            return reason
    return None
