"""ONNX files: binary or text, with or without a data file beside them."""

import os
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto

from fir.formats.onnx import leftovers, wire
from fir.formats.onnx.reader import read_model
from fir.formats.onnx.weights import Weights
from fir.formats.onnx.writer import write_model
from fir.formats.storage import Piece, SourceFile, beside, replacing, size_of, write_pieces
from fir.ir import DType, Graph, ModelError, Tensor
from fir.ops import Operators
from fir.ops.protos import fill_tensor

LARGEST_MESSAGE = 2**31 - 1  # protobuf's limit
_ALIGNMENT = 4096  # so that a runtime can map each tensor of a data file into memory


def read_binary(file: SourceFile, operators: Operators, merge_constants: bool) -> Graph:
    tokens = wire.Tokens()
    try:
        model = onnx.ModelProto.FromString(wire.strip_payloads(file.read, file.size, tokens))
    except DecodeError:
        raise ModelError("it is not a valid protobuf message") from None
    return read_model(model, Weights(file, tokens), operators, merge_constants)


def read_text(file: SourceFile, operators: Operators, merge_constants: bool) -> Graph:
    try:
        model = onnx.parser.parse_model(file.read(0, file.size).decode("utf-8-sig"))
    except (onnx.parser.ParseError, UnicodeDecodeError) as error:
        raise ModelError(f"it is not in ONNX's text form: {error}") from None
    return read_model(model, Weights(file), operators, merge_constants)


def write_file(graph: Graph, path: Path, external_data: bool | None) -> None:
    if path.suffix == ".onnxtxt":
        with replacing(path) as file:
            file.write(onnx.printer.to_text(write_model(graph)).encode())
        return
    if not (leftovers.EXTERNAL in graph.header.notes if external_data is None else external_data):
        pieces = _single_file(graph)
        if sum(map(size_of, pieces)) <= LARGEST_MESSAGE:
            with replacing(path) as file:
                write_pieces(file, pieces)
            return
    _write_with_data(graph, path)


def _is_large(tensor: Tensor) -> bool:
    return tensor.nbytes >= wire.LARGE and tensor.dtype is not DType.STRING


def _single_file(graph: Graph) -> list[Piece]:
    tokens, tensors = wire.Tokens(), list[Tensor]()

    def store(proto: TensorProto, tensor: Tensor) -> None:
        fill_tensor(proto, tensor, tokens.make(0, len(tensors), 0) if _is_large(tensor) else None)
        tensors.append(tensor)

    return wire.splice_payloads(write_model(graph, store).SerializeToString(), tokens, tensors)


def _write_with_data(graph: Graph, path: Path) -> None:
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

    def write_model_for(data: Path) -> None:
        for entry in locations:
            entry.value = data.name
        with replacing(path) as file:
            file.write(model.SerializeToString())

    # Two files cannot be replaced at once. Going by way of a third name, the model on disk always finds its own data.
    final = path.with_name(f"{path.name}.data")
    interim = beside(final) if os.path.lexists(final) else final
    with replacing(interim) as file:
        write_pieces(file, pieces)
    try:
        write_model_for(interim)
    except ModelError:
        interim.unlink()
        raise
    if interim != final:
        final.unlink()
        os.link(interim, final)
        write_model_for(final)
        interim.unlink()
