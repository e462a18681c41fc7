"""Hypothesis strategies for arrays, for whole graphs, and for graphs that match a pattern."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from hypothesis import reject
from hypothesis import strategies as st

from fir.ir import Array, DType, DTypeLike, Graph, UsageError, unknown_name
from fir.rewriting import Pattern
from fir.testing.choices import Chooser, drawing
from fir.testing.feeds import Case
from fir.testing.generators import Drawn, Generator, matching, whole, with_other_consumer
from fir.testing.numbers import CONSTANT_STYLES, SEEDS, Style, filled
from fir.testing.recipes import LIKELY_OPS, RECIPES
from fir.testing.scene import OPSETS

_Drawing: TypeAlias = st.SearchStrategy[Graph | Case] | Callable[[], st.SearchStrategy[Graph | Case]]
Examples: TypeAlias = _Drawing | list[_Drawing | Graph | Case]
OPERATORS = tuple(sorted(RECIPES))
"""The operators that are generated singly. If, Loop, Scan and a few more come only in whole graphs."""


def arrays(dtype: DTypeLike, shape: Sequence[int], *, edges: bool = True) -> st.SearchStrategy[Array]:
    """Arrays for constants: ordinary numbers, and with `edges` often 0, -0, 1, almost 1, tiny, huge, NaN or a limit."""
    styles: Sequence[Style] = CONSTANT_STYLES if edges else ("counting", "ordinary", "ordinary")
    return st.builds(
        filled, st.just(DType.of(dtype)), st.just(tuple(shape)), st.sampled_from(styles), st.sampled_from(SEEDS)
    )


def cases(
    *, most_nodes: int = 10, operators: Sequence[str] | None = None, opsets: Sequence[int] = OPSETS
) -> st.SearchStrategy[Case]:
    """Valid graphs, each with feeds at several sizes. It may not accept the sizes of the later feeds."""
    for name in operators or ():
        if name not in RECIPES:
            raise unknown_name("generated operator", name, RECIPES)
    return _cases(lambda source: whole(source, most_nodes, operators or LIKELY_OPS, opsets))


def graphs(**options: Any) -> st.SearchStrategy[Graph]:
    """The graphs of `cases`."""
    return cases(**options).map(lambda case: case.graph)


def cases_matching(pattern: Pattern) -> st.SearchStrategy[Case]:
    """Cases that match a pattern or only just miss it, some with other consumers for the matched nodes."""
    return _cases(lambda source: matching(source, pattern))


@st.composite
def _cases(draw: st.DrawFn, generator: Generator) -> Case:
    return (generator(drawing(draw)) or reject()).case()


def drawn_from(examples: Examples | None) -> st.SearchStrategy[Drawn] | None:
    """What a user's generators draw, now and then with another consumer; None if there are no generators."""
    strategies = [_strategy(each) for each in _items(examples) if not isinstance(each, Graph | Case)]
    return _drawn_from(st.one_of(strategies)) if strategies else None


def listed_in(examples: Examples | None) -> list[Drawn]:
    """The graphs and cases that a user gives as they are."""
    given = (Case(each) if isinstance(each, Graph) else each for each in _items(examples))
    return [Drawn(each, {}, 0, {}) for each in given if isinstance(each, Case)]


def _items(examples: Examples | None) -> Sequence[_Drawing | Graph | Case]:
    return [] if examples is None else examples if isinstance(examples, list) else [examples]


def _strategy(drawing: _Drawing) -> st.SearchStrategy[Graph | Case]:
    strategy = drawing() if callable(drawing) else drawing
    if not isinstance(strategy, st.SearchStrategy):
        raise UsageError(f"examples must be a hypothesis strategy or a function that gives one, not {drawing!r}")
    return strategy


@st.composite
def _drawn_from(draw: st.DrawFn, examples: st.SearchStrategy[Graph | Case]) -> Drawn:
    case = Case(found) if isinstance(found := draw(examples), Graph) else found
    if not isinstance(case, Case):
        raise UsageError(f"a generator must draw a Graph or a Case, not {type(case).__name__}")
    chooser = Chooser(drawing(draw))
    if case.reference is None:
        case = case._replace(graph=with_other_consumer(chooser, case.graph))
    return Drawn(case, {}, chooser.pick(SEEDS), {})
