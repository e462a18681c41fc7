"""The GraphDef reader, and what is said about graphs that cannot be converted."""

import logging
import sys

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto import function_pb2, types_pb2

import fir
import rewrites
from fir.cli import main
from fir.formats.storage import Stored
from tests.support import lines, parse
from tests.tensorflow.graph_defs import assert_gives, const, graph_def, load, node, normal, placeholder, shape_proto

X = placeholder("x", [None, 4])
RELU = (X, node("y", "Relu", "x"))


def saved(folder, *nodes, name="frozen.pb"):
    (path := folder / name).write_bytes(graph_def(*nodes).SerializeToString())
    return path


def listed(dtype, shape, **fields):
    return node("c", "Const", value={"tensor": {"dtype": dtype, "tensor_shape": shape_proto(shape), **fields}})


def function(name, results, *nodes):
    signature = {
        "name": name,
        "input_arg": [{"name": "a", "type": types_pb2.DT_FLOAT}],
        "output_arg": [{"name": result, "type": types_pb2.DT_FLOAT} for result in results],
    }
    return function_pb2.FunctionDef(signature=signature, node_def=nodes, ret=results)


def test_nodes_are_read_as_they_are_in_any_order():
    graph = load(node("y", "Mul", "^x", "x", "k", T=np.float32, _class="x"), const("k", 2.0, "^x"), X)
    assert lines(graph) == [
        "k:0 = tf::Identity(2.0, x:0, T=1, control=1)",
        "y:0 = tf::Mul(x:0, k:0, x:0, T=1, control=1)",
        "return y:0",
    ]
    assert (graph.input_names, graph.output_names) == (("x:0",), ("y:0",))
    assert dict(rewrites.optimize(graph).header.opsets) == {"": 18}


def test_a_while_loop_is_a_cycle():
    graph = load(
        X,
        const("go", False),
        node("next", "NextIteration", "switch:1"),
        node("enter", "Enter", "x"),
        node("merge", "Merge", "enter", "next"),
        node("switch", "Switch", "merge", "go"),
        node("y", "Exit", "switch"),
    )
    fir.check(graph)
    assert graph.is_cyclic
    assert graph.node(graph.port("merge:0")).inputs == (graph.port("enter:0"), graph.port("next:0"))


def test_the_ends_are_the_outputs():
    strays = const("unused", 1), node("check", "Assert", "x"), placeholder("unused_control_flow_input_1", [])
    graph = load(*RELU, const("axis", 1), node("parts", "Split", "axis", "x", num_split=2), *strays)
    assert (graph.input_names, graph.output_names) == (("x:0",), ("y:0", "parts:0", "parts:1"))


@pytest.mark.parametrize(
    ("proto", "expected"),
    [
        (listed("DT_FLOAT", [2, 2], float_val=[1, 2]), np.float32([[1, 2], [2, 2]])),
        (listed("DT_FLOAT", [500], float_val=[3]), np.full(500, 3, np.float32)),
        (listed("DT_INT64", [3]), np.int64([0, 0, 0])),
        (listed("DT_INT8", [], int_val=[-3]), np.int8(-3)),
        (listed("DT_HALF", [1], half_val=[0x3E00]), np.float16([1.5])),
        (listed("DT_BOOL", [0, 2]), np.zeros((0, 2), bool)),
        (listed("DT_STRING", [2], string_val=[b"a"]), np.array(["a", "a"], object)),
    ],
)
def test_listed_elements(proto, expected):
    graph = load(proto)
    np.testing.assert_array_equal(graph.value(graph.results[0]).array, expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "fields"),
    [("DT_FLOAT", {}), ("DT_FLOAT", {"float_val": [1, 2]}), ("DT_STRING", {"string_val": [b"a"]})],
)
def test_a_giant_fill_stays_small(dtype, fields):
    graph = rewrites.optimize(load(listed(dtype, [1 << 16, 1 << 15], **fields)))
    assert graph.shape(graph.results[0]) == (1 << 16, 1 << 15)
    assert graph.weight_bytes < 100


