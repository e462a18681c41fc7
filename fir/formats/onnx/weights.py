"""Finds the numbers of a model's tensors: in the message, in the model's file, or in an external data file."""

from pathlib import Path

from onnx import TensorProto

from fir.formats.onnx.wire import DOUBLE_DATA, FLOAT_DATA, Tokens
from fir.formats.storage import SourceFile, Stored
from fir.ir import DType, ModelError, Tensor
from fir.ops.protos import tensor_from_proto, tensor_type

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

    def _external(self, proto: TensorProto) -> Tensor:
        entries = {entry.key: entry.value for entry in proto.external_data}
        location, offset, length = entries.get("location", ""), entries.get("offset", "0"), entries.get("length", "0")
        if not (offset.isdecimal() and length.isdecimal()):
            raise ModelError(f"tensor {proto.name!r} has an external offset or length that is not a number")
        if location not in self.external:
            self.external[location] = SourceFile(self._resolved(location, proto.name))
        tensor = Stored(*tensor_type(proto), self.external[location], int(offset))
        if tensor.offset + tensor.nbytes > tensor.file.size:
            raise ModelError(f"the data file {tensor.file.path} is too short to hold tensor {proto.name!r}")
        return _checked(proto, tensor, int(length) or tensor.nbytes)

    def _resolved(self, location: str, name: str) -> Path:
        if self.file is None:
            raise ModelError(f"tensor {name!r} is in an external file, so the model must be loaded by its path")
        folders = [self.file.path.parent.resolve(), self.file.path.resolve().parent]
        candidates = [] if "\0" in location else [(folder / location).resolve() for folder in folders]
        found = next((path for path in candidates if path.exists()), candidates[0] if candidates else None)
        if found is None or not any(found.is_relative_to(folder) for folder in folders):
            raise ModelError(f"tensor {name!r} has its data at {location!r}, which is outside the model's folder")
        return found


def _checked(proto: TensorProto, tensor: Stored, length: int) -> Tensor:
    if length != tensor.nbytes or tensor.dtype is DType.STRING:
        fit = f"{length} bytes do not fit {tensor.dtype}{list(tensor.shape)}"
        raise ModelError(f"the data of tensor {proto.name!r} does not fit its shape: {fit}")
    return tensor
