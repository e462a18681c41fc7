import io
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import fir
import rewrites
from fir.cli import progress
from tests.support import parse

ROOT = Path(__file__).parents[2]
NOISY_PLUGIN = '''
from fir.rewriting import P, rule, value
x = value("x")
print("loaded")

@rule(P.Relu(x), exact=False)
def drop_relu(m):
    """Relu(x) is x."""
    print("fired")
    return m[x]
'''


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_the_table_and_the_json_tell_what_was_saved(command):
    text, facts = command("optimize model.onnx -o out.onnx"), command("optimize model.onnx -o out.onnx --json")
    for side, path in (("before", "model.onnx"), ("after", "out.onnx")):
        graph = fir.load(path)
        assert facts[side]["operators"] == graph.op_counts and facts[side]["file_bytes"] == os.path.getsize(path)
    assert ["all", "nodes", str(facts["before"]["nodes"]), str(facts["after"]["nodes"])] in rows(text)
    assert ["BatchNormalization", "1", "0"] in rows(text) and facts["written"] and not command.err


def test_optimizing_in_place_tells_the_old_size(command):
    size = os.path.getsize("model.onnx")
    facts = command("optimize model.onnx -o model.onnx --json")
    assert facts["before"]["file_bytes"] == size > facts["after"]["file_bytes"]


def test_notices_follow_the_table(command):
    fir.save(
        parse("g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> {e = Exp(w) y = Add(x, e)}"), "d.onnx"
    )
    assert command("optimize d.onnx -o out.onnx").splitlines()[-1].startswith("note: overridable initializers")
    facts = command("optimize d.onnx -o out.onnx --json")
    assert "--freeze-defaults" in facts["notices"][0] and facts["before"]["weight_bytes"] == 8
    command("optimize d.onnx -o out.onnx --origin unheard", status=2)
    assert "--freeze-defaults" in command.err and not command.out


def test_json_is_alone_on_stdout_even_when_verification_fails(command):
    Path("noisy.py").write_text(NOISY_PLUGIN)
    facts = command("optimize model.onnx -o out.onnx --plugin noisy.py --verify --report r.html --json", status=1)
    assert not facts["written"] and not Path("out.onnx").exists() and "fired" in command.err
    assert "verification failed" in Path("r.html").read_text()


def test_origin(command):
    fir.save(parse("g (float[2,3] x) => (float[2,3] y) {a = Exp(x) b = Exp(x) y = Sub(a, b)}"), "twins.onnx")
    origins = command("optimize twins.onnx -o out.onnx --json --origin a y")["origins"]
    assert origins["a"]["rules"] == ["merge_equal_nodes"] and origins["y"]["rules"] == []
    assert [node["name"] for node in origins["a"]["nodes"]] == ["a", "b"]
    assert "'a' was made by merge_equal_nodes" in command("optimize twins.onnx -o out.onnx --origin a")
    assert "to_float16" in command("optimize model.onnx -o out.onnx --fp16 --origin scores")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("optimize model.onnx -o out.onnx --report model.onnx", "would overwrite"),
        ("optimize model.onnx -o out.onnx --report ./out.onnx", "would overwrite"),
        ("optimize model.onnx -o out.onnx --report missing/r.html", "there is no folder missing"),
        ("optimize model.onnx -o out.onnx --report .", "it is a folder"),
        ("optimize model.onnx -o out.onnx --origin scorse", "the nearest are 'scores'"),
        ("show model.onnx --node scorse", "the nearest are 'scores'"),
        ("show model.onnx --node scores --depth -1", "negative"),
        ("diff model.onnx missing.onnx", "cannot read missing.onnx"),
    ],
)
def test_bad_usage(command, line, cause):
    assert command(line, status=2) == "" and cause in command.err
    assert os.listdir() == ["model.onnx"]


def test_show(command):
    text, facts = command("show model.onnx"), command("show model.onnx --json")
    assert ["input", "image", "float32[N,", "3,", "32,", "32]"] in rows(text) and ["Conv", "1"] in rows(text)
    assert facts["inputs"][0]["shape"] == ["N", 3, 32, 32] and facts["operators"] == fir.load("model.onnx").op_counts
    assert command("show model.onnx --graph").endswith(f"{fir.load('model.onnx')}\n")
    assert len(command("show model.onnx --graph --json")["graph"]) == facts["nodes"]


