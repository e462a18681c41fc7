"""What the engine demands of every replacement, so that no rule has to."""

from collections.abc import Iterable, Sequence

from fir.ir import CONSTANT, INPUT, OUTPUT, Draft, OutPort, Tensor, UnsupportedError, bodies_of
from fir.ir.facts import contradicts
from fir.ops.kernels import Typing, opset_objection, runtime_objection, typing_of
from fir.ops.misreading import has_misread_operand, is_misread
from fir.ops.schema import type_name
from fir.ops.spelling import write

Pairs = Sequence[tuple[OutPort, OutPort]]

_RANKLESS_AXES_SINCE = 13
_MISREAD = "ONNX's inference would misread an operand once it is a constant"


def objection(draft: Draft, pairs: Pairs, created: range, matched: Sequence[int], spare_before: int) -> str | None:
    """Why new values, just added to the draft as the nodes `created`, may not replace old ones; None if they may."""
    nodes = draft.nodes
    for old, new in pairs:
        was, now = nodes[old[0]].facts[old[1]], nodes[new[0]].facts[new[1]]
        if contradicts(was, now):
            return f"the replacement is {now}, not {was}"
        if now.shape is None and was.shape is not None and _needs_rank(draft, old, new[0] in created):
            return "the rank of the replacement is unknown, and a body or the opset depends on it"
        if now.value is not None and _must_stay_computed(draft, old, now.value):
            return _MISREAD
        if needs_impossible_copy(draft, old, new):
            return f"the output would need a copy, and there is no Identity for {now}"
    if created and (reason := _unfit_node(draft, {new[0] for _, new in pairs}, created, matched)):
        return reason
    overdraft = min(0, spare_before) - draft.spare_bytes
    if overdraft > 0 and overdraft > _freed_bytes(draft, pairs):
        return "the weights would grow past their budget"
    return None


def _needs_rank(draft: Draft, old: OutPort, is_inherited: bool) -> bool:
    """A body is inferred anew from its owner's operands alone, and a runtime needs the ranks of what it stacks.

    An old opset needs the rank of an operand to spell an axis.
    """
    is_standard = "::" not in draft.nodes[old[0]].op
    if is_standard and (draft.header.depth or (draft.header.opset < _RANKLESS_AXES_SINCE and not is_inherited)):
        return True
    return not is_inherited and any(bodies_of(draft.nodes[user].attrs) for user, _ in draft.consumers[old[0]])


def _must_stay_computed(draft: Draft, port: OutPort, value: Tensor) -> bool:
    nodes, opset = draft.nodes, draft.header.opset
    return nodes[port[0]].op != CONSTANT and any(
        index == port[1] and is_misread(nodes[user].op, slot, value, opset)
        for (user, slot), index in draft.consumers[port[0]].items()
    )


def needs_impossible_copy(draft: Draft, old: OutPort, new: OutPort) -> bool:
    """Whether an output would get a value that has a name already, and is of a type that Identity does not take."""
    node = draft.nodes[new[0]]
    if (fact := node.facts[new[1]]).dtype.is_native:
        return False
    typing = "Identity", (type_name(fact),), (), draft.header.opset
    if not (opset_objection(*typing) or runtime_objection(*typing)):
        return False
    return _is_returned(draft, old) and (node.op == INPUT or _is_returned(draft, new))


def _is_returned(draft: Draft, port: OutPort) -> bool:
    return any(index == port[1] and draft.nodes[use[0]].op == OUTPUT for use, index in draft.consumers[port[0]].items())


def _unfit_node(draft: Draft, needed: set[int], created: range, matched: Iterable[int]) -> str | None:
    header = draft.header
    for key in reversed(created):
        if key not in needed or (node := draft.nodes[key]).op == CONSTANT:
            continue
        if node.facts[0].fault:
            return f"the new {node.op} cannot run: {node.facts[0].fault}"
        if all(fact.value is not None for fact in node.facts) and len(node.facts) == 1:
            draft.make_constant(key)
            continue
        try:
            written = write(node, draft)
        except UnsupportedError as error:
            return str(error)
        if written.flaw:
            return f"the new {node.op} is flawed: {written.flaw}"
        if has_misread_operand(node, draft):
            return _MISREAD
        needed.update([port[0] for port in written.inputs if port])
        typing = typing_of(node, draft)
        banned = f"{node.op} is banned" if node.op in header.banned else None
        reason = banned or opset_objection(*typing, header.opset) or runtime_objection(*typing, header.opset)
        # What the model had already is no worse for being rewritten.
        if reason and not any(_alike(typing_of(draft.nodes[each], draft), typing) for each in matched):
            return reason
    return None


def _alike(a: Typing, b: Typing) -> bool:
    return (a[0], a[1][:1], a[2][:1]) == (b[0], b[1][:1], b[2][:1])


def _freed_bytes(draft: Draft, pairs: Pairs) -> int:
    """The bytes of the constants that would go once nothing used the old values."""
    olds, kept = {old for old, _ in pairs}, {new.node for _, new in pairs}
    left = {key: sum((key, index) not in olds for index in draft.consumers[key].values()) for key, _ in olds}
    dying, freed = [key for key, uses in left.items() if not uses and key not in kept], 0
    while dying:
        node = draft.nodes[dying.pop()]
        freed += draft.weight(node)
        for key, _ in filter(None, node.inputs):
            left[key] = left.get(key, len(draft.consumers[key])) - 1
            if not left[key] and key not in kept:
                dying.append(key)
    return freed
