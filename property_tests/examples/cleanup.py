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
