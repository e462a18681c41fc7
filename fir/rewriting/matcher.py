"""Turns a pattern into a function that finds its matches.

Each part of a pattern becomes a step that tests one port and then calls the next step. So when a later step fails,
or the rule declines, the search comes back and tries the other order of a commutative operator or the next alternative.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from fir.ir import FUSING, STRUCTURAL, Attrs, Fact, Node, OutPort, RuleError
from fir.ops import STANDARD, signature
from fir.rewriting.match import Match
from fir.rewriting.patterns import CONSTANT_KINDS, Capture, Either, Exactly, Maybe, Op, Pattern

# What is left to match: a linked list of (step, its port, the rest). The last step is the rule itself.
Goals: TypeAlias = tuple[Callable[[Match, Any, Any], Any], Any, Any]
Step: TypeAlias = Callable[[Match, Any, Goals], Any]
Kind: TypeAlias = tuple[str, bool] | None  # an operand's operator and whether it is constant; None if absent
_ROUNDINGS = 4


def compile_pattern(pattern: Pattern, *, fuses: bool) -> Step:
    """With `fuses`, no node that is marked as not fusable matches."""
    if isinstance(pattern, Op):
        return _node_step(pattern, fuses)
    if isinstance(pattern, Capture):
        return _capture_step(pattern)
    if isinstance(pattern, Exactly):
        return _literal_step(pattern)
    if isinstance(pattern, Maybe):
        inner = compile_pattern(pattern.inner, fuses=fuses)
        return lambda m, port, rest: rest[0](m, rest[1], rest[2]) if port is None else inner(m, port, rest)
    if isinstance(pattern, Either):
        return _either_step(pattern, fuses)
    raise RuleError(f"{pattern} can only be the whole pattern of a rule")


def root_ops(pattern: Pattern) -> frozenset[str]:
    """The operators that a pattern can match at its root; empty for any."""
    if isinstance(pattern, Either):
        choices = [root_ops(choice) for choice in pattern.choices]
        return frozenset().union(*choices) if all(choices) else frozenset()
    return frozenset(pattern.ops if isinstance(pattern, Op) else ())


def could_match(pattern: Pattern, kind: Kind, operands: Sequence[Kind] | None = None) -> bool:
    """A quick test, by operators alone, that lets the driver skip most rules for most nodes."""
    if isinstance(pattern, Either):
        return any(could_match(choice, kind, operands) for choice in pattern.choices)
    if isinstance(pattern, Maybe):
        return kind is None or could_match(pattern.inner, kind)
    if isinstance(pattern, Exactly):
        return kind is None if pattern.expected is None else kind is not None and kind[1]
    if kind is None or isinstance(pattern, Capture):
        return kind is not None and isinstance(pattern, Capture) and (kind[1] or pattern.kind not in CONSTANT_KINDS)
    assert isinstance(pattern, Op)
    if kind[0] not in pattern.ops if pattern.ops else kind[0] in STRUCTURAL:
        return False
    if operands is None or len(operands) < len(pattern.operands) > 4:
        return True
    padded = [*operands, *[None] * len(pattern.operands)]
    orders = [padded, padded[1::-1]] if _commutes(pattern, kind[0]) else [padded]
    return any(all(map(could_match, pattern.operands, order)) for order in orders)


def is_used_only_within(m: Match, key: int) -> bool:
    uses = m.view.consumers[key]
    return len(uses) <= sum(len(m.view.nodes[each].inputs) for each in m.matched) and all(
        use[0] in m.matched for use in uses
    )


def _either_step(pattern: Either, fuses: bool) -> Step:
    choices = [(root_ops(choice), compile_pattern(choice, fuses=fuses)) for choice in pattern.choices]

    def step(m: Match, port: OutPort | None, rest: Goals) -> Any:
        op = port and m.view.nodes[port[0]].op
        for ops, choice in choices:
            if (not ops or op in ops) and (result := choice(m, port, rest)):
                return result
        return m.miss("found {} where {} is wanted", port, pattern)

    return step


def _commutes(pattern: Op, op: str) -> bool:
    return len(pattern.operands) == 2 and STANDARD[op].commutative


def _node_step(pattern: Op, fuses: bool) -> Step:
    for op in pattern.ops:
        found = None if "::" in op else signature(op)
        if "::" not in op and "-" not in op and found is None:
            raise RuleError(f"the pattern {pattern} names {op}, which is not an operator")
        if found and (unknown := pattern.attrs.keys() - found.attributes.keys()):
            raise RuleError(f"the pattern {pattern} names the attribute {min(unknown)}, which {op} does not have")
    ops, count, index = frozenset(pattern.ops), len(pattern.operands), pattern.index
    # Captures bind before nested nodes are entered, and the goals are built back to front.
    slots = sorted(range(count), key=lambda slot: isinstance(pattern.operands[slot], Capture | Exactly))
    operand_steps = [(compile_pattern(pattern.operands[slot], fuses=fuses), slot) for slot in slots]
    attr_steps = [(_capture_step(each), name) for name, each in pattern.attrs.items() if isinstance(each, Capture)]
    more_operands, more_attrs, own = (
        _capture_step(each) if isinstance(each, Capture) else None
        for each in (pattern.more_operands, pattern.more_attrs, pattern.capture)
    )
    consumer_steps = [_consumer_step(compile_pattern(each, fuses=fuses)) for each in reversed(pattern.consumers)]
    commutative = frozenset(op for op in ops if _commutes(pattern, op))
    closed, padding = pattern.more_operands is None, (None,) * count
    checks_attrs = pattern.more_attrs is None or len(attr_steps) < len(pattern.attrs)

    def step(m: Match, port: OutPort | None, rest: Goals) -> Any:
        if port is None:
            return m.miss("an operand is absent where {} is wanted", pattern)
        if pattern in m.bound:
            return (
                rest[0](m, rest[1], rest[2])
                if m.bound[pattern] == port
                else m.miss("{} is not the same {}", port, pattern)
            )
        node = m.view.nodes[port[0]]
        if (node.op not in ops if ops else node.op in STRUCTURAL) or (index is not None and port[1] != index):
            return m.miss("found {} where {} is wanted", port, pattern)
        inputs = node.inputs
        if closed and len(inputs) > count and any(inputs[count:]):
            return m.miss("{} has more operands than {}", port, pattern)
        if node.facts[0].fault:
            return m.miss("{} cannot run: {}", port, node.facts[0].fault)
        if fuses and node.notes and (mark := node.notes.get(FUSING)) and not mark.fusable:
            return m.miss("{} is marked as not fusable: {}", port, mark.reason)
        if checks_attrs and (node.attrs or pattern.attrs) and (name := _differing_attribute(pattern, node)):
            return m.miss("{} has {}={!r}", port, name, node.attrs.get(name))
        for each in consumer_steps:
            rest = each, port, rest
        if own:
            rest = own, port, rest
        if more_attrs:
            rest = (
                more_attrs,
                Attrs(item for item in node.attrs.items() if item[0] not in pattern.attrs)
                if pattern.attrs
                else node.attrs,
                rest,
            )
        if more_operands:
            rest = more_operands, inputs[count:], rest
        for each, name in attr_steps:
            rest = each, node.attrs.get(name), rest
        m.bound[pattern] = port
        m.matched.append(port[0])
        swaps = node.op in commutative and len(inputs) == 2 and inputs[0] != inputs[1]
        for order in (inputs, inputs[::-1]) if swaps else (inputs if len(inputs) >= count else inputs + padding,):
            goals = rest
            for each, slot in operand_steps:
                goals = each, order[slot], goals
            if result := goals[0](m, goals[1], goals[2]):
                return result
        m.matched.pop()
        del m.bound[pattern]
        return None

    return step


@cache
def _defaults(op: str) -> Attrs:
    return STANDARD.complete(op, {})


def _differing_attribute(pattern: Op, node: Node) -> str | None:
    for name, wanted in pattern.attrs.items():
        if not isinstance(wanted, Capture) and node.attrs.get(name) != (
            float(np.float32(wanted)) if type(wanted) is float else wanted
        ):
            return name
    if pattern.more_attrs is None:
        usual = _defaults(node.op)
        for name, found in node.attrs.items():
            if name not in pattern.attrs and found != usual.get(name):
                return name
    return None


def _consumer_step(inner: Step) -> Step:
    def step(m: Match, port: OutPort, rest: Goals) -> Any:
        for key in sorted({use[0] for use, index in m.view.consumers[port.node].items() if index == port.index}):
            if key not in m.matched and (result := inner(m, OutPort(key), rest)):
                return result
        return m.miss("{} has no consumer that fits", port)

    return step


def _capture_step(capture: Capture[Any]) -> Step:
    kind, where = capture.kind, capture.where
    needs_constant, may_be_absent = kind in CONSTANT_KINDS, kind == "attribute"

    def step(m: Match, found: Any, rest: Goals) -> Any:
        if found is None and not may_be_absent:
            return m.miss("{} is absent", capture)
        if needs_constant and type(found) is OutPort and not _is_constant(m.view.nodes[found[0]].facts[found[1]], kind):
            return m.miss("{} is not {} {}", found, "a" if kind != "ints" else "constant", kind)
        bound = m.bound
        if capture in bound:
            return (
                rest[0](m, rest[1], rest[2])
                if _same(m, bound[capture], found)
                else m.miss("{} differs between its uses", capture)
            )
        if where is not None and not where(m.present(capture, found)):
            return m.miss("{} does not meet its condition", capture)
        bound[capture] = found
        if not (result := rest[0](m, rest[1], rest[2])):
            del bound[capture]
        return result

    return step


def _is_constant(fact: Fact, kind: str) -> bool:
    if fact.value is None:
        return False
    return (
        fact.value.size == 1
        if kind == "scalar"
        else kind != "ints" or (fact.dtype.is_integer and fact.value.size <= 1 << 16)
    )


def _same(m: Match, a: Any, b: Any) -> bool:
    if type(a) is OutPort and type(b) is OutPort and a != b:
        return (value := m.view.value(a)) is not None and value == m.view.value(b)
    return bool(a == b)


def _literal_step(pattern: Exactly) -> Step:
    def step(m: Match, port: OutPort | None, rest: Goals) -> Any:
        if (
            (port is None)
            if pattern.expected is None
            else port and _is_exactly(m.view.nodes[port[0]].facts[port[1]], pattern)
        ):
            return rest[0](m, rest[1], rest[2])
        return m.miss("found {} where {} is wanted", port, pattern)

    return step


def _is_exactly(fact: Fact, pattern: Exactly) -> bool:
    expected = pattern.expected
    if isinstance(expected, tuple):
        return _is_constant(fact, "ints") and fact.ints == expected
    if fact.value is None or fact.value.size != 1 or expected is None or not fact.dtype.is_native:
        return False
    found = fact.value.array.item()
    if pattern.rounded and fact.dtype.is_float:
        return math.isclose(found, expected, rel_tol=2.0**-10 if fact.dtype.bits == 16 else _ROUNDINGS * 2.0**-24)
    return bool(found == expected and math.copysign(1, found) == math.copysign(1, expected))
