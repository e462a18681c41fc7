import pytest

import rewrites
from tests.support import lines, parse

HEAD = """g (float[N, 2, 3, 3] x) => (y) <float[4] ones = {1, 1, 1, 1}, float[4] near = {1, 1, 1.1, 1.1},
    float[8] roi = {0, 0, 0, 0, 1, 1, 0.5, 0.5}, int64[2] same = {3, 3}, int64[2] other = {3, 4}>"""


@pytest.mark.parametrize(
    ("node", "opset", "goes"),
    [
        ('Resize<mode = "cubic">(x, , ones)', 18, True),
        ("Resize<axes = [2, 3]>(x, , , same)", 18, True),
        ("Resize(x, roi, ones)", 11, True),
        ("Resize<axes = [2, 3]>(x, , , other)", 18, False),
        ('Resize<mode = "linear">(x, , near)', 18, False),
        ('Resize<coordinate_transformation_mode = "tf_crop_and_resize">(x, roi, ones)', 18, False),
        ("MaxPool<kernel_shape = [1, 1]>(x)", 18, True),
        ("AveragePool<kernel_shape = [1, 1], strides = [1, 1]>(x)", 18, True),
        ("MaxPool<kernel_shape = [1, 1], strides = [1, 2]>(x)", 18, False),
        ("MaxPool<kernel_shape = [1, 3], pads = [0, 1, 0, 1]>(x)", 18, False),
        ("LpPool<kernel_shape = [1, 1]>(x)", 18, False),
    ],
)
def test_what_changes_no_pixel_goes(node, opset, goes):
    graph = parse(f"{HEAD} {{ r = {node} y = Neg(r) }}", opset)
    assert (lines(rewrites.optimize(graph)) == ["y = Neg(x)", "return y"]) == goes
