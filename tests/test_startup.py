"""The command imports the parts of onnx one by one. Each that fir uses must work as the first to be asked for."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "use",
    [
        "onnx.numpy_helper.to_array",
        "onnx.helper.make_node",
        "onnx.parser.parse_model",
        "onnx.printer.to_text",
        "onnx.checker.ValidationError",
        "onnx.shape_inference.infer_node_outputs",
        "onnx.load",
        "from onnx.reference import ReferenceEvaluator",
    ],
)
def test_a_part_of_onnx_loads_on_demand(use):
    program = f"from fir.cli.startup import hurry; hurry(); import onnx, sys, rewrites\n{_NOT_YET}\n{use}; onnx.save"
    subprocess.run([sys.executable, "-c", program], check=True)


_NOT_YET = "assert 'onnx.compose' not in sys.modules"
