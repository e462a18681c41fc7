import json
import sys
from pathlib import Path

import pytest

import fir
from fir.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder. What a plugin adds to the import path is taken back."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def classifier(folder):
    """A current folder that holds the example classifier as model.onnx."""
    fir.save(fir.load(Path(__file__).parents[1] / "examples" / "classifier.onnxtxt"), "model.onnx")


@pytest.fixture
def command(capsys):
    """Runs fir and gives its stdout, parsed if it is JSON."""

    def run(line, *more, status=0):
        assert main([*line.split(), *more]) == status
        run.out, run.err = capsys.readouterr()
        return json.loads(run.out) if "--json" in line else run.out

    return run
