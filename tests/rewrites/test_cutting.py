import numpy as np
import onnx
import pytest

import fir
import rewrites
from tests.support import lines, parse, run

CHAIN = """g (float[N,4] x, float[N,4] z, float[2] unused) => (float[N,4] y, float[N,4] w) {
  a = Relu(x)
  b = Add(a, z)
  y = Neg(b)
  w = Abs(a)
}"""
TWINS = """<ir_version: 10, opset_import: ["" : 18]> g (float[1] x) => (float[1] y) {
  one = Constant<value_floats = [2.0]>()
  other = Constant<value_floats = [2.0]>()
  a = Mul(x, one)
  y = Add(a, other)
}"""


def test_new_outputs_come_in_the_given_order_and_unneeded_inputs_go():
    graph = rewrites.cut(parse(CHAIN), outputs=["w", "a"])
    assert (graph.input_names, graph.output_names) == (("x",), ("w", "a"))
    assert graph.op_counts == {"Abs": 1, "Relu": 1}
    onnx.checker.check_model(fir.to_onnx(graph), full_check=True)


def test_a_new_input_comes_first_and_keeps_its_type():
    graph = rewrites.cut(parse(CHAIN), inputs=["a"])
    fir.check(graph)
    assert lines(graph) == ["b = Add(a, z)", "y = Neg(b)", "w = Abs(a)", "return y, w"]
    assert graph.input_names == ("a", "z")
    assert str(graph.fact(graph.port("a"))) == "float32[N, 4]"


def test_nothing_to_cut_is_the_same_graph():
    graph = parse(CHAIN)
    assert rewrites.cut(graph) is graph


def test_one_output_of_a_split_becomes_an_input():
    graph = parse("g (float[4] x) => (float[2] y) { a, b = Split<num_outputs=2>(x)\n y = Sub(a, b) }")
    feed = {"b": np.float32([1, 1]), "x": np.float32([5, 6, 7, 8])}
    assert run(rewrites.cut(graph, inputs=["b"]), feed)[0].tolist() == [4, 5]


def test_a_computed_size_is_free_after_the_cut():
    graph = parse("g (float[N] x) => (float[M] y) { a = Concat<axis=0>(x, x)\n y = Neg(a) }")
    assert run(rewrites.optimize(rewrites.cut(graph, inputs=["a"])), {"a": np.ones(3, "f")})[0].shape == (3,)


def test_what_was_known_of_a_cut_tensor_is_forgotten():
    graph = parse("g (float[2,3] x, float[6] z) => (float[2,3] y) { s = Shape(x)\n y = Reshape(z, s) }")
    model = fir.to_onnx(rewrites.optimize(rewrites.cut(graph, inputs=["s"])))
    assert not any(dim.dim_value for dim in model.graph.output[0].type.tensor_type.shape.dim)
    assert run(model, {"s": np.int64([3, 2]), "z": np.ones(6, "f")})[0].shape == (3, 2)


def test_an_input_of_unknown_type_must_be_told_one():
    graph = parse("g (float[2] x) => (float[2] y) { a = my.Op(x)\n y = Neg(a) }")
    with pytest.raises(fir.UsageError, match=r"type of 'a'.*--input-shape a:.*--input-type a:"):
        rewrites.cut(graph, inputs=["a"])
    cut = rewrites.cut(graph, inputs=["a"], types={"a": fir.Fact.typed("float32", [2])})
    assert run(cut, {"a": np.float32([1, 2])})[0].tolist() == [-1, -2]


def test_the_type_of_a_call_is_found_by_inlining():
    text = """<ir_version: 10, opset_import: ["" : 18, "f" : 1]>
    g (float[N,2] x) => (float[N,2] y) { a = f.Twice(x)\n y = Neg(a) }
    <domain: "f", opset_import: ["" : 18]> Twice (p) => (q) { q = Add(p, p) }"""
    graph = rewrites.cut(fir.load(onnx.parser.parse_model(text)), inputs=["a"])
    assert str(graph.fact(graph.port("a"))) == "float32[N, 2]"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["yy"]}, "no tensor named 'yy'; the nearest are 'y'"),
        ({"inputs": ["b"], "outputs": ["w"]}, "no output depends on it"),
        ({"outputs": ["a", "a"]}, "given twice"),
    ],
)
def test_bad_cuts(options, message):
    with pytest.raises(fir.UsageError, match=message):
        rewrites.cut(parse(CHAIN), **options)


@pytest.mark.parametrize(("name", "result"), [("one", 17), ("other", 11)])
def test_cutting_at_one_of_two_equal_constants_leaves_the_other(name, result):
    model = onnx.parser.parse_model(TWINS)
    with pytest.raises(fir.UsageError, match="merge_constants=False"):
        rewrites.cut(fir.load(model), inputs=[name])
    graph = rewrites.cut(fir.load(model, merge_constants=False), inputs=[name])
    assert run(graph, {"x": np.float32([3]), name: np.float32([5])})[0] == result


def test_tensorflow_names_and_cycles():
    draft = fir.build([], {}).draft()
    x = draft.add_input("x:0", fir.Fact.typed("float32"))
    merge = draft.add("tf::Merge", (x, None), labels=("merge:0",))
    again = draft.add("tf::NextIteration", (fir.OutPort(merge),), labels=("next:0",))
    draft.connect(fir.OutPort(again), fir.InPort(merge, 1))
    draft.add("tf::Exit", (fir.OutPort(merge),), labels=("y:0",))
    draft.add_output("stray:0", fir.OutPort(draft.add("tf::Neg", (x,), labels=("stray:0",))))
    graph = rewrites.set_input_shapes(rewrites.cut(draft.commit(), outputs=["y"]), {"x": [1, "1.."]})
    assert graph.is_cyclic
    assert (graph.output_names, set(graph.op_counts)) == (("y:0",), {"tf::Exit", "tf::Merge", "tf::NextIteration"})
    assert fir.dims.low(graph.shape(graph.port("x:0"))[1]) == 1
