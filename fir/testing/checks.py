"""Searches for a case on which a rule or a pass is wrong, and shrinks it."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import hypothesis
from hypothesis import strategies as st

from fir.formats import to_onnx
from fir.ir import Error, Graph, UnsupportedError, UsageError, printable
from fir.rewriting import Merge, Rule, explain
from fir.rewriting.patterns import Op
from fir.testing.choices import Guide
from fir.testing.judge import Fault, Result, judge
from fir.testing.strategies import Drawn, Examples, custom, matching, whole
from fir.verify.runtime import RunError

DEFAULT_FIRINGS = 60
_PATIENCE = 20  # graphs drawn per firing that is asked for
_ENOUGH = 4  # a rule passes if it reaches one in this many of those firings
_ROUND = 60  # graphs drawn between updates of the guides
_SHRINKS = 400  # graphs tried after the first fault

Folder = str | os.PathLike[str] | None


class CheckError(Error):
    """A rule or a pass failed its check."""


class RarelyFiresError(CheckError):
    """Too few generated graphs were changed for the check to mean anything."""


class UnsoundError(CheckError):
    """A graph was changed for the worse. `fault` has the details, and `folder` a reproducer."""

    def __init__(self, name: str, fault: Fault, folder: Folder) -> None:
        stem = re.sub(r"\W", "_", name)
        self.fault, self.folder = fault, Path(folder, stem) if folder else Path(mkdtemp(prefix=f"fir-{stem}-"))
        fault.save(self.folder)
        text = "\n".join(map(printable, str(fault).split("\n")))
        super().__init__(f"{name} is unsound: {text}\n\nsaved in {self.folder}")


@dataclass
class Tally:
    """What a check did."""

    drawn: int = 0
    changed: int = 0  # distinct graphs that were changed, and then agreed on at least one feed
    feeds: int = 0  # on which the two sides agreed
    obstacles: Counter[str] = field(default_factory=Counter)  # why the other graphs did not count

    def __str__(self) -> str:
        return f"changed {self.changed} of {self.drawn} graphs, and agreed on {self.feeds} feeds"


class Search:
    """Rounds of hypothesis. Graphs that were changed guide the later rounds."""

    def __init__(self, function: Callable[[Graph], Any], *, exact: bool, shrink: bool = True) -> None:
        self.function, self.exact, self.shrink = function, exact, shrink
        self.tally = Tally()
        self.guides: list[Guide] = []
        self.declined: list[Graph] = []
        self.is_known: Callable[[Fault], bool] = lambda _: False
        self._seen: dict[tuple[Graph, int], Fault | None] = {}

    def round(self, strategy: st.SearchStrategy[Drawn | None], count: int, seed: int) -> Fault | None:
        """The simplest fault that so many graphs lead to, if any."""
        faults: list[Fault] = []
        tries = 0

        @hypothesis.seed(seed)
        @hypothesis.settings(
            hypothesis.settings.get_profile("default"),
            max_examples=count,
            database=None,
            deadline=None,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate, *[hypothesis.Phase.shrink] * self.shrink],
            report_multiple_bugs=False,
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(strategy)
        def attempt(drawn: Drawn | None) -> None:
            nonlocal tries
            tries += bool(faults)
            if tries > _SHRINKS:
                raise _Enough
            if fault := self._try(drawn):
                faults.append(fault)
                raise _FoundError

        try:
            attempt()
        except (_FoundError, _Enough, hypothesis.errors.Flaky):
            if not faults:
                raise
        except hypothesis.errors.Unsatisfiable:
            self.tally.drawn += count
            self.tally.obstacles["the generator rejected every graph"] += count
        return min(reversed(faults), key=lambda fault: len(str(fault.case.graph).split("\n")), default=None)

    def _try(self, drawn: Drawn | None) -> Fault | None:
        self.tally.drawn += 1
        if drawn is None:
            self.tally.obstacles["no valid graph was found for the pattern"] += 1
            return None
        if (key := (drawn.bare.graph, 0 if not drawn.bare.feeds else self.tally.drawn)) not in self._seen:
            self._seen[key] = self._judged(drawn)
        return self._seen[key]

    def _judged(self, drawn: Drawn) -> Fault | None:
        graph, tally = drawn.bare.graph, self.tally
        after: Result
        try:
            after = self.function(graph)
        except Exception as error:
            after = error
        if after is graph:
            self.declined.append(graph)
            return None
        try:
            verdict = judge(drawn.case(), after, exact=self.exact)
        except (RunError, UnsupportedError) as error:
            tally.obstacles[f"the generated graph does not run: {error}"] += 1
            return None
        if isinstance(verdict, Fault):
            return None if self.is_known(verdict) else verdict
        if verdict:
            tally.changed += 1
            tally.feeds += verdict
            self.guides += [drawn.guide] if drawn.guide else []
        return None


class _FoundError(Exception):
    """Has hypothesis shrink the case."""


class _Enough(BaseException):
    """Stops hypothesis from shrinking further."""


def check_rule(
    rule: Rule,
    *,
    examples: Examples | Callable[[], Examples] | None = None,
    firings: int = DEFAULT_FIRINGS,
    seed: int = 0,
    shrink: bool = True,
    folder: Folder = None,
) -> Tally:
    """Runs graphs before and after a rule in ONNX Runtime, until it has fired on so many of them.

    The graphs come from the rule's pattern, and from `examples` or the rule's own. Raises `UnsoundError`, with a
    reproducer in `folder` or a temporary one, or `RarelyFiresError`.
    """
    if not isinstance(rule, Rule):
        raise UsageError(f"{rule!r} is not a rule; check_pass takes any function of a graph")
    search = Search(rule, exact=rule.exact, shrink=shrink)
    examples, tally = rule.examples if examples is None else examples, search.tally
    for turn in range(-(-firings * _PATIENCE // _ROUND)):
        strategy = rule_graphs(rule, examples, search.guides)
        if fault := search.round(strategy, _ROUND, seed * 1000 + turn):
            raise UnsoundError(rule.name, fault, folder)
        if tally.changed >= firings:
            break
    if tally.changed * _ENOUGH < firings:
        raise RarelyFiresError(_too_rare(rule, search))
    return tally


def rule_graphs(rule: Rule, examples: Any, guides: Sequence[Guide] = ()) -> st.SearchStrategy[Drawn | None]:
    """Graphs for one rule, most of them close to one of the guides."""
    is_specific = not isinstance(rule, Merge) and any(isinstance(part, Op) and part.ops for part in rule.pattern.walk())

    def generated(guide: Guide | None) -> st.SearchStrategy[Drawn | None]:
        fitted = matching(rule.pattern, guide)
        return (
            fitted
            if is_specific
            else whole(4, guide=guide)
            if isinstance(rule, Merge)
            else fitted | whole(4, guide=guide)
        )

    options = [generated(None), *map(generated, guides[:: len(guides) // 12 + 1])]
    options += [options[0]] * (len(options) // 3)
    if examples is not None:
        options += [custom(_strategy(examples))] * (2 * len(options))
    return _one_of(options)


@st.composite
def _one_of(draw: st.DrawFn, options: list[st.SearchStrategy[Drawn | None]]) -> Drawn | None:
    """Unlike `st.one_of`, this counts repeats."""
    return draw(options[draw(st.integers(0, len(options) - 1))])


def check_pass(
    function: Callable[[Any], Any],
    *,
    onnx: bool = False,
    exact: bool | None = None,
    examples: Examples | Callable[[], Examples] | None = None,
    graphs: int = 200,
    seed: int = 0,
    shrink: bool = True,
    folder: Folder = None,
) -> Tally:
    """Runs so many graphs before and after a function, which takes a `Graph` or, with `onnx`, a `ModelProto`.

    `exact` is by default what a `Pass` says of itself, and otherwise False. It raises what `check_rule` raises.
    """
    name = getattr(function, "name", None) or getattr(function, "__name__", "the pass")
    exact = getattr(function, "exact", False) is True if exact is None else exact
    search = Search((lambda graph: function(to_onnx(graph))) if onnx else function, exact=exact, shrink=shrink)
    if fault := search.round(whole(10) if examples is None else custom(_strategy(examples)), graphs, seed):
        raise UnsoundError(str(name), fault, folder)
    if not search.tally.changed:
        raise RarelyFiresError("\n  ".join([f"{name} {search.tally}", *_commonest(search.tally.obstacles)]))
    return search.tally


def _strategy(examples: Any) -> Examples:
    found = examples if isinstance(examples, st.SearchStrategy) or not callable(examples) else examples()
    if not isinstance(found, st.SearchStrategy):
        raise UsageError(f"examples must be a hypothesis strategy or a function that gives one, not {examples!r}")
    return found


def _too_rare(rule: Rule, search: Search) -> str:
    reasons = Counter(search.tally.obstacles)
    reasons.update(f"declined: {explain(rule, graph, graph.results[0].node)}" for graph in search.declined)
    advice = "Give it a generator of graphs on which it fires, with `examples=`."
    return "\n  ".join([f"{rule.name} rarely fires: it {search.tally}", *_commonest(reasons), advice])


def _commonest(reasons: Counter[str]) -> list[str]:
    return [f"{count} times, {printable(reason)[:200]}" for reason, count in reasons.most_common(4)]
