"""Tries one rule on one node of a draft, and puts its replacement in."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from fir.ir import CONSTANT, FUSING, Draft, Error, Node, OutPort, RuleError, Tensor
from fir.ir.node import new_port
from fir.ops import Placed, Value, as_value, place
from fir.rewriting.inheritance import hand_down
from fir.rewriting.match import Match
from fir.rewriting.matcher import Goals, Step, is_used_only_within
from fir.rewriting.objections import Pairs, needs_impossible_copy, objection
from fir.rewriting.passes import Merge, Rule
from fir.rewriting.patterns import Op, Siblings
from fir.rewriting.ranks import Ranks


class Firing(NamedTuple):
    """A replacement that is in the draft, and fit to take over."""

    rule: Rule
    pairs: Pairs
    matched: list[int]
    created: range


class Workbench:
    """A draft, with what it takes to rewrite it safely."""

    def __init__(self, draft: Draft, order: list[int]) -> None:
        self.draft = draft
        self.ranks = Ranks(draft, order)
        self._merged: dict[Rule, dict[Hashable, int]] = defaultdict(dict)
        self._keyed: dict[Rule, dict[int, Node]] = defaultdict(dict)  # a node keeps its key until it changes
        self._declined: set[tuple[Rule, OutPort, int]] = set()

    def forget(self) -> None:
        """Has groups of siblings that a rule declined be offered to it again."""
        self._declined.clear()

    def propose(self, rules: Iterable[Rule], m: Match) -> Firing | None:
        """The first replacement that one of the rules has for the node of a fresh match."""
        node, first = self.draft.nodes[key := m.key], m.port
        for rule in rules:
            if type(rule) is Merge:
                if (keyed := self._keyed[rule]).get(key) is node or node.facts[0].fault:
                    continue
                keyed[key] = node
                if (identity := rule.function(node, self.draft)) is None:
                    continue
                twin = self._merged[rule].setdefault(identity, key)
                found = None if twin == key else self._merge(rule, identity, key, twin)
            else:
                root, search, _ = rule._compiled
                goal = self._offer_siblings if type(rule.pattern) is Siblings else self._offer, rule, None
                if len(node.facts) == 1 or (type(root) is Op and root.index == 0):
                    found = search(m, first, goal)
                else:
                    found = self._search_each_output(m, search, goal)
                    m.port = first
            if found:
                return found
        return None

    def _search_each_output(self, m: Match, search: Step, goal: Goals) -> Firing | None:
        for index in sorted(set(self.draft.consumers[m.key].values())):
            m.port = OutPort(m.key, index)
            if found := search(m, m.port, goal):
                return found  # type: ignore[no-any-return]
        return None

    def carry_out(self, firing: Firing) -> list[int]:
        """Moves all uses to the new values, erases what is dead, and returns the consumers that moved."""
        draft, moved = self.draft, []
        if firing.created:
            hand_down(draft, firing.pairs, firing.matched, firing.created)
        for old, new in firing.pairs:
            users = draft.replace(old, new)
            moved += users
            self.ranks.moved(users, old[0], new[0])
        for old, _ in firing.pairs:
            draft.prune(old[0])
        for key in reversed(firing.created):
            draft.prune(key)
        return moved

    def _merge(self, rule: Rule, identity: Hashable, key: int, twin: int) -> Firing | None:
        """Merges a node with the one that had its identity first, if that still has it."""
        draft, seen = self.draft, self._merged[rule]
        node = draft.nodes[key]
        if twin not in draft.nodes or (node.op != CONSTANT and rule.function(draft.nodes[twin], draft) != identity):
            seen[identity] = key
            return None
        if self.ranks.of[twin] > self.ranks.of[key] or self.ranks.depends(twin, key):
            seen[identity], twin, key = key, key, twin
        pairs = [(new_port((key, i)), new_port((twin, i))) for i in range(len(node.facts))]
        if any(needs_impossible_copy(draft, *pair) for pair in pairs):
            return None
        if (mark := draft.nodes[key].notes.get(FUSING)) and not mark.fusable:
            draft.annotate(twin, fusing=mark)
        return Firing(rule, pairs, [key, twin], range(0))

    def _offer(self, m: Match, rule: Rule, _: None) -> Firing | None:
        if rule._compiled.single_use and not self._is_private(m, rule):
            return None
        if (result := self._ask(rule, m)) is None:
            return m.miss("the pattern matches, but the rule's function declines")
        if isinstance(result, list):
            if len(result) > len(m.node.facts):
                raise RuleError(f"{rule.name} returned {len(result)} values for {m.node.describe()}")
            return self._placed(rule, m, [(OutPort(m.key, index), new) for index, new in enumerate(result)])
        return self._placed(rule, m, _pairs(m, result))

    def _offer_siblings(self, m: Match, rule: Rule, _: None) -> Firing | None:
        assert isinstance(rule.pattern, Siblings)
        sharing, uses = rule.pattern.sharing, self.draft.consumers
        shared: OutPort = m.bound[sharing]
        if (question := (rule, shared, len(uses[shared.node]))) in self._declined or question[2] < 2:
            return m.miss("it has no siblings")
        self._declined.add(question)

        def accept(other: Match, *_: object) -> Match | None:
            return other if other.bound[sharing] == shared and self._is_private(other, rule) else None

        matches = (Match(self.draft, key) for key in sorted({use[0] for use in uses[shared.node]}))
        m.siblings = [each for each in matches if rule._compiled.search(each, each.port, (accept, None, None))]
        if len(m.siblings) < 2 or (result := self._ask(rule, m)) is None:
            return m.miss("it has no siblings that the rule takes")
        if isinstance(result, list) and len(result) != len(m.siblings):
            raise RuleError(f"{rule.name} returned {len(result)} values for {len(m.siblings)} siblings")
        ports = [each.port for each in m.siblings]
        pairs = list(zip(ports, result, strict=True)) if isinstance(result, list) else _pairs(m, result)
        if firing := self._placed(rule, m, pairs, [key for each in m.siblings for key in each.matched]):
            self._declined.discard(question)
        return firing

    def _is_private(self, m: Match, rule: Rule) -> bool:
        for pattern in rule._compiled.single_use:
            if (port := m.bound.get(pattern)) and not is_used_only_within(m, port[0]):
                m.miss("{} has other uses", port)
                return False
        return True

    def _ask(self, rule: Rule, m: Match) -> Any:
        try:
            return rule.function(m)
        except Error:
            raise
        except Exception as error:
            raise RuleError(f"the rule {rule.name} failed on {m.node.describe()}: {error!r}") from error

    def _placed(
        self, rule: Rule, m: Match, given: list[tuple[OutPort, Any]], matched: list[int] | None = None
    ) -> Firing | None:
        draft = self.draft
        given = [(old, new) for old, new in given if new is not None and old[1] in draft.consumers[old[0]].values()]
        first, spare, untouched = draft.next_key, draft.spare_bytes, len(draft.released)
        if len(given) == 1 and isinstance(tensor := given[0][1], Tensor):
            ports = [draft.literal(tensor)]
        else:
            ports = place(draft, [as_value(new) for _, new in given])
        created, matched = range(first, draft.next_key), matched or m.matched or [m.key]
        self.ranks.added(created)
        pairs = [(old, new) for (old, _), new in zip(given, ports, strict=True) if not self._is_same(old, new, first)]
        if not pairs:
            reason: str | None = "the replacement is what is there already"
        elif any(self.ranks.depends(new[0], old[0]) for old, new in pairs):
            reason = "the replacement is computed from what it replaces"
        else:
            reason = objection(draft, pairs, created, matched, spare)
        if reason is None:
            return Firing(rule, pairs, list(matched), created)
        draft.erase_unused(reversed(created))
        del draft.released[untouched:]
        return m.miss("the pattern matches, but {}", reason)

    def _is_same(self, old: OutPort, new: OutPort, first: int) -> bool:
        """Whether a new value merely repeats the old one's node, perhaps with new copies of its constants."""
        draft = self.draft
        was, now = draft.nodes[old[0]], draft.nodes[new[0]]
        if old == new or was.op != now.op or new[0] < first:
            return old == new
        if (was.attrs, len(was.inputs), len(was.facts), old[1]) != (now.attrs, len(now.inputs), len(now.facts), new[1]):
            return False
        pairs = [(old, new)] if was.op == CONSTANT else zip(was.inputs, now.inputs, strict=True)
        return all(
            a == b or (a and b and (value := draft.value(a)) is not None and value == draft.value(b)) for a, b in pairs
        )


def _pairs(m: Match, result: Any) -> list[tuple[OutPort, Any]]:
    if isinstance(result, (Value, Tensor)) or not isinstance(result, Mapping):
        return [(m.port, result)]
    if not all(isinstance(old, Placed) for old in result):
        raise RuleError("only a value of the graph can be replaced")
    return [(old.port, new) for old, new in result.items()]
