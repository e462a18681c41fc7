"""Tensors, types and attributes as ONNX messages, and back."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import onnx
from onnx import AttributeProto, TensorProto, TypeProto

from fir.ir import UNKNOWN, Dim, DType, Fact, ModelError, Poly, Tensor, UnsupportedError, UsageError, dims, tensor_fact
from fir.ir.frozen import put
from fir.ir.tensor import InMemory, Strings

HIGHEST_RANK = 64  # numpy's limit
_MOST_ELEMENTS = 1 << 58  # numpy counts the bytes in an int64, even of an array that has an empty axis
_SHORTEST_LIST = 64  # bytes


class Verbatim(NamedTuple):
    """An attribute that fir carries without looking inside: a serialized `AttributeProto`."""

    data: bytes

    def __repr__(self) -> str:
        return f"<{len(self.data)} bytes>"


class Varints(InMemory):
    """A tensor that came as a list of varints, shorter than its raw bytes. It is written back as it came."""

    __slots__ = ("listed",)
    listed: bytes  # a `TensorProto` with only the list

    def __init__(self, tensor: Tensor, listed: bytes) -> None:
        InMemory.__init__(self, tensor.dtype, tensor.shape, tensor.read(0, tensor.nbytes))
        put(self, "listed", listed)

    def reshaped(self, shape: tuple[int, ...]) -> Tensor:
        return Varints(super().reshaped(shape), self.listed)


def dtype_from_number(number: int) -> DType:
    try:
        return _DTYPES[number]
    except KeyError:
        raise ModelError(f"element type {number} is unknown to this version of fir") from None


_DTYPES = {int(dtype): dtype for dtype in DType}


def tensor_type(proto: TensorProto) -> tuple[DType, tuple[int, ...]]:
    dtype, shape = dtype_from_number(proto.data_type), tuple(proto.dims[:])
    if len(shape) > HIGHEST_RANK:
        raise ModelError(f"tensor {proto.name!r} has {len(shape)} axes, and fir takes at most {HIGHEST_RANK}")
    if not dtype or (shape and (min(shape) < 0 or math.prod(filter(None, shape)) > _MOST_ELEMENTS)):
        raise ModelError(f"tensor {proto.name!r} has the impossible type {dtype}{list(shape)}")
    return dtype, shape


def tensor_from_proto(proto: TensorProto) -> Tensor:
    """A tensor whose numbers are in the message itself."""
    dtype, shape = tensor_type(proto)
    try:
        if dtype is DType.STRING:
            return Strings(shape, tuple(proto.string_data))
        if proto.HasField("raw_data"):
            return InMemory(dtype, shape, proto.raw_data)
        return _as_listed(Tensor.of(onnx.numpy_helper.to_array(proto)), proto)
    except (UsageError, ValueError, TypeError) as error:
        raise ModelError(f"the data of tensor {proto.name!r} does not fit its shape: {error}") from None


def _as_listed(tensor: Tensor, proto: TensorProto) -> Tensor:
    if tensor.nbytes < _SHORTEST_LIST or proto.float_data or proto.double_data:
        return tensor
    lists = TensorProto()
    lists.CopyFrom(proto)
    for field, _ in lists.ListFields():
        if not field.name.endswith(("int32_data", "int64_data")):
            lists.ClearField(field.name)
    listed = lists.SerializeToString()
    return Varints(tensor, listed) if len(listed) < tensor.nbytes else tensor


def fill_tensor(proto: TensorProto, tensor: Tensor, data: bytes | None = None) -> None:
    """Writes a tensor into a message, with `data` standing in for its bytes if given."""
    proto.data_type = tensor.dtype
    proto.dims.extend(tensor.shape)
    if isinstance(tensor, Strings):
        proto.string_data.extend(tensor.items)
    elif isinstance(tensor, Varints):
        proto.MergeFromString(tensor.listed)
    else:
        proto.raw_data = b"".join(tensor.chunks()) if data is None else data


def fact_from_type(proto: TypeProto, named: Callable[[str], Dim | None] = dims.symbol) -> Fact:
    """The fact that a type states. A size that is unnamed, named `?` or negative is left open."""
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        tensor = proto.tensor_type
        sizes = [_size(dim, named) for dim in tensor.shape.dim] if tensor.HasField("shape") else None
        return tensor_fact(dtype_from_number(tensor.elem_type), sizes)
    if kind in ("sequence_type", "optional_type"):
        return Fact(container=kind.removesuffix("_type"), element=fact_from_type(getattr(proto, kind).elem_type, named))
    return Fact(container="other") if kind else UNKNOWN


def _size(dim: onnx.TensorShapeProto.Dimension, named: Callable[[str], Dim | None]) -> Dim | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return None if dim.dim_param in ("", "?", "-1") else named(dim.dim_param)


def fill_type(proto: TypeProto, fact: Fact, name_of: Callable[[Poly], str | None] = lambda size: size.name) -> None:
    """Writes as much of a fact as a type can say."""
    if fact.container in ("sequence", "optional"):
        fill_type(getattr(proto, f"{fact.container}_type").elem_type, fact.element or UNKNOWN, name_of)
    elif fact.dtype:
        proto.tensor_type.elem_type = fact.dtype
        if fact.shape is not None:
            proto.tensor_type.shape.SetInParent()
        for size in fact.shape or ():
            dim = proto.tensor_type.shape.dim.add()
            if isinstance(size, int):
                dim.dim_value = size
            elif size is not None and (name := name_of(size)):
                dim.dim_param = name


def plain_attribute(proto: AttributeProto) -> Any:
    """The value of an attribute that holds numbers or text. Any other kind is kept verbatim."""
    match proto.type:
        case AttributeProto.INT:
            return proto.i
        case AttributeProto.INTS:
            return tuple(proto.ints[:])
        case AttributeProto.FLOAT:
            return proto.f
        case AttributeProto.STRING:
            return proto.s.decode(errors="surrogateescape")
        case AttributeProto.FLOATS if proto.floats:
            return tuple(proto.floats[:])
        case AttributeProto.STRINGS if proto.strings:
            return tuple(item.decode(errors="surrogateescape") for item in proto.strings)
    return Verbatim(proto.SerializeToString())


def fill_attribute(proto: AttributeProto, name: str, value: Any) -> None:
    """Writes any attribute but a body."""
    if isinstance(value, Verbatim):
        proto.MergeFromString(value.data)
    elif isinstance(value, Tensor):
        proto.type = AttributeProto.TENSOR
        fill_tensor(proto.t, value)
    else:
        items = value if isinstance(value, tuple) else (value,)
        kind, field = next(((k, f) for t, k, f in _KINDS if all(isinstance(item, t) for item in items)), ("", ""))
        if not kind:
            raise UnsupportedError(f"attribute {name!r} is {value!r}, which ONNX cannot hold")
        if kind == "STRING":
            items = tuple(item.encode(errors="surrogateescape") for item in items)
        if isinstance(value, tuple):
            proto.type = getattr(AttributeProto, f"{kind}S")
            getattr(proto, f"{kind.lower()}s").extend(items)
        else:
            proto.type = getattr(AttributeProto, kind)
            setattr(proto, field, items[0])
    proto.name = name


_KINDS: list[tuple[Any, str, str]] = [(int, "INT", "i"), (int | float, "FLOAT", "f"), (str, "STRING", "s")]
