import logging

import numpy as np
import onnx
import pytest

import fir
from fir import op
from fir.cli import main
from tests.support import run

IMAGE, GAIN, HIDDEN = "in put/a=b:0", "ga=in:1", "/stem/relu out:0"
WEIGHTS = np.random.default_rng(0).normal(size=(2, 3, 3, 3)).astype("f")


@pytest.fixture
def optimized(folder):
    """Runs the command on a small net whose names are awkward."""
    image, gain = fir.parameter(IMAGE, "float32", ["n=1", 3, "H", "W"]), fir.parameter(GAIN, "float32", ["n=1", 2])
    hidden = op.Relu(op.Conv(image, WEIGHTS, pads=(1,) * 4), name=HIDDEN)
    fir.save(fir.build([image, gain], op.Flatten(op.GlobalAveragePool(hidden)) * gain), "in.onnx")

    def command(*options, status=0):
        assert main(["optimize", "in.onnx", "-o", "out.onnx", *options]) == status
        if not status:
            onnx.checker.check_model("out.onnx", full_check=True)
            return fir.load("out.onnx")

    return command


def interface(graph):
    return {name: str(graph.fact(graph.port(name))) for name in graph.input_names}


def test_every_option_at_once_in_any_order(optimized):
    options = [
        ["--scale", f"{IMAGE}:50,60,70"], ["--fp16"], ["--mean", f"{IMAGE}:[120, 110, 100]"], ["--freeze", f"{GAIN}=2"],
        ["--reverse-channels", IMAGE], ["--layout", f"{IMAGE}:NHWC"], ["--input-type", f"{IMAGE}:uint8"],
        ["--input-shape", f"{IMAGE}:?,3,5,1..9"], ["--dim", "n=1=1"], ["--outputs", "y", HIDDEN],
    ]  # fmt: skip
    graph = optimized(*(word for option in options for word in option))
    assert graph == optimized(*(word for option in options[::-1] for word in option))
    assert (interface(graph), graph.output_names) == ({IMAGE: "uint8[1, 5, W, 3]"}, ("y", HIDDEN))
    bgr = np.random.default_rng(1).integers(0, 256, (1, 5, 7, 3), np.uint8)
    prepared = ((bgr[..., ::-1] - np.float32([120, 110, 100])) / np.float32([50, 60, 70])).transpose(0, 3, 1, 2)
    (want,) = run("in.onnx", {IMAGE: prepared, GAIN: np.float32([[2, 2]])})
    np.testing.assert_allclose(run(graph, {IMAGE: bgr})[0], want, rtol=4e-3)


def test_a_new_input_follows_the_shape_of_an_old_one_or_takes_its_own(optimized):
    graph = optimized("--inputs", HIDDEN, "--input-shape", f"{IMAGE}:4,3,5,6")
    assert interface(graph) == {HIDDEN: "float32[4, 2, 5, 6]", GAIN: "float32[4, 2]"}
    graph = optimized("--inputs", HIDDEN.removesuffix(":0"), "--input-shape", "B,2,7,7", "--dim", "B=3")
    assert interface(graph) == {HIDDEN: "float32[3, 2, 7, 7]", GAIN: "float32[3, 2]"}


def test_an_input_that_the_cut_leaves_unused_goes(optimized):
    graph = optimized("--outputs", HIDDEN, "--input-shape", f"{GAIN}:2,2", "--scale", "255")
    assert interface(graph) == {IMAGE: "float32[2, 3, H, W]"}


def test_a_value_without_a_name_may_start_with_a_minus(optimized):
    graph = optimized("--inputs", HIDDEN, "--input-shape", "-1,2,7,7", "--mean", f"{HIDDEN}:-.5,1")
    assert graph.shape(graph.port(HIDDEN))[1:] == (2, 7, 7)


@pytest.mark.parametrize("value", ["2,-3e0", "[2, -3]", "[[2,-3]]", "a=b.npy"])
def test_values_to_freeze(optimized, value):
    np.save("a=b.npy", np.int8([2, -3]))
    feed = {IMAGE: np.ones((1, 3, 4, 4), "f")}
    (want,) = run("in.onnx", {**feed, GAIN: np.float32([[2, -3]])})
    np.testing.assert_allclose(run(optimized("--freeze", f"{GAIN}={value}"), feed)[0], want, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--freeze", f"{GAIN}=objects.npy"], "cannot read the value"),
        (["--freeze", f"{GAIN}=missing.npy"], "cannot read the value"),
        (["--freeze", f"{GAIN}=two"], "is not a number"),
        (["--freeze", f"{GAIN}="], "is not a number"),
        (["--freeze", "gain:1=2"], f"the nearest are '{GAIN}'"),
        (["--freeze", f"{GAIN}=1", f"{GAIN}=2"], "given twice"),
        (["--outputs", "relu"], f"the nearest are '{HIDDEN}'"),
        (["--input-shape", "1,3,5,5"], "takes NAME:VALUE"),
        (["--input-shape", f"{IMAGE}:1,4,5,5"], "Conv"),
        (["--mean", f"{IMAGE}:1;2"], "takes numbers"),
        (["--input-type", f"{IMAGE}:byte"], "not an element type"),
    ],
)
def test_bad_options(optimized, capsys, options, message):
    np.save("objects.npy", np.array([{}, {}]))
    optimized(*options, status=2)
    assert message in capsys.readouterr().err


def test_defaults_that_block_folding_are_pointed_out(optimized, caplog):
    x, k = fir.parameter("x", "float32", [1]), fir.parameter("k", "float32", [1], default=[4])
    fir.save(fir.build([x, k], x * op.Sqrt(k)), "in.onnx")
    with caplog.at_level(logging.INFO):
        assert optimized("--freeze-defaults").input_names == ("x",)
        assert "--freeze-defaults" not in caplog.text
        assert optimized().input_names == ("x", "k")
    assert "--freeze-defaults" in caplog.text


def test_verify_measures_float16_and_refuses_an_overflow(optimized, caplog):
    with caplog.at_level(logging.INFO):
        optimized("--fp16", "--verify")
    assert "float16 stays finite" in caplog.text
    x, weights = fir.parameter("x", "float32", [1, 2]), np.float32([[900, 1], [1, 900]])
    fir.save(fir.build([x], op.Abs(op.Abs(op.Abs(x @ weights) @ weights) @ weights)), "in.onnx")
    optimized("--fp16", "--verify", status=1)
    assert "which float16 cannot hold" in caplog.text
