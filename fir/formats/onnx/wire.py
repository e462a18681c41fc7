"""Just enough of the protobuf wire format to swap a model's large tensor payloads for short tokens, and back."""

import os
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from fir.formats.pieces import Piece, size_of
from fir.ir import ModelError, Tensor

Read: TypeAlias = Callable[[int, int], bytes]  # (offset, length)

LARGE = 4096  # bytes: a smaller payload costs less to copy than to step over
DEEPEST_NESTING = 30  # bodies within bodies; protobuf's own parser stops a little later
TOO_DEEP = f"its bodies or types are nested more than {DEEPEST_NESTING} deep"

RAW_DATA, FLOAT_DATA, DOUBLE_DATA = 9, 4, 10
_CUT_SHORT = "it is cut short (truncated, as by an unfinished download), or not a model"
_NOT_PROTOBUF = "it is damaged, or not a model: it is not in protobuf form"
_WINDOW = 1 << 14
_TOKEN = struct.Struct("<16sBQQ")


class Schema(NamedTuple):
    """Where a format keeps its tensors."""

    nested: Mapping[str, Mapping[int, str]]  # for each message, the fields that lead from "model" to "tensor"
    payloads: tuple[int, ...]  # a tensor's fields that hold raw elements; a token goes in the first


_ONNX = Schema(
    {
        "model": {7: "graph"},
        "graph": {1: "node", 5: "tensor"},
        "node": {5: "attribute"},
        "attribute": {5: "tensor", 6: "graph"},
    },
    (RAW_DATA, FLOAT_DATA, DOUBLE_DATA),
)


class Tokens:
    """Stand-ins for payloads. They start with random bytes, so that no model can hold one by chance or by design."""

    def __init__(self) -> None:
        self.mark = os.urandom(16)

    def make(self, field: int, offset: int, length: int) -> bytes:
        return _TOKEN.pack(self.mark, field, offset, length)

    def parse(self, data: bytes) -> tuple[int, int, int] | None:
        return _TOKEN.unpack(data)[1:] if len(data) == _TOKEN.size and data.startswith(self.mark) else None


def strip_payloads(read: Read, size: int, tokens: Tokens, schema: Schema = _ONNX) -> bytes:
    """A serialized model in which each large payload is a token for its field, offset and length."""
    pieces = _rewrite(
        read,
        0,
        size,
        "model",
        lambda start, end: end - start >= LARGE,
        lambda f, a, b: tokens.make(f, a, b - a),
        schema,
    )
    return b"".join(pieces)  # type: ignore[arg-type]


def splice_payloads(data: bytes, tokens: Tokens, tensors: list[Tensor]) -> list[Piece]:
    """A serialized model in pieces, with each token replaced by the tensor that its offset indexes."""

    def tensor_at(_: int, start: int, end: int) -> Piece:
        token = tokens.parse(data[start:end])
        assert token
        return tensors[token[1]]

    def read(start: int, length: int) -> bytes:
        return data[start : start + length]

    return _rewrite(read, 0, len(data), "model", lambda start, end: data.find(tokens.mark, start, end) >= 0, tensor_at)


def _rewrite(
    read: Read,
    start: int,
    end: int,
    message: str,
    wanted: Callable[[int, int], bool],
    swap: Callable[[int, int, int], Piece],
    schema: Schema = _ONNX,
    depth: int = 0,
) -> list[Piece]:
    if depth > 3 * DEEPEST_NESTING + 4:
        raise ModelError(TOO_DEEP)
    fields = _fields(read, start, end)
    if message == "tensor":
        # A payload that comes in several parts, or twice, is for the real parser to sort out.
        payloads = [field for field in fields if field[0] in schema.payloads]
        fields = iter(payloads if len(payloads) == 1 and payloads[0][2] > payloads[0][1] else [])
    nested, copied = schema.nested.get(message), start
    if nested and message == "attribute":  # likewise its one tensor, whose parts the parser merges
        parts = list(fields)
        fields = iter(parts if sum(nested.get(field[0]) == "tensor" for field in parts) < 2 else [])
    pieces: list[Piece] = []
    for number, head, first, last in fields:
        if first > head and (nested is None or number in nested) and wanted(first, last):
            inner = (
                _rewrite(read, first, last, nested[number], wanted, swap, schema, depth + 1)
                if nested
                else [swap(number, first, last)]
            )
            tag = _varint((number if nested else schema.payloads[0]) << 3 | 2)
            pieces += [read(copied, head - copied) + tag + _varint(sum(map(size_of, inner))), *inner]
            copied = last
    return [*pieces, read(copied, end - copied)]


def _fields(read: Read, position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number and start, and the start and end of its payload if it is length-delimited."""
    window, base = b"", position
    while position < end:
        if position + 20 > base + len(window) < end:
            window, base = read(position, min(_WINDOW, end - position)), position
        tag, cursor = _read_varint(window, position - base)
        first = position
        if tag & 7 == 2:
            length, cursor = _read_varint(window, cursor)
            first, cursor = base + cursor, cursor + length
        elif tag & 7 == 0:
            cursor = _read_varint(window, cursor)[1]
        elif tag & 7 in (1, 5):
            cursor += 8 if tag & 7 == 1 else 4
        else:
            raise ModelError(_NOT_PROTOBUF)
        if base + cursor > end:
            raise ModelError(_CUT_SHORT)
        yield tag >> 3, position, first, base + cursor
        position = base + cursor


def _read_varint(data: bytes, cursor: int) -> tuple[int, int]:
    if cursor < len(data) and data[cursor] < 128:
        return data[cursor], cursor + 1
    value = shift = 0
    for byte in data[cursor : cursor + 10]:
        value |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            return value, cursor + shift // 7
    raise ModelError(_CUT_SHORT if shift < 70 else _NOT_PROTOBUF)


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    return bytes((*encoded, value))
