from hypothesis import strategies as st

import fir
from fir import op


@st.composite
def bypass_old_dropout(draw):
    x = fir.parameter("x", "float32", draw(st.lists(st.sampled_from([1, 2, 3, "n"]), max_size=3)))
    opset = draw(st.sampled_from([7, 10]))
    kept, mask = op(f"Dropout-{opset}")(x, ratio=draw(st.sampled_from([0.1, 0.5])), outputs=2).outputs
    return fir.build([x], {"y": -kept, **({"mask": mask} if draw(st.booleans()) else {})}, opset=opset)
