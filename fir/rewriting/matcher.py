"""Turns a pattern into a function that finds its matches.

Each part of a pattern becomes a step that tests one port and then calls the next step. So when a later step fails,
or the rule declines, the search comes back and tries the other order of a commutative operator or the next alternative.
A capture or a literal leaves no choice to come back to, so it is a plain test that its node's step makes.
"""

import math
from collections.abc import Callable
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
Test: TypeAlias = Callable[[Match, Any], object]  # it may bind a capture, which its caller unbinds on failure
_ROUNDINGS = 4


def compile_pattern(pattern: Pattern, *, fuses: bool) -> Step:
    """With `fuses`, no node that is marked as not fusable matches."""
    if isinstance(pattern, Op):
        return _node_step(pattern, fuses)
    if isinstance(pattern, Either):
        return _either_step(pattern, fuses)
    if test := _test_for(pattern):
        return _test_step(test)
    if isinstance(pattern, Maybe):
        inner = compile_pattern(pattern.inner, fuses=fuses)
        return lambda m, port, rest: rest[0](m, rest[1], rest[2]) if port is None else inner(m, port, rest)
    raise RuleError(f"{pattern} can only be the whole pattern of a rule")


def root_ops(pattern: Pattern) -> frozenset[str]:
    """The operators that a pattern can match at its root; empty for any."""
    if isinstance(pattern, Either):
        choices = [root_ops(choice) for choice in pattern.choices]
        return frozenset().union(*choices) if all(choices) else frozenset()
    return frozenset(pattern.ops if isinstance(pattern, Op) else ())


def commutes(pattern: Op, op: str) -> bool:
    return len(pattern.operands) == 2 and STANDARD[op].commutative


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


def _node_step(pattern: Op, fuses: bool) -> Step:
    _check_names(pattern)
    ops, count, index = frozenset(pattern.ops), len(pattern.operands), pattern.index
    leaves = [(test, slot) for slot, each in enumerate(pattern.operands) if (test := _test_for(each))][::-1]
    nested = [
        (compile_pattern(each, fuses=fuses), slot) for slot, each in enumerate(pattern.operands) if not _test_for(each)
    ]
    own = _own_tests(pattern)
    consumer_steps = [_consumer_step(compile_pattern(each, fuses=fuses)) for each in reversed(pattern.consumers)]
    commutative = frozenset(op for op in ops if commutes(pattern, op))
    closed, padding = pattern.more_operands is None, (None,) * count
    lists_attrs = bool(pattern.attrs)
    checks_attrs = pattern.more_attrs is None or not all(isinstance(each, Capture) for each in pattern.attrs.values())

    def step(m: Match, port: OutPort | None, rest: Goals) -> Any:
        if port is None:
            return m.miss("an operand is absent where {} is wanted", pattern)
        if pattern in (bound := m.bound):
            same = bound[pattern] == port
            return rest[0](m, rest[1], rest[2]) if same else m.miss("{} is not the same {}", port, pattern)
        node = m.view.nodes[port[0]]
        op, inputs, attrs, facts, _, _, notes = node
        if (op not in ops if ops else op in STRUCTURAL) or (index is not None and port[1] != index):
            return m.miss("found {} where {} is wanted", port, pattern)
        if closed and len(inputs) > count and any(inputs[count:]):
            return m.miss("{} has more operands than {}", port, pattern)
        if facts[0].fault:
            return m.miss("{} cannot run: {}", port, facts[0].fault)
        if fuses and notes and (mark := notes.get(FUSING)) and not mark.fusable:
            return m.miss("{} is marked as not fusable: {}", port, mark.reason)
        if checks_attrs and (attrs or lists_attrs) and (name := _differing_attribute(pattern, node)):
            return m.miss("{} has {}={!r}", port, name, attrs.get(name))
        for each in consumer_steps:
            rest = each, port, rest
        before = len(bound)
        m.matched.append(port[0])
        swaps = op in commutative and len(inputs) == 2 and inputs[0] != inputs[1]
        for order in (inputs, inputs[::-1]) if swaps else (inputs if len(inputs) >= count else inputs + padding,):
            bound[pattern] = port
            for test, slot in leaves:
                if not test(m, order[slot]):
                    break
            else:
                goals = rest if own is None else (own, (port, node), rest)
                for each, slot in nested:
                    goals = each, order[slot], goals
                if result := goals[0](m, goals[1], goals[2]):
                    return result
            while len(bound) > before:
                bound.popitem()
        m.matched.pop()
        return None

    return step


