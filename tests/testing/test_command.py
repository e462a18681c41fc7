"""`fir check`."""

import pytest

import rewrites
from fir.cli import main
from fir.rewriting import Merge, Rule
from fir.testing import rules_in

RULES = """
from fir import op
from fir.rewriting import P, rule, value

x = value("x")

@rule(P.Neg(P.Neg(x)))
def sound(m):
    return m[x]

@rule(P.Sqrt(P.Mul(x, x)))
def unsound(m):
    return m[x]

@rule(P.Neg(P.Neg(x)), default=False)
def picky(m):
    return m[x] if 99 in (m[x].shape or ()) else None
"""
EXAMPLES = """
import fir
from hypothesis import strategies as st

inputs = st.integers(1, 9).map(lambda size: fir.parameter("x", "float32", [size, 99]))
picky = inputs.map(lambda x: fir.build([x], fir.op.Neg(-x)))
"""


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, text in (("mine.py", RULES), ("graphs.py", EXAMPLES), ("empty.py", "")):
        (tmp_path / name).write_text(text)
    return lambda *arguments: (main(["check", "--firings", "6", *arguments]), "".join(capsys.readouterr()))


def test_it_checks_every_rule_and_saves_reproducers(check, tmp_path):
    status, text = check("mine.py", "--save", "faults")
    assert status == 1
    assert all(
        part in text for part in ("ok   sound", "unsound is unsound", "picky rarely fires", "1 passed, 2 failed")
    )
    assert (tmp_path / "faults/unsound/model.onnx").exists()


def test_generators_can_come_from_another_file(check):
    assert check("mine.py", "--only", "sound", "picky", "--examples", "graphs.py")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.py"], "no file"),
        (["empty.py"], "no rule"),
        (["mine.py", "--only", "suond"], "'sound'"),
        (["mine.py", "--firings", "0"], "at least 1"),
    ],
)
def test_bad_usage_names_its_cause(check, arguments, cause):
    status, text = check(*arguments)
    assert status == 2
    assert cause in text


def test_every_rule_of_the_project_is_found():
    found = rules_in(rewrites)
    assert {each for each in rewrites.PIPELINE.passes if isinstance(each, Rule)} < set(found)
    assert any(isinstance(each, Merge) for each in found)
