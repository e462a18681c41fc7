from hypothesis import strategies as st

from fir import op
from property_tests.examples.drawing import moved, pick
from property_tests.examples.newer import factors, grid, image, regions, scattered


@st.composite
def downgrade_scatter(draw):
    x, result = scattered(draw, "ScatterElements")
    return moved([x], result, 13, to=9)


@st.composite
def downgrade_roi_align(draw):
    x, mode = image(draw), pick(draw, "output_half_pixel", "half_pixel")
    return moved([x], op.RoiAlign(x, *regions(draw), coordinate_transformation_mode=mode), 16, to=13)


@st.composite
def downgrade_grid_sample(draw):
    x, points = grid(draw)
    return moved([x], op.GridSample(x, points, mode=pick(draw, "linear", "nearest", "cubic")), 20, to=16)


@st.composite
def downgrade_resize(draw):
    x = image(draw)
    how = {
        "mode": pick(draw, "nearest", "linear"),
        "nearest_mode": pick(draw, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        "coordinate_transformation_mode": pick(draw, "asymmetric", "asymmetric", "half_pixel", "pytorch_half_pixel"),
    }
    return moved([x], op.Resize(x, None, factors(draw, 1, 2, 3, 1.5, 0.5), how), 13, to=pick(draw, 9, 10))
