"""Runs rules from one worklist to a fixed point."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from time import perf_counter
from typing import Any

from fir.ir import INPUT, OUTPUT, Graph, Node, RuleError
from fir.ir.bodies import rewrite_bodies, trim_captures
from fir.ir.collector import paused_collector
from fir.ir.places import Path
from fir.rewriting.firing import Firing, Workbench
from fir.rewriting.index import SEEN_OPERANDS, Kind, RuleIndex, Staged
from fir.rewriting.match import Match
from fir.rewriting.passes import STAGES, Rule
from fir.rewriting.trace import Observer, Step

_LATER_STAGES = tuple(range(1, STAGES))
_REACH = 2  # how far below a change nodes are looked at again at once; the closing sweep finds the rest
_SPARE_GENERATIONS = 100
_PROGRESS_EVERY = 2048


@paused_collector()
def rewrite(graph: Graph, rules: Sequence[Rule], observer: Observer | None = None) -> Graph:
    """Applies the rules, in bodies too, until none applies. At one node, an earlier rule is tried first."""
    return _Run(graph, RuleIndex(rules), observer, ()).finish()


def explain(rule: Rule, graph: Graph, key: int) -> str | None:
    """Why a rule does not rewrite the node with this key; None if it does."""
    misses: list[tuple[int, str]] = []
    bench = Workbench(graph.draft(), list(graph.ordered))
    if not graph.node(key).facts or bench.propose([rule], Match(bench.draft, key, misses)) is None:
        return max(misses, key=lambda miss: miss[0], default=(0, "the rule does not apply to it"))[1]
    return None


class _Run:
    """One graph on its way to the fixed point. Each body gets a run of its own."""

    def __init__(self, graph: Graph, index: RuleIndex, observer: Observer | None, path: Path) -> None:
        self.graph, self.index, self.observer, self.path = graph, index, observer, path
        self.draft = graph.draft()
        self.bench = Workbench(self.draft, list(graph.ordered))
        self.queue: deque[int] = deque()
        self.pending: set[int] = set()
        self.deferred: list[dict[int, tuple[Rule, ...]]] = [{} for _ in range(STAGES)]
        self.lineage: dict[int, tuple[int, tuple[str, ...]]] = {}  # how many rewrites made a node, and the last few
        # If nothing has changed since, a stage need not look again.
        self.declined_at: dict[tuple[int, int], tuple[int, tuple[Rule, ...]]] = {}
        self.finished_bodies: dict[int, Any] = {}
        self.changes = self.visits = 0

    def finish(self) -> Graph:
        nodes: Mapping[int, Node] = self.graph.ordered
        while True:
            changes, ops = self.changes, self.index.ops
            self._sweep([key for key, node in nodes.items() if ops is None or node.op in ops or _has_bodies(node)])
            if self.changes == changes:
                return self.draft.commit() if changes else self.graph
            self.bench.forget()
            self._enqueue(sorted(self.draft.lagging))
            nodes = self.draft.nodes.in_order(self.bench.ranks.of.__getitem__)

    def _sweep(self, order: list[int]) -> None:
        self._enqueue(order)
        if not self.visits:
            self._visit_ends_of_known_chains(order)
        self._drain()
        while stage := next((stage for stage in _LATER_STAGES if self.deferred[stage]), 0):
            waiting, self.deferred[stage] = self.deferred[stage], {}
            for key, rules in waiting.items():
                if key in self.draft.nodes and self.declined_at.get((stage, key)) != (self.changes, rules):
                    self.declined_at[stage, key] = self.changes, rules
                    if self._try(rules, key):
                        self._drain()

    def _visit_ends_of_known_chains(self, order: list[int]) -> None:
        """Inference has worked these out, so rules need not. Once the end is replaced, a whole chain goes unvisited."""
        nodes, consumers = self.draft.nodes, self.draft.consumers
        known = {
            key: node
            for key in order
            if (node := nodes[key]).inputs and node.facts and (node.facts[0].contents or node.facts[0].value)
        }
        for key, node in known.items():
            is_chain = any(port and port[0] in known for port in node.inputs)
            if is_chain and key in nodes and not all(use[0] in known for use in consumers[key]):
                self._visit(key, nodes[key])

    def _enqueue(self, keys: Iterable[int]) -> list[int]:
        new = [key for key in keys if key not in self.pending]
        self.pending.update(new)
        self.queue.extend(new)
        return new

    def _drain(self) -> None:
        """Visits each pending node, and before it any of its operands that are pending."""
        queue, pending, nodes = self.queue, self.pending, self.draft.nodes
        entered: set[int] = set()
        while queue:
            key = queue.popleft()
            if key not in pending:
                continue
            try:
                node = nodes[key]
            except KeyError:
                pending.discard(key)
                continue
            for port in node.inputs:
                if port and port[0] in pending and port[0] not in entered:
                    entered.add(key)
                    queue.extendleft(
                        [key, *(each[0] for each in reversed(node.inputs) if each and each[0] not in entered)]
                    )
                    break
            else:
                pending.discard(key)
                entered.discard(key)
                if node.op != INPUT and node.op != OUTPUT:
                    self._visit(key, node)

    def _visit(self, key: int, node: Node) -> None:
        draft, nodes = self.draft, self.draft.nodes
        if key in draft.lagging:
            if draft.sharpen(key):
                self._enqueue([use[0] for use in draft.consumers[key]])
            node = nodes[key]
        if node.attrs and _has_bodies(node) and self.finished_bodies.get(key) is not node.attrs:
            node = self._descend(key)
        stages = self._rules_for(node)
        if not (stages[0] and self._try(stages[0], key)):
            for stage in _LATER_STAGES:
                if stages[stage]:
                    self.deferred[stage][key] = stages[stage]
        self.visits += 1
        if self.observer and not self.visits % _PROGRESS_EVERY:
            self.observer.progressed(self.visits, len(self.pending))

    def _rules_for(self, node: Node) -> Staged:
        nodes, facts = self.draft.nodes, node.facts
        kinds: list[Kind] = [(node.op, facts[0].value is not None or (len(facts) > 1 and _has_value(node)))]
        for port in node.inputs[:SEEN_OPERANDS]:
            kinds.append(port and ((source := nodes[port[0]]).op, source.facts[port[1]].value is not None))
        return self.index[tuple(kinds)]

    def _descend(self, key: int) -> Node:
        draft = self.draft
        changed = rewrite_bodies(
            draft, key, lambda name, body: _Run(body, self.index, self.observer, (*self.path, (key, name))).finish()
        )
        if ((changed or self.changes) and trim_captures(draft, key)) or changed:
            self.changes += 1
            if draft.sharpen(key):
                self._enqueue([use[0] for use in draft.consumers[key]])
        self.finished_bodies[key] = draft.nodes[key].attrs
        return draft.nodes[key]

    def _try(self, rules: tuple[Rule, ...], key: int) -> bool:
        m = Match(self.draft, key)
        if self.observer and self.observer.wants_attempts:
            return any(self._try_observed(rule, m, self.observer) for rule in rules)
        if firing := self.bench.propose(rules, m):
            self._fire(firing, key)
        return bool(firing)

    def _try_observed(self, rule: Rule, m: Match, observer: Observer) -> bool:
        before = self.draft.snapshot() if observer.wants_steps else None
        start = perf_counter()
        if firing := self.bench.propose((rule,), m):
            self._fire(firing, m.key)
        observer.spent(rule.name, perf_counter() - start, bool(firing))
        if firing and before is not None:
            after, pairs, matched = self.draft.snapshot(), tuple(firing.pairs), tuple(firing.matched)
            created = tuple(key for key in firing.created if key in after.nodes)
            observer.stepped(Step(rule.name, before, after, pairs, matched, created, self.path, rule.exact))
        return bool(firing)

    def _fire(self, firing: Firing, root: int) -> None:
        draft, pending = self.draft, self.pending
        self.changes += 1
        if firing.created:
            self._count_generation(firing.rule, firing)
        below = self.bench.carry_out(firing)
        if firing.created:  # new nodes go first, while their consumers still wait
            pending.update(firing.created)
            self.queue.extendleft(reversed(firing.created))
        for depth in range(_REACH, -1, -1):
            if pending.issuperset(below):
                break
            new = self._enqueue(below)
            below = [use[0] for key in new if depth and key in draft.nodes for use in draft.consumers[key]]
        for key in draft.released:  # a value with one use left may now be fused into it
            if key in draft.nodes and len(uses := draft.consumers[key]) == 1:
                self._enqueue([use[0] for use in uses])
        draft.released.clear()
        if root in draft.nodes:
            self._enqueue((root,))

    def _count_generation(self, rule: Rule, firing: Firing) -> None:
        generation, names = max(self.lineage.get(old[0], (0, ())) for old, _ in firing.pairs)
        if generation > len(self.graph.nodes) + _SPARE_GENERATIONS:
            raise RuleError(f"these rules never reach a fixed point: {', '.join(sorted({*names, rule.name}))}")
        self.lineage.update(dict.fromkeys(firing.created, (generation + 1, (*names[-15:], rule.name))))


def _has_bodies(node: Node) -> bool:
    return Graph in map(type, node.attrs.values())


def _has_value(node: Node) -> bool:
    return any(fact.value is not None for fact in node.facts)
