import pytest

from rewrites.hoisting import hoist_onto_convolution
from tests.support import lines, operators, parse

MODEL = """g (float[1,2,2] x, float[2,2,1] w) => (float[1,2,2] y) <float[{shape}] k = {{1, 2}}> {{
    c = Conv(x, w)  t = Transpose<perm=[0,2,1]>(c)  y = {last}
}}"""


def test_a_constant_per_channel_moves_before_the_transpose():
    graph = hoist_onto_convolution(parse(MODEL.format(shape="2", last="Sub(t, k)")))
    assert operators(graph) == ["Conv", "Sub", "Transpose"]
    assert "(c, float32[2, 1](1.0, 2.0))" in lines(graph)[1]


@pytest.mark.parametrize(("shape", "last"), [("2,1", "Add(t, k)"), ("2", "Sub(k, t)")])
def test_near_misses(shape, last):
    graph = parse(MODEL.format(shape=shape, last=last))
    assert hoist_onto_convolution(graph) is graph
