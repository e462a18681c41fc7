import numpy as np
import pytest

import fir
import rewrites
from tests.support import parse, run

DEFAULTS = """g (float[2] x, float[2] k, float[2] b) => (float[2] y) <float[2] k = {1, 4}, float[2] b = {1, 1}> {
  r = Sqrt(k)
  s = Mul(x, r)
  y = Sub(s, b)
}"""


def echo(kind, others="float[B,S] x", opset=18):
    return parse(f"g ({others}, {kind} t) => ({kind} y) {{ y = Identity(t) }}", opset)


@pytest.mark.parametrize("opset", [7, 18])
@pytest.mark.parametrize(
    ("kind", "value", "shape"),
    [("float[B,S]", 7, (2, 3)), ("float[S,4,B]", 7, (3, 4, 2)), ("float[B,2]", [1, 2], (2, 2)), ("float[5]", 7, (5,))],
)
def test_a_value_is_broadcast_to_sizes_that_other_inputs_tell(kind, value, shape, opset):
    graph = rewrites.freeze(echo(kind, opset=opset), {"t": value})
    assert graph.input_names == ("x",)
    for each in (graph, rewrites.optimize(graph)):
        (got,) = run(each, {"x": np.zeros((2, 3), "f")})
        np.testing.assert_array_equal(got, np.broadcast_to(np.float32(value), shape), strict=True)


def test_a_large_broadcast_adds_no_large_weight():
    assert rewrites.optimize(rewrites.freeze(echo("float[2048,2048]"), {"t": 1})).weight_bytes < 100


def test_a_flat_list_fills_a_static_shape():
    graph = rewrites.freeze(echo("int32[2,2]"), {"t": [1, 2, 3, 4]})
    assert graph.value(graph.results[0]) == fir.Tensor.of([[1, 2], [3, 4]], "int32")


def test_a_frozen_array_does_not_use_up_the_weight_budget():
    graph = echo("float[N]")
    assert rewrites.freeze(graph, {"t": np.ones(1 << 20)}).counters.spare_bytes >= graph.counters.spare_bytes


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ("float[B,T]", 0, r"no remaining input tells the size of its axis 1 \(T\)"),
        ("int64[B]", 1.5, "cannot hold 1.5"),
        ("uint8[B]", [1, 300], "cannot hold 300"),
        ("bool[B]", 2, "cannot hold 2"),
        ("float16[B]", 1e6, "cannot hold"),
        ("float[B]", "1", "not a scalar or a regular array"),
        ("float[B]", 1j, "not a scalar or a regular array"),
        ("float[B,S]", [[1], [1, 2]], "not a scalar or a regular array"),
        ("float[3]", [1, 2], "does not fit"),
        ("float[3]", [[1, 2, 3]], "does not fit"),
    ],
)
def test_bad_values(kind, value, message):
    with pytest.raises(fir.UsageError, match=message):
        rewrites.freeze(echo(kind), {"t": value})


def test_defaults_that_block_folding_are_found_and_frozen():
    graph = rewrites.optimize(parse(DEFAULTS))
    assert rewrites.blocking_defaults(graph) == ("k",)
    frozen = rewrites.optimize(rewrites.freeze_defaults(graph))
    assert (frozen.input_names, rewrites.blocking_defaults(frozen)) == (("x",), ())
    assert "Sqrt" not in frozen.op_counts
    assert run(frozen, {"x": np.float32([3, 3])})[0].tolist() == [2, 5]
    assert rewrites.freeze_defaults(frozen) is frozen
