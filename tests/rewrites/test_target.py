import numpy as np
import onnx
import pytest

import fir
import rewrites
from fir import op
from fir.cli import main
from tests.support import assert_same_outputs, operators, parse, run

ROUNDING = {"rtol": 1e-4, "atol": 1e-5}


def feed(graph, **sizes):
    random = np.random.default_rng(0)
    facts = {name: graph.fact(graph.port(name)) for name in graph.input_names}
    shapes = {
        name: [sizes.get(str(size), 3) if type(size) is not int else size for size in fact.shape]
        for name, fact in facts.items()
    }
    return {name: np.array(random.normal(0, 2, shapes[name])).astype(fact.dtype.numpy) for name, fact in facts.items()}


def assert_faithful(before, after, **sizes):
    fir.check(after)
    onnx.checker.check_model(fir.to_onnx(after))
    assert_same_outputs(before, after, feed(before, **sizes), **ROUNDING)


def image(body, constants="", outputs="float[?,?,?,?] y"):
    return f"g (float[N,4,5,6] x) => ({outputs}) {f'<{constants}>' if constants else ''} {{ {body} }}"


ROIS = "float[2,4] r = {0,0,3,3,1,0.5,4,3}, int64[2] b = {0,0}"
GRID = "float[1,1,2,2] grid = {-0.3,0.2,0.9,-1.1}"
CONVERSIONS = [
    (11, 13, image("y = Softmax<axis=1>(x)")),
    (11, 18, image("y = LogSoftmax<axis=2>(x)")),
    (9, 12, image("y = Hardmax(x)")),
    (13, 11, image("y = Softmax<axis=1>(x)")),
    (7, 18, image("y = Upsample<scales=[1.0,1.0,1.5,2.0]>(x)")),
    (9, 10, image('y = Upsample<mode="linear">(x, s)', "float[4] s = {1,1,2,3}")),
    (9, 11, image("y = Upsample(x, s)", "float[4] s = {1,1,2,3}")),
    (10, 13, image("y = Resize(x, s)", "float[4] s = {1,1,0.7,1.7}")),
    (10, 13, image("y = Resize(x, s)", "float[4] s = {1,1,0.7,0.6}")),
    (10, 8, image("y = Resize(x, s)", "float[4] s = {1,1,2,1.5}")),
    (18, 9, image("y = Resize<axes=[2,3]>(x, , , s)", "int64[2] s = {10,18}")),
    (18, 11, image('y = Resize<axes=[3,2], mode="cubic">(x, , s)', "float[2] s = {1.5,2}")),
    (
        11,
        18,
        image(
            'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(x, e, s)',
            "float[0] e = {}, float[4] s = {1,1,0.5,1.5}",
        ),
    ),
    (9, 11, image("y = Scatter<axis=3>(x, i, u)", "int64[1,1,1,2] i = {4,1}, float[1,1,1,2] u = {7,8}")),
    (13, 9, image("y = ScatterElements<axis=3>(x, i, u)", "int64[1,1,1,2] i = {4,1}, float[1,1,1,2] u = {7,8}")),
    (10, 16, image("y = RoiAlign<output_height=2, output_width=2>(x, r, b)", ROIS)),
    (16, 13, image('y = RoiAlign<coordinate_transformation_mode="output_half_pixel">(x, r, b)', ROIS)),
    (16, 20, f'g (float[1,2,4,4] x) => (float[1,2,1,2] y) <{GRID}> {{ y = GridSample<mode="bicubic">(x, grid) }}'),
    (20, 16, f"g (float[1,2,4,4] x) => (float[1,2,1,2] y) <{GRID}> {{ y = GridSample(x, grid) }}"),
    (10, 13, image("y, kept = Dropout(x)", outputs="float[?,?,?,?] y, bool[?,?,?,?] kept")),
    (13, 17, image("y = LayerNormalization<axis=-1>(x, s)", "float[6] s = {1,2,3,4,5,6}")),
    (17, 9, image("y = LayerNormalization(x, s, s)", "float[6] s = {1,2,3,4,5,6}")),
    (18, 11, image("y = Pad(x, p, , a)", "int64[4] p = {1,0,2,3}, int64[2] a = {-1,1}")),
    (18, 13, image("y = Shape<start=0, end=-2>(x)", outputs="int64[2] y")),
    (18, 13, "g (float[N] x) => (float[?] a, float[?] b) { a, b = Split<num_outputs=2>(x) }"),
    (18, 11, image("y = Trilu<upper=0>(x, k)", "int64 k = {1}")),
    (16, 9, image("z = Neg(x) y = GreaterOrEqual(x, z)", outputs="bool[?,?,?,?] y")),
    (15, 11, image("y = Pow(x, n)", "int64 n = {5}")),
    (14, 13, "g (int32[N] x) => (int32[N] y) { y = Relu(x) }"),
    (13, 9, "g (float[N,2] x, float[2,2] w) => (float[N,2] y) { y = Gemm(x, w) }"),
    (18, 12, image("a = Add(one, one) y = ReduceSum(x, a)", "int64[1] one = {1}")),
]


