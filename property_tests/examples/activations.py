import math

import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import data, pick, rarely, scaled, sizes, times


def _product(draw, x, gate, factor):
    """x * gate * factor, grouped in any way."""
    return pick(
        draw,
        lambda: scaled(draw, times(draw, x, gate), factor),
        lambda: times(draw, scaled(draw, x, factor), gate),
        lambda: times(draw, x, scaled(draw, gate, factor)),
    )()


@st.composite
def fuse_gelu(draw):
    source = data(draw, *sizes(draw, 1))
    x = source + 1 if draw(st.booleans()) else source
    if draw(st.booleans()):
        core = op.Erf(scaled(draw, x, math.sqrt(0.5)))
    else:
        inner = pick(draw, x + op.Pow(x, 3) * 0.044715, x * (x * x * 0.044715 + 1), x * x * x * 0.044715 + x)
        core = op.Tanh(scaled(draw, inner, math.sqrt(2 / math.pi)))
    return fir.build([source], _product(draw, source if rarely(draw) else x, core + 1, 0.5), opset=20)


@st.composite
def fuse_hard_sigmoid(draw):
    x = data(draw, *sizes(draw, 1))
    inner, top = pick(draw, (x + 3, 6), (x * 0.2 + 0.5, 1), ((x + 1) / 2, 1), (2 - x, 4))
    clipped = op.Clip(inner, np.float32(-1 if rarely(draw) else 0), np.float32(top))
    result = _product(draw, x, clipped, 1 / top) if draw(st.booleans()) else scaled(draw, clipped, 1 / top)
    return fir.build([x], result, opset=pick(draw, 9, 13, 18))


@st.composite
def fuse_hard_swish(draw):
    x = data(draw, *sizes(draw, 2))
    return fir.build([x], times(draw, x, op.HardSigmoid(x, alpha=0.2 if rarely(draw) else 1 / 6)), opset=14)
