"""Every decision of a generator is one small integer drawn from hypothesis, so that 0 is the simplest and all shrinks.

A guide holds the decisions of an earlier example, such as one on which a rule fired. Following most of them gives
that example's neighbours: more graphs on which the rule fires, and those on which it only just must not.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TypeAlias, TypeVar

from hypothesis import strategies as st

T = TypeVar("T")
Label: TypeAlias = tuple[str, int, int]  # the scope, the number of options, and which such decision in that scope
Guide: TypeAlias = Mapping[Label, int]

_LOYALTY = 7  # one in this many guided decisions is made afresh


class Chooser:
    def __init__(self, draw: st.DrawFn, guide: Guide | None = None) -> None:
        self._draw, self._guide = draw, guide or {}
        self.made: dict[Label, int] = {}
        self._counts: Counter[tuple[str, int]] = Counter()
        self._scope = ""
        self._echoed: str | None = None

    def pick(self, options: Sequence[T]) -> T:
        """One of the options. List the simplest first, and repeat those that should be likelier."""
        count = len(options)
        if count == 1:
            return options[0]
        turn = self._counts[self._scope, count]
        self._counts[self._scope, count] += 1
        advice = self._guide.get((self._scope, count, turn))
        if advice is None and self._echoed is not None:
            advice = self.made.get((self._echoed, count, turn))
        index = self._draw(_below(count if advice is None else count * _LOYALTY))
        if index >= count:
            index = advice or 0
        self.made[self._scope, count, turn] = index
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


@cache
def _below(count: int) -> st.SearchStrategy[int]:
    return st.integers(0, count - 1)
