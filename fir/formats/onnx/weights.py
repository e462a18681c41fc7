"""Finds the numbers of a model's tensors: in the message, in the model's file, or in an external data file."""

import os
from pathlib import Path

from google.protobuf.message import Message
from onnx import TensorProto

from fir.formats.onnx.leftovers import DataFiles, parts_of
from fir.formats.onnx.wire import DOUBLE_DATA, FLOAT_DATA, Tokens
from fir.formats.storage import SourceFile, Stored
from fir.ir import DType, ModelError, Tensor
from fir.ops.protos import tensor_from_proto, tensor_type

MOST_OPEN_FILES = 16  # of one model; an exporter may write a file for each of thousands of tensors
_HELD_BY = {FLOAT_DATA: (DType.FLOAT32, DType.COMPLEX64), DOUBLE_DATA: (DType.FLOAT64, DType.COMPLEX128)}


class Weights:
    """The tensors of one model. `file` is None for a model that was handed over in memory."""

    def __init__(self, file: SourceFile | None = None, tokens: Tokens | None = None) -> None:
        self.file, self.tokens = file, tokens
        self.external: dict[str, SourceFile] = {}

    def tensor(self, proto: TensorProto) -> Tensor:
        if proto.data_location == TensorProto.EXTERNAL:
            return self._external(proto)
        if not (self.file and self.tokens and (token := self.tokens.parse(proto.raw_data))):
            return tensor_from_proto(proto)
        field, offset, length = token
        tensor = Stored(*tensor_type(proto), self.file, offset)
        if tensor.dtype not in _HELD_BY.get(field, (tensor.dtype,)):
            raise ModelError(f"tensor {proto.name!r} keeps its data in a field that is not for {tensor.dtype}")
        return _checked(proto, tensor, length)

    def _embed(self, message: Message) -> None:
        """Brings in the external data of the tensors within a message that is carried as it is."""
        if isinstance(message, TensorProto) and message.data_location == TensorProto.EXTERNAL:
            message.raw_data = b"".join(self._external(message).chunks())
            message.ClearField("data_location")
            message.ClearField("external_data")
        for inner in parts_of(message):
            self._embed(inner)

    def carried(self, message: Message) -> bytes:
        """A message serialized, with no reference to a file left in it."""
        if b"location" not in (data := message.SerializeToString()):
            return data
        self._embed(copy := type(message).FromString(data))
        return copy.SerializeToString()

    def data_files(self) -> DataFiles | None:
        if not (self.file and self.external):
            return None
        return DataFiles(self.file.path.resolve(), frozenset(each.path for each in self.external.values()))

    def _external(self, proto: TensorProto) -> Tensor:
        entries = {entry.key: entry.value for entry in proto.external_data}
        location, offset, length = entries.get("location", ""), entries.get("offset", "0"), entries.get("length", "0")
        if not location or not isinstance(location, str) or "\0" in location:
            raise ModelError(f"tensor {proto.name!r} has external data, but no valid name of a file for it")
        if not all(isinstance(text, str) and text.isdecimal() and len(text) < 20 for text in (offset, length)):
            raise ModelError(f"tensor {proto.name!r} has an external offset or length that is not a number")
        if location not in self.external:
            path = self._resolved(location, proto.name)
            self.external[location] = SourceFile(path, keep_open=len(self.external) < MOST_OPEN_FILES)
        tensor = Stored(*tensor_type(proto), self.external[location], int(offset))
        if tensor.offset + tensor.nbytes > tensor.file.size:
            raise ModelError(f"the data file {tensor.file.path} is too short to hold tensor {proto.name!r}")
        return _checked(proto, tensor, int(length) or tensor.nbytes)

    def _resolved(self, location: str, name: str) -> Path:
        if self.file is None:
            raise ModelError(f"tensor {name!r} is in an external file, so the model must be loaded by its path")
        folders = [self.file.path.parent.resolve(), self.file.path.resolve().parent]
        candidates = [Path(os.path.realpath(folder / location)) for folder in folders]
        found = next(filter(os.path.exists, candidates), candidates[0])
        if not any(found.is_relative_to(folder) for folder in folders):
            raise ModelError(f"tensor {name!r} has its data at {location!r}, which is outside the model's folder")
        if not os.path.exists(found):
            raise ModelError(f"the data file {found}, which holds tensor {name!r}, is missing")
        return found


def _checked(proto: TensorProto, tensor: Stored, length: int) -> Tensor:
    if length != tensor.nbytes or tensor.dtype is DType.STRING:
        fit = f"{length} bytes do not fit {tensor.dtype}{list(tensor.shape)}"
        raise ModelError(f"the data of tensor {proto.name!r} does not fit its shape: {fit}")
    return tensor