@pytest.mark.parametrize("numbers", [[], [3], [1, 2]])
def test_a_fill_keeps_its_numbers(numbers):
    graph = rewrites.optimize(
        load(X, listed("DT_FLOAT", [4, 100_000], float_val=numbers), node("y", "MatMul", "x", "c"))
    )
    fill = np.float32(numbers + (numbers or [0])[-1:] * (400_000 - len(numbers))).reshape(4, -1)
    assert_gives(graph, {"x:0": np.eye(4, dtype=np.float32)}, fill)


def test_a_fill_can_be_a_default():
    state = node("state", "PlaceholderWithDefault", "c", dtype=np.float32, shape={"shape": shape_proto([50_000])})
    assert load(listed("DT_FLOAT", [50_000]), state, node("y", "Relu", "state")).input_names == ("state:0",)


def test_large_weights_stay_in_the_file():
    graph = load(X, const("w", normal(4, 500)), node("y", "MatMul", "x", "w"))
    assert isinstance(graph.value(graph.port("w:0")), Stored)
    assert_gives(rewrites.optimize(graph), {"x:0": normal(2, 4)}, normal(2, 4) @ normal(4, 500))


def test_a_default_stays_overridable():
    gain = node("gain", "PlaceholderWithDefault", "two", dtype=np.float32, shape={"shape": shape_proto([])})
    graph, x = rewrites.optimize(load(X, const("two", 2.0), gain, node("y", "Mul", "x", "gain"))), normal(2, 4)
    assert_gives(graph, {"x:0": x}, x * 2)
    assert_gives(graph, {"x:0": x, "gain:0": np.array(3, np.float32)}, x * 3)


def test_calls_are_inlined():
    top = const("k", 2), node("top", "TopKV2", "a", "k:output:0"), node("f", "Cast", "top:indices:0", DstT=np.float32)
    inner = function("inner", {"where": "f:y:0", "what": "top:values:0"}, *top)
    outer = function("outer", {"r": "d:z:0"}, node("c", "inner", "a"), node("d", "Sub", "c:what:0", "c:where:0"))
    call = node("y", "PartitionedCall", "x", f={"func": {"name": "outer"}}, Tout={"list": {"type": ["DT_FLOAT"]}})
    graph = rewrites.optimize(load(X, call, functions=[inner, outer]))
    assert_gives(graph, {"x:0": np.float32([[5, 9, 1, 7]])}, np.float32([[9 - 1, 7 - 3]]))


def test_assertions_go_with_all_that_only_they_need():
    check = node("words", "AsString", "x"), node("check", "Assert", "x", "words"), node("all", "NoOp", "^check")
    graph = load(X, *check, node("sane", "CheckNumerics", "x"), node("y", "Relu", "sane", "^all"))
    assert lines(rewrites.optimize(graph)) == ["y:0 = Relu(x:0)", "return y:0"]


def test_the_format_is_told_by_content(tmp_path):
    (tmp_path / "frozen.pbtxt").write_text(text_format.MessageToString(graph_def(*RELU)))
    assert fir.load(tmp_path / "frozen.pbtxt") == fir.load(saved(tmp_path, *RELU, name="frozen"))
    fir.save(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }"), tmp_path / "onnx.pb")
    assert dict(fir.load(tmp_path / "onnx.pb").op_counts) == {"Relu": 1}


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ((node("y", "Relu", "z"),), "'y' reads 'z', which is not in the graph"),
        ((X, node("y", "Relu", "x:1")), "output 1 of 'x'"),
        ((X, X), "two nodes are named 'x'"),
        ((node("a", "Relu", "b"), node("b", "Relu", "a")), "a cycle that is not a while loop"),
        ((listed("DT_FLOAT", [3], tensor_content=bytes(8)),), "node 'c': its data does not fit"),
        ((listed("DT_FLOAT", [3], tensor_content=bytes(8000)),), "node 'c': its 8000 bytes do not fit"),
        ((listed("DT_FLOAT", [1 << 40]),), "impossible shape"),
        ((X, node("y", "Unpack", "x", num=1 << 40)), "outputs"),
        ((X, node("y", "PartitionedCall", "x", f={"func": {"name": "lost"}})), "'lost' is not in the graph's library"),
    ],
)
def test_malformed_graphs(nodes, message):
    with pytest.raises(fir.ModelError, match=message):
        load(*nodes)


