"""TensorFlow's element types, shapes and tensors, as fir's."""

import math
from typing import Any

import numpy as np
from tensorboard.compat.proto import types_pb2

from fir.formats.onnx import wire
from fir.formats.storage import SourceFile, Stored
from fir.ir import Array, Attrs, DType, ModelError, Tensor, UsageError
from fir.ir.tensor import InMemory, Strings
from fir.ops import Value, op

_REFERENCE = 100  # added to the number of a type, for a variable of that type
_RENAMED = {"FLOAT": "FLOAT32", "DOUBLE": "FLOAT64", "HALF": "FLOAT16"}
_DTYPES = {
    number: DType.__members__.get(_RENAMED.get(name[3:], name[3:].removeprefix("Q")), DType.UNDEFINED)
    for name, number in types_pb2.DataType.items()
}
# The field that lists a type's elements, and the type that its entries are stored as.
_LISTED_IN = {
    DType.FLOAT32: ("float_val", np.float32),
    DType.FLOAT64: ("double_val", np.float64),
    DType.FLOAT16: ("half_val", np.uint16),
    DType.BFLOAT16: ("half_val", np.uint16),
    DType.INT64: ("int64_val", np.int64),
    DType.UINT32: ("uint32_val", np.uint32),
    DType.UINT64: ("uint64_val", np.uint64),
    DType.BOOL: ("bool_val", np.bool_),
    DType.COMPLEX64: ("scomplex_val", np.float32),
    DType.COMPLEX128: ("dcomplex_val", np.float64),
}
_MOST_ELEMENTS, _MOST_REPEATS = 1 << 31, 1 << 12
_SCHEMA = wire.Schema(
    {
        "model": {1: "node", 2: "library"},
        "library": {1: "function"},
        "function": {3: "node"},
        "node": {5: "entry"},
        "entry": {2: "attribute"},
        "attribute": {8: "tensor"},
    },
    payloads=(4,),
)


def dtype_of(number: int) -> DType:
    """The element type. Variants and resources have none."""
    return _DTYPES.get(number % _REFERENCE, DType.UNDEFINED)


def shape_of(proto: Any) -> tuple[int, ...] | None:
    """The sizes, with -1 for an open one; None if even the rank is open."""
    return None if proto.unknown_rank else tuple([max(-1, dim.size) for dim in proto.dim])


def without_weights(file: SourceFile, tokens: wire.Tokens) -> bytes:
    """A binary GraphDef with a token in place of each large tensor's bytes."""
    return wire.strip_payloads(file.read, file.size, tokens, _SCHEMA)


def tensor_of(proto: Any, file: SourceFile, tokens: wire.Tokens) -> Tensor | None:
    """The tensor, or None if fir has no such element type. A large one stays in the file."""
    dtype, shape = dtype_of(proto.dtype), shape_of(proto.tensor_shape)
    content = proto.tensor_content
    if dtype.bits < 8 and (content or dtype is not DType.STRING):
        return None
    if shape is None or -1 in shape or math.prod(filter(None, shape)) > _MOST_ELEMENTS:
        raise ModelError("its tensor has an impossible shape")
    if token := tokens.parse(content):
        _, offset, length = token
        if length != (tensor := Stored(dtype, shape, file, offset)).nbytes:
            raise ModelError(f"its {length} bytes do not fit {dtype}{list(shape)}")
        return tensor
    try:
        if dtype is DType.STRING:
            items, size = tuple(proto.string_val) or (b"",), math.prod(shape)
            return Strings(shape, items[:size] + items[-1:] * (size - len(items)))
        return InMemory(dtype, shape, content) if content else _listed(proto, dtype, shape)
    except (UsageError, ValueError) as error:
        raise ModelError(f"its data does not fit its shape: {error}") from None


def fill_of(proto: Any) -> Value | None:
    """A tensor whose list stops far short, as nodes that repeat its last element. In full it may take gigabytes."""
    dtype, shape = dtype_of(proto.dtype), shape_of(proto.tensor_shape)
    if proto.tensor_content or not shape or -1 in shape or not _MOST_REPEATS < math.prod(shape) <= _MOST_ELEMENTS:
        return None
    if dtype.bits < 8 and dtype is not DType.STRING:
        return None
    try:
        listed = np.array(proto.string_val[:] or [b""], object) if dtype is DType.STRING else _list_of(proto, dtype)
    except ValueError:
        return None
    if (repeats := math.prod(shape) - len(listed)) <= _MOST_REPEATS:
        return None
    last = Tensor.of(listed[-1:], dtype)
    if len(listed) == 1:
        return op.Expand(last, shape)
    return op.Reshape(op.Concat(Tensor.of(listed, dtype), op.Expand(last, [repeats]), axis=0), shape)


def _list_of(proto: Any, dtype: DType) -> Array:
    field, stored = _LISTED_IN.get(dtype, ("int_val", dtype.numpy))
    entries = getattr(proto, field)[:]
    return np.array(entries).astype(stored).view(dtype.numpy) if entries else np.zeros(1, dtype.numpy)


def _listed(proto: Any, dtype: DType, shape: tuple[int, ...]) -> Tensor:
    """A list may stop short: its last element, or 0, then fills the rest."""
    listed = _list_of(proto, dtype)[: math.prod(shape)]
    if len(listed) == math.prod(shape):
        return InMemory(dtype, shape, listed.tobytes())
    return Tensor.derived(dtype, shape, _continued, Tensor.of(listed), attrs=Attrs(size=math.prod(shape)))


def _continued(listed: Array, size: int) -> Array:
    return np.pad(listed, (0, size - len(listed)), "edge")
