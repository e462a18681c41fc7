import numpy as np
import pytest

import rewrites
from rewrites import reshapes
from tests.support import assert_same_outputs, lines, parse

CONSTANTS = """<int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i3 = {3}, int64[1] i6 = {6},
    int64[1] rest = {-1}, int64[2] rows = {-1, 6}>"""
SIZES = "n = Shape<end = 1>(x)  t = Shape<start = 1, end = 2>(x)"


def graph_of(nodes, shape="[N, T, 6]", opset=18):
    return parse(f"g (float{shape} x) => (y) {CONSTANTS} {{ {nodes} }}", opset)


@pytest.mark.parametrize(
    ("target", "result"),
    [
        ("n, t, i2, i3", "Reshape(x, [0, 0, 2, 3])"),
        ("n, t, rest, i3", "Reshape(x, [0, 0, 2, 3])"),
        ("nt, i2, i3", "Reshape(x, [-1, 2, 3])"),
        ("n, rest, i3", "Reshape(x, [0, -1, 3])"),
        ("n, i1, t, i6", "Unsqueeze(x, [1])"),
        ("n, t6", "Flatten(x)"),
    ],
)
def test_a_computed_target_becomes_constant(target, result):
    graph = graph_of(f"{SIZES} nt = Mul(n, t) t6 = Mul(t, i6) s = Concat<axis = 0>({target}) y = Reshape(x, s)")
    assert lines(rewrites.optimize(graph)) == [f"y = {result}", "return y"]


def test_no_minus_one_is_written_beside_a_size_that_may_be_zero():
    graph = graph_of(f"{SIZES} t2 = Mul(t, i2) s = Concat<axis = 0>(n, t2, i3) y = Reshape(x, s)")
    assert reshapes.make_reshape_constant(graph) is graph


@pytest.mark.parametrize(
    ("nodes", "result"),
    [
        ("a = Unsqueeze(x, i0) y = Unsqueeze(a, rest)", "Unsqueeze(x, [0, 4])"),
        ("a = Unsqueeze(x, i1) b = Squeeze(a, i1) y = Neg(b)", "Neg(x)"),
        ("a = Flatten(x) y = Reshape(a, rows)", "Reshape(x, [-1, 6])"),
    ],
)
def test_a_chain_becomes_one_node(nodes, result):
    assert lines(reshapes.merge_reshapes(graph_of(nodes))) == [f"y = {result}", "return y"]


@pytest.mark.parametrize(("opset", "count"), [(13, 2), (14, 1)])
def test_a_computed_zero_never_comes_to_copy_another_size(opset, count):
    graph = parse(
        """g (float[N, T] x, float[T, N] like) => (y) <int64[1] all = {-1}> {
        s = Shape(like)  flat = Reshape(x, all)  y = Reshape(flat, s) }""",
        opset,
    )
    better = reshapes.merge_reshapes(graph)
    assert better.op_counts["Reshape"] == count


def test_axes_merge_without_a_rank():
    up = graph_of("a = Unsqueeze(x, i1) y = Unsqueeze(a, i0)", "[]")
    down = graph_of("a = Squeeze(x, i0) y = Squeeze(a, i1)", "[]")
    assert lines(reshapes.merge_unsqueezes(up))[0] == "y = Unsqueeze(x, [0, 2])"
    assert lines(reshapes.merge_squeezes(down))[0] == "y = Squeeze(x, [0, 2])"


def flat_gemm(bias="[2]", attrs=""):
    return parse(f"""g (float[N, T, 6] x, float[6, 2] w, float{bias} b) => (y) {CONSTANTS} {{
        {SIZES}  flat = Reshape(x, rows)  p = Gemm{attrs}(flat, w, b)
        s = Concat<axis = 0>(n, t, i2)  y = Reshape(p, s) }}""")


def test_a_gemm_between_reshapes_becomes_a_batched_product():
    graph, random = flat_gemm(), np.random.default_rng(0)
    better = reshapes.batch_matrix_product(graph)
    assert dict(better.op_counts) == {"MatMul": 1, "Add": 1}
    feed = {name: random.random(shape, np.float32) for name, shape in {"x": (2, 3, 6), "w": (6, 2), "b": 2}.items()}
    assert_same_outputs(graph, better, feed, rtol=1e-6)


@pytest.mark.parametrize("graph", [flat_gemm(bias="[M, 2]"), flat_gemm(attrs="<beta = 2.0>")])
def test_a_gemm_with_a_bias_per_row_or_a_scale_stays(graph):
    assert reshapes.batch_matrix_product(graph) is graph


@pytest.mark.parametrize("operator", ["Reshape", "Expand"])
@pytest.mark.parametrize(
    ("sizes", "goes"),
    [("Shape(x)", True), ("Shape(z)", False), ("Shape<start = 1>(x)", False), ("Shape<end = 0>(x)", False)],
)
def test_a_tensor_of_unknown_rank_has_its_own_shape(operator, sizes, goes):
    graph = parse(f"g (float[] x, float[] z) => (y) {{ s = {sizes} r = {operator}(x, s) y = Relu(r) }}")
    assert (lines(rewrites.optimize(graph)) == ["y = Relu(x)", "return y"]) == goes


def test_a_squeeze_may_name_an_axis_twice():
    graph = parse("""g (float[1, 1, 1, N] x) => (y) <int64[2] twice = {1, 1}, int64[1] once = {1}> {
        a = Squeeze(x, twice)  y = Squeeze(a, once) }""")
    assert lines(reshapes.merge_squeezes(graph))[0] == "y = Squeeze(x, [1, 2])"


def test_the_bounds_of_a_clip_between_reshapes_stay_scalars():
    before = parse("""g (float[2, 1, 3] x) => (float[1, 1, 2, 3] y)
        <int64[2] flat = {2, 3}, int64[4] deep = {1, 1, 2, 3}, float low = {0.5}>
        { r = Reshape(x, flat) c = Clip(r, low) y = Reshape(c, deep) }""")
    assert_same_outputs(before, rewrites.optimize(before), {"x": np.arange(6, dtype=np.float32).reshape(2, 1, 3)})


def test_a_where_of_floats_keeps_its_last_size():
    before = parse("""g (bool c, float[9] x, float z) => (float[9, 1] y)
        <int64[2] square = {3, 3}, int64[2] tall = {9, 1}>
        { r = Reshape(x, square) w = Where(c, r, z) y = Reshape(w, tall) }""")
    assert rewrites.optimize(before, exact=True).op_counts["Reshape"] == 2
