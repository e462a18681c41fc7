import pytest

import rewrites
from tests.support import lines, parse

HEAD = """g (float[N, 1, 5] x, float[1, 1, 3] w, float[N, 1, W] open) => (y)
    <int64[6] none = {0, 0, 0, 0, 0, 0}, int64[6] ends = {0, 0, 1, 0, 0, 2}, int64[6] crop = {0, 0, -1, 0, 0, 0},
     int64[2] pair = {1, 2}, int64[1] last = {-1}, float one = {1}>"""


@pytest.mark.parametrize(
    ("nodes", "last"),
    [
        ('p = Pad<mode = "edge">(x, none) y = Relu(p)', "Relu(x)"),
        ("p = Pad(x, ends) y = Pad(p, ends)", "Pad(x, [0, 0, 2, 0, 0, 4])"),
        ("p = Pad(x, ends, one) y = Pad(p, ends)", None),
        ("p = Pad(x, ends) y = Conv<pads = [1, 0]>(p, w)", "Conv(x, w, pads=[2, 2])"),
        ('p = Pad(x, pair, "", last) y = Conv<auto_pad = "VALID">(p, w)', "Conv(x, w, pads=[1, 2])"),
        ('p = Pad(x, ends) y = Conv<auto_pad = "SAME_UPPER">(p, w)', None),
        ('p = Pad<mode = "reflect">(x, ends) y = Conv(p, w)', None),
        ("p = Pad(x, ends, one) y = Conv(p, w)", None),
        ("p = Pad(x, crop) y = Conv(p, w)", None),
        (
            "p = Pad(x, ends) y = AveragePool<kernel_shape = [3]>(p)",
            "AveragePool(x, count_include_pad=1, kernel_shape=[3], pads=[1, 2])",
        ),
        ("p = Pad(x, ends) y = AveragePool<kernel_shape = [3], pads = [1, 0]>(p)", None),
        ("p = Pad(x, ends) y = AveragePool<kernel_shape = [2]>(p)", None),
        ("p = Pad(open, ends) y = AveragePool<kernel_shape = [3]>(p)", None),  # W may be 0
        (
            "r = Relu(x) p = Pad(r, ends) y = MaxPool<kernel_shape = [3]>(p)",
            "MaxPool(r, kernel_shape=[3], pads=[1, 2])",
        ),
        ("p = Pad(x, ends) y = MaxPool<kernel_shape = [3]>(p)", None),
    ],
)
def test_pads(nodes, last):
    graph = parse(f"{HEAD} {{ {nodes} }}")
    assert lines(rewrites.optimize(graph))[-2] == (f"y = {last}" if last else lines(graph)[-2])
