"""If: known and negated conditions, and outputs that are unused or the same either way."""

from collections.abc import Sequence

from fir.ir import CONSTANT, INPUT, Graph
from fir.ops import Body, Value, call, op, operators_of
from fir.rewriting import Match, P, attribute, many, rule, scalar, value

condition, known, captured = value("condition"), scalar("known"), many("captured")
then_branch, else_branch = attribute("then_branch"), attribute("else_branch")
_BRANCHES = {"then_branch": then_branch, "else_branch": else_branch}
_ANY_IF = P.If(condition, captured, **_BRANCHES).output(None)


def _is_well_formed(m: Match) -> bool:
    return all(len(m[branch].outputs) == len(m.node.facts) for branch in (then_branch, else_branch))


@rule(P.If(known, captured, **_BRANCHES).output(None))
def take_known_branch(m: Match) -> list[Value] | None:
    """If(true, a, b) is a, and If(false, a, b) is b."""
    return call(m[then_branch if m[known] else else_branch], m[captured]) if _is_well_formed(m) else None


@rule(P.If(P.Not(condition), captured, **_BRANCHES).output(None))
def swap_negated_branches(m: Match) -> list[Value]:
    """If(Not(c), a, b) is If(c, b, a)."""
    swapped = {"then_branch": m[else_branch], "else_branch": m[then_branch]}
    return list(op.If(m[condition], *m[captured], swapped, outputs=len(m.node.facts)).outputs)


@rule(_ANY_IF)
def merge_equal_branches(m: Match) -> list[Value | None] | None:
    """If(c, a, a) is a; so is one output for which both branches return the same constant or outer value."""
    if not _is_well_formed(m):
        return None
    numbers: dict[object, int] = {}
    first, second = (_numbered(m[branch], numbers) for branch in (then_branch, else_branch))
    body = m[then_branch]
    same = [
        a == b and (first == second or body.node(port).op in (INPUT, CONSTANT))
        for a, b, port in zip(first, second, body.results, strict=True)
    ]
    if not any(same):
        return None
    return [result if chosen else None for result, chosen in zip(call(body, m[captured]), same, strict=True)]


def _numbered(body: Graph, numbers: dict[object, int]) -> Sequence[tuple[int, int]]:
    """A number for each result, which two results share only if they are computed alike from the same inputs."""
    operators, found = operators_of(body), dict[int, int]()
    for key, node in body.ordered.items():
        if node.op in (INPUT, CONSTANT):
            identity: object = node.facts[0].value or body.inputs.index(key)
        else:
            operands = tuple(port and (found[port.node], port.index) for port in node.inputs)
            identity = (node.op, node.attrs, len(node.facts), operands) if operators.is_pure(node, body) else object()
        found[key] = numbers.setdefault(identity, len(numbers))
    return [(found[port.node], port.index) for port in body.results]


@rule(_ANY_IF)
def drop_unused_branch_outputs(m: Match) -> dict[Value, Value] | None:
    """An output of an If that nothing uses goes, with whatever only it needed."""
    used = [output for output in m.root.outputs if output.uses]
    if len(used) in (0, len(m.node.facts)) or not _is_well_formed(m):
        return None
    results = {name: call(m[branch], m[captured]) for name, branch in _BRANCHES.items()}
    bodies = {name: Body([], [values[output.index] for output in used]) for name, values in results.items()}
    return dict(zip(used, op.If(m[condition], bodies, outputs=len(used)).outputs, strict=True))
