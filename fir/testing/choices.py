"""Every decision of a generator is one small integer with a label, and 0 is the simplest.

Hypothesis can make the decisions, and then shrinks them. But a label also outlasts changes to other decisions, so an
example can be replayed with a few of them changed. That gives the neighbours of a graph on which a rule fired: more on
which it fires, and those on which it only just must not.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from random import Random
from typing import NamedTuple, TypeAlias, TypeVar

from hypothesis import strategies as st

T = TypeVar("T")


class Label(NamedTuple):
    scope: str
    options: int
    turn: int  # which decision with that many options in that scope


Decisions: TypeAlias = Mapping[Label, int]
Source: TypeAlias = Callable[[Label], int]

_ECHO_ODDS = 7  # one in this many decisions that could repeat another is made afresh


def drawing(draw: st.DrawFn) -> Source:
    return lambda label: draw(_below(label.options))


def replaying(decisions: Decisions) -> Source:
    return lambda label: decisions.get(label, 0)


def varying(decisions: Decisions, random: Random, rate: float) -> Source:
    """Repeats the decisions, but for this share of them."""
    return lambda label: (
        decisions[label] if label in decisions and random.random() > rate else int(random.random() * label.options)
    )


class Chooser:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.made: dict[Label, int] = {}
        self._turns: Counter[tuple[str, int]] = Counter()
        self._scope = ""
        self._echoed: str | None = None

    def pick(self, options: Sequence[T]) -> T:
        """One of the options. List the simplest first, and repeat those that should be likelier."""
        count = len(options)
        if count == 1:
            return options[0]
        label = self._label(self._scope, count)
        index = None if self._echoed is None else self.made.get(label._replace(scope=self._echoed))
        if index is None or self._decide(self._label(f"{self._scope}/echo", _ECHO_ODDS)) == _ECHO_ODDS - 1:
            index = self._decide(label)
        return options[index]

    def one_in(self, odds: int) -> bool:
        return self.pick(range(odds)) == odds - 1

    def shuffled(self, items: Sequence[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.pick(range(len(left)))) for _ in items]

    def subset(self, items: Sequence[T], least: int = 0) -> list[T]:
        """Some of the items: mostly few, and mostly in their order."""
        most = len(items)
        count = self.pick([*range(least, most + 1), *[max(least, min(1, most))] * 2])
        left = list(range(most))
        chosen = [left.pop(self.pick(range(len(left)))) for _ in range(count)]
        return [items[index] for index in (chosen if count > 1 and self.one_in(3) else sorted(chosen))]

    @contextmanager
    def within(self, name: object, like: object = None) -> Iterator[None]:
        """Keeps decisions apart from all others. With `like`, they mostly repeat those made within that name."""
        scope, echoed = self._scope, self._echoed
        self._scope = f"{scope}/{name}"
        self._echoed = f"{scope}/{like}" if like is not None else echoed and f"{echoed}/{name}"
        try:
            yield
        finally:
            self._scope, self._echoed = scope, echoed

    def _label(self, scope: str, options: int) -> Label:
        turn = self._turns[scope, options]
        self._turns[scope, options] = turn + 1
        return Label(scope, options, turn)

    def _decide(self, label: Label) -> int:
        index = self.made[label] = self._source(label)
        return index


@cache
def _below(count: int) -> st.SearchStrategy[int]:
    return st.integers(0, count - 1)
