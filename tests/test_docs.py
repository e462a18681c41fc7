"""The examples, and the code in the docs, run as they are."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import fir
from fir.cli import main

pytestmark = pytest.mark.usefixtures("classifier")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PRINTED = {
    "own_pass": "Conv npu\nRelu cpu\nReduceMean cpu\n",
    "custom_operator": "opaque: Slice acme::Repeat\ninferred: acme::Repeat\n",
    "best_variant": "best: default\n",
    "from_torch": "Conv Relu\n",
}


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(example, capsys):
    if example.stem == "from_torch":
        pytest.importorskip("torch")
    runpy.run_path(str(example))
    assert PRINTED[example.stem] in capsys.readouterr().out


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda path: path.stem)
def test_the_code_of_a_page_runs(page, tmp_path):
    (script := tmp_path / "page.py").write_text("\n".join(code_of(page)))
    runpy.run_path(str(script))


def test_the_first_command_of_the_readme():
    command = re.search(r"bin/fir (optimize .*)", PAGES[0].read_text())[1]
    assert main([str(ROOT / word) if word.startswith("examples/") else word for word in shlex.split(command)]) == 0
    assert sum(fir.load(shlex.split(command)[-1]).op_counts.values()) < 14


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    current = (ROOT / "docs" / "api.md").read_text() == runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]()
    assert current, "docs/api.md is out of date; run: python docs/make_api.py"
