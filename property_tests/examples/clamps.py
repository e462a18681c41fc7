import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.listing import listed
from property_tests.examples.shaped import graph_of, pick
from property_tests.examples.tables import given


@st.composite
def _two_clamps(draw):
    """Bounds of both zeros, on rows long enough for the runtime's vector code."""
    x = result = fir.parameter("x", "float32", pick(draw, [40], [40], None))
    for _ in range(2):
        low, high = (np.float32(pick(draw, 0.0, -0.0, sign, 6 * sign)) for sign in (-1, 1))
        low, high = pick(draw, *[(low, high)] * 4, (high, low))
        bound = np.reshape(pick(draw, low, high), pick(draw, (), (), (1,) * 5))
        result = pick(draw, op.Relu(result), op.Clip(result, low, high), op.Max(result, bound), op.Min(bound, result))
    return graph_of(draw, [x], result)


def _at_the_limits(dtype):
    """Bounds that are absent, infinite or the last finite number, on either side."""
    x, most = given("x", 40, dtype=dtype), np.finfo(dtype).max
    bottom, least, zero, most, top = np.array([-np.inf, -most, -0.0, most, np.inf], dtype)
    ranges = [(None, None), (None, top), (bottom, None), (bottom, zero), (zero, top)]
    ranges += [(each, each) for each in (bottom, least, most, top)]
    firsts = [op.Relu(x), *(clamp(x, bound) for clamp in (op.Max, op.Min) for bound in (bottom, top))]
    return listed(*(op.Clip(first, *each) for first in firsts for each in ranges))


_x, _two = given("x", 40), fir.constant(np.float32(2))
merge_clamps = [
    _two_clamps,
    *_at_the_limits("float32"),
    *_at_the_limits("float64"),
    *listed(
        op.Min(op.Max(np.float32(1), np.float32(3)), _two),
        op.Relu(op.Max(_two, _two)),
        op.Min(op.Max(_x, np.float32("nan")), _two),
        op.Max(op.Relu(_x), np.float32("nan")),
    ),
]
