import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fir
import rewrites
from fir import Body, InPort, OutPort, Tensor, op
from tests.support import lines, parse, run


@pytest.fixture
def graph():
    return parse(
        "g (float[N, 4] x) => (float[N, 2] y, float[N, 2] z)"
        "{ a, b = Split<axis = 1, num_outputs = 2>(x) y = Add(a, a) z = Relu(b) }"
    )


def test_the_builder_and_the_text_form():
    x = fir.parameter("x", "float32", ["N", 3])
    graph = fir.build([x], op.Relu(op.Transpose(x, (1, 0), name="t") * 2))
    assert str(graph).splitlines() == [
        "graph main(x: float32[N, 3]):",
        "  t: float32[3, N] = Transpose(x, perm=[1, 0])",
        "  %3: float32[3, N] = Mul(t, 2.0)",
        "  y: float32[3, N] = Relu(%3)",
        "  return y",
    ]


def test_a_name_in_the_interface_stands_for_one_value():
    y, twin = fir.parameter("y", "float32", [1]), fir.parameter("y", "float32", [1])
    graph = fir.build([y], op.Neg(op.Abs(y, name="y"), name="y"))
    assert graph.output_names == ("y_1",) and run(graph, {"y": np.float32([2])}) == [-2]
    assert fir.build([y], {"y": y}).output_names == ("y",)
    for inputs, outputs, cause in (
        ([y], {"y": -y}, "name of an input"),
        ([y, twin], y + twin, "two inputs"),
        ([y, y], -y, "two inputs"),
        ([y], {"": -y}, "needs a name"),
        ([y], [y, -y], "a mapping from names"),
    ):
        with pytest.raises(fir.UsageError, match=cause):
            fir.build(inputs, outputs)
    edited, _ = fir.build([y], {"y": y}).insert(graph.port("y"), "Neg")
    with pytest.raises(fir.GraphError, match="name of an input"):
        fir.to_onnx(edited)


def test_a_body_captures_what_it_uses():
    x, trips = fir.parameter("x", "float32", ["N"]), fir.parameter("trips", "int64", [])
    step, go, total = fir.parameter("i", "int64", []), fir.parameter("go", "bool", []), fir.parameter("total")
    graph = fir.build([x, trips], op.Loop(trips, None, x, body=Body([step, go, total], [go, total + x])))
    fir.check(graph)
    assert str(graph.fact(graph.port("y"))) == "float32[N]"
    np.testing.assert_array_equal(run(graph, {"x": np.float32([1, 2]), "trips": np.array(3)})[0], [4, 8])


def test_destinations_are_those_of_one_port(graph):
    a, b = graph.port("a"), graph.port("b")
    assert graph.destinations(a) == (InPort(graph.port("y").node, 0), InPort(graph.port("y").node, 1))
    assert graph.destination(b) == InPort(graph.port("z").node, 0)
    with pytest.raises(fir.GraphError, match="2 consumers"):
        graph.destination(a)
    with pytest.raises(fir.GraphError, match="has no OutPort"):
        graph.fact(OutPort(a.node, 2))
    assert InPort(1, 0) != OutPort(1, 0)


def test_a_value_or_shape_on_an_input_port_is_for_that_consumer_alone(graph):
    first, second = graph.destinations(graph.port("a"))
    assert graph.set_value(first, [1, 2]).value(first) == Tensor.of([1, 2], "float32")
    assert graph.set_value(first, [1, 2]).value(second) is None
    shaped = graph.set_shape(first, [5, 2])
    assert (shaped.shape(first), shaped.shape(second)) == ((5, 2), graph.shape(second))
    with pytest.raises(fir.GraphError, match="cannot be"):
        graph.set_shape(first, [5, 3])


def test_a_new_input_shape_leaves_no_stale_fact(graph):
    wider = graph.set_shape(graph.port("x"), [3, 8])
    assert wider.shape(wider.port("z")) == (3, 4)
    assert [d.dim_value for d in fir.to_onnx(wider).graph.output[1].type.tensor_type.shape.dim] == [3, 4]
    assert str(graph.fact(graph.port("z"))) == "float32[N, 2]"


