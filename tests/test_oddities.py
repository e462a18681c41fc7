"""Models that are odd but plain in meaning just work."""

import resource

import numpy as np
import onnx
import pytest
from onnx import TensorProto, external_data_helper, helper, numpy_helper

import fir
import rewrites
from fir.cli import main
from tests.support import assert_same_outputs, run

FEED = {"x": np.float32([[-1, 2], [3, -4]])}
TEXT = """<ir_version: 10, opset_import: ["" : 18]>
g (float[2,2] x) => (float[2,2] y) <float[2] w = {1, 2}> {
    a = Identity(x)
    b = Add(a, w)  # a comment (with a bracket
    y = LeakyRelu<alpha = 0.5>(b)
}
"""


def plain():
    return onnx.parser.parse_model(TEXT)


def optimized(source):
    return fir.to_onnx(rewrites.optimize(fir.load(source)))


def unsorted(model):
    model.graph.node.reverse()


def same_node_names(model):
    for node in model.graph.node:
        node.name = "node"


def stale_value_info(model):
    model.graph.value_info.extend(helper.make_tensor_value_info(name, TensorProto.INT8, [7]) for name in "abz")


def ir_version_3(model):
    model.ir_version, model.opset_import[0].version = 3, 8
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2]))


def non_ascii_names(model):
    model.graph.node[1].name = model.graph.node[1].output[0] = model.graph.node[2].input[0] = "重み é\n\x1b"


def latin1_doc_strings(model):
    model.doc_string = model.producer_name = model.graph.node[1].doc_string = "QQ"
    model.ParseFromString(model.SerializeToString().replace(b"QQ", b"\xe9\xe8"))


def untyped_attribute(model):
    model.graph.node[2].attribute[0].ClearField("type")


def untyped_output(model):
    model.graph.output[0].ClearField("type")


def shapeless_output(model):
    model.graph.output[0].type.tensor_type.ClearField("shape")


def repeated_initializer(model):
    model.graph.initializer.append(model.graph.initializer[0])


def repeated_output(model):
    model.graph.output.append(model.graph.output[0])


def nodes_without_outputs(model):
    model.graph.node.extend([helper.make_node("Neg", ["x"], []), helper.make_node("Abs", ["x"], [""])])


@pytest.mark.parametrize(
    "oddity",
    [
        unsorted, same_node_names, stale_value_info, ir_version_3, non_ascii_names, latin1_doc_strings,
        untyped_attribute, untyped_output, shapeless_output, repeated_initializer, repeated_output,
        nodes_without_outputs,
    ],
)  # fmt: skip
def test_an_odd_model_saved_over_itself(oddity, tmp_path):
    oddity(model := plain())
    (path := tmp_path / "модель é.onnx").write_bytes(model.SerializeToString())
    assert main(["optimize", str(path), "-o", str(path)]) == 0
    result = onnx.load(path)
    assert result == optimized(model)
    assert [node.op_type for node in result.graph.node] == ["Add", "LeakyRelu"]
    assert [each.name for each in result.graph.output] == [each.name for each in model.graph.output]
    np.testing.assert_array_equal(run(result, FEED)[0], [[0, 4], [4, -1]])


def test_text_with_crlf_and_a_byte_order_mark(tmp_path):
    (path := tmp_path / "in.onnxtxt").write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    assert optimized(path) == optimized(plain())


