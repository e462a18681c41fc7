"""Finding feeds that a model accepts, by trying."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from fir.ir import Graph
from fir.verify.pair import CHEAP_GUESS_SECONDS, GUESS_SECONDS, Pair
from fir.verify.runtime import Data, Feed, RunError, survives_empty
from fir.verify.sizes import Scheme, Sizes, SizeSpace, shape_of
from fir.verify.values import FINITE_STYLES, STYLES, Inputs, Style

_FEEDS, _FEEDS_IF_CHEAP = 7, 72
_TRIES_PER_FEED = 4
_MOST_SCHEMES = 150
_MOST_ELEMENTS, _FEW_ELEMENTS = 1 << 24, 1 << 18  # in the dynamic inputs of one feed
_SEARCH_STYLES: tuple[Style, ...] = ("normal", "positive", "zeros", "constant")


class Trial(NamedTuple):
    """A feed that the model accepted, and its outputs."""

    feed: Feed
    outputs: list[Data]
    sizes: Sizes


class Search:
    """Iterating gives trials at several sizes and with several kinds of value. It is the same every time."""

    def __init__(self, pair: Pair) -> None:
        self.run, self.styles = pair.before, FINITE_STYLES if pair.only_finite else STYLES
        self.inputs, self.space = Inputs(pair.before.graph), SizeSpace(pair.before.graph)
        self.least = 0 if survives_empty(pair.before.graph, pair.after.graph) else 1
        self.random = np.random.default_rng(0)
        self.most_elements, self.is_cheap = _MOST_ELEMENTS, _is_cheap(pair.before.graph)
        self.refusal: str | None = None  # why the first feed that failed did

    def __iter__(self) -> Iterator[Trial]:
        graph, variations = self.run.graph, self.space.variations()
        for scheme, style in self._openings():
            if first := self._try(self.space.sizes(scheme, variations[0]), style):
                yield first
                self.most_elements = max(_FEW_ELEMENTS, 2 * self._elements(first.sizes))
                wanted = (_FEEDS_IF_CHEAP if self.is_cheap else _FEEDS) if graph.inputs else 1
                tries = (self._vary(scheme, variations, style, turn) for turn in range(1, wanted * _TRIES_PER_FEED))
                yield from islice(filter(None, tries), wanted - 1)
                return

    def _openings(self) -> Iterator[tuple[Scheme, Style]]:
        schemes = list(islice(self.space.schemes(), _MOST_SCHEMES))
        # Integers that stand for shapes or axes are hit only by luck, and luck takes many draws.
        more = STYLES[:-1] * max(1, 60 // len(schemes)) if self.is_cheap else ()
        return ((scheme, style) for style in (*_SEARCH_STYLES, *more) for scheme in schemes)

    def _vary(self, scheme: Scheme, variations: list[list[int]], safe: Style, turn: int) -> Trial | None:
        """Other sizes and other values. If the model refuses both at once, it gets one or the other."""
        style, numbers, spread = self.styles[turn % len(self.styles)], variations[turn % len(variations)], 0
        override = turn % 2 == 1
        if turn >= 2 * len(variations):  # the planned sizes are used up
            numbers = self.random.choice([0, 1, 1, 2, 3, 3, 4, 6, 9], len(numbers)).tolist()
            spread = int(self.random.integers(8)) * (turn % 3 == 0)
            scheme = scheme if turn % 2 else Scheme(scheme.unit)
        sizes, usual = self.space.sizes(scheme, numbers, spread), self.space.sizes(scheme, variations[0])
        return self._try(sizes, style, override) or self._try(sizes, safe) or self._try(usual, style, override)

    def _try(self, sizes: Sizes, style: Style, override: bool = False) -> Trial | None:
        sizes = {name: max(size, self.least) for name, size in sizes.items()}
        if self._elements(sizes) > self.most_elements:
            return None
        if (feed := self.inputs.feed(sizes, style, self.random, override=override)) is None:
            return None
        try:
            return Trial(feed, self.run(feed, CHEAP_GUESS_SECONDS if self.is_cheap else GUESS_SECONDS), sizes)
        except RunError as error:
            self.refusal = self.refusal or str(error)
            return None

    def _elements(self, sizes: Sizes) -> int:
        facts = (self.run.graph.nodes[key].facts[0] for key in self.run.graph.inputs)
        return sum(math.prod(shape_of(fact, sizes) or ()) for fact in facts if fact.size is None)


def _is_cheap(graph: Graph) -> bool:
    """Whether a run takes about no time."""
    elements = sum(fact.size or 0 for node in graph.nodes.values() for fact in node.facts)
    return sum(graph.op_counts.values()) <= 200 and graph.weight_bytes + elements <= 1 << 20
