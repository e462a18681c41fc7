"""Bad input ends in an error that names the cause, and leaves existing files as they were."""

import io
import os
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import fir
import rewrites
from fir.cli import main

HEADER = '<ir_version: 10, opset_import: ["" : 18]>\n'


def model_of(nodes="y = Add(x, w)"):
    model = onnx.parser.parse_model(f"{HEADER} g (float[2000] x) => (float[2000] y) {{ {nodes} }}")
    model.graph.initializer.append(numpy_helper.from_array(np.arange(2000, dtype=np.float32), "w"))
    return model


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "content")
    return buffer.getvalue()


@pytest.fixture
def refused(tmp_path, capsys):
    def check(source, cause):
        (output := tmp_path / "out.onnx").write_bytes(b"earlier")
        before = sorted(tmp_path.iterdir())
        assert main(["optimize", str(source), "-o", str(output)]) == 2
        assert cause in capsys.readouterr().err.replace(str(tmp_path), "")
        assert (output.read_bytes(), sorted(tmp_path.iterdir())) == (b"earlier", before)

    return check


NOT_MODELS = {
    "empty": b"",
    "cut short": model_of().SerializeToString()[:5000],
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "HTML page": b"\n\n<!DOCTYPE html>\n<html><body>Sign in</body></html>",
    "PyTorch checkpoint": zipped("model/data.pkl"),
    "a PyTorch checkpoint;": pickle.dumps(0x1950A86A20F9469CFC6C, 2),
    "zip archive": zipped("model.onnx"),
    "safetensors": (20).to_bytes(8, "little") + b'{"w":{"shape":[1]}} ',
    "TensorFlow Lite": b"\x1c\0\0\0TFL3\0\0",
    "starts with zeros": bytes(10000),
}


@pytest.mark.parametrize("suffix", [".onnx", ".pb", ".onnxtxt", ".pbtxt"])
@pytest.mark.parametrize("cause", NOT_MODELS)
def test_a_file_that_is_no_model_is_called_what_it_is(cause, suffix, tmp_path, refused):
    if suffix in (".pb", ".pbtxt"):
        pytest.importorskip("tensorboard")
    (path := tmp_path / f"in{suffix}").write_bytes(NOT_MODELS[cause])
    refused(path, "cannot load" if cause == "cut short" and "txt" in suffix else cause)


def test_what_is_no_file(tmp_path, refused):
    os.mkfifo(tmp_path / "pipe.onnx")
    (tmp_path / "loop.onnx").symlink_to("loop.onnx")
    refused(tmp_path, "a folder")
    refused(tmp_path / "pipe.onnx", "not a regular file")
    refused(tmp_path / "absent.onnx", "No such file")
    refused(tmp_path / "loop.onnx", "symbolic links")
    refused(tmp_path / ("long" * 100), "too long")
    with pytest.raises(fir.Error, match="not from bytes"):
        fir.load(model_of().SerializeToString())


def test_a_model_in_place_of_its_graph(tmp_path):
    for call in (rewrites.optimize, fir.to_onnx, lambda model: fir.save(model, tmp_path / "out.onnx")):
        with pytest.raises(fir.UsageError, match=r"as fir\.load gives, and not ModelProto"):
            call(model_of())


def with_weight(**fields):
    model = model_of("y = Identity(w)")
    model.graph.initializer[0].CopyFrom(TensorProto(name="w", **{"data_type": TensorProto.FLOAT, **fields}))
    return model


def changed(change, nodes="y = Add(x, w)"):
    change(model := model_of(nodes))
    return model


def misencoded(nodes):
    return onnx.ModelProto.FromString(model_of(nodes).SerializeToString().replace(b"QQ", b"\xff\xfe"))