def test_the_links_of_a_hugging_face_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main/onnx"
    blobs.mkdir(), snapshot.mkdir(parents=True)
    model = fir.to_onnx(fir.load(plain()))
    onnx.save(model, snapshot / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    for index, path in enumerate(list(snapshot.iterdir())):
        path.rename(blobs / str(index))
        path.symlink_to(f"../../../blobs/{index}")
    assert optimized(snapshot / "model.onnx") == optimized(plain())


def test_more_data_files_than_may_be_open(tmp_path):
    total = x = fir.parameter("x", "float32", [1024])
    for number in range(300):
        total = fir.op.Max(-total, np.full(1024, number, np.float32))
    model = fir.to_onnx(graph := fir.build([x], total))
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        fir.save(loaded := fir.load(tmp_path / "in.onnx"), tmp_path / "out.onnx")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert onnx.load(tmp_path / "out.onnx").graph.initializer[-1].raw_data == np.full(1024, 299, np.float32).tobytes()
    assert fir.to_onnx(loaded) == fir.to_onnx(graph)
    (tmp_path / model.graph.initializer[-1].external_data[0].value).write_bytes(bytes(4100))
    with pytest.raises(fir.Error, match="overwritten"):
        fir.to_onnx(loaded)


def test_external_data_of_sparse_tensors_and_functions(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g () => (float[2] y) { a = local.Two() y = Add(a, s) }
        <domain: "local", opset_import: ["" : 18]>
        Two () => (r) { r = Constant<value = float[2] {0, 0}>() }""")
    parts = numpy_helper.from_array(np.float32([5]), "s"), numpy_helper.from_array(np.int64([1]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2]))
    (constant := model.functions[0].node[0].attribute[0].t).CopyFrom(numpy_helper.from_array(np.float32([1, 2])))
    for name, tensor in (("sparse", model.graph.sparse_initializer[0].values), ("function", constant)):
        (tmp_path / name).write_bytes(tensor.raw_data)
        external_data_helper.set_external_data(tensor, name)
        tensor.ClearField("raw_data")
    (tmp_path / "in.onnx").write_bytes(model.SerializeToString())
    np.testing.assert_array_equal(run(optimized(tmp_path / "in.onnx"), {})[0], [1, 7])


@pytest.mark.parametrize("dtype", [TensorProto.INT64, TensorProto.INT32, TensorProto.UINT64, TensorProto.INT8])
def test_weights_in_varints_do_not_grow(dtype, tmp_path):
    model = onnx.parser.parse_model(TEXT[: TEXT.index("g (")] + "g (int64[N] x) => (y) { y = Gather(w, x) }")
    model.graph.initializer.append(helper.make_tensor("w", dtype, [20000], np.arange(20000) % 100))
    onnx.save(model, tmp_path / "in.onnx")
    assert main(["optimize", str(tmp_path / "in.onnx"), "-o", str(tmp_path / "out.onnx")]) == 0
    assert (tmp_path / "out.onnx").stat().st_size < (tmp_path / "in.onnx").stat().st_size + 100
    assert_same_outputs(model, str(tmp_path / "out.onnx"), {"x": np.int64([5, 19999])})


def test_quantization_annotations_name_only_what_is_there():
    model = plain()
    for name in "ab":
        model.graph.initializer.append(numpy_helper.from_array(np.float32(0.25), f"{name} scale"))
        note = model.graph.quantization_annotation.add(tensor_name=name)
        note.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value=f"{name} scale")
    graph = optimized(model).graph
    assert list(graph.quantization_annotation) == [model.graph.quantization_annotation[1]]
    assert graph.initializer[1:] == model.graph.initializer[2:]


@pytest.mark.parametrize("opset", [1, 4, 6])
def test_opsets_before_broadcasting(opset):
    reshape = "Reshape<shape = [4]>(c)" if opset < 5 else "Reshape(c, s)"
    model = onnx.parser.parse_model(f"""
        <ir_version: 3, opset_import: ["" : {opset}]>
        g (float[2,2] x) => (float[4] y) <float[2] w = {{1, 2}}, int64[1] s = {{4}}> {{
            a = Identity(x) b = Add<broadcast = 1, axis = 0>(a, w) c = Mul<broadcast = 1>(b, w) y = {reshape}
        }}""")
    nodes = optimized(model).graph.node
    assert [(node.op_type, sorted(node.attribute, key=str)) for node in nodes] == [
        (node.op_type, sorted(node.attribute, key=str)) for node in model.graph.node[1:]
    ]


def test_a_model_with_only_the_ml_domain():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["ai.onnx.ml" : 3]>
        g (float[N,2] x) => (float[N,2] y, seq(map(int64, float)) z) {
            y = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(x)
            again = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(x)
            z = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 4]>(again)
        }""")
    result = optimized(model)
    onnx.checker.check_model(result)
    assert (len(result.graph.node), run(result, FEED)[1]) == (2, run(model, FEED)[1])


def test_a_model_with_only_the_ml_domain_that_needs_a_copy():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["ai.onnx.ml" : 3]>
        g (float[N,2] x) => (float[N,2] y, float[N,2] z) {
            y = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(x)
            z = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(x)
        }""")
    assert_same_outputs(model, optimized(model), FEED)


def test_recursive_functions_stay_calls():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[2] x) => (float[2] y) { a = local.Flip(x) y = local.Ping(a) }
        <domain: "local", opset_import: ["" : 18]> Flip (v) => (r) { r = Neg(v) }
        <domain: "local", opset_import: ["local" : 1]> Ping (v) => (r) { t = local.Pong(v) r = local.Pong(t) }
        <domain: "local", opset_import: ["local" : 1]> Pong (v) => (r) { r = local.Ping(v) }""")
    result = optimized(model)
    assert [node.op_type for node in result.graph.node] == ["Neg", "Ping"]
    assert [function.name for function in result.functions] == ["Ping", "Pong"]
