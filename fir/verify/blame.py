"""Checks all that a pipeline did, and names the rewrite that broke the model."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from fir.ir import Graph, GraphError
from fir.rewriting import Step
from fir.verify.comparison import Comparison, compare, counted
from fir.verify.mismatch import Mismatch
from fir.verify.neighbourhoods import Neighbourhoods
from fir.verify.pair import Demand
from fir.verify.runtime import CANNOT_RUN, Session

_MOST_NODES_NAMED = 8


class Audit(NamedTuple):
    """What `audit` found. It is true if nothing is wrong."""

    whole: Comparison
    mismatch: Mismatch | None = None  # on the smallest graphs that were found to show it
    culprit: Step | None = None
    checked: int = 0  # how many rewrites were checked on their own neighbourhood
    unchecked: int = 0  # and how many only as part of the whole model

    def __bool__(self) -> bool:
        return self.mismatch is None

    def __str__(self) -> str:
        if self.mismatch is None:
            rest = f" ({self.unchecked} more only within the whole model)" if self.unchecked else ""
            return f"checked {counted(self.checked, 'rewrite')} one by one{rest}; {self.whole}"
        if (step := self.culprit) is None:
            return f"no single rewrite is to blame, but the models differ: {self.mismatch}"
        kind = "rule" if step.replaced else "pass"
        text = f"the {kind} {step.name} is wrong{_place_of(step)}\n{self.mismatch}"
        if self.mismatch.exact:
            text += "\nThe rule claims to be exact. If it only changes rounding, give it exact=False."
        return text


def audit(before: Graph, after: Graph, steps: Sequence[Step]) -> Audit:
    """Checks each of a trace's steps on its own neighbourhood, and the whole way from `before` to `after`.

    If the runtime cannot load `before`, as with a TensorFlow graph, the check starts at the first version that it can.
    """
    versions = _versions(before, after, steps)
    if not _loads(before) and _loads(after):
        versions = versions[bisect_left(versions, True, key=lambda version: _loads(version[0])) :]
    demand: Demand = "values" if all(step.exact for step in steps) else "finite"
    whole = compare(versions[0][0], after, demand=demand)
    neighbourhoods, checked = Neighbourhoods(whole.sizes), 0
    suspects: list[tuple[Step, Mismatch]] = []
    for step in steps:
        if step.replaced:
            found = neighbourhoods.check(step)
            if found.confirmed:
                return Audit(whole, found.mismatch, step)
            if found.mismatch:
                suspects.append((step, found.mismatch))
            elif found.ran:
                checked += 1
    if whole.mismatch is None:
        return Audit(whole, checked=checked, unchecked=len(steps) - checked)
    return _bisect(whole, versions, suspects, demand)


def _place_of(step: Step) -> str:
    nodes = [step.before.nodes[key].describe() for key in dict.fromkeys(step.matched)]
    if len(nodes) > _MOST_NODES_NAMED:
        nodes[_MOST_NODES_NAMED:] = ["..."]
    at = f" at {', '.join(nodes)}" if nodes else ""
    return f"{at} in the {step.path[-1][1]} {step.before.header.name!r}" if step.path else at


def _versions(before: Graph, after: Graph, steps: Sequence[Step]) -> list[tuple[Graph, list[Step]]]:
    """The whole graph as it changed, each time with the steps that led there: one, or those inside a body."""
    found: list[tuple[Graph, list[Step]]] = [(before, [])]
    inner: list[Step] = []
    for step in steps:
        if step.path:
            inner.append(step)
            continue
        if step.before is not found[-1][0] and (inner or step.before.bodies):
            found.append((step.before, inner))
        found.append((step.after, [step]))
        inner = []
    return found if found[-1][0] is after else [*found, (after, inner)]


def _bisect(
    whole: Comparison, versions: list[tuple[Graph, list[Step]]], suspects: list[tuple[Step, Mismatch]], demand: Demand
) -> Audit:
    """Finds the first version that differs from the original."""
    if (last := len(versions) - 1) == 0:
        return Audit(whole, whole.mismatch)
    ends_runnable = _loads(versions[last][0])

    @cache
    def judged(index: int) -> tuple[int, Comparison]:
        # On the way to another opset, some versions cannot be written. The next one that can answers for them.
        index = next(i for i in range(index, last + 1) if not ends_runnable or i == last or _loads(versions[i][0]))
        return index, whole if index == last else compare(versions[0][0], versions[index][0], demand=demand)

    first = bisect_left(range(last), True, lo=1, key=lambda index: not judged(index)[1])
    index, result = judged(first)
    candidates = [step for _, steps in versions[first : index + 1] for step in steps]
    for step, mismatch in suspects:
        if any(step is each for each in candidates):
            return Audit(whole, mismatch, step)
    alone = len({step.name for step in candidates}) == 1
    return Audit(whole, result.mismatch, candidates[0] if alone else None)


def _loads(graph: Graph) -> bool:
    try:
        Session(graph)
    except (*CANNOT_RUN, GraphError):
        return False
    return True
