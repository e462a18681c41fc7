"""A pipeline: passes in a declared order. It is a value, and there is no global registry."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from time import perf_counter

from fir.ir import Graph, RuleError, unknown_name
from fir.ir.frozen import Frozen, put
from fir.rewriting.driver import rewrite
from fir.rewriting.passes import PHASES, Pass, Rule
from fir.rewriting.trace import Observer, Step


class Pipeline(Frozen):
    """Passes sorted by phase, then by `after` and `before`, then as given. Neighbouring rules share a worklist."""

    __slots__ = ("enabled", "passes")
    passes: tuple[Pass, ...]
    enabled: frozenset[str]

    def __init__(self, passes: Iterable[Pass], enabled: Iterable[str] | None = None) -> None:
        put(self, "passes", _ordered(list(passes)))
        put(
            self,
            "enabled",
            frozenset((each.name for each in self.passes if each.default) if enabled is None else enabled),
        )

    def __iter__(self) -> Iterator[Pass]:
        """The passes that will run, in order."""
        return (each for each in self.passes if each.name in self.enabled)

    def __getitem__(self, name: str) -> Pass:
        for each in self.passes:
            if each.name == name:
                return each
        raise unknown_name("pass", name, (each.name for each in self.passes))

    def adding(self, *passes: Pass) -> "Pipeline":
        """With these passes too, placed by their phase, `after` and `before`."""
        return Pipeline((*self.passes, *passes), self.enabled | {each.name for each in passes if each.default})

    def only(self, *names: str) -> "Pipeline":
        """Runs just these passes or families, even those that are off by default."""
        return Pipeline(self.passes, self._named(names))

    def enabling(self, *names: str) -> "Pipeline":
        """Also runs these passes or families, which are off by default."""
        return Pipeline(self.passes, self.enabled | self._named(names))

    def skipping(self, *names: str) -> "Pipeline":
        """Without these passes or families."""
        return Pipeline(self.passes, self.enabled - self._named(names))

    def exact(self) -> "Pipeline":
        """Without the rules that reassociate float arithmetic."""
        return Pipeline(self.passes, (each.name for each in self if each.exact))

    def __call__(self, graph: Graph, observer: Observer | None = None) -> Graph:
        for (_, are_rules), group in groupby(self, lambda each: (each.phase, isinstance(each, Rule))):
            if are_rules:
                graph = _run_rules(
                    [each for each in group if isinstance(each, Rule) and _applies(each, graph)], graph, observer
                )
            else:
                for each in group:
                    graph = _run_pass(each, graph, observer) if _applies(each, graph) else graph
        return graph

    def _named(self, names: Iterable[str]) -> set[str]:
        found: set[str] = set()
        for name in names:
            chosen = {each.name for each in self.passes if each.name == name}
            chosen = chosen or {each.name for each in self.passes if each.family == name}
            if not chosen:
                raise unknown_name(
                    "pass or family", name, (text for each in self.passes for text in (each.name, each.family))
                )
            found |= chosen
        return found


def _applies(each: Pass, graph: Graph) -> bool:
    return each.when is None or each.when(graph)


def _run_rules(rules: list[Rule], graph: Graph, observer: Observer | None) -> Graph:
    if rules and observer:
        observer.started(tuple(each.name for each in rules), graph)
    return rewrite(graph, rules, observer) if rules else graph


def _run_pass(each: Pass, graph: Graph, observer: Observer | None) -> Graph:
    if observer:
        observer.started((each.name,), graph)
    start = perf_counter()
    if not isinstance(result := each(graph), Graph):
        raise RuleError(f"the pass {each.name} returned {type(result).__name__}, not a graph")
    if observer:
        observer.spent(each.name, perf_counter() - start, result is not graph)
        if observer.wants_steps and result is not graph:
            observer.stepped(Step(each.name, graph, result, exact=each.exact))
    return result


def _ordered(passes: list[Pass]) -> tuple[Pass, ...]:
    by_name = {each.name: each for each in passes}
    if len(by_name) < len(passes):
        raise RuleError(f"two passes are named {Counter(each.name for each in passes).most_common(1)[0][0]!r}")
    earlier: dict[str, list[str]] = {each.name: list(each.after) for each in passes}
    for each in passes:
        for name in (*each.after, *each.before):
            if name not in by_name:
                raise RuleError(
                    f"{each.name} is ordered against a pass that is missing: {unknown_name('pass', name, by_name)}"
                )
        for name in each.before:
            earlier[name].append(each.name)
    order: dict[str, Pass] = {}

    def add(name: str, waiting: tuple[str, ...]) -> None:
        if name in waiting:
            raise RuleError(
                f"the order of these passes is a cycle: {' after '.join((*waiting[waiting.index(name) :], name))}"
            )
        for first in earlier[name] if name not in order else ():
            if PHASES.index(by_name[first].phase) > PHASES.index(by_name[name].phase):
                raise RuleError(
                    f"{name} ({by_name[name].phase} phase) cannot run after {first} ({by_name[first].phase} phase)"
                )
            add(first, (*waiting, name))
        order.setdefault(name, by_name[name])

    for each in sorted(passes, key=lambda each: PHASES.index(each.phase)):
        add(each.name, ())
    return tuple(order.values())
