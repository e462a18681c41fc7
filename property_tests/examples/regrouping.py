from functools import reduce
from operator import mul

from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.listing import listed
from property_tests.examples.reshapes import sizes_in
from property_tests.examples.shaped import graph_of, pick, target, tensor
from property_tests.examples.tables import fed, given, graph_for, unshaped


@st.composite
def merge_reshapes_across_transpose(draw):
    x = tensor(draw, least=3, most=4)
    sizes = draw(st.permutations(sizes_in(x))) if draw(st.booleans()) else sizes_in(x)
    cut = draw(st.integers(1, x.rank - 1))
    first, second = sizes[:cut], sizes[cut:]
    swapped = op.Transpose(op.Reshape(x, target(reduce(mul, first), reduce(mul, second))), (1, 0))
    last = draw(st.sampled_from([[*second, *first], [*second, 1, *first], [*second, reduce(mul, first)], sizes]))
    return graph_of(draw, [x], op.Reshape(swapped, target(*last)))


@st.composite
def _unsqueezed_operand(draw):
    """Near misses: a vector that MatMul would not take as a row, and a result that owes its rank to the Unsqueeze."""
    x, y = (fir.parameter(name, "float32", [2] * draw(st.integers(1, 3))) for name in "xy")
    operands = op.Unsqueeze(x, pick(draw, [0], [0], [0, 1], [1])), y
    return graph_of(draw, [x, y], pick(draw, op.MatMul, op.Sub)(*operands))


_raised = op.Unsqueeze(given("x", 2), [0])
_anyhow = op.Reshape(given("x", 2), given("sizes", "k", dtype="int64"))
broadcast_instead_of_unsqueezing = [
    _unsqueezed_operand,
    fed(graph_for(_anyhow - given("y", 2, 2)), sizes=[2, 1]),
    *listed(_raised * unshaped(given("y", 2)), op.Unsqueeze(given("y", 2), [1]) * -_raised),
]
