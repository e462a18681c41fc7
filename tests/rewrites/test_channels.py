import numpy as np
import pytest

from rewrites.channels import fold_linear_across_transpose, reorder_channels_in_conv
from tests.support import assert_same_outputs, operators, parse

CONSTANTS = """<int64[3] order = {1, -1, 0}, int64[3] repeats = {0, 0, 1}, float[3,1,1] k = {1, 2, 3},
  float[1,3,1,1] w = {1, 10, 100}, float[3,1,1,1] depthwise = {1, 10, 100}, int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1},
  int64[1] last = {-1}, int64[1] far = {-9}, int64[1] one = {1}, float[3] row = {2, 3, 4}>"""


def graph_of(body):
    return parse(f"g (float[1,3,3,3] x) => (float[?,?,?,?] y) {CONSTANTS} {{ {body} }}")


@pytest.mark.parametrize(
    ("body", "ops"),
    [
        ("a = Gather<axis=1>(x, order)\n y = Conv(a, w)", ["Conv"]),
        (
            "a = Slice(x, last, far, one, last)\n b = Sub(k, a)\n c = Pad(b, pads)\n y = Conv(c, w)",
            ["Sub", "Pad", "Conv"],
        ),
        ("a = Gather<axis=-1>(x, order)\n b = Transpose<perm=[0,3,1,2]>(a)\n y = Conv(b, w)", ["Transpose", "Conv"]),
        (
            "a = Gather<axis=1>(x, order)\n b = Conv(a, w)\n s = Shape(a)\n y = Expand(b, s)",
            ["Conv", "Expand"],
        ),
    ],
)
def test_the_weights_take_over_the_order(body, ops):
    before = graph_of(body)
    after = reorder_channels_in_conv(before)
    assert sorted(operators(after)) == sorted(ops)
    assert_same_outputs(before, after, {"x": np.arange(27, dtype="f").reshape(1, 3, 3, 3)})


@pytest.mark.parametrize(
    "body",
    [
        "a = Gather<axis=1>(x, repeats)\n y = Conv(a, w)",
        "a = Gather<axis=2>(x, order)\n y = Conv(a, w)",
        "a = Gather<axis=1>(x, order)\n y = Conv<group=3>(a, depthwise)",
        "a = Gather<axis=1>(x, order)\n b = Conv(a, w)\n y = Add(a, b)",
        "a = Gather<axis=1>(x, order)\n b = Add(a, x)\n y = Conv(b, w)",
    ],
)
def test_near_misses(body):
    graph = graph_of(body)
    assert reorder_channels_in_conv(graph) is graph


@pytest.mark.parametrize(
    ("step", "attrs", "folds"),
    [
        ("Mul(x, row)", "", True),
        ("Mul(x, row)", "<pads=[1,1,1,1]>", True),
        ("Sub(x, row)", "", True),
        ("Sub(x, row)", "<pads=[1,1,1,1]>", False),
        ("Mul(x, k)", "", False),
    ],
)
def test_a_scale_or_a_shift_on_the_last_axis_folds_across_the_transpose(step, attrs, folds):
    before = graph_of(f"a = {step}\n b = Transpose<perm=[0,3,1,2]>(a)\n y = Conv{attrs}(b, w)")
    after = fold_linear_across_transpose(before)
    assert after.op_counts == {"Conv": 1, "Transpose": 1} if folds else after is before
    assert_same_outputs(before, after, {"x": np.arange(27, dtype="f").reshape(1, 3, 3, 3)})