def _check_names(pattern: Op) -> None:
    for op in pattern.ops:
        found = None if "::" in op else signature(op)
        if "::" not in op and "-" not in op and found is None:
            raise RuleError(f"the pattern {pattern} names {op}, which is not an operator")
        if found and (unknown := pattern.attrs.keys() - found.attributes.keys()):
            raise RuleError(f"the pattern {pattern} names the attribute {min(unknown)}, which {op} does not have")


def _own_tests(pattern: Op) -> Step | None:
    """Binds what a pattern captures of the node itself: attributes, the remaining operands, and its value."""
    attributes = [(_capture_test(each), name) for name, each in pattern.attrs.items() if isinstance(each, Capture)]
    more_operands, more_attrs, value = (
        _capture_test(each) if isinstance(each, Capture) else None
        for each in (pattern.more_operands, pattern.more_attrs, pattern.capture)
    )
    count, listed = len(pattern.operands), pattern.attrs

    def step(m: Match, at: tuple[OutPort, Node], rest: Goals) -> Any:
        port, node = at
        attrs = node.attrs
        for test, name in attributes:
            if not test(m, attrs.get(name)):
                return None
        if more_operands and not more_operands(m, node.inputs[count:]):
            return None
        if more_attrs and not more_attrs(m, attrs.set(**dict.fromkeys(listed)) if listed else attrs):
            return None
        return rest[0](m, rest[1], rest[2]) if value is None or value(m, port) else None

    return step if attributes or more_operands or more_attrs or value else None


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


def _test_step(test: Test) -> Step:
    def step(m: Match, port: OutPort | None, rest: Goals) -> Any:
        before = len(m.bound)
        if result := test(m, port) and rest[0](m, rest[1], rest[2]):
            return result
        while len(m.bound) > before:
            m.bound.popitem()
        return None

    return step


def _test_for(pattern: Pattern) -> Test | None:
    """The test for a pattern that has no nodes and no alternatives."""
    if isinstance(pattern, Capture):
        return _capture_test(pattern)
    if isinstance(pattern, Exactly):
        return _literal_test(pattern)
    if isinstance(pattern, Maybe) and (inner := _test_for(pattern.inner)):
        return lambda m, port: port is None or inner(m, port)
    return None


def _capture_test(capture: Capture[Any]) -> Test:
    kind, where = capture.kind, capture.where
    needs_constant, may_be_absent = kind in CONSTANT_KINDS, kind == "attribute"

    def test(m: Match, found: Any) -> object:
        if found is None and not may_be_absent:
            return m.miss("{} is absent", capture)
        if needs_constant and type(found) is OutPort and not _is_constant(m.view.nodes[found[0]].facts[found[1]], kind):
            return m.miss("{} is not {} {}", found, "a" if kind != "ints" else "constant", kind)
        if capture in (bound := m.bound):
            return _same(m, bound[capture], found) or m.miss("{} differs between its uses", capture)
        if where is not None and not where(m.present(capture, found)):
            return m.miss("{} does not meet its condition", capture)
        bound[capture] = found
        return True

    return test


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


def _literal_test(pattern: Exactly) -> Test:
    def test(m: Match, port: OutPort | None) -> object:
        fits = pattern.expected is None if port is None else _is_exactly(m.view.nodes[port[0]].facts[port[1]], pattern)
        return fits or m.miss("found {} where {} is wanted", port, pattern)

    return test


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
