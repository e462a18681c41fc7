"""Models in and out."""

import os
from pathlib import Path

from onnx import ModelProto

from fir.formats.lookalikes import what_else
from fir.formats.onnx.definitions import expand_definition
from fir.formats.onnx.files import read_binary, write_file
from fir.formats.onnx.functions import (
    expand_call,
    has_functions,
    inlinable_calls,
    names_in_functions,
    without_unused_functions,
)
from fir.formats.onnx.reader import read_model
from fir.formats.onnx.text import read_text
from fir.formats.onnx.weights import Weights
from fir.formats.onnx.writer import write_model
from fir.formats.storage import SourceFile
from fir.formats.tensorflow import is_graph_def, read_graph_def, refuse_saved_model, refuse_unlowered
from fir.ir import Graph, ModelError, UsageError
from fir.ir.collector import paused_collector
from fir.ops import STANDARD, Operators

__all__ = [
    "expand_call",
    "expand_definition",
    "has_functions",
    "inlinable_calls",
    "load",
    "names_in_functions",
    "save",
    "to_onnx",
    "without_unused_functions",
]


@paused_collector()
def load(
    source: str | os.PathLike[str] | ModelProto, *, operators: Operators = STANDARD, merge_constants: bool = True
) -> Graph:
    """The graph of an ONNX model (binary or .onnxtxt) or of a frozen TensorFlow graph (binary or .pbtxt).

    Large weights stay in the file, which is kept open, until they are needed. Equal small Constant nodes become
    one as they are read, which is quicker; to cut the graph at one of them, turn `merge_constants` off.
    """
    if isinstance(source, ModelProto):
        return read_model(source, Weights(), operators, merge_constants)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"a model is loaded from a path or an onnx.ModelProto, not from {type(source).__name__}")
    refuse_saved_model(Path(source))
    file = SourceFile(Path(source))
    read = read_text if file.path.suffix.lower() == ".onnxtxt" else read_binary
    try:
        return read_graph_def(file, operators) if is_graph_def(file) else read(file, operators, merge_constants)
    except ModelError as error:
        raise ModelError(f"cannot load {file.path}: {what_else(file) or error}") from None


@paused_collector()
def save(graph: Graph, path: str | os.PathLike[str], *, external_data: bool | None = None) -> None:
    """Writes an ONNX file, all at once or not at all.

    The weights go to `PATH.data` if `external_data` is set, if it is None and they came so, or if they pass 2 GB.
    """
    _check_writable(graph)
    write_file(graph, Path(path), external_data)


@paused_collector()
def to_onnx(graph: Graph) -> ModelProto:
    """The graph as a model in memory, with all of its weights."""
    _check_writable(graph)
    return write_model(graph)


def _check_writable(graph: Graph) -> None:
    if not isinstance(graph, Graph):
        raise UsageError(f"what is written is a graph, as fir.load gives, and not {type(graph).__name__}")
    refuse_unlowered(graph)
