"""`check_rule` and `check_pass`."""

import os
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from fir.formats import to_onnx
from fir.ir import CONSTANT, Error, UsageError, printable
from fir.rewriting import Merge, Rule, explain
from fir.rewriting.patterns import Op
from fir.testing.generators import Generator, matching, whole
from fir.testing.growth import lacking
from fir.testing.judge import Fault
from fir.testing.paths import Watched
from fir.testing.search import Search, Tally
from fir.testing.strategies import Examples, drawn_from, listed_in

DEFAULT_FIRINGS = 100
_PATIENCE = 20  # graphs drawn per firing that is asked for
_ENOUGH = 4  # a rule passes if it reaches one in this many of those firings
_NEAR_MISSES = 8  # edited graphs per firing that is asked for, since those that a rule declines cost little
_ROUND = 40  # graphs drawn between two looks at the tally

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


def check_rule(
    rule: Rule,
    *,
    examples: Examples | None = None,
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
    if firings < 1:
        raise UsageError("firings must be at least 1")
    search = Search(Watched(rule), exact=rule.exact, seed=seed, shrink=shrink)
    if fault := search_rule(search, rule, examples, firings):
        raise UnsoundError(rule.name, fault, folder)
    if search.tally.changed * _ENOUGH < firings:
        raise RarelyFiresError(_too_rare(rule, search))
    return search.tally


def search_rule(search: Search, rule: Rule, examples: Examples | None, firings: int) -> Fault | None:
    """Tries graphs for this rule until the search's function has changed so many, and then their near misses."""
    tally, examples = search.tally, rule.examples if examples is None else examples
    if (strategy := drawn_from(examples)) is not None:
        for _ in range(0, firings * _PATIENCE // 2, count := max(_ROUND, firings)):
            if (fault := search.sample(strategy, count)) or tally.changed * 3 >= firings * 2:
                break
        if fault:
            return fault
    generators, changed = generators_for(rule), tally.changed
    for turn in range(firings * (_PATIENCE if strategy is None else 2)):
        if tally.changed >= max(firings, changed + firings // 3):
            break
        if fault := search.step(generators[turn % len(generators)]):
            return fault
    if fault := _first_fault(search, examples):
        return fault
    changed = tally.changed
    for _ in range(firings * _NEAR_MISSES if changed * _ENOUGH >= firings else 0):
        if (fault := search.miss_narrowly()) or tally.changed >= changed + firings * 3 // 2:
            return fault
    return None


def _first_fault(search: Search, examples: Examples | None) -> Fault | None:
    """Among the graphs that are listed, each of which is tried."""
    return next(filter(None, map(search.tried, listed_in(examples))), None)


def generators_for(rule: Rule) -> list[Generator]:
    """What makes graphs for a rule from its pattern alone. A pattern that names no operator gets whole graphs too."""
    fitted, free = partial(matching, pattern=rule.pattern), partial(whole, most_nodes=4)
    if isinstance(rule, Merge):
        return [free]
    return [fitted] if any(isinstance(part, Op) and part.ops for part in rule.pattern.walk()) else [fitted, free]


def check_pass(
    function: Callable[[Any], Any],
    *,
    onnx: bool = False,
    exact: bool | None = None,
    examples: Examples | None = None,
    graphs: int = 200,
    ignore: Callable[[Fault], object] | None = None,
    seed: int = 0,
    shrink: bool = True,
    folder: Folder = None,
) -> Tally:
    """Runs so many graphs before and after a function, which takes a `Graph` or, with `onnx`, a `ModelProto`.

    `exact` is by default what a `Pass` says of itself, and otherwise False. The search goes on past a fault that
    `ignore` accepts, which is given it roughly shrunk. It raises what `check_rule` raises.
    """
    name = getattr(function, "name", None) or getattr(function, "__name__", "the pass")
    exact = getattr(function, "exact", False) is True if exact is None else exact
    applied = (lambda graph: function(to_onnx(graph))) if onnx else function
    search = Search(applied, exact=exact, seed=seed, shrink=shrink, ignore=ignore)
    if examples is None:
        fault = next(filter(None, (search.step(whole, guided=False) for _ in range(graphs))), None)
    elif not (fault := _first_fault(search, examples)) and (strategy := drawn_from(examples)) is not None:
        fault = search.sample(strategy, graphs)
    if fault:
        raise UnsoundError(str(name), fault, folder)
    if not search.tally.changed:
        raise RarelyFiresError("\n  ".join([f"{name} {search.tally}", *_commonest(search.tally.obstacles)]))
    return search.tally


def _too_rare(rule: Rule, search: Search) -> str:
    reasons = Counter(search.tally.obstacles)
    reasons.update(f"declined: {explain(rule, graph, graph.results[0].node)}" for graph in search.declined)
    named = ((name, part) for part in rule.pattern.walk() if isinstance(part, Op) for name in part.ops)
    gaps = dict.fromkeys(printable(gap) for pair in named if pair[0] != CONSTANT and (gap := lacking(*pair)))
    advice = "Give it a generator of graphs on which it fires, with `examples=`."
    return "\n  ".join([f"{rule.name} rarely fires: it {search.tally}", *gaps, *_commonest(reasons), advice])


def _commonest(reasons: Counter[str]) -> list[str]:
    return [f"{count} times, {printable(reason)[:200]}" for reason, count in reasons.most_common(4)]
