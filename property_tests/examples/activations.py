import math

import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import data, pick, rarely, scaled, sizes, times
from property_tests.examples.tables import doubled, fed, given, graph_for, unshaped, untyped


def _product(draw, x, gate, factor):
    """x * gate * factor, grouped in any way."""
    return pick(
        draw,
        lambda: scaled(draw, times(draw, x, gate), factor),
        lambda: times(draw, scaled(draw, x, factor), gate),
        lambda: times(draw, x, scaled(draw, gate, factor)),
    )()


@st.composite
def _fuse_gelu(draw):
    source = data(draw, *sizes(draw, 1))
    x = source + 1 if draw(st.booleans()) else source
    if draw(st.booleans()):
        core = op.Erf(scaled(draw, x, math.sqrt(0.5)))
    else:
        inner = pick(draw, x + op.Pow(x, 3) * 0.044715, x * (x * x * 0.044715 + 1), x * x * x * 0.044715 + x)
        core = op.Tanh(scaled(draw, inner, math.sqrt(2 / math.pi)))
    return fir.build([source], _product(draw, source if rarely(draw) else x, core + 1, 0.5), opset=20)


@st.composite
def _fuse_hard_sigmoid(draw):
    x = data(draw, *sizes(draw, 1))
    inner, top = pick(draw, (x + 3, 6), (x * 0.2 + 0.5, 1), ((x + 1) / 2, 1), (2 - x, 4))
    clipped = op.Clip(inner, np.float32(-1 if rarely(draw) else 0), np.float32(top))
    result = _product(draw, x, clipped, 1 / top) if draw(st.booleans()) else scaled(draw, clipped, 1 / top)
    return fir.build([x], result, opset=pick(draw, 9, 13, 18))


@st.composite
def fuse_hard_swish(draw):
    x = data(draw, *sizes(draw, 2))
    return fir.build([x], times(draw, x, op.HardSigmoid(x, alpha=0.2 if rarely(draw) else 1 / 6)), opset=14)


_X = given("x", "n", 3)
_ROOT = math.sqrt(2)


def _gelu(argument, x=_X, *, returned=False):
    core = op.Erf(argument)
    return graph_for(x * 0.5 * (core + 1), *[core] * returned, opset=20)


def _tanh_gelu(cube):
    return graph_for(_X * 0.5 * (op.Tanh((_X + cube * 0.044715) * math.sqrt(2 / math.pi)) + 1), opset=20)


def _clipped(line, top=1):
    clipped = op.Clip(line, np.float32(0), np.float32(top))
    return graph_for(clipped if top == 1 else clipped / top)


fuse_gelu = [
    _fuse_gelu,
    _gelu(_X / _ROOT, returned=True),
    _gelu(_X / _ROOT + 1),
    _gelu(_X / (_X + _ROOT)),
    _gelu(_X / 0),
    _gelu(op.Mul(np.ones((400, 1, 3), "float32"), np.float32(2)) * _X),  # too large for inference to fold
    _gelu(_X / _ROOT + doubled(_X, op.Add)),
    _gelu((vague := unshaped(given("x", 3))) / np.full((1, 1), _ROOT, "float32"), vague),
    _tanh_gelu(op.Pow(_X, 4)),
    _tanh_gelu(op.Pow(_X, [3, 3, 2])),
    _tanh_gelu(op.Pow(_X, given("power"))),
]
fuse_hard_sigmoid = [
    _fuse_hard_sigmoid,
    _clipped(_X * 2),
    _clipped(_X * _X + _X + 0.5),
    _clipped(_X + 0.5, top=0),
    _clipped(_X + 0.5, top=-1),
    fed(_clipped(given("x", 1) * 1e-25 * 1e-25 + 0), x=[1e38]),
    graph_for(
        op.Clip(untyped(given("x", 3, dtype="float64")) * np.float64(0.2) + np.float64(0.5), *np.float64([0, 1]))
    ),
]
