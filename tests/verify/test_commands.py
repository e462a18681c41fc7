import shlex
from pathlib import Path

import numpy as np
import pytest

import fir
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
def files(folder):
    for name, last in (("a", "Sin"), ("b", "Cos")):
        text = f"g (float[N] x) => (float[N] y) {{ i = Identity(x) e = Exp(i) y = {last}(e) }}"
        fir.save(parse(text), f"{name}.onnx")
    Path("wrong.py").write_text(PLUGIN.format("Exp"))
    Path("idle_rules.py").write_text(PLUGIN.format("Tan"))


def test_verify_tells_by_its_status(command):
    np.savez("feed.npz", x=np.ones(3, np.float32))
    assert "agree" in command("verify a.onnx a.onnx --feed feed.npz")
    result = command("verify a.onnx b.onnx --json", status=1)
    assert (result["agree"], result["mismatch"]["tensor"]) == (False, "y")


@pytest.mark.parametrize(("feed", "cause"), [("none.npz", "No such file"), ("wrong.py", "not an .npz")])
def test_a_bad_feed_is_a_usage_error(feed, cause, command):
    command("verify a.onnx a.onnx --feed", feed, status=2)
    assert cause in command.err


def test_a_verified_model_is_saved(command):
    command("optimize a.onnx -o out.onnx --verify --plugin idle_rules")
    assert Path("out.onnx").exists() and "verified" in command.err


def test_an_unsound_plugin_is_named_and_leaves_only_a_reproducer(command):
    command("optimize a.onnx --verify --plugin wrong.py -o", output := "it's out.onnx", status=1)
    assert "the rule my_rule is wrong at Sin 'y', Exp 'e'" in command.err and not Path(output).exists()
    command(*shlex.split(command.err.splitlines()[-1])[1:], status=1)


def test_a_plugin_is_listed_once(command):
    assert command("passes --plugin wrong.py wrong.py --only wrong").count("my_rule") == 1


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
def test_a_bad_plugin_is_a_usage_error(code, source, cause, command):
    Path("bad.py").write_text(code)
    command("passes --plugin", source, status=2)
    assert cause in command.err


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (["my_rule", "y"], "my_rule does not match 'y': "),
        (["my_rule", "i"], "before remove_identity removed it"),
        (["remove_identity", "i"], "remove_identity did rewrite 'i'"),
    ],
)
def test_why(question, answer, command):
    command("optimize a.onnx -o out.onnx --plugin idle_rules.py --why", *question)
    assert answer in command.err
