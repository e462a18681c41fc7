"""Looks for a case on which a function of a graph is wrong."""

from collections import Counter, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from random import Random
from typing import Any

import hypothesis
from hypothesis import strategies as st

from fir.ir import Graph, UnsupportedError
from fir.testing.choices import Chooser, Decisions, replaying, varying
from fir.testing.feeds import Case
from fir.testing.generators import Drawn, Generator
from fir.testing.judge import Fault, Result, judge
from fir.testing.near_misses import near_miss
from fir.testing.paths import Watched
from fir.testing.shrinking import cut_down, simplest
from fir.verify.runtime import RunError

_RATES = (0.04, 0.08, 0.15, 0.3, 1.0, 1.0)  # of decisions that differ from those of the guide
_SHRINKS = 300  # graphs tried after the first fault


@dataclass
class Tally:
    """What a check did."""

    drawn: int = 0
    changed: int = 0  # distinct graphs that were changed, and then agreed on at least one feed
    feeds: int = 0  # on which the two sides agreed
    obstacles: Counter[str] = field(default_factory=Counter)  # why the other graphs did not count

    def __str__(self) -> str:
        return f"changed {self.changed} of {self.drawn} graphs, and agreed on {self.feeds} feeds"


class Guides:
    """Earlier graphs to vary. Each path through the rule is as likely as any other, and on it each kind of graph."""

    def __init__(self) -> None:
        self._fired: dict[Hashable, dict[Hashable, list[Decisions]]] = {}
        self._declined: dict[Hashable, Decisions] = {}  # something to go by until the rule first fires

    def add(self, drawn: Drawn, path: Hashable, *, fired: bool) -> None:
        if fired:
            self._fired.setdefault(path, {}).setdefault(_kind(drawn.bare.graph), []).append(drawn.decisions)
        elif path:
            self._declined[path] = drawn.decisions

    def pick(self, random: Random) -> Decisions:
        if not self._fired:
            return random.choice([{}, *self._declined.values()])
        return random.choice(random.choice([*random.choice([*self._fired.values()]).values()]))