@pytest.mark.parametrize(("source", "target", "text"), CONVERSIONS)
def test_conversion_keeps_the_values(source, target, text):
    before = parse(text, source)
    after = rewrites.convert_opset(before, target)
    assert after.opset == target
    assert_faithful(before, after)


def test_conversion_to_the_same_opset_changes_nothing():
    graph = parse(image("y = Identity(x)"))
    assert rewrites.convert_opset(graph, 18) is graph


@pytest.mark.parametrize("sizes", [(2, 3), (0, 3), (2, 0), (0, 0)])
def test_allowzero_is_spelled_for_empty_tensors_too(sizes):
    before = parse(
        """g (float[A,B,2] x) => (float[?,?,?] y) <int64[3] order = {2,0,1}> {
            s = Shape(x) t = Gather(s, order) y = Reshape<allowzero=1>(x, t) }"""
    )
    assert_faithful(before, rewrites.convert_opset(before, 13), A=sizes[0], B=sizes[1])


def test_bodies_and_functions_are_converted():
    before = fir.load(
        onnx.parser.parse_model(
            """<ir_version: 8, opset_import: ["" : 11, "local" : 1]>
            g (float[2,3,4] x, bool c) => (float[2,3,4] y) {
                y = If(c) <then_branch = t () => (float[2,3,4] a) { a = Softmax<axis=1>(x) },
                           else_branch = e () => (float[2,3,4] b) { b = local.F(x) }> }
            <domain: "local", opset_import: ["" : 11]>
            F (p) => (q) { q = LogSoftmax<axis=0>(p) }"""
        )
    )
    after = rewrites.convert_opset(before, 21)
    for condition in (True, False):
        assert_same_outputs(before, after, {**feed(before), "c": np.array(condition)}, **ROUNDING)


def test_one_error_lists_all_that_cannot_be_converted():
    graph = parse(
        """g (float[N,4] x, int64[1] a) => (float[?,?] y) {
            first = Round(x) second = Round(first) twice = Add(first, second) y = ReduceSum(twice, a) }"""
    )
    with pytest.raises(fir.UnsupportedError) as error:
        rewrites.convert_opset(graph, 10)
    assert "Round 'first'" in str(error.value)
    assert "ReduceSum 'y': its axes must be a constant there" in str(error.value)


def test_one_scale_per_channel_needs_opset_13():
    graph = parse(image("y = QuantizeLinear(x, s)", "float[4] s = {1,2,3,4}", "uint8[?,?,?,?] y"), 13)
    with pytest.raises(fir.UnsupportedError, match="only one scale"):
        rewrites.convert_opset(graph, 11)


FOUR, SIX = "float[4] s = {1,2,3,4}", "float[6] s = {1,2,3,4,5,6}"
HEADS = "float[N,4,3,2] q, float[N,2,3,2] k, float[N,2,3,2] v"
DECOMPOSED = [
    *(
        image(f"y = {name}(x)")
        for name in ["Gelu", "HardSwish", "HardSigmoid", "Mish", "Swish", "Softplus", "Sigmoid", "Elu", "Selu"]
    ),
    *(
        image(f"y = {name}(x)")
        for name in ["LeakyRelu", "Relu", "Softsign", "Neg", "GlobalAveragePool", "LpNormalization"]
    ),
    image('y = Gelu<approximate="tanh">(x)'),
    image("y = LogSoftmax<axis=1>(x)"),
    image("y = LayerNormalization(x, s, s)", SIX),
    image("y = RMSNormalization(x, s)", SIX),
    image("y = GroupNormalization<num_groups=2>(x, s, s)", FOUR),
    image("y = InstanceNormalization(x, s, s)", FOUR),
    image("y = BatchNormalization(x, s, s, s, s)", FOUR),
    image("y = Clip(x, , h)", "float h = {1}"),
    image("y = Sum(x, s, x)", SIX),
    image("y = Flatten<axis=-2>(x)", outputs="float[?,?] y"),
    image("y = Unsqueeze(x, a)", "int64[1] a = {0}", "float[?,?,?,?,?] y"),
    image("y, z = Split<axis=2, num_outputs=2>(x)", outputs="float[?,?,?,?] y, float[?,?,?,?] z"),
    image("y = DepthToSpace<blocksize=2>(x)"),
    image('y = Einsum<equation="bhqd,bhkd->bhqk">(x, x)'),
    image('y = Einsum<equation="bhqd,bkqd->khb">(x, x)', outputs="float[?,?,?] y"),
    image('y = Einsum<equation="...d,d,e">(x, s, s)', SIX),
    """g (float[2,N] a, float[4,2] b, float[4] c) => (float[N,4] y) {
        y = Gemm<transA=1, transB=1, alpha=2.0, beta=0.5>(a, b, c) }""",
    f"g ({HEADS}, float[3,3] m) => (float[?,?,?,?] y) {{ y = Attention<softcap=2.0>(q, k, v, m) }}",
    f"""g ({HEADS}) => (float[?,?,?,?] y, float[?,?,?,?] a, float[?,?,?,?] b) {{
        y, a, b = Attention<is_causal=1>(q, k, v, , v, k) }}""",
    "g (float[N,3,8] x, float[N,3,2] c) => (float[N,3,8] y) { y = RotaryEmbedding<num_heads=2>(x, c, c) }",
]