BROKEN = [
    ("'z' is used but never defined", model_of("y = Add(x, z)")),
    ("'y' is used but never defined", model_of("z = Neg(x)")),
    ("'y' has two producers", model_of("y = Neg(x) y = Abs(x)")),
    ("'x' has two producers", model_of("x = Neg(w) y = Abs(x)")),
    ("cycle", model_of("a = Add(x, y) y = Neg(a)")),
    ("initializers that differ", changed(lambda m: m.graph.initializer.append(helper.make_tensor("w", 1, [], [1])))),
    ("does not fit its shape", with_weight(dims=[2000], raw_data=bytes(7000))),
    ("does not fit its shape", with_weight(dims=[2], raw_data=bytes(7))),
    ("does not fit its shape", with_weight(dims=[3], float_data=[1, 2])),
    ("does not fit its shape", with_weight(dims=[2**40], raw_data=bytes(4))),
    ("does not fit its shape", with_weight(dims=[2**40], data_type=TensorProto.INT4)),
    ("impossible type", with_weight(dims=[0, 2**62, 2**62], raw_data=b"")),
    ("impossible type", with_weight(dims=[-1], raw_data=bytes(4))),
    ("at most 64", with_weight(dims=[1] * 65, raw_data=bytes(4))),
    ("element type 99", with_weight(data_type=99)),
    ("not valid UTF-8", misencoded("QQ = Neg(x) y = Neg(QQ)")),
    ("not valid UTF-8", misencoded("[QQ] y = Neg(x)")),
    ("not valid UTF-8", misencoded("y = QQ(x)")),
    ("not valid UTF-8", misencoded("y = QQ.Op(x)")),
    ("not valid UTF-8", misencoded("y = Op<QQ = 1>(x)")),
    ("has no type", changed(lambda m: m.graph.node[0].attribute.add(name="alpha"), "y = Elu(x)")),
    ("impossible operator", changed(lambda m: m.graph.node[0].ClearField("op_type"))),
    ("wrong type", model_of('y = Constant<value_int = "one">()')),
    ("training_info", changed(lambda m: m.training_info.add())),
    ("names no opset", changed(lambda m: m.ClearField("opset_import"))),
    ("opset 999 is newer", changed(lambda m: setattr(m.opset_import[0], "version", 999))),
]


@pytest.mark.parametrize(("cause", "model"), BROKEN, ids=[cause for cause, _ in BROKEN])
def test_a_broken_model(cause, model, tmp_path, refused):
    (path := tmp_path / "in.onnx").write_bytes(model.SerializeToString())
    refused(path, cause)
    with pytest.raises(fir.Error, match=cause):
        fir.load(model)


@pytest.mark.parametrize(
    ("cause", "entries"),
    [
        ("absent.bin, which holds tensor 'w', is missing", {"location": "absent.bin"}),
        ("too short", {"location": "data.bin", "offset": "8"}),
        ("does not fit its shape", {"location": "data.bin", "length": "8"}),
        ("not a number", {"location": "data.bin", "offset": "-8"}),
        ("outside the model's folder", {"location": "../other.bin"}),
        ("outside the model's folder", {"location": "link.bin"}),
        ("outside the model's folder", {"location": "{}/other.bin"}),
        ("a folder", {"location": "."}),
        ("no valid name", {}),
    ],
)
def test_bad_external_data(cause, entries, tmp_path, refused):
    (folder := tmp_path / "model").mkdir()
    for data in (folder / "data.bin", tmp_path / "other.bin"):
        data.write_bytes(bytes(8000))
    (folder / "link.bin").symlink_to(tmp_path / "other.bin")
    stated = [{"key": key, "value": value.format(tmp_path)} for key, value in entries.items()]
    model = with_weight(dims=[2000], data_location=TensorProto.EXTERNAL, external_data=stated)
    (folder / "in.onnx").write_bytes(model.SerializeToString())
    refused(folder / "in.onnx", cause)
    with pytest.raises(fir.Error, match="external"):
        fir.load(model)


@pytest.mark.parametrize(
    ("cause", "text"),
    [
        ("line: 2", "g (float[2] x) => (float[2] y) { y = Neg(x }"),
        ("text form", f"g (float[{'9' * 30}] x) => (float[2] y) {{ y = Neg(x) }}"),
        ("text form", "g () => (float y) <float y = {1e999}> {}"),
        ("nested more than 30", f"g ({'seq(' * 100_000}float{')' * 100_000} x) => () {{}}"),
        ("nested more than 30", "g () => () {" + "y = If(c) <then_branch = g () => () {" * 100_000),
        ("nested more than 30", "g () => () {" + "y = If(c) <then_branch = g () => () {" * 40 + "}>" * 40 + "}"),
    ],
    ids=range(6),
)
def test_bad_text(cause, text, tmp_path, refused):
    (path := tmp_path / "in.onnxtxt").write_text(HEADER + text)
    refused(path, cause)


@pytest.mark.parametrize("size", [10, 20000])
def test_a_source_that_is_overwritten_in_place(size, tmp_path):
    onnx.save(model_of(), path := tmp_path / "in.onnx")
    os.utime(path, (0, 0))
    graph = fir.load(path)
    path.write_bytes(bytes(size))
    with pytest.raises(fir.Error, match="overwritten after it was loaded"):
        fir.save(graph, tmp_path / "out.onnx")
    assert list(tmp_path.iterdir()) == [path]
