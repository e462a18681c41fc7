import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.ir import DType
from fir.testing import Case
from property_tests.examples.listing import blurred, filled, listed
from property_tests.examples.tables import given, graph_for, untyped


@st.composite
def bypass_old_dropout(draw):
    x = fir.parameter("x", "float32", draw(st.lists(st.sampled_from([1, 2, 3, "n"]), max_size=3)))
    opset = draw(st.sampled_from([7, 10]))
    kept, mask = op(f"Dropout-{opset}")(x, ratio=draw(st.sampled_from([0.1, 0.5])), outputs=2).outputs
    return fir.build([x], {"y": -kept, **({"mask": mask} if draw(st.booleans()) else {})}, opset=opset)


_x, _y = given("x", 3), given("y", 3)
_long, _open = given("x", 16), given("x", "n")

remove_times_one = [
    *listed(_x * op.Dropout(_y), _x * op.Expand(_y, [3]), _x * filled(1, 0, 1)),
    *listed(given("x", (1 << 18) + 1) * np.append(filled(1, 1 << 18), np.float32(2))),
]
# A mask that hardly ever keeps an element, since a judge allows for whatever differs from run to run.
remove_inference_dropout = listed(op.Dropout(_long, np.float32(0.999), True), op.Dropout(_open, outputs=2).outputs)
_flagged = graph_for(op.Dropout(_long, 0.5, op("custom::Flag")(_long, value=1)))
remove_inference_dropout.append(Case(_flagged, reference=graph_for(-_long)))
reciprocal_to_division = [
    *blurred(_x * (filled(1, 2, 1) / _y)),
    *listed(given("x", 8, dtype="int32") * (np.int32(1) / (op.Abs(given("y", 8, dtype="int32")) + 2))),
]
remove_first_power = listed(op.Cast(op.Pow(untyped(given("x", 16, dtype="int64")), np.int64(1)), DType.INT64))
