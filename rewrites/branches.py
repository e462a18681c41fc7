"""If: known and negated conditions, and outputs that are unused or the same either way."""

from collections.abc import Sequence

from fir.ir import CONSTANT, INPUT, Graph, Node, Tensor
from fir.ops import Body, Value, call, op, operators_of
from fir.ops.fallback import is_refused_by_onnx
from fir.rewriting import Match, P, attribute, many, rule, scalar, value
from rewrites.control.repeats import has_declared_rank, is_later_output

condition, known, captured = value("condition"), scalar("known"), many("captured")
then_branch, else_branch = attribute("then_branch"), attribute("else_branch")
_BRANCHES = {"then_branch": then_branch, "else_branch": else_branch}
_ANY_IF = P.If(condition, captured, **_BRANCHES).output(None)
# No runtime forgives these an operand of the wrong shape, as some do an empty part of a Concat.
_STRICT = frozenset({
    "Squeeze", "Unsqueeze", "Reshape", "Flatten", "Transpose", "Expand", "MatMul", "Gemm", "Conv", "SplitToSequence",
})  # fmt: skip


def _is_due(m: Match) -> bool:
    """Whether this is the first look at an If whose branches suit it."""
    return not is_later_output(m.root) and all(
        len(m[branch].outputs) == len(m.node.facts) for branch in (then_branch, else_branch)
    )


@rule(P.If(known, captured, **_BRANCHES).output(None))
def take_known_branch(m: Match) -> list[Value] | None:
    """If(true, a, b) is a, and If(false, a, b) is b."""
    return call(m[then_branch if m[known] else else_branch], m[captured]) if _is_due(m) else None


@rule(_ANY_IF)
def avoid_failing_branch(m: Match) -> list[Value] | None:
    """If(c, a, b) is a if b cannot run. A runtime that comes to see b's shapes would refuse the whole model."""
    sound = [body for body in (m[then_branch], m[else_branch]) if not _fails(body)] if _is_due(m) else []
    return call(sound[0], m[captured]) if len(sound) == 1 else None


def _fails(body: Graph) -> bool:
    return any(node.facts[0].fault and _is_unforgiven(node, body) for _, node in body.operations())


def _is_unforgiven(node: Node, body: Graph) -> bool:
    if node.op in _STRICT or operators_of(body)[node.op].elementwise:
        return True
    has_empty_operand = any(fact and fact.size == 0 for fact in body.operand_facts(node.inputs))
    return node.op != "Concat" and not has_empty_operand and is_refused_by_onnx(node, body)


@rule(P.If(P.Not(condition), captured, **_BRANCHES).output(None))
def swap_negated_branches(m: Match) -> list[Value]:
    """If(Not(c), a, b) is If(c, b, a)."""
    swapped = {"then_branch": m[else_branch], "else_branch": m[then_branch]}
    return list(op.If(m[condition], *m[captured], swapped, outputs=len(m.node.facts)).outputs)


@rule(_ANY_IF)
def merge_equal_branches(m: Match) -> list[Value | None] | None:
    """If(c, a, a) is a; so is one output for which both branches return the same constant or outer value."""
    if not _is_due(m):
        return None
    body, other = m[then_branch], m[else_branch]
    same = [
        (source := _source(body, a.node)) is not None and source == _source(other, b.node)
        for a, b in zip(body.results, other.results, strict=True)
    ]
    numbers: dict[object, int] = {}
    if body.op_counts == other.op_counts and _numbered(body, numbers) == _numbered(other, numbers):
        same = [True] * len(same)
    if not any(same):
        return None
    return [result if chosen else None for result, chosen in zip(call(body, m[captured]), same, strict=True)]


def _source(body: Graph, key: int) -> Tensor | int | None:
    """What an input or a constant of a branch is known by in the other branch too."""
    node = body.nodes[key]
    return (node.facts[0].value or body.inputs.index(key)) if node.op in (INPUT, CONSTANT) else None


def _numbered(body: Graph, numbers: dict[object, int]) -> Sequence[tuple[int, int]]:
    """A number for each result, which two results share only if they are computed alike from the same inputs."""
    operators, found = operators_of(body), dict[int, int]()
    for key, node in body.ordered.items():
        identity: object = _source(body, key)
        if identity is None:
            operands = tuple(port and (found[port.node], port.index) for port in node.inputs)
            identity = (node.op, node.attrs, len(node.facts), operands) if operators.is_pure(node, body) else object()
        found[key] = numbers.setdefault(identity, len(numbers))
    return [(found[port.node], port.index) for port in body.results]


@rule(_ANY_IF)
def drop_unused_branch_outputs(m: Match) -> dict[Value, Value] | None:
    """An output of an If that nothing uses goes, with whatever only it needed."""
    used = [output for output in m.root.outputs if output.uses] if _is_due(m) else []
    if len(used) in (0, len(m.node.facts)) or any(has_declared_rank(m[each]) for each in _BRANCHES.values()):
        return None
    results = {name: call(m[branch], m[captured]) for name, branch in _BRANCHES.items()}
    bodies = {name: Body([], [values[output.index] for output in used]) for name, values in results.items()}
    return dict(zip(used, op.If(m[condition], bodies, outputs=len(used)).outputs, strict=True))