def test_show_a_neighbourhood(command):
    chain = "a = Exp(x) b = Sin(a) c = Transpose(b) d = Cos(c) y = Neg(d)"
    fir.save(parse(f"g (float[N,3] x) => (float[3,N] y) {{ {chain} }}"), "chain.onnx")
    assert command("show chain.onnx --node c --depth 1").splitlines()[2:] == [
        "graph g(a: float32[N, 3]):",
        "  b: float32[N, 3] = Sin(a)",
        "  c: float32[3, N] = Transpose(b)",
        "  d: float32[3, N] = Cos(c)",
    ]
    (node,) = command("show chain.onnx --node c --depth 0 --json")["graph"]
    assert (node["op"], node["outputs"][0]["type"]) == ("Transpose", "float32[3, N]")


def test_show_a_tensorflow_graph(command):
    pytest.importorskip("tensorboard")
    from tests.tensorflow.graph_defs import graph_def, node, placeholder

    for op in ("Relu", "Unheard"):
        Path(f"{op}.pb").write_bytes(graph_def(placeholder("x", [2, 3]), node("y", op, "x")).SerializeToString())
    assert "y:0: float32[2, 3] = tf::Relu(x:0" in command("show Relu.pb --graph") and "TensorFlow" in command.out
    assert command("show Unheard.pb --json")["operators"] == {"tf::Unheard": 1} and "not inferred" in command.err


def test_diff_tells_by_its_status(command):
    assert command("diff model.onnx model.onnx --json") == {"same": True, "differences": []}
    command("optimize model.onnx -o out.onnx")
    assert ["BatchNormalization", "1", "0"] in rows(command("diff model.onnx out.onnx", status=1))
    found = command("diff model.onnx out.onnx --json", status=1)["differences"]
    assert {each["section"] for each in found} == {"operators", "nodes", "weights"}


def test_passes(command):
    def listed(options=""):
        return command(f"passes --json {options}")["passes"]

    assert [row[3] for row in rows(command("passes"))[1:]] == [each.name for each in rewrites.PIPELINE]
    assert {each["exact"] for each in listed()} == {True, False} > {each["exact"] for each in listed("--exact")}
    assert [each["name"] for each in listed("--only folding --skip fold_constants")] == ["fold_known_values"]
    assert "mark_fusable" in [each["name"] for each in listed("--all") if not each["runs"] and not each["default"]]
    Path("noisy.py").write_text(NOISY_PLUGIN)
    (own,) = listed("--plugin noisy.py --only noisy")
    assert (own["family"], own["phase"], own["exact"], own["summary"]) == ("noisy", "middle", False, "Relu(x) is x.")


def test_names_stay_text_in_a_terminal(command, hostile):
    for line, more, status in (
        ("show hostile.onnx --graph", [], 0),
        ("show hostile.onnx --node", [f"{hostile}1"], 0),
        ("optimize hostile.onnx -o out.onnx --origin", [f"{hostile}0"], 0),
        ("diff hostile.onnx model.onnx", [], 1),
    ):
        text = command(line, *more, status=status)
        assert r"\x1b[2J" in text and text.replace("\n", "").isprintable()


def test_a_stdout_that_is_ascii_or_full():
    fir.save(fir.load("model.onnx").with_header(name="café"), "model.onnx")
    show = [sys.executable, "-m", "fir", "show", "model.onnx"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONIOENCODING": "ascii"}
    assert rb"caf\xe9" in subprocess.check_output(show, env=environment)
    if os.path.exists("/dev/full"):
        with open("/dev/full", "w") as full:
            done = subprocess.run(show, stdout=full, stderr=subprocess.PIPE, text=True, env=environment)
        assert (done.returncode, done.stderr) == (2, "fir: error: [Errno 28] No space left on device\n")


def test_progress_shows_on_a_terminal_only(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "4,096 nodes visited" in text:
                drawn.set()
            return super().write(text)

    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.working("optimizing") as observer:
        assert observer is None
    drawn, terminal = threading.Event(), Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    with progress.working("optimizing") as observer:
        observer.progressed(4096, 10)
        assert drawn.wait(60)
    assert terminal.getvalue().endswith(" \r")  # the line is wiped


def test_a_plain_run_imports_nothing_that_it_does_not_need():
    code = "import sys, fir.cli; fir.cli.main('optimize model.onnx -o out.onnx'.split()); print(*sys.modules)"
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment, check=True)
    assert "texttable" in done.stdout.split() and not done.stderr
    assert not {"tqdm", "jinja2", "hypothesis", "onnxruntime"} & set(done.stdout.split())
