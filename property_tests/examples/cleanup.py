import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.testing import arrays


@st.composite
def merge_equal_constants(draw):
    first = draw(arrays(draw(st.sampled_from(["float32", "int32", "float64"])), [draw(st.sampled_from([2, 6, 100]))]))
    flipped, changed = np.where(first == 0, -first, first), np.append(first[:-1], first[:1])
    near = [flipped, changed, first.reshape(2, -1), first.view("int32")]
    second = draw(st.sampled_from([first] * 4 + near))
    a, b = fir.constant(first, name="a"), fir.constant(second, name="b")
    return fir.build([], {"y": op.Identity(a), "z": op.Identity(b)})


@st.composite
def drop_unused_statistics(draw):
    width = draw(st.integers(1, 5))
    x = fir.parameter("x", "float32", [draw(st.sampled_from([2, "n"])), width])
    y, *statistics = op.LayerNormalization(x, draw(arrays("float32", [width])), outputs=3).outputs
    read = draw(st.sampled_from([{}, {}, {"mean": statistics[0]}, {"inverse": statistics[1]}]))
    return fir.build([x], {"y": y, **read}, opset=draw(st.sampled_from([17, 21])))
