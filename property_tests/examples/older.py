from itertools import product

import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.drawing import moved, pick
from property_tests.examples.newer import factors, grid, image, regions, scattered
from property_tests.examples.tables import given, stated

_IMAGE = given("x", 1, 1, 4, 5)


@st.composite
def downgrade_scatter(draw):
    x, result = scattered(draw, "ScatterElements")
    return moved([x], result, 13, to=9)


@st.composite
def downgrade_roi_align(draw):
    x, mode = image(draw), pick(draw, "output_half_pixel", "half_pixel")
    return moved([x], op.RoiAlign(x, *regions(draw), coordinate_transformation_mode=mode), 16, to=13)


@st.composite
def _downgrade_grid_sample(draw):
    x, points = grid(draw)
    return moved([x], op.GridSample(x, points, mode=pick(draw, "linear", "nearest", "cubic")), 20, to=16)


@st.composite
def _downgrade_resize(draw):
    x = image(draw)
    how = {
        "mode": pick(draw, "nearest", "linear"),
        "nearest_mode": pick(draw, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        "coordinate_transformation_mode": pick(draw, "asymmetric", "asymmetric", "half_pixel", "pytorch_half_pixel"),
    }
    return moved([x], op.Resize(x, None, factors(draw, 1, 2, 3, 1.5, 0.5), how), 13, to=pick(draw, 9, 10))


def _resized(
    factors, mode="nearest", coordinates="asymmetric", rounding="floor", *, to=10, sizes=None, x=_IMAGE, **attrs
):
    how = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    return moved([x], op.Resize(x, None, factors, sizes, how | attrs), 13, to=to)


_FACTORS = [1, 1, 2.0, 3], [1, 1, 1.5, 2], [1, 1, 0.5, 0.75], [1, 1, 1.5, 0.75]
_COORDINATES = "asymmetric", "half_pixel", "align_corners"
_UNRANKED = _resized(None, sizes=[1, 1, 8, 10], x=fir.parameter("x"))._replace(
    feeds=[{"x": np.ones((1, 1, 4, 5), "f")}]
)
_VOLUME = given("x", 1, 1, 2, 2, 2)
downgrade_grid_sample = [
    _downgrade_grid_sample,
    moved([_VOLUME], op.GridSample(_VOLUME, np.zeros((1, 1, 1, 1, 3), "float32")), 20, to=16),
]
downgrade_resize = [
    _downgrade_resize,
    *(
        _resized(f, "nearest", *how)
        for f, *how in product(_FACTORS, _COORDINATES, ("floor", "ceil", "round_prefer_floor"))
    ),
    *(
        _resized(f, *how, to=to)
        for f, to, *how in product(_FACTORS[::2], (9, 10), ("linear", "cubic"), _COORDINATES[:2])
    ),
    *(_resized(_FACTORS[0], to=to) for to in (11, 13)),
    _resized(_FACTORS[0], "cubic", cubic_coeff_a=-0.5),
    *(_resized(scales, sizes=[1, 1, 8, size]) for scales in (None, np.zeros(0, "float32")) for size in (10, 7)),
    _resized(None, sizes=[1, 1, 8, 10], x=given("x", 1, 1, "h", "w")),
    _UNRANKED._replace(graph=stated(_UNRANKED.graph, "y", 1, 1, 8, 10)),
]
