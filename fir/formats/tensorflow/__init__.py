"""Frozen TensorFlow graphs. This module only tells them from other files; the reader is imported when one comes."""

import os
from pathlib import Path

from fir.formats.onnx.leftovers import ORIGINAL_OPSET
from fir.formats.storage import SourceFile
from fir.ir import Graph, ModelError, UnsupportedError
from fir.ops import Operators

DOMAIN = "tf"
CONTROL = "control"  # the attribute that counts a node's last operands that are control inputs
HOW_TO_FREEZE = """\
Freeze it first, with TensorFlow:
  from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
  model = tf.saved_model.load(FOLDER)
  frozen = convert_variables_to_constants_v2(model.signatures["serving_default"])
  tf.io.write_graph(frozen.graph, ".", "frozen.pb", as_text=False)
or, from a TensorFlow 1 session, with tf.compat.v1.graph_util.convert_variables_to_constants"""

_SAVED_MODEL = ("saved_model.pb", "saved_model.pbtxt")


def is_tensorflow(graph: Graph) -> bool:
    """Whether a graph came from TensorFlow and is yet to be lowered. An ONNX model may use the domain for itself."""
    return DOMAIN in graph.header.opsets and ORIGINAL_OPSET not in graph.header.notes


def refuse_unlowered(graph: Graph) -> None:
    if is_tensorflow(graph) and (left := [op for op in graph.op_counts if op.startswith(f"{DOMAIN}::")]):
        raise UnsupportedError(
            f"the graph is not ONNX yet: it has TensorFlow operators such as {left[0]}; "
            "run the passes of the family 'tensorflow' first, as the default pipeline does"
        )


def refuse_saved_model(path: Path) -> None:
    """A SavedModel or a checkpoint keeps its weights in variables, which only TensorFlow can restore."""
    is_checkpoint = path.suffix.lower() == ".meta"
    if is_checkpoint or path.name in _SAVED_MODEL or any(os.path.isfile(path / name) for name in _SAVED_MODEL):
        kind = "checkpoint" if is_checkpoint else "SavedModel"
        raise ModelError(f"cannot load {path}: it is a TensorFlow {kind}, not a frozen graph. {HOW_TO_FREEZE}")


def is_graph_def(file: SourceFile) -> bool:
    """Field 1 comes first in both formats: a node in a GraphDef, and a number in an ONNX model."""
    suffix = file.path.suffix.lower()
    return suffix == ".pbtxt" or (not suffix.startswith(".onnx") and file.size > 0 and file.read(0, 1) == b"\x0a")


def read_graph_def(file: SourceFile, operators: Operators) -> Graph:
    try:
        from fir.formats.tensorflow.reader import read_file
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f"{file.path} is a TensorFlow graph, and reading one needs {error.name}: pip install 'fir-ir[tensorflow]'"
        ) from None
    return read_file(file, operators)
