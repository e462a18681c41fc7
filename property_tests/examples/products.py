import numpy as np

from fir import op
from fir.testing import Case
from property_tests.examples.tables import given, graph_for, only_shaped, some, unshaped


def _of_integers(alpha):
    """ONNX Runtime has no Gemm of integers."""
    a, b = given("a", 2, 3, dtype="int32"), np.full((3, 2), 2, "int32")
    return Case(graph_for(op.Gemm(a, b, alpha=alpha)), reference=graph_for(a @ (b * alpha).astype("int32")))


def _einsum(equation, *shapes):
    return graph_for(op.Einsum(*(given(f"x{i}", *shape) for i, shape in enumerate(shapes)), equation=equation))


decompose_gemm = [_of_integers(1.0), _of_integers(0.5)]
decompose_einsum = [
    _einsum("ii,j->j", (3, 3), (2,)),
    _einsum("ij,jk->ik", (2, 1), (3, 2)),
    _einsum("ij,jk->ik", (2, "n"), ("m", 2)),
    _einsum("ijk,jkl->il", (2, 3, 4), (3, 4, 2)),
    _einsum("ijk,jkl,lm->im", (2, 3, 4), (3, 4, 2), (2, 3)),
    _einsum("bijk,bjkl->bil", *[[some("n")] * 4] * 2),
    *(
        _einsum(equation, *[[some("n")] * 3] * 2)
        for equation in ("bij,bjk->bik", "ijb,kjb->bik", "aij,bjk", "...ij,...jk")
    ),
    graph_for(op.Einsum(unshaped(given("a", 2, 3)), given("b", 3), equation="...j,j")),
    # Without dtypes the rank of the result is unknown, so the engine cannot refuse a wrong one.
    graph_for(op.Einsum(*(only_shaped(given(name, 3, 3)) for name in "ab"), equation="ij,jk")),
]
