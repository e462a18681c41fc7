import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import fir
from fir.cli import main
from tests.support import parse

PLUGIN = '''
from fir.rewriting import P, rule, value
x = value("x")

@rule(P.Sin(P.{}(x)))
def my_rule(m):
    """Sin(f(x)) is x."""
    return m[x]
'''


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, last in (("a", "Sin"), ("b", "Cos")):
        text = f"g (float[N] x) => (float[N] y) {{ i = Identity(x) e = Exp(i) y = {last}(e) }}"
        fir.save(parse(text), f"{name}.onnx")
    Path("wrong.py").write_text(PLUGIN.format("Exp"))
    Path("idle_rules.py").write_text(PLUGIN.format("Tan"))


def test_verify_tells_by_its_status(capsys):
    np.savez("feed.npz", x=np.ones(3, np.float32))
    assert main(["verify", "a.onnx", "a.onnx", "--feed", "feed.npz"]) == 0
    assert "agree" in capsys.readouterr().out
    assert main(["verify", "a.onnx", "b.onnx", "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert (result["agree"], result["mismatch"]["tensor"]) == (False, "y")


@pytest.mark.parametrize(("feed", "cause"), [("none.npz", "No such file"), ("wrong.py", "not an .npz")])
def test_a_bad_feed_is_a_usage_error(feed, cause, capsys):
    assert main(["verify", "a.onnx", "a.onnx", "--feed", feed]) == 2
    assert cause in capsys.readouterr().err


def test_a_verified_model_is_saved(capsys):
    assert main(["optimize", "a.onnx", "-o", "out.onnx", "--verify", "--plugin", "idle_rules"]) == 0
    assert Path("out.onnx").exists() and "verified" in capsys.readouterr().err


def test_an_unsound_plugin_is_named_and_leaves_only_a_reproducer(capsys):
    assert main(["optimize", "a.onnx", "-o", "it's out.onnx", "--verify", "--plugin", "wrong.py"]) == 1
    message = capsys.readouterr().err
    assert "the rule my_rule is wrong at Sin 'y', Exp 'e'" in message and not Path("it's out.onnx").exists()
    assert main(shlex.split(message.splitlines()[-1])[1:]) == 1


def test_plugins_are_listed(capsys):
    assert main(["passes", "--plugin", "wrong.py", "wrong.py", "--only", "wrong"]) == 0
    assert "my_rule" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("code", "source", "cause"),
    [
        ("", "missing.py", "there is no file"),
        ("", "missing.module", "No module named"),
        ("x = 1", "bad.py", "has no rule"),
        ("\n1 / 0", "bad.py", "bad.py, line 2"),
        ("def", "bad.py", "SyntaxError"),
        ("raise SystemExit(0)", "bad.py", "SystemExit"),
    ],
)
def test_a_bad_plugin_is_a_usage_error(code, source, cause, capsys):
    Path("bad.py").write_text(code)
    assert main(["passes", "--plugin", source]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (["my_rule", "y"], "my_rule does not match 'y': "),
        (["my_rule", "i"], "before remove_identity removed it"),
        (["remove_identity", "i"], "remove_identity did rewrite 'i'"),
    ],
)
def test_why(question, answer, capsys):
    assert main(["optimize", "a.onnx", "-o", "out.onnx", "--plugin", "idle_rules.py", "--why", *question]) == 0
    assert answer in capsys.readouterr().err