def test_a_recursive_function():
    with pytest.raises(fir.ModelError, match="'again' is recursive"):
        load(X, node("y", "again", "x"), functions=[function("again", {"r": "c:r:0"}, node("c", "again", "a"))])


def test_broken_files(tmp_path):
    path = saved(tmp_path, *RELU)
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(fir.ModelError, match="cut short"):
        fir.load(path)
    (tmp_path / "text.pbtxt").write_text("node { nonsense: 1 }")
    with pytest.raises(fir.ModelError, match="not a valid GraphDef"):
        fir.load(tmp_path / "text.pbtxt")


def test_what_is_not_frozen_is_told_how_to_freeze(tmp_path):
    for path in (saved(tmp_path, *RELU, name="saved_model.pb"), tmp_path):
        with pytest.raises(fir.ModelError, match=r"(?s)SavedModel.*convert_variables_to_constants_v2"):
            fir.load(path)
    graph = load(X, node("w", "VarHandleOp"), node("read", "ReadVariableOp", "w"), node("y", "Mul", "x", "read"))
    with pytest.raises(fir.ModelError, match=r"(?s)variables \('w'\).*convert_variables_to_constants_v2"):
        rewrites.optimize(graph)


def test_a_graph_is_not_written_before_it_is_lowered():
    with pytest.raises(fir.UnsupportedError, match="such as tf::Relu"):
        fir.to_onnx(load(*RELU))


def test_an_onnx_model_may_have_a_domain_named_tf():
    text = '<ir_version: 10, opset_import: ["": 18, "tf": 1]> g (float[2] x) => (float[2] y) { y = tf.Relu(x) }'
    graph = rewrites.optimize(fir.load(onnx.parser.parse_model(text)))
    assert [each.domain for each in fir.to_onnx(graph).graph.node] == ["tf"]


def test_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "fir.formats.tensorflow.reader", raising=False)
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.graph_pb2", None)
    with pytest.raises(fir.UnsupportedError, match=r"fir-ir\[tensorflow\]"):
        fir.load(saved(tmp_path, *RELU))


ODD = (
    X,
    placeholder("order", [2], np.int32),
    node("a", "Zeta", "x"),
    node("fine", "Relu", "a"),
    node("b", "Zeta", "fine"),
    node("c", "Lgamma", "b"),
    node("t", "Transpose", "x", "order"),
    node("y", "Tanh", "x"),
)


def test_all_unsupported_operators_are_listed_at_once():
    with pytest.raises(fir.UnsupportedError) as caught:
        rewrites.optimize(load(*ODD))
    assert str(caught.value).splitlines()[1:] == [
        "  Lgamma ('c')",
        "  Transpose ('t'): its permutation must be constant",
        "  Zeta ('a', 'b')",
    ]


def test_what_lies_outside_a_cut_does_not_matter(tmp_path):
    source, target = str(saved(tmp_path, *ODD)), str(tmp_path / "out.onnx")
    assert main(["optimize", source, "-o", target, "--outputs", "y"]) == 0
    assert lines(fir.load(target)) == ["y:0 = Tanh(x:0)", "return y:0"]


def test_the_command_says_which_ends_it_took(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "fir"):
        assert main(["optimize", str(saved(tmp_path, *RELU)), "-o", str(tmp_path / "out.onnx")]) == 0
    assert "the graph's ends, 'y:0'" in caplog.text


def test_an_unknown_rank_that_is_needed_can_be_stated(tmp_path, capsys):
    source = saved(tmp_path, placeholder("x", None), node("y", "BatchMatMulV2", "x", "x", adj_y=True))
    command = ["optimize", str(source), "-o", str(tmp_path / "out.onnx")]
    assert main(command) == 2
    assert "The rank of 'x:0' is unknown; state it with --input-shape" in capsys.readouterr().err
    assert main([*command, "--input-shape", "x:N,2,3"]) == 0
    x = normal(4, 2, 3)
    assert_gives(fir.load(tmp_path / "out.onnx"), {"x:0": x}, x @ x.transpose(0, 2, 1))
