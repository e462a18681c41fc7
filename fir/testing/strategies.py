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

Examples: TypeAlias = st.SearchStrategy[Graph | Case] | Callable[[], st.SearchStrategy[Graph | Case]]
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


def drawn_from(examples: Examples) -> st.SearchStrategy[Drawn]:
    """What a user's generator draws, now and then with another consumer."""
    strategy = examples() if callable(examples) else examples
    if not isinstance(strategy, st.SearchStrategy):
        raise UsageError(f"examples must be a hypothesis strategy or a function that gives one, not {examples!r}")
    return _drawn_from(strategy)


@st.composite
def _drawn_from(draw: st.DrawFn, examples: st.SearchStrategy[Graph | Case]) -> Drawn:
    case = Case(found) if isinstance(found := draw(examples), Graph) else found
    if not isinstance(case, Case):
        raise UsageError(f"a generator must draw a Graph or a Case, not {type(case).__name__}")
    chooser = Chooser(drawing(draw))
    if case.reference is None:
        case = case._replace(graph=with_other_consumer(chooser, case.graph))
    return Drawn(case, {}, chooser.pick(SEEDS), {})
