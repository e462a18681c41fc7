"""Everything in a model survives `load` then `save`."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import fir
import rewrites
from fir import DType, Tensor, op
from tests.support import assert_same_outputs, parse, run


def saved(graph, path, **options):
    fir.save(graph, path, **options)
    return onnx.load(path)


def holding(tensor):
    output = helper.make_tensor_value_info("y", tensor.data_type, tensor.dims)
    return helper.make_model(
        helper.make_graph([helper.make_node("Identity", ["w"], ["y"])], "g", [], [output], [tensor])
    )


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("size", [7, 20001])
@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype], ids=str)
def test_tensors_of_every_dtype(dtype, size, external, tmp_path):
    numbers = np.random.default_rng(0).integers(1, 3, size) % (2 if dtype.bits == 2 else 3)
    if dtype is DType.STRING:
        array = numbers.astype(str).astype(object) + "é"
    else:
        array = numbers.astype(np.float32).astype(dtype.numpy)
    onnx.save(holding(original := numpy_helper.from_array(array, "w")), tmp_path / "in.onnx")
    graph = fir.load(tmp_path / "in.onnx")
    assert graph.value(graph.port("w")) == Tensor.of(array)
    np.testing.assert_array_equal(graph.value(graph.port("w")).array, array, strict=True)
    (result,) = saved(graph, tmp_path / "out.onnx", external_data=external).graph.initializer
    assert (result.data_type, result.dims, result.raw_data, result.string_data) == (
        original.data_type, original.dims, original.raw_data, original.string_data,
    )  # fmt: skip


@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.FLOAT64, DType.FLOAT16, DType.INT64, DType.INT8], ids=str)
def test_weights_in_typed_fields(dtype, tmp_path):
    array = (np.arange(5000) % 100).astype(dtype.numpy)
    onnx.save(holding(helper.make_tensor("w", dtype, array.shape, array)), tmp_path / "in.onnx")
    result = saved(fir.load(tmp_path / "in.onnx"), tmp_path / "out.onnx")
    np.testing.assert_array_equal(numpy_helper.to_array(result.graph.initializer[0]), array, strict=True)


def test_sparse_initializers_and_constants():
    parts = numpy_helper.from_array(np.float32([5, 7]), "s"), numpy_helper.from_array(np.int64([1, 3]))
    sparse = helper.make_sparse_tensor(*parts, [4])
    nodes = [helper.make_node("Constant", [], ["c"], sparse_value=sparse), helper.make_node("Add", ["s", "c"], ["y"])]
    graph = helper.make_graph(
        nodes, "g", [], [helper.make_tensor_value_info("y", TensorProto.FLOAT, [4])], sparse_initializer=[sparse]
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    result = fir.to_onnx(rewrites.optimize(fir.load(model)))
    assert result.graph.sparse_initializer == model.graph.sparse_initializer
    np.testing.assert_array_equal(run(result, {})[0], [0, 10, 0, 14])


def test_metadata_custom_domains_and_functions():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18, "local" : 1, "other" : 3], producer_name: "me", doc_string: "d",
         model_version: 2, metadata_props: ["k" : "v"]>
        g (float[N] x, seq(float[2]) items, optional(float[2]) maybe) => (float[N] y)
        <float[2] w = {1, 2}, float[N] t> {
            t = other.Thing<gain = 0.5, mode = "a", sizes = [1, 2]>(x, "", w)
            y = local.Twice(t)
        }
        <domain: "local", opset_import: ["" : 18]>
        Twice (v) => (r) { r = Add(v, v) }""")
    graph = model.graph
    graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32([1, 2]), "w"))
    for part in (graph, graph.node[0], graph.input[0], graph.output[0], graph.initializer[0]):
        part.doc_string = "about"
        part.metadata_props.add(key="a", value="b")
    assert fir.to_onnx(fir.load(model)) == model
    inlined = fir.to_onnx(rewrites.optimize(fir.load(model)))
    assert ([node.op_type for node in inlined.graph.node], len(inlined.functions)) == (["Thing", "Add"], 0)


@pytest.mark.parametrize("opset", [7, 10, 11, 12, 13, 18])
def test_one_spelling_inside_is_written_as_each_opset_spells_it(opset):
    x = fir.parameter("x", "float32", ["N", 1, 4])
    sliced = op.Slice(op.Squeeze(x, [-2]), [1], [3], [-1], [1])
    y = op.ReduceSum(op.Pad(op.Clip(sliced, 0, 2), [0, 1, 0, 0], 1.5), [1], keepdims=0)
    model = fir.to_onnx(fir.build([x], y, opset=opset))
    onnx.checker.check_model(model, full_check=True)
    np.testing.assert_array_equal(run(model, {"x": np.float32([[[9, -1, 5, 9]]])})[0], [3.5])
    again = fir.load(model)
    assert again.value(again.node(again.port("y")).inputs[1]) == Tensor.of([1])


@pytest.mark.parametrize("opset", [9, 11])
def test_softmax_keeps_its_old_meaning_written_or_folded(opset):
    graph = parse(
        "g (float[2,2,2] x) => (float[2,2,2] y) <float[1,2,2] w = {0,1,2,3}>"
        "{ a = Softmax(w) b = Softmax(x) y = Add(a, b) }",
        opset,
    )
    result = rewrites.optimize(graph)
    assert sum(result.op_counts.values()) == 2
    assert_same_outputs(graph, result, {"x": np.arange(8, dtype=np.float32).reshape(2, 2, 2)}, rtol=1e-6)


def test_saving_over_the_source_keeps_loaded_graphs_whole(tmp_path):
    path, x = tmp_path / "model.onnx", fir.parameter("x", "float32", [5000])
    for external in (False, True):
        fir.save(fir.build([x], x + np.full(5000, 1, np.float32)), path, external_data=external)
        first = fir.load(path)
        fir.save(fir.build([x], x + np.full(5000, 2, np.float32)), path, external_data=external)
        assert run(first, {"x": np.zeros(5000, np.float32)})[0][-1] == 1
        assert run(str(path), {"x": np.zeros(5000, np.float32)})[0][-1] == 2
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]


@pytest.mark.parametrize("shape", [(700, 900), (3, 300_000), (300_000, 3), (40, 50, 200)])
def test_a_large_folded_weight_is_computed_on_saving(shape, tmp_path):
    weights = np.random.default_rng(0).random(shape, np.float32)
    graph = rewrites.optimize(fir.build([], op.Transpose(weights)))
    assert not graph.op_counts
    fir.save(graph, tmp_path / "out.onnx")
    np.testing.assert_array_equal(run(str(tmp_path / "out.onnx"), {})[0], weights.T)


def test_an_integer_einsum_that_overflows_is_left_to_the_runtime():
    graph = fir.build([], op.Einsum(np.int32([[2, 2147483646]]), equation="ij->i"))
    assert_same_outputs(graph, rewrites.optimize(graph), {})
