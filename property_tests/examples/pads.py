from functools import partial

import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import Case, arrays
from property_tests.examples.listing import blurred, listed, numbers
from property_tests.examples.shaped import graph_of, pick
from property_tests.examples.tables import fed, given, graph_for, some


@st.composite
def _pooled(draw, pool, *fills):
    """An image that may be empty, padded by enough for a window to fit all the same."""
    x = fir.parameter("x", "float32", [1, 1, pick(draw, 3, 4, 5, "h"), 2])
    before, after = pick(draw, 0, 1, 1), pick(draw, 0, 1, 1)
    padded = op.Pad(pick(draw, x, op.Relu(x)), [0, 0, before, 0, 0, 0, after, 0], np.float32(pick(draw, *fills)))
    window = {"kernel_shape": (2, 1), "strides": (pick(draw, 1, 2, 3), 1), "ceil_mode": pick(draw, 0, 0, 1)}
    return graph_of(draw, [x], pool(padded, window, dilations=pick(draw, None, None, (2, 1))), opsets=st.just(19))


def _windows(pool, fill):
    """With `ceil_mode`, a last window that starts in the pool's own padding is skipped."""
    padded = op.Pad(op.Relu(given("x", 1, 1, 2, 2)), [0, 0, 0, 0, 0, 0, 1, 0], np.float32(fill))
    around = op.Pad(op.Relu(given("x", 1, 1, 1, 2)), [0, 0, 1, 0, 0, 0, 1, 0], np.float32(fill))
    late = op.Pad(op.Relu(given("x", 1, 1, some("h"), 2)), [0, 0, 0, 0, 0, 0, 1, 0], np.float32(fill))
    window = {"kernel_shape": (2, 1)}
    return listed(
        pool(padded, window, strides=(2, 1), ceil_mode=1),
        pool(late, window, strides=(3, 1), ceil_mode=1),
        pool(around, window),
        pool(around, window, dilations=(2, 1)),
        opset=19,
    )


_average = partial(op.AveragePool, count_include_pad=1)
_indexed = op.MaxPool(op.Pad(op.Relu(given("x", 1, 1, 3)), [0, 0, 1, 0, 0, 0]), kernel_shape=(2,), outputs=2)
pad_into_max_pool = [_pooled(op.MaxPool, 0, -np.inf), *_windows(op.MaxPool, 0), *listed(_indexed.outputs)]
pad_into_average_pool = [_pooled(_average, 0), *_windows(_average, 0), *_windows(_average, 1)]


@st.composite
def _padded_convolution(draw):
    """The third operand is the bias of a Conv, and of a ConvInteger the number that it pads with."""
    dtype, conv, shape = pick(draw, ("uint8", op.ConvInteger, ()), ("float32", op.Conv, (1,)))
    x = fir.parameter("x", dtype, [1, 1, pick(draw, 3, "h"), 2])
    zero, three = (fir.constant(np.full(shape, number, dtype)) for number in (0, 3))
    padded = op.Pad(x, [0, 0, pick(draw, 1, 2), 0, 0, 0, 0, pick(draw, 0, 1)], pick(draw, None, zero, three))
    return graph_of(
        draw, [x], conv(padded, draw(arrays(dtype, (1, 1, 2, 2), edges=False)), pick(draw, None, zero, three))
    )


def _padded_text():
    """ONNX Runtime pads no strings, which the specification allows."""
    text, (first, second) = given("x", 3, dtype="string"), (np.array(each, object) for each in "ab")
    padded = op.Pad(op.Pad(text, [1, 0], first), [1, 0], second)
    return Case(graph_for(padded), reference=graph_for(op.Concat(np.stack([second, first]), text, axis=0)))


merge_pads = [_padded_text()]
_signal, _kernel = given("x", 1, 1, "n"), numbers(1, 1, 2)
pad_into_conv = [
    _padded_convolution,
    *blurred(
        op.Conv(op.Pad(_signal, [0, 0, 0, 0, 0, 0]), _kernel, auto_pad="SAME_UPPER"),
        op.Conv(op.Pad(given("x", "n", 1, 3), [1, 0, 0, 0, 0, 0]), _kernel),
    ),
    fed(graph_for(op.Conv(op.Pad(_signal, [1, 0], None, given("axes", 1, dtype="int64")), _kernel)), axes=[2]),
]
