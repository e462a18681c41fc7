"""Small models that tempt an optimizer into a mistake, or that it must bring down to a known size.

A file in `cases/` is ONNX text. Its comments `# feed:`, `# max_nodes:` and `# must_have:` hold JSON, and a feed gives
each input as its dtype, shape and elements. Nothing here asks fir what it thinks of its own result.
"""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import pytest

import fir
import rewrites
from tests.support import run

CASES = sorted(Path(__file__).with_name("cases").glob("*.onnxtxt"))


def stated(text, key):
    return [json.loads(found) for found in re.findall(rf"^# {key}: (.*)$", text, re.MULTILINE)]


def operators(model):
    """Every node at every depth, with local functions inlined, but for Constants."""
    graphs = [(onnx.inliner.inline_local_functions(model) if model.functions else model).graph]
    for graph in graphs:
        graphs += [attribute.g for node in graph.node for attribute in node.attribute]
    return [(node.domain, node.op_type) for graph in graphs for node in graph.node if node.op_type != "Constant"]


def promised(model):
    defaults = {tensor.name for tensor in model.graph.initializer} if model.ir_version < 4 else ()
    return {
        "metadata": (model.doc_string, model.domain, model.model_version, list(model.metadata_props)),
        "inputs": [(value.name, value.type) for value in model.graph.input if value.name not in defaults],
        "outputs": [value.name for value in model.graph.output],
        "opset": max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx")),
        "IR version": max(model.ir_version, 4),
    }


def assert_same(want, got):
    if isinstance(want, list):
        for pair in zip(want, got, strict=True):
            assert_same(*pair)
    elif (want := np.asarray(want)).dtype.kind == "f":
        rtol, atol = (1e-2, 1e-3) if want.dtype == np.float16 else (1e-4, 1e-5)
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, strict=True)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path):
    text = path.read_text()
    before = onnx.parser.parse_model(text)
    after = fir.to_onnx(rewrites.optimize(fir.load(before)))

    onnx.checker.check_model(after)
    assert promised(after) == promised(before)
    assert after.ByteSize() <= 1.01 * before.ByteSize() + 2**20

    old, new = operators(before), operators(after)
    assert not [name for domain, name in set(new) - set(old) if domain]
    assert all(("", name) in new for names in stated(text, "must_have") for name in names)
    assert len(new) <= min([len(old), *stated(text, "max_nodes")])

    feeds = stated(text, "feed")
    assert feeds
    for feed in feeds:
        arrays = {name: np.array(items, dtype).reshape(shape) for name, (dtype, shape, items) in feed.items()}
        assert_same(run(before, arrays), run(after, arrays))
