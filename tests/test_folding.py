"""Constants on which numpy and ONNX Runtime part ways. Folded or not, the result must be the runtime's."""

import numpy as np
import pytest

import fir
import rewrites
from fir import op
from tests.support import assert_same_outputs, parse, run

CASES = {
    "Shrink goes through float32": lambda: op.Shrink(np.float64([0.1, -0.3]), lambd=0.0),
    "an absent bound of Clip is finite": lambda: op.Clip(np.float32([1]), np.float32(np.inf)),
    "a power of a half is no square root": lambda: op.Pow(np.float32([-np.inf, 4]), 0.5),
    "a Sum of float16 is rounded once": lambda: op.Sum(*np.float16([[-0.01366], [-5], [5]])),
    "a product overflows before its 0": lambda: op.ReduceProd(np.float32([*[1e14] * 16, 0])),
    "a product vanishes on its way": lambda: op.ReduceProd(np.float32([*[1e-14] * 16, *[1e14] * 16])),
}


@pytest.mark.parametrize("name", CASES)
def test_the_result_is_the_runtimes(name):
    graph = fir.build([], CASES[name](), opset=18)
    np.testing.assert_array_equal(run(rewrites.optimize(graph), {})[0], run(graph, {})[0], strict=True)


def test_a_slope_with_more_axes_than_its_data_is_invalid():
    assert op.PRelu(np.float32([[0]]), fir.parameter("slope", "float32", [1, 1, 1])).fact.fault


def test_a_split_with_a_negative_size_cannot_run():
    assert op.Split(fir.parameter("x", "int64", [0, 3]), [1, -1], outputs=2).fact.fault


@pytest.mark.parametrize(
    "source",
    [
        "e = Concat<axis = 0>(odd) {} y = Neg(r)",
        "e = Identity(odd) {} y = Neg(r)",
        """yes = Equal(depth, depth) y = If(yes) <
            then_branch = t () => (float[] u) {{ e = Identity(odd) {} u = Identity(r) }},
            else_branch = f () => (float[] v) {{ v = Neg(x) }}>""",
    ],
    ids=["folded", "passed on", "in a branch"],
)
@pytest.mark.parametrize(
    ("odd", "reader", "opset"),
    [
        ("int64[0] odd = {}", "s = Squeeze(x, e) r = Unsqueeze(s, axes)", 17),
        ("int64[0] odd = {}", "r, t = Split<axis = 1>(x, e)", 17),
        ("int64[1, 4] odd = {0, 1, 0, 1}", "r = Pad(x, e)", 17),
        ("int64[1] odd = {-1}", "s = Reshape(x, flat) r = OneHot(e, depth, s)", 10),
    ],
    ids=["no axes", "no sizes", "a matrix of pads", "a negative index"],
)
def test_an_operand_that_inference_would_misread_stays_computed(source, odd, reader, opset):
    constants = f"{odd}, int64 depth = {{2}}, int64[1] flat = {{2}}, int64[2] axes = {{2, -2}}"
    graph = parse(f"g (float[1, 2] x) => (y) <{constants}> {{ {source.format(reader)} }}", opset)
    assert_same_outputs(graph, rewrites.optimize(graph), {"x": np.float32([[4, 5]])})