class Search:
    def __init__(
        self,
        function: Callable[[Graph], Any],
        *,
        exact: bool,
        seed: int,
        shrink: bool = True,
        ignore: Callable[[Fault], object] | None = None,
    ) -> None:
        self._ignore = ignore
        self._function, self._exact, self._shrinks = function, exact, _SHRINKS * shrink
        self._random = Random(seed)
        self.tally = Tally()
        self.declined: deque[Graph] = deque(maxlen=200)
        self._changed: dict[Hashable, list[Drawn]] = {}  # by the path through the rule
        self._seen: set[Graph] = set()
        self._guides: dict[Generator, Guides] = {}

    def step(self, generator: Generator, *, guided: bool = True) -> Fault | None:
        """Tries one graph: a new one, or a neighbour of one that was changed before."""
        random, guides = self._random, self._guides.setdefault(generator, Guides())
        drawn, changed = generator(varying(guides.pick(random), random, random.choice(_RATES))), self.tally.changed
        fault = self.tried(drawn)
        if drawn is None:
            return None
        if guided:
            guides.add(drawn, self._path, fired=self.tally.changed > changed)
        if fault is None or not self._shrinks:
            return fault
        known: dict[Hashable, Fault | None] = {(drawn.bare.graph, drawn.seed): fault}

        def replayed(decisions: Decisions) -> tuple[Decisions, Fault] | None:
            if (again := generator(replaying(decisions))) is None:
                return None
            if (key := (again.bare.graph, again.seed)) not in known:
                known[key] = self.fault_in(again.case())
            return (again.decisions, found) if (found := known[key]) else None

        return cut_down(simplest(drawn.decisions, fault, replayed, self._shrinks), self.fault_in)

    def miss_narrowly(self) -> Fault | None:
        """Tries one small edit of a graph that was changed before."""
        if not self._changed:
            return None
        chooser = Chooser(varying({}, self._random, 1))
        drawn = near_miss(chooser.pick(chooser.pick([*self._changed.values()])), chooser)
        fault = drawn and self.tried(drawn)
        if not fault or not self._shrinks:
            return fault
        # A graph with hidden values runs by itself, and makes a better reproducer than its reference does.
        return cut_down(self.fault_in(fault.case._replace(reference=None)) or fault, self.fault_in)

    def sample(self, strategy: st.SearchStrategy[Drawn], count: int) -> Fault | None:
        """Has hypothesis try so many graphs, and shrink the first that fails."""
        faults: list[Fault] = []
        tries = 0

        @hypothesis.seed(self._random.getrandbits(32))
        @hypothesis.settings(
            hypothesis.settings.get_profile("default"),
            max_examples=count,
            database=None,
            deadline=None,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            report_multiple_bugs=False,
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(strategy)
        def attempt(drawn: Drawn) -> None:
            nonlocal tries
            tries += bool(faults)
            if fault := self._fault_in_drawn(drawn) if faults else self.tried(drawn):
                faults.append(fault)
            if faults and tries >= self._shrinks:
                raise _Enough
            if fault:
                raise _FoundError

        try:
            attempt()
        except (_FoundError, _Enough, hypothesis.errors.Flaky):
            if not faults:
                raise
        except hypothesis.errors.Unsatisfiable:
            self.tally.obstacles["the generator rejected every graph"] += count
        fault = min(reversed(faults), key=lambda each: each.size, default=None)
        return cut_down(fault, self.fault_in) if fault and self._shrinks else fault

    @property
    def _path(self) -> Hashable:
        return self._function.path if isinstance(self._function, Watched) else None

    def _fault_in_drawn(self, drawn: Drawn) -> Fault | None:
        try:
            return self.fault_in(drawn.case())
        except UnsupportedError:  # it has no reference
            return None

    def fault_in(self, case: Case) -> Fault | None:
        """Tries one case, off the record."""
        try:
            verdict = (after := applied(self._function, case.graph)) is not case.graph and judge(
                case, after, exact=self._exact
            )
        except (RunError, UnsupportedError):
            return None
        return verdict if isinstance(verdict, Fault) else None

    def tried(self, drawn: Drawn | None) -> Fault | None:
        """Tries one graph, and counts it."""
        tally = self.tally
        tally.drawn += 1
        if drawn is None:
            tally.obstacles["no valid graph was found"] += 1
            return None
        graph = drawn.bare.graph
        if (after := applied(self._function, graph)) is graph:
            self.declined.append(graph)
            return None
        is_new = graph not in self._seen
        self._seen.add(graph)
        try:
            verdict = (is_new or bool(drawn.bare.feeds)) and judge(drawn.case(), after, exact=self._exact)
        except (RunError, UnsupportedError) as error:
            tally.obstacles[f"the generated graph does not run: {error}"] += 1
            return None
        if isinstance(verdict, Fault):
            return None if self._ignore and self._ignore(cut_down(verdict, self.fault_in)) else verdict
        if is_new and verdict:
            tally.changed += 1
            if drawn.bare.reference is None:
                self._changed.setdefault(self._path, []).append(drawn)
        tally.feeds += verdict
        return None


def applied(function: Callable[[Graph], Result], graph: Graph) -> Result:
    try:
        return function(graph)
    except Exception as error:
        return error


class _FoundError(Exception):
    """Has hypothesis shrink the case."""


class _Enough(BaseException):
    """Stops hypothesis from shrinking further."""


def _kind(graph: Graph) -> Hashable:
    facts = [fact for _, node in graph.operations() for fact in node.facts]
    is_static = all(fact.static_shape is not None for fact in facts)
    return graph.inputs and (tuple(graph.op_counts)[:4], frozenset(fact.dtype for fact in facts), is_static)
