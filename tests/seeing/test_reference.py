"""The reference pages keep up with the code."""

import re
import runpy
from pathlib import Path

import pytest

from fir.cli import COMMANDS, main

DOCS = Path(__file__).parents[2] / "docs"


def test_the_table_of_rules_is_current():
    current = (DOCS / "rules.md").read_text("utf-8") == runpy.run_path(str(DOCS / "make_rules.py"))["page"]()
    assert current, "docs/rules.md is out of date; run: python docs/make_rules.py"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_in_the_reference(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    flags = set(re.findall(r"(?<![\w-])--[a-z][\w-]*", capsys.readouterr().out)) - {"--help"}
    section = (DOCS / "command.md").read_text().split(f"\n## fir {name}\n")[1].split("\n## ")[0]
    assert flags == set(re.findall(r"--[a-z][\w-]*", section))
