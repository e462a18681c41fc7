import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import fir
from fir.ops import Placed, place
from fir.verify import runtime
from fir.verify.closeness import exact_difference, rounding_difference
from fir.verify.noise import noise
from fir.verify.runtime import RunError, Session, run
from tests.support import parse


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("name", "code", "dtype"),
    [("bfloat16", 16, ml_dtypes.bfloat16), ("float8e4m3fn", 17, ml_dtypes.float8_e4m3fn), ("int4", 22, ml_dtypes.int4)],
)
def test_types_that_numpy_lacks_go_in_and_out(name, code, dtype):
    graph = parse(f"g ({name}[3] x) => (float[3] y, {name}[3] z) {{ y = Cast<to=1>(x) z = Cast<to={code}>(y) }}", 21)
    x = np.array([1, -2, 3], dtype)
    assert exact_difference([floats(1, -2, 3), x], run(graph, {"x": x})) is None


def test_large_weights_go_through_a_file(monkeypatch):
    monkeypatch.setattr(runtime, "_LARGEST_IN_MEMORY", 0)
    graph = parse("g (float x) => (float[2] y) <float[2] w = {1, 2}> { y = Mul(x, w) }")
    assert run(graph, {"x": np.float32(2)})[0].tolist() == [2, 4]


def test_a_refused_feed_is_an_error_that_names_the_cause():
    graph = parse("g (int64 i) => (float y) <float[2] w = {1, 2}> { y = Gather(w, i) }")
    with pytest.raises(RunError, match="out of data bounds"):
        run(graph, {"i": np.array(5)})


def test_an_endless_loop_is_stopped():
    graph = parse("""g (bool go, float x) => (float y) {
        y = Loop("", go, x) <body = b (int64 i, bool c, float s) => (bool d, float t) { d = Identity(c) t = Neg(s) }>
    }""")
    with pytest.raises(RunError, match="ran for over"):
        Session(graph).run({"go": np.array(True), "x": np.float32(1)}, seconds=0.05)


def test_without_onnxruntime_the_error_names_the_extra():
    code = "import sys; sys.modules['onnxruntime'] = None; import fir.verify.runtime as r; r.onnxruntime()"
    assert "fir-ir[verify]" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("want", "got", "exact", "rounded"),
    [
        (floats(np.nan, np.inf), floats(-np.nan, np.inf), True, True),
        (floats(0.0), floats(-0.0), False, True),
        (floats(1, 1e-9), floats(1.0000001, 2e-9), False, True),
        (floats(1), floats(1.001), False, False),
        (floats(1, np.inf), floats(1, 3e38), False, False),
        (floats(1), floats(np.nan), False, False),
        (floats(1), np.ones(1), False, False),
        (floats(1), np.float32(1), False, False),
        (np.array([2**62]), np.array([2**62 + 1]), False, False),
        (np.array(["a"], object), np.array(["a"]), True, True),
        (np.array("a", object), np.array("b", object), False, False),
        ([floats(1), floats()], [floats(1), floats()], True, True),
        ([floats(1)], [floats(1), floats(1)], False, False),
        ([{"a": 0.5}], [{"a": 0.25}], False, False),
        (None, None, True, True),
        (None, floats(1), False, False),
    ],
)
def test_closeness(want, got, exact, rounded):
    assert (exact_difference(want, got) is None) == exact
    assert (rounding_difference(want, got) is None) == rounded


def test_a_difference_shows_the_worst_element():
    assert exact_difference(floats(1, 2, 3), floats(1, 2.5, 7)) == "2 of 3 elements differ; at [2], 3.0 became 7.0"


@pytest.mark.parametrize("opset", [21, 23])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 0), (20000,)])
def test_two_noises_vary_and_do_not_move_in_step(opset, shape):
    a, b = two_noises(opset, shape)
    assert a.shape[1:] == shape and (np.abs(a) <= 1.001).all()
    assert all((np.abs(each).max(axis=0) > 0.2).all() for each in (a, a + b, a - b))


@pytest.mark.parametrize("opset", [18, 23])
def test_noise_pushes_each_element_both_ways(opset):
    for runs in two_noises(opset, (200,)):
        assert (runs.min(axis=0) < 0).all() and (runs.max(axis=0) > 0).all()


def two_noises(opset, shape):
    x = fir.parameter("x", "float32", shape)
    draft = fir.build([x], -x, opset=opset).draft()
    like = Placed(draft, fir.ir.OutPort(draft.commit().inputs[0]))
    for seed, port in enumerate(place(draft, [noise(like, 1, seed) for seed in (1, 2)])):
        draft.add_output(f"noise{seed}", port)
    session = Session(draft.commit())
    return np.stack([session.run({"x": np.zeros(shape, np.float32)}) for _ in range(24)], axis=1)[1:]