def test_replacing_by_an_equal_value_keeps_what_is_known_and_sharpens():
    graph = parse("g (float[N] x, float[3] same) => (float[?] y) { t = custom.Op(x) y = Relu(t) }")
    assert graph.shape(graph.port("y")) is None
    sharper = graph.replace(graph.port("t"), graph.port("same"))
    assert sharper.shape(sharper.port("y")) == (3,)
    again, opaque = sharper.add("custom::Op", sharper.port("x"))
    assert again.replace(again.port("same"), opaque).shape(again.port("y")) == (3,)


def test_annotations_of_nodes_and_ports(graph):
    a, b = graph.port("a"), graph.port("b")
    marked = graph.annotate(a, layout="NC").annotate(a.node, device="npu")
    assert (marked.annotations(a), marked.annotations(b)) == ({"layout": "NC"}, {})
    assert marked.annotations(a.node)["device"] == "npu"
    assert marked.annotate(a, layout="NC") is marked


def test_a_cycle_is_representable_but_not_writable(graph):
    cyclic = graph.connect(graph.port("y"), InPort(graph.port("y").node, 1))
    fir.check(cyclic)
    assert cyclic.is_cyclic and not graph.is_cyclic
    with pytest.raises(fir.GraphError, match="cycle"):
        fir.to_onnx(cyclic)


def test_the_check_names_a_broken_invariant(graph):
    parts = graph.header, graph.nodes, graph.consumers.updated({graph.port("a").node: {}}), graph.inputs, graph.outputs
    with pytest.raises(fir.GraphError, match="consumers do not mirror operands"):
        fir.check(fir.Graph(*parts, graph.counters))


def test_nothing_reachable_from_a_graph_can_be_changed(graph):
    array = np.ones(3, np.float32)
    graph, port = graph.add_constant(array)
    array[0] = 5
    assert graph.value(port).array[0] == 1
    split = graph.node(graph.port("a"))
    for attempt in (
        lambda: setattr(graph, "inputs", ()),
        lambda: setattr(graph.value(port), "shape", ()),
        lambda: graph.value(port).array.setflags(write=True),
        lambda: split.attrs.update(axis=0),
        lambda: graph.consumers[graph.inputs[0]].clear(),
        lambda: graph.ordered.clear(),
    ):
        with pytest.raises((AttributeError, TypeError, ValueError)):
            attempt()


def test_graphs_compare_and_pickle_by_content(graph):
    detour, port = graph.add("Neg", graph.port("x"))
    assert detour != graph
    assert detour.erase(port.node) == graph == pickle.loads(pickle.dumps(graph)) == copy.deepcopy(graph)
    assert hash(detour.erase(port.node)) == hash(graph)
    assert Tensor.of([np.nan]) == Tensor.of([np.nan]) and Tensor.of([0.0]) != Tensor.of([-0.0])


def test_threads_share_a_graph(graph):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(rewrites.optimize, [graph] * 8))) == 1


def test_nothing_recurses_along_a_chain():
    x = value = fir.parameter("x", "float32", [2])
    for _ in range(3000):
        value = op.Identity(value)
    assert value.shape == (2,)
    graph = fir.load(fir.to_onnx(fir.build([x], op.Sin(value))))
    assert pickle.loads(pickle.dumps(graph)) == graph
    assert lines(rewrites.optimize(graph)) == ["y = Sin(x)", "return y"]


def test_a_much_used_value_and_a_wide_node():
    x = fir.parameter("x", "float32", [2])
    graph = fir.build([x], op.Concat(*(op.Identity(x) for _ in range(1500)), axis=0))
    edited = graph.set_value(graph.destinations(graph.port("x"))[7], [1, 2])
    fir.check(edited)
    assert (len(graph.destinations(graph.port("x"))), len(edited.destinations(graph.port("x")))) == (1500, 1499)
    fir.check(result := rewrites.PIPELINE["remove_identity"](graph))
    assert result.op_counts == {"Concat": 1}


def test_the_ir_imports_neither_onnx_nor_hypothesis():
    program = "import sys, fir.ir; assert not {'onnx', 'hypothesis'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