@pytest.mark.parametrize("text", DECOMPOSED)
def test_decomposition_keeps_the_values_and_is_not_undone(text):
    before = parse(text, 24)
    (operator,) = before.op_counts
    after = rewrites.optimize(rewrites.without(before, [operator]))
    assert operator not in after.op_counts
    assert_faithful(before, after)


def test_decompositions_are_chained():
    before = parse(image("y = HardSwish(x)"))
    after = rewrites.optimize(before, without=["HardSwish", "HardSigmoid", "Clip"])
    assert set(after.op_counts) == {"Add", "Max", "Min", "Mul"}
    assert_faithful(before, after)


def test_a_gemm_becomes_a_matmul():
    graph = parse("g (float[N,2] a, float[2,4] b, float[4] c) => (float[N,4] y) { y = Gemm(a, b, c) }")
    assert operators(rewrites.without(graph, ["Gemm"])) == ["MatMul", "Add"]


def test_what_cannot_be_removed_is_listed():
    with pytest.raises(fir.UnsupportedError, match=r"(?s)Cos 'c'.*Sin 'y'"):
        rewrites.without(parse(image("c = Cos(x) y = Sin(c)")), ["Sin", "Cos"])


def test_the_command(tmp_path, capsys):
    source, result = str(tmp_path / "in.onnx"), str(tmp_path / "out.onnx")
    fir.save(before := parse(image("y = Mish(x)")), source)
    assert main(["optimize", source, "-o", result, "--opset", "21", "--without", "Mish"]) == 0
    assert (fir.load(result).opset, "Mish" in fir.load(result).op_counts) == (21, False)
    np.testing.assert_allclose(run(result, feed(before)), run(before, feed(before)), **ROUNDING)
    assert main(["optimize", source, "-o", result, "--without", "LayerNorm"]) == 2
    assert "'LayerNormalization'" in capsys.readouterr().err
    assert main(["optimize", source, "-o", result, "--opset", "5"]) == 2
    assert "from 7" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormalLike<mean=1.0, scale=2.0, seed=3.0>(x)", 1, 2),
        ("RandomUniform<shape=[20000], low=-1.0, high=3.0, seed=3.0>()", 1, 4 / 12**0.5),
        ("Bernoulli<seed=3.0>(x)", 0.2, 0.4),
    ],
)
def test_random_numbers_keep_their_distribution_where_the_runtime_lacks_the_operator(node, mean, deviation):
    graph = rewrites.optimize(parse(f"g (float[N] x) => (float[?] y) {{ y = {node} }}"), opset=23)
    (drawn,) = run(graph, {"x": np.full(20000, 0.2, "float32")})
    assert (drawn.mean(), drawn.std()) == pytest.approx((mean, deviation), abs=0.02 * deviation)


def test_an_operator_that_the_runtime_lacks_at_the_target_is_listed():
    with pytest.raises(fir.UnsupportedError, match="ONNX Runtime has no RoiAlign"):
        rewrites.convert_opset(parse(image("y = RoiAlign(x, r, b)", ROIS)), 23)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["Neg", "Reciprocal", "Softmax", "LpNormalization"])
def test_a_decomposition_fits_a_dtype_that_only_the_runtime_knows(name, dtype):
    x = fir.parameter("x", dtype, [3])
    graph = fir.build([x], op(name)(op("com.microsoft::ExpandDims")(x, np.int32(0))))
    lowered = rewrites.without(graph, [name])
    assert name not in lowered.op_counts
    assert_same_outputs(graph, lowered, {"x": np.array([1, -2, 3], dtype)}, rtol=1e-6)


def test_a_region_that_resize_ignores_may_be_empty():
    x, roi = fir.parameter("x", "float32", [2, 3]), fir.parameter("roi", "float32", ["n"])
    graph = fir.build([x, roi], op.Resize(x, roi, None, [5], axes=[1]))
    assert_same_outputs(graph, rewrites.convert_opset(graph, 13), feed(graph, n=0))
