"""Whatever happens during a save, the old output or the new one is whole."""

import errno
import itertools
import os
import resource
import signal
import stat
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import fir
from fir.cli import main
from fir.formats import saving
from tests.support import parse, run


def holding(number):
    """Each of these lays out its data differently, so that a model with the wrong data file shows."""
    x = fir.parameter("x", "float32", [1])
    return fir.build([x], x + np.full(2000 * number, number, np.float32))


def number_in(path):
    """The number of the model, which the onnx package, ONNX Runtime and fir must all find whole."""
    (weight,) = map(numpy_helper.to_array, onnx.load(path).graph.initializer)
    np.testing.assert_array_equal(weight, len(weight) // 2000)
    for model in (str(path), fir.load(path)):
        np.testing.assert_array_equal(run(model, {"x": np.zeros(1, np.float32)})[0], weight)
    return weight[0]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def around_each_step(monkeypatch, action, steps=((os, "replace"), (saving, "write_pieces"))):
    """Calls `action` before and after each call that changes the folder."""

    def watched(real):
        def call(*arguments, **named):
            action()
            real(*arguments, **named)
            action()

        return call

    for owner, name in steps:
        monkeypatch.setattr(owner, name, watched(getattr(owner, name)))


@pytest.mark.parametrize(("was", "now"), list(itertools.product([False, True], repeat=2)))
def test_a_kill_at_any_step_would_leave_a_whole_model(was, now, tmp_path, monkeypatch):
    fir.save(holding(1), path := tmp_path / "out.onnx", external_data=was)
    seen = []
    around_each_step(monkeypatch, lambda: seen.append(number_in(path)))
    fir.save(holding(2), path, external_data=now)
    assert (seen[0], seen[-1], sorted(seen), number_in(path)) == (1, 2, seen, 2)


def test_a_kill_between_the_renames_leaves_large_data_whole(tmp_path, monkeypatch):
    """The onnx package refuses a data file with two names, however much a copy costs."""
    path, x, seen = tmp_path / "out.onnx", fir.parameter("x", "uint8", [1]), []
    fir.save(holding(1), path, external_data=True)
    around_each_step(monkeypatch, lambda: seen.append(onnx.checker.check_model(path)), [(os, "replace")])
    fir.save(fir.build([x], x + np.ones(65 << 20, np.uint8)), path, external_data=True)
    assert len(seen) == 6


@pytest.mark.parametrize("external", [False, True])
def test_ctrl_c_at_any_step_leaves_a_whole_model_and_nothing_else(external, tmp_path, monkeypatch):
    path, outcomes = tmp_path / "out.onnx", set()
    for step in range(12 if external else 4):
        fir.save(holding(1), path, external_data=external)
        names, steps = contents(tmp_path).keys(), itertools.count(-step)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            around_each_step(patch, lambda steps=steps: next(steps) or signal.default_int_handler(0, None))
            fir.save(holding(2), path, external_data=external)
        outcomes.add(number_in(path))
        assert contents(tmp_path).keys() == names
    assert outcomes == {1, 2}


def test_sigterm_still_ends_the_process_but_leaves_nothing(tmp_path):
    fir.save(holding(1), path := tmp_path / "out.onnx")
    before = contents(tmp_path)
    script = (
        "import fir, os, signal, sys; from fir.formats import saving;"
        "saving.write_pieces = lambda *_: signal.raise_signal(signal.SIGTERM);"
        "fir.save(fir.load(sys.argv[1]), sys.argv[1], external_data=True)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGTERM
    assert contents(tmp_path) == before


def test_file_systems_without_modes_or_reserving(tmp_path, monkeypatch):
    for name in ("posix_fallocate", "fchmod"):
        monkeypatch.setattr(os, name, failing(errno.EOPNOTSUPP), raising=False)
    for number in (1, 2):
        fir.save(holding(number), tmp_path / "out.onnx", external_data=True)
    assert (number_in(tmp_path / "out.onnx"), sorted(contents(tmp_path))) == (2, ["out.onnx", "out.onnx.data"])


@pytest.mark.parametrize(("name", "external"), [("out.onnx", False), ("out.onnx", True), ("out.onnxtxt", False)])
def test_no_room(name, external, tmp_path):
    fir.save(holding(1), tmp_path / name, external_data=external)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(fir.Error, match="File too large"):
            fir.save(holding(200), tmp_path / name, external_data=external)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (".", "it is a folder"),
        ("absent/out.onnx", "there is no folder"),
        ("pipe", "not a file"),
        ("link", "not a file"),
        ("out.json", "another format"),
        ("locked/out.onnx", "is not writable"),
        ("locked.onnx", "read-only"),
    ],
)
def test_a_hopeless_output_is_refused_before_loading(name, cause, tmp_path, capsys, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    (tmp_path / "locked").mkdir()
    (tmp_path / "locked.onnx").touch()
    monkeypatch.setattr(os, "access", lambda path, _: path.stem != "locked")  # modes do not bind the superuser
    assert main(["optimize", "never read.onnx", "-o", str(tmp_path / name)]) == 2
    assert cause in capsys.readouterr().err
    with pytest.raises(fir.Error, match=cause):
        fir.save(holding(1), tmp_path / name)
    assert (tmp_path / "pipe").is_fifo()


def test_a_link_is_followed(tmp_path):
    (tmp_path / "latest.onnx").symlink_to("v1.onnx")
    for number, external in ((1, False), (2, True)):
        fir.save(holding(number), tmp_path / "latest.onnx", external_data=external)
        assert (tmp_path / "latest.onnx").is_symlink() and number_in(tmp_path / "v1.onnx") == number
    (tmp_path / "far").mkdir()
    (tmp_path / "far/link.onnx").symlink_to("../v1.onnx")
    with pytest.raises(fir.Error, match="in another folder"):
        fir.save(holding(3), tmp_path / "far/link.onnx", external_data=True)


def test_the_data_of_the_loaded_model_is_spared(tmp_path, caplog):
    a, b = tmp_path / "a.onnx", tmp_path / "b.onnx"
    fir.save(holding(1), a, external_data=True)
    b.write_bytes(a.read_bytes())
    before = contents(tmp_path)
    with pytest.raises(fir.Error, match=r"holds the weights of .*b\.onnx"):
        fir.save(fir.load(b), tmp_path / "a.onnx.data")
    fir.save(holding(2).with_header(notes=fir.load(b).header.notes), a)
    assert (number_in(a), number_in(b), contents(tmp_path).keys() - before) == (2, 1, {"a.onnx.1.data"})
    assert "a.onnx.1.data" in caplog.text


def test_modes(tmp_path):
    paths, mask = (tmp_path / "out.onnx", tmp_path / "out.onnx.data"), os.umask(0o027)
    try:
        for mode in (0o640, 0o600, 0o664):
            for path in paths if mode != 0o640 else ():
                path.chmod(mode)
            fir.save(holding(1), paths[0], external_data=True)
            assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [mode, mode]
    finally:
        os.umask(mask)


def test_text_is_exact_or_refused(tmp_path, caplog):
    path, weights = tmp_path / "out.onnxtxt", np.float32([1 / 3, 1e-40, -0.0, np.inf, np.nan])
    model = fir.to_onnx(parse("g (float[N,5] x) => (float[N,5] y) <float[5] w = {0,0,0,0,0}> { y = Add(x, w) }"))
    model.graph.initializer[0].raw_data = weights.tobytes()
    model.graph.node.append(helper.make_node("Elu", ["y"], ["/a b:0"], name="é", alpha=1 / 3, doc_string="about"))
    model.graph.output[0].name = "/a b:0"
    fir.save(fir.load(model), path)
    again = fir.to_onnx(fir.load(path)).graph
    assert (again.initializer, again.output) == (model.graph.initializer, model.graph.output)
    assert again.node[1].attribute == model.graph.node[1].attribute and "doc strings" in caplog.text
    before = contents(tmp_path)
    with pytest.raises(fir.Error, match="cannot hold this model"):
        fir.save(fir.build([], fir.op.Identity(np.complex64([1j]))), path)
    assert contents(tmp_path) == before
