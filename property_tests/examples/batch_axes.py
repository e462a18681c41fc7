from functools import partial, reduce

from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import arrays
from property_tests.examples.listing import filled, listed, numbers
from property_tests.examples.shaped import graph_of, pick
from property_tests.examples.tables import fed, given, graph_for


@st.composite
def _folded_heads(draw):
    """Attention with the heads folded into the batch, and near misses. All axes have one size."""
    shape = pick(draw, [2, 2, 4, 4], [2, 2, 4, 4], [4, 2, 2, 4], [64])
    q, k = (fir.parameter(name, "float32", shape) for name in "qk")
    result, other = (op.Reshape(each, [4, 4, 4]) for each in (q, k))
    for _ in range(draw(st.integers(1, 2))):
        weight = draw(arrays("float32", pick(draw, [], [1, 1, 1], [4], [4, 1], [4, 1, 1], [4, 4]), edges=False))
        turned = op.Transpose(other, pick(draw, (0, 2, 1), (0, 2, 1), (1, 0, 2), (2, 1, 0)))
        product = result @ pick(draw, turned, other, weight if weight.shape == (4, 4) else other)
        along = op(pick(draw, "Softmax", "Softmax", "Hardmax"))(result, axis=pick(draw, -1, 2, 1, 0))
        result = pick(draw, product, result + pick(draw, weight, turned), along, -along)
    unfolded = op.Reshape(result, pick(draw, shape, shape, shape, [8, 2, 4]))
    return graph_of(draw, [q, k], unfolded, opsets=st.sampled_from([13, 18]))


def _around(work, *shapes, to):
    """The work on inputs whose first two axes are folded, unfolded to these sizes or to the first input's."""
    inputs = [given(f"x{index}", *shape) for index, shape in enumerate(shapes)]
    return op.Reshape(work(*(op.Flatten(each, axis=2) for each in inputs)), to(*inputs) if callable(to) else to)


def _deeply(depth, data):
    """A Hardmax over the folded axis, below a chain that reaches as far as a region may."""
    return reduce(lambda each, _: -each, range(depth), op.Hardmax(data, axis=0))


def _swapped_sizes(data):
    return op.Gather(op.Shape(data), [1, 0, 2])


def _as_column(work, feed):
    """The work on a vector that is made a column for it."""
    column = op.Unsqueeze(given("x", len(feed)), [1])
    return fed(graph_for(op.Squeeze(work(column), [1])), x=feed)


def _without_columns():
    """With no columns, a Reshape may change the number of rows."""
    row = given("y", "columns")
    table = op.Unsqueeze(given("x", "rows"), [1]) + row
    return fed(graph_for(op.Reshape(table, op.Concat([3], op.Shape(row), axis=0), allowzero=1)), rows=2, columns=0)


_times_vector = op.Squeeze(given("y", 1, 3, 1), [0]) @ numbers(1)

cancel_reshapes_around = [
    _folded_heads,
    *listed(
        _around(op.Relu, "abc", to=_swapped_sizes),
        _around(lambda flat: op.Clip(flat, None, 1.0), (2, 2, 4), to=[2, 2, 4]),
        _around(op.Max, "abc", "bac", to=lambda first, _: op.Shape(first)),
        _around(lambda flat: -op.Transpose(flat), (2, 2, 4), to=[2, 2, 4]),
        *(_around(partial(_deeply, depth), (2, 2, 4), to=[2, 2, 4]) for depth in (1, 14, 15, 16)),
        op.Reshape(op.Reshape(given("x", 3, 2, 2), [2, 2, 3]) + numbers(2, 1), [3, 2, 2]),
        op.Reshape(op.Clip(given("x", 1, 3), None, given("top")), [1, 1, 1, 3]),
        op.Reshape(op.Reshape(given("a", 4, 1, 1), [2, 2]) @ op.Reshape(given("b", 4, 1, 1), [2, 2]), [4, 1, 1]),
        op.Unsqueeze(op.Squeeze(given("x", 1, 3, 3), [0]) + _times_vector, [0]),
        op.Reshape(op.Clip(op.Reshape(given("x", 1, 1, 1, 3), [1, 3]), None, 1.0), [1, 1, 1, 3]),
    ),
    _as_column(lambda column: op.Pow(column, 3.0), numbers(64)),
    _as_column(lambda column: op.Max(column, 0.0), filled(-0.0, 19)),
    _without_columns(),
    fed(graph_for(op.Reshape(op.Pow(op.Reshape(given("x", 64, 1, 1), [64, 1]), filled(3, 1, 1)), [64, 1, 1]))),
]
