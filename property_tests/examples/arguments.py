import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import data, pick, sizes


@st.composite
def resize_all_axes(draw):
    x, axes = data(draw, *sizes(draw, 3)), pick(draw, [2, 3], [3, 2], [-1], [2])
    wanted = np.array(sizes(draw, len(axes), least=2))
    operands = pick(draw, [None, wanted.astype("float32") / 2], [None, None, wanted])
    return fir.build([x], op.Resize(x, *operands, axes=axes, mode=pick(draw, "nearest", "linear")))


@st.composite
def power_of_one_dtype(draw):
    x = data(draw, *sizes(draw, 1))
    return fir.build([x], op.Pow(x, pick(draw, np.int64(2), np.int32(-3), np.float64(1.5), np.float64(0.1))))
