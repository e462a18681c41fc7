import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.listing import blurred, listed
from property_tests.examples.shaped import graph_of, pick
from property_tests.examples.tables import fed, given, graph_for


@st.composite
def _two_reductions(draw):
    x = fir.parameter("x", pick(draw, "float32", "int32"), [pick(draw, 2, 3, "n"), 3, 5])
    reduce, keepdims = pick(draw, op.ReduceMean, op.ReduceMean, op.ReduceSum, op.ReduceMax), pick(draw, 0, 1)
    inner = reduce(x, [pick(draw, 0, 1, -1)], keepdims=keepdims)
    return graph_of(draw, [x], reduce(inner, [pick(draw, 0, 1, -1)], keepdims=keepdims))


@st.composite
def _reduced_then_reshaped(draw):
    """Without a rank, only the operator and its axes tell whether it undoes the reduction."""
    x, keepdims = fir.parameter("x", "float32", pick(draw, None, None, [2, "n", 3])), pick(draw, 0, 1)
    reduced = pick(draw, op.ReduceSum, op.ReduceMax)(x, [along := pick(draw, 0, -1)], keepdims=keepdims)
    return graph_of(draw, [x], pick(draw, op.Squeeze, op.Unsqueeze)(reduced, [pick(draw, along, along, 0)]))


_cube, _column = given("x", 2, 3, 2), given("x", 3, 1)

remove_idle_reduction = [
    fed(graph_for(op(name)(given("x", 1, 3), [0])), x=[[-0.0, np.nan, -np.inf]])
    for name in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceProd")
] + listed(op.ReduceMean(given("x", 16, 1, dtype="int64"), [1]))
merge_reductions = [
    _two_reductions,
    *blurred(op.ReduceMean(op.ReduceMean(_cube, [0]), np.int64([]))),
    *blurred(op.ReduceMax(op.ReduceMax(given("x", 2, 2, 2), [0], keepdims=0), [1], keepdims=0)),
]
reshape_into_keepdims = [
    _reduced_then_reshaped,
    *blurred(op.Unsqueeze(op.ReduceMax(_cube, [1]), [1]), op.Squeeze(op.ReduceMax(_column, [0], keepdims=0), [0])),
]
