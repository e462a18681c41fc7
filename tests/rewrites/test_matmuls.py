import numpy as np
import pytest

import fir
import rewrites
from tests.support import assert_same_outputs, lines, parse


@pytest.mark.parametrize(
    ("dtype", "left", "bias", "fuses"),
    [
        ("float", "[N, 3]", "[2]", True),
        ("float", "[N, 3]", "[N, 2]", True),
        ("float", "[N, 3]", "[4, 2]", False),  # N may be 1
        ("float", "[N, 3]", "[1, 1, 2]", False),
        ("float", "[N, 4, 3]", "[2]", False),
        ("int32", "[N, 3]", "[2]", False),
    ],
)
def test_matmul_and_add_become_gemm(dtype, left, bias, fuses):
    graph = parse(f"g ({dtype}{left} x, {dtype}[3, 2] w, {dtype}{bias} b) => (y) {{ p = MatMul(x, w) y = Add(b, p) }}")
    assert lines(rewrites.optimize(graph)) == (["y = Gemm(x, w, b)", "return y"] if fuses else lines(graph))


@pytest.mark.parametrize(
    ("inner", "factor", "also", "merges"),
    [
        (8, 1, None, True),
        (2, 1, None, False),
        (8, 1e30, None, False),
        (8, 1e-30, None, False),
        (8, 1, "v", False),
        (8, 1, "p", False),
    ],
)
def test_two_constant_matrices_become_one_if_it_is_smaller(inner, factor, also, merges):
    x, random = fir.parameter("x", "float32", ["n", 2, 4]), np.random.default_rng(0)
    v, w = (fir.constant(random.normal(0, factor, shape).astype("float32")) for shape in ((4, inner), (inner, 4)))
    p = x @ v
    graph = fir.build([x], {"y": p @ w, **({"z": p if also == "p" else fir.op.Relu(x) @ v} if also else {})})
    optimized = rewrites.optimize(graph)
    assert optimized.op_counts["MatMul"] == graph.op_counts["MatMul"] - merges
    assert_same_outputs(graph, optimized, {"x": random.normal(size=(3, 2, 4)).astype("float32")}, 1e-5, 1e-5)
