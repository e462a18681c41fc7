import pytest

import rewrites
from tests.support import lines, parse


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
