"""Binary ONNX files in, and ONNX files out, with or without a data file beside them."""

import logging
import os
from itertools import count
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, EncodeError
from onnx import TensorProto

from fir.formats.onnx import leftovers, wire
from fir.formats.onnx.reader import read_model
from fir.formats.onnx.text import to_text
from fir.formats.onnx.weights import Weights
from fir.formats.onnx.writer import write_model
from fir.formats.pieces import Piece, size_of
from fir.formats.saving import destination, staging
from fir.formats.storage import SourceFile
from fir.ir import DType, Graph, ModelError, Tensor, UsageError
from fir.ops import Operators
from fir.ops.protos import Varints, fill_tensor

log = logging.getLogger(__name__)

_OTHER_FORMATS = (".pbtxt", ".textproto", ".prototxt", ".txtpb", ".json", ".onnxjson")
LARGEST_MESSAGE = 2**31 - 1  # protobuf's limit
_ALIGNMENT = 4096  # so that a runtime can map each tensor of a data file into memory


def read_binary(file: SourceFile, operators: Operators, merge_constants: bool) -> Graph:
    tokens = wire.Tokens()
    try:
        model = onnx.ModelProto.FromString(wire.strip_payloads(file.read, file.size, tokens))
    except DecodeError as error:
        deep = "depth" in str(error).lower()
        raise ModelError(wire.TOO_DEEP if deep else "it is damaged, or not an ONNX model") from None
    return read_model(model, Weights(file, tokens), operators, merge_constants)


def check_output(path: Path, external_data: bool | None) -> Path:
    """The file that saving to `path` replaces. What is bound to fail does so here, before any work."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise UsageError(f"cannot write {path}: fir writes .onnx and .onnxtxt, and that name promises another format")
    if path.suffix.lower() == ".onnxtxt" and external_data:
        raise UsageError(f"cannot write {path}: a text model holds its weights itself, not as external data")
    return destination(path)


def write_file(graph: Graph, path: Path, external_data: bool | None) -> None:
    real, came_from = check_output(path, external_data), graph.header.notes.get(leftovers.EXTERNAL)
    needed = came_from.needed_after_replacing(real) if came_from else frozenset()
    if came_from and real in needed:
        raise ModelError(f"cannot write {path}: it holds the weights of {came_from.model}")
    pieces: list[Piece] = []
    if path.suffix.lower() == ".onnxtxt":
        pieces = [to_text(graph).encode()]
    elif not (came_from if external_data is None else external_data):
        pieces = _single_file(graph)
    if pieces and sum(map(size_of, pieces)) <= LARGEST_MESSAGE:
        with staging(real) as stage:
            stage.publish((stage.write(pieces, real), real))
    elif real.parent == path.parent.resolve():
        _write_with_data(graph, real, _data_file(real, needed))
    else:  # a runtime would look for the data beside whichever of the two names it is given
        raise ModelError(f"cannot write {path} with a data file: it is a link to {real}, in another folder")


def _data_file(path: Path, needed: frozenset[Path]) -> Path:
    """`PATH.data`, or else the first of `PATH.1.data` and so on that the loaded model does not need."""
    names = (path.with_name(f"{path.name}.{number}.data" if number else f"{path.name}.data") for number in count())
    data = next(name for name in names if Path(os.path.realpath(name)) not in needed)
    if data.name != f"{path.name}.data":
        log.warning("the weights go to %s, since the model that was loaded needs %s.data", data.name, path.name)
    if data.name != data.name.encode(errors="replace").decode():
        raise ModelError(f"cannot write {data}: the name of a data file must be valid UTF-8")
    if not data.is_symlink():  # what a link leads to may be another model's, so only the link is replaced
        destination(data)
    return data


def _is_large(tensor: Tensor) -> bool:
    return tensor.nbytes >= wire.LARGE and tensor.dtype is not DType.STRING


def _single_file(graph: Graph) -> list[Piece]:
    tokens, tensors = wire.Tokens(), list[Tensor]()

    def store(proto: TensorProto, tensor: Tensor) -> None:
        spliced = _is_large(tensor) and not isinstance(tensor, Varints)
        fill_tensor(proto, tensor, tokens.make(0, len(tensors), 0) if spliced else None)
        tensors.append(tensor)

    return wire.splice_payloads(_serialized(write_model(graph, store)), tokens, tensors)


def _write_with_data(graph: Graph, path: Path, data: Path) -> None:
    pieces: list[Piece] = []
    locations: list[onnx.StringStringEntryProto] = []
    size = 0

    def store(proto: TensorProto, tensor: Tensor) -> None:
        nonlocal size
        if not _is_large(tensor):
            return fill_tensor(proto, tensor)
        padding = -size % (_ALIGNMENT if tensor.nbytes >= 256 * _ALIGNMENT else 16)
        proto.MergeFrom(TensorProto(data_type=tensor.dtype, dims=tensor.shape, data_location=TensorProto.EXTERNAL))
        locations.append(proto.external_data.add(key="location"))
        proto.external_data.add(key="offset", value=str(size + padding))
        proto.external_data.add(key="length", value=str(tensor.nbytes))
        pieces.extend((bytes(padding), tensor))
        size += padding + tensor.nbytes

    model = write_model(graph, store)

    def reading(source: Path) -> list[Piece]:
        for entry in locations:
            entry.value = source.name
        return [_serialized(model)]

    with staging(path) as stage:
        final, like = stage.write(reading(data), path), data if data.exists() else path
        if path.exists() and os.path.lexists(data):
            # Two files cannot be replaced at once, so a model that reads a spare copy of the data stands in meanwhile.
            # A second name for the one file would be cheaper, but the onnx package refuses hard and symbolic links.
            weights, spare = stage.write_twice(pieces, like)
            stage.publish((stage.write(reading(spare), path), path), (weights, data), (final, path))
        else:
            stage.publish((stage.write(pieces, like), data), (final, path))


def _serialized(model: onnx.ModelProto) -> bytes:
    try:
        return model.SerializeToString()
    except EncodeError:
        raise ModelError("the model passes protobuf's limit of 2 GB even without its large weights") from None
