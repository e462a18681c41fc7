"""What a pipeline did, step by step. Versions of a graph are cheap, so each step keeps its own."""

from collections import Counter
from typing import NamedTuple

from fir.ir import Graph, OutPort
from fir.ir.places import Path


class Step(NamedTuple):
    """One firing of a rule, or one run of a pass that changed the graph. Node keys hold from step to step."""

    name: str
    before: Graph
    after: Graph
    replaced: tuple[tuple[OutPort, OutPort], ...] = ()  # each value of `before`, with its successor in `after`
    matched: tuple[int, ...] = ()  # the nodes of `before` that the pattern covered
    created: tuple[int, ...] = ()
    path: Path = ()  # the way to the graphs, if they are bodies
    exact: bool = True


class Observer:
    """Told what a pipeline does as it runs. Override what is of interest."""

    wants_steps = False  # steps cost a version of the graph each
    wants_attempts = True  # to call `spent` or `stepped` for a rule, the driver tries and times the rules one by one

    def started(self, names: tuple[str, ...], graph: Graph) -> None:
        """A pass, or a group of rules, begins."""

    def progressed(self, visited: int, waiting: int) -> None:
        """Called now and then while rules run."""

    def spent(self, name: str, seconds: float, fired: bool) -> None:
        """A pass ran, or a rule was tried on one node."""

    def stepped(self, step: Step) -> None:
        """The graph changed."""


class Trace(Observer):
    """Records every step, and the time and firings of each rule."""

    def __init__(self, *, steps: bool = True) -> None:
        self.wants_steps = steps
        self.steps: list[Step] = []
        self.firings: Counter[str] = Counter()
        self.seconds: dict[str, float] = {}

    def spent(self, name: str, seconds: float, fired: bool) -> None:
        self.seconds[name] = self.seconds.get(name, 0.0) + seconds
        if fired:
            self.firings[name] += 1

    def stepped(self, step: Step) -> None:
        self.steps.append(step)


def all_of(*observers: Observer | None) -> Observer | None:
    """One observer that tells all of these; None if there are none."""
    given = [each for each in observers if each]
    return _Chorus(given) if len(given) > 1 else next(iter(given), None)


class _Chorus(Observer):
    def __init__(self, observers: list[Observer]) -> None:
        self.observers, self.wants_steps = observers, any(each.wants_steps for each in observers)
        self.wants_attempts = any(each.wants_attempts for each in observers)

    def started(self, names: tuple[str, ...], graph: Graph) -> None:
        for each in self.observers:
            each.started(names, graph)

    def progressed(self, visited: int, waiting: int) -> None:
        for each in self.observers:
            each.progressed(visited, waiting)

    def spent(self, name: str, seconds: float, fired: bool) -> None:
        for each in self.observers:
            each.spent(name, seconds, fired)

    def stepped(self, step: Step) -> None:
        for each in self.observers:
            if each.wants_steps:
                each.stepped(step)
