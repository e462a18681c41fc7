import numpy as np
import onnx
import pytest

import fir
import rewrites
from tests.support import assert_same_outputs, lines, parse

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


WIDTH = "q = Pad(p, pads, , axes) s = Shape(q) w = Gather(s, one) z = Concat<axis = 0>(rest, w)"
RESIZED = "r = Resize(x, , , z)"
BRANCH = (
    "r = If(c) <then_branch = a () => (t) {{ {} t = Resize(x, , , z) }}, else_branch = b () => (e) {{ e = Neg(x) }}>"
)


@pytest.mark.parametrize(
    ("body", "declared"),
    [
        (f"{WIDTH} {RESIZED}", ""),
        (BRANCH.format(WIDTH), ""),
        (f"{WIDTH} {BRANCH.format('')}", ""),
        (f"z = Abs(asked) {RESIZED}", ", int64[4] z"),
    ],
    ids=["a rank that only fir knows", "the same in a body", "the same from outside a body", "a declared length"],
)
def test_the_runtime_still_knows_how_many_sizes_a_resize_has(body, declared):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 18]>
        g (bool c, float[1, 1, 2, 2] x, float[2, N] p, int64[2] axes, int64[K] asked) => (float[?, ?, ?, ?] y)
        <int64[4] pads = {{0, 1, 0, 1}}, int64[1] one = {{1}}, int64[3] rest = {{1, 1, 2}} {declared}>
        {{ {body} y = Neg(r) }}""")
    x, p = np.float32([[[[1, 2], [3, 4]]]]), np.ones((2, 2), np.float32)
    feed = {"c": np.array(True), "x": x, "p": p, "axes": np.int64([0, 1]), "asked": np.int64([1, 1, 4, 4])}
    assert_same_outputs(model, rewrites.optimize(fir.load(model)), feed)


def test_the_runtime_plans_for_the_size_that_a_pool_really_has():
    graph = parse("""g (float[2, 2, 2, 2] x, float[2, 2, 2, 2] z) => (y, w)
        <int64[1] last = {-1}, int64[1] past = {-9}, int64[1] first = {0}, float two = {2}> {
        p = AveragePool<ceil_mode = 1, kernel_shape = [1, 1], strides = [1, 2]>(x)
        y = Slice(p, last, past, first, last)  s = Add(z, two)  w = MaxPool<kernel_shape = [1, 1]>(s) }""")
    image = np.arange(16, dtype=np.float32).reshape(2, 2, 2, 2)
    assert_same_outputs(graph, rewrites.optimize(graph, exact=True), {"x": image, "z": image})


def test_a_pool_stays_if_the_model_declares_the_size_that_inference_gives_it():
    graph = parse("""g (float[1, 1, 2] x) => (float[1, 1, 2] y) {
        y = MaxPool<ceil_mode = 1, kernel_shape = [1], strides = [2]>(x) }""")
    onnx.checker.check_model(fir.to_onnx(rewrites.optimize(graph)), full_check=True)


def test_a_pool_with_too_many_pads_is_left_alone():
    graph = parse("g (float[1, 1, 5] x) => (y) { y = MaxPool<ceil_mode = 1, kernel_shape = [2], pads = [0, 0, 0]>(x) }")
    assert rewrites.optimize(graph) is graph
