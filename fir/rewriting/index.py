"""Tells, by operators alone, which few rules could match a node."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TypeAlias

from fir.ir import CONSTANT, STRUCTURAL
from fir.rewriting.matcher import commutes, root_ops
from fir.rewriting.passes import STAGES, Rule
from fir.rewriting.patterns import CONSTANT_KINDS, Capture, Either, Exactly, Maybe, Op, Pattern, Siblings

Kind: TypeAlias = tuple[str, bool] | None  # a value's operator and whether it is constant; None for an absent operand
Staged: TypeAlias = tuple[tuple[Rule, ...], ...]
SEEN_OPERANDS = 4


class RuleIndex(dict[tuple[Kind, ...], Staged]):
    """For the kind of a node and those of its first operands: the rules of each stage that could match."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        roots = [rule.pattern.pattern if isinstance(rule.pattern, Siblings) else rule.pattern for rule in rules]
        every = list(map(root_ops, roots))
        self.ops = frozenset().union(*every) if all(every) else None  # None if some rule takes any operator
        self._roots = list(zip(rules, roots, every, strict=True))
        self._fits, self._shapes = cache(_fits), cache(self._shapes_for)

    def __missing__(self, kinds: tuple[Kind, ...]) -> Staged:
        operands = (*kinds[1:], *[None] * SEEN_OPERANDS)[:SEEN_OPERANDS]
        found = {rule: None for rule, shape in self._shapes(kinds[0]) if all(map(self._fits, shape, operands))}
        self[kinds] = tuple([tuple([rule for rule in found if rule.stage == stage]) for stage in range(STAGES)])
        return self[kinds]

    def _shapes_for(self, kind: tuple[str, bool]) -> list[tuple[Rule, tuple[Pattern, ...]]]:
        return [
            (rule, shape)
            for rule, root, ops in self._roots
            if (kind[0] in ops if ops else kind[0] != CONSTANT)
            for shape in _operand_patterns(root, kind)
        ]


def _operand_patterns(root: Pattern, kind: tuple[str, bool]) -> Iterator[tuple[Pattern, ...]]:
    """Each list of operands with which the pattern takes a node of this kind."""
    if isinstance(root, Either):
        for choice in root.choices:
            yield from _operand_patterns(choice, kind)
    elif _fits(root, kind):
        yield root.operands if isinstance(root, Op) else ()
        if isinstance(root, Op) and commutes(root, kind[0]):
            yield root.operands[::-1]


def _fits(pattern: Pattern, kind: Kind) -> bool:
    if isinstance(pattern, Either):
        return any(_fits(choice, kind) for choice in pattern.choices)
    if isinstance(pattern, Maybe):
        return kind is None or _fits(pattern.inner, kind)
    if isinstance(pattern, Exactly):
        return kind is None if pattern.expected is None else kind is not None and kind[1]
    if kind is None:
        return False
    if isinstance(pattern, Capture):
        return kind[1] or pattern.kind not in CONSTANT_KINDS
    assert isinstance(pattern, Op)
    return kind[0] in pattern.ops if pattern.ops else kind[0] not in STRUCTURAL
