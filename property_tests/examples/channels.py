import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import arrays
from property_tests.examples.listing import listed, numbers
from property_tests.examples.shaped import END
from property_tests.examples.tables import given


@st.composite
def _reordered(draw):
    """Near misses: an order with repeats, another axis, padded channels, and a grouped convolution."""
    count, last, rarely = draw(st.integers(2, 4)), draw(st.booleans()), st.sampled_from([False] * 4 + [True])
    batch = draw(st.sampled_from([1, "n", "n"]))
    x = fir.parameter("x", "float32", [batch, count, count, count])
    channels = 3 if last else 1
    axis = 2 if draw(rarely) else channels
    order = [0] * count if draw(rarely) else draw(st.permutations(range(count)))
    data = op.Gather(x, order, axis=axis - 4) if draw(st.booleans()) else op.Slice(x, [-1], [-9], [axis], [-1])
    if draw(rarely):
        data = op.Slice(x, [-1, 1], [-9, 9], [channels, 0], [-1, 1])
    for step in draw(st.lists(st.sampled_from([op.Sub, op.Mul, op.Max]), max_size=2)):
        shape = draw(st.sampled_from([(), (count,), (count, 1, 1), (1, count, 1, count)]))
        data = step(data, draw(arrays("float32", shape, edges=False)))
    width = count
    if draw(st.booleans()):
        pads, more = np.array([0, 0, 1, 0, 0, 0, 1, 0]), draw(rarely)
        pads[channels + draw(st.sampled_from([0, 4]))], width = more, count + more
        data = op.Pad(data, pads)
    elif draw(rarely):  # where the pads of the channels would be, there are those of another axis
        data, width = op.Pad(data, [1, 0, 1, 0, 0, 0, 0, 0], None, [channels, 4 - channels, 2, 0]), count + 1
    data = op.Transpose(data, (0, 3, 1, 2)) if last else data
    group = width if draw(rarely) else 1
    weights = draw(arrays("float32", (width, width // group, 2, 1), edges=False))
    return fir.build([x], op.Conv(data, weights, group=group), opset=18)


@st.composite
def _scaled_then_transposed(draw):
    """Near misses: a term along another axis, and a shift before padding."""
    count = draw(st.integers(2, 3))
    batch = draw(st.sampled_from([[1], ["n"], ["n"], []]))
    x = fir.parameter("x", "float32", [*batch, count, count, count])
    shape = draw(st.sampled_from([(), (count,), (1, 1, count), (count, 1, 1)])) if batch else (1, 1, 1, count)
    term = draw(arrays("float32", shape, edges=False))
    data = draw(st.sampled_from([op.Mul, op.Div, op.Add, op.Sub]))(x, term)
    data = op.Transpose(data, draw(st.sampled_from([(0, 3, 1, 2), (0, 3, 2, 1), (0, 1, 3, 2)])))
    group = draw(st.sampled_from([1, count]))
    weights = draw(arrays("float32", (count, count // group, 2, 1), edges=False))
    bias = draw(st.none() | arrays("float32", (count,), edges=False))
    return fir.build([x], op.Conv(data, weights, bias, group=group, pads=(draw(st.integers(0, 1)), 0, 0, 0)))


def _convolved(data, channels=3, rank=4):
    return op.Conv(data, numbers(2, channels, *[1] * (rank - 2)))


def _reversed(data):
    return op.Slice(data, [-1], [-END], [1], [-1])


_image = given("x", 3, 3, 3, 3)

reorder_channels_in_conv = [
    _reordered,
    *listed(
        _convolved(op.Slice(_image, [-1], [0], [1], [-1]), channels=2),
        _convolved(op.Slice(_image, [0, -1], [9, -9], None, [1, -1])),
        _convolved(op.CumSum(_reversed(_image), 1)),
        _convolved(op.Relu(_reversed(_image))),
        *(_convolved(op.Pad(_reversed(_image), np.eye(8, dtype=np.int64)[side]), channels=4) for side in (1, 5)),
        _convolved(_reversed(given("x", 1, "c", 2, 2))),
        _convolved(_reversed(_image) * numbers(1, 1, 1, 1, 1), rank=5),
        _convolved(op.Gather(given("x", 1, 1, 2, 2), [0], axis=1) * numbers(3, 1, 1)),
    ),
]
fold_linear_across_transpose = [
    _scaled_then_transposed,
    *listed(op.Conv(op.Transpose(_image * 2.0, (0, 3, 1, 2)), numbers(0, 3, 1, 1))),
]
