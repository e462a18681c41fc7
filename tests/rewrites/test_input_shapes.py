import numpy as np
import onnx
import pytest

import fir
import rewrites
from fir import dims
from tests.support import parse, run

PAIR = """g (float[B,S] x, float[B,S] m) => (float[B,S] y, int64[2] s, int64[2,found] i) {
  y = Add(x, m)
  s = Shape(y)
  i = NonZero(y)
}"""
BAKED = """g (float[1,4] x) => (float[1,2,2] y) <int64[3] to = {1, 2, 2}> { ["baked"] y = Reshape(x, to) }"""
BRANCHES = """g (float[N] x, bool c) => (float[N] y) <float[3] k = {1, 2, 3}> {
  y = If(c) <then_branch = a () => (float[N] p) { ["adder"] p = Add(x, k) },
             else_branch = b () => (float[N] q) { q = Neg(x) }>
}"""


def saved_types(graph):
    model = fir.to_onnx(graph)
    onnx.checker.check_model(model, full_check=True)
    return {
        each.name: [dim.dim_param or dim.dim_value or None for dim in each.type.tensor_type.shape.dim]
        for each in (*model.graph.input, *model.graph.output)
    }


def shape_of(graph, name):
    return graph.shape(graph.port(name))


def test_inputs_that_share_a_name_follow_and_output_names_that_hold_stay():
    graph = rewrites.optimize(rewrites.set_input_shapes(parse(PAIR), {"x": [1, 8]}))
    assert saved_types(graph) == {"x": [1, 8], "m": [1, 8], "y": [1, 8], "s": [2], "i": [2, "found"]}
    assert "Shape" not in graph.op_counts


def test_sizes_are_fixed_renamed_and_bounded_by_name():
    graph = rewrites.set_dims(parse(PAIR), {"B": "batch", "S": "1..512"})
    assert saved_types(graph)["y"] == ["batch", "S"]
    assert (dims.low(size := shape_of(graph, "m")[1]), dims.high(size)) == (1, 512)
    assert saved_types(rewrites.set_dims(graph, {"batch": 2}))["m"] == [2, "S"]


def test_a_range_keeps_the_name_of_its_axis_and_holds_in_every_input():
    graph = rewrites.set_input_shapes(parse(PAIR), {"x": ["?", "2.."], "m": [None, "S"]})
    assert shape_of(graph, "x") == shape_of(graph, "m")
    assert dims.low(shape_of(graph, "m")[1]) == 2


def test_unnamed_ranges_are_different_sizes():
    graph = rewrites.set_input_shapes(parse("g (float[?,?] x) => (float[?,?] y) { y = Neg(x) }"), {"x": ["1..", "1.."]})
    assert dims.equal(*shape_of(graph, "x")) is None
    assert saved_types(graph)["x"] == [None, None]


def test_a_bound_lets_a_comparison_fold():
    text = "g (float[N] x) => (bool[1] y) <int64[1] k = {9}> { s = Shape(x)\n y = Less(s, k) }"
    assert rewrites.optimize(parse(text)).op_counts
    assert not rewrites.optimize(rewrites.set_dims(parse(text), {"N": "..8"})).op_counts


def test_no_stale_size_survives_in_outputs_bodies_or_behind_an_opaque_node():
    text = """<ir_version: 10, opset_import: ["" : 18, "my" : 1]> g (float[2] x, bool c) => (float[2] y, float[2] z) {
      y = If(c) <then_branch = a () => (float[2] p) { p = my.Op(x) }, else_branch = b () => (float[2] q) { q = Neg(x) }>
      z = my.Op(x)
    }"""
    graph = rewrites.set_input_shapes(fir.load(onnx.parser.parse_model(text)), {"x": [5]})
    assert "[2]" not in onnx.printer.to_text(fir.to_onnx(graph))
    assert saved_types(graph)["z"] == [None]


def test_a_declared_type_behind_an_opaque_node_follows_a_fixed_size():
    graph = parse("g (float[N] x) => (int64[1] s) <float[N] a> { a = my.Op(x)\n s = Shape(a) }")
    graph = rewrites.set_dims(graph, {"N": 7})
    assert graph.fact(graph.port("s")).ints == (7,)


def test_a_static_model_becomes_dynamic():
    graph = rewrites.set_input_shapes(parse("g (float[1,4] x) => (float[1,4] y) { y = Neg(x) }"), {"x": ["N", 4]})
    assert saved_types(graph)["y"] == ["N", 4]
    assert run(graph, {"x": np.ones((3, 4), "f")})[0].shape == (3, 4)


def test_two_freed_sizes_may_have_to_stay_equal():
    graph = parse("g (float[2,1] x, float[2,1] z) => (float[2,2] y) { y = Concat<axis=1>(x, z) }")
    assert saved_types(rewrites.set_input_shapes(graph, {"x": ["?", 1], "z": ["?", 1]}))["y"] == [None, 2]


@pytest.mark.parametrize("shape", [[2, 4], ["N", 4], ["1..8", 4]])
def test_a_shape_that_the_model_cannot_take_names_the_node(shape):
    with pytest.raises(fir.UsageError, match="Reshape 'baked' cannot run"):
        rewrites.set_input_shapes(parse(BAKED), {"x": shape})


def test_an_image_smaller_than_the_window_names_the_node():
    x = fir.parameter("x", "float32", [1, 1, "H", "W"])
    graph = fir.build([x], fir.op.Conv(x, np.ones((1, 1, 5, 5), "f"), name="stem"))
    with pytest.raises(fir.UsageError, match="Conv 'stem' cannot run"):
        rewrites.set_input_shapes(graph, {"x": [1, 1, 4, 4]})


def test_a_fault_counts_only_in_a_branch_that_must_run():
    graph = rewrites.set_dims(parse(BRANCHES), {"N": 5})
    assert rewrites.freeze(graph, {"c": False}).input_names == ("x",)
    with pytest.raises(fir.UsageError, match="Add 'adder'"):
        rewrites.freeze(graph, {"c": True})


def test_a_fault_that_the_model_had_is_not_blamed_on_the_shape():
    graph = parse("g (float[N] x, float[2] a, float[3] b) => (float[N] y, float[3] z) { y = Neg(x)\n z = Add(a, b) }")
    assert shape_of(rewrites.set_dims(graph, {"N": 4}), "y") == (4,)


@pytest.mark.parametrize(
    ("shapes", "sizes", "message"),
    [
        ({"xx": [1, 2]}, {}, "nearest are 'x'"),
        ({"y": [1, 2]}, {}, "not an input"),
        ({"x": [1]}, {}, "2 axes, not 1"),
        ({"x": [1, "5..2"]}, {}, "is empty"),
        ({"x": [1, -3]}, {}, "not a size"),
        ({"x": [1, 2.5]}, {}, "not a size"),
        ({}, {"BB": 1}, "nearest are 'B'"),
        ({"x": [1, 2]}, {"B": 3}, "set twice"),
    ],
)
def test_bad_shapes(shapes, sizes, message):
    with pytest.raises(fir.UsageError, match=message):
        rewrites.set_input_shapes(parse(PAIR), shapes, sizes)


@pytest.mark.parametrize("shape", ["12", 12])
def test_a_shape_is_a_list(shape):
    with pytest.raises(fir.UsageError, match="a list of sizes"):
        rewrites.set_input_shapes(parse("g (float[A, B] x) => (y) { y = Neg(x) }"), {"x": shape})
