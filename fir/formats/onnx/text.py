"""ONNX's text form."""

import logging
import re
from itertools import accumulate

import onnx
from google.protobuf.message import DecodeError, Message

from fir.formats.onnx.leftovers import parts_of
from fir.formats.onnx.reader import read_model
from fir.formats.onnx.weights import Weights
from fir.formats.onnx.wire import DEEPEST_NESTING, TOO_DEEP
from fir.formats.onnx.writer import write_model
from fir.formats.storage import SourceFile
from fir.ir import Error, Graph, ModelError, Tensor, UnsupportedError
from fir.ops import Operators
from fir.ops.protos import fill_tensor, tensor_from_proto

log = logging.getLogger(__name__)

LARGEST_TEXT = 256 << 20  # bytes of weights
_BRACKETS = r'"(?:[^"\\]|\\.)*+"|#[^\n]*|=>|([(\[{<])|([)\]}>])'


def read_text(file: SourceFile, operators: Operators, merge_constants: bool) -> Graph:
    try:
        text = file.read(0, file.size).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ModelError(f"it is not UTF-8 text: {error}") from None
    return read_model(_parsed(text), Weights(file), operators, merge_constants)


def _parsed(text: str) -> onnx.ModelProto:
    # The parser recurses in C++, where running out of stack ends the process.
    steps = (len(opening) - len(closing) for opening, closing in re.findall(_BRACKETS, text, re.DOTALL))
    if max(accumulate(steps), default=0) > 3 * DEEPEST_NESTING:
        raise ModelError(TOO_DEEP)
    try:
        return onnx.parser.parse_model(text)
    except DecodeError:
        raise ModelError(TOO_DEEP) from None
    except (onnx.parser.ParseError, ValueError, LookupError, RuntimeError) as error:
        detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        lines = (line if len(line) < 200 else f"{line[:200]}..." for line in detail.splitlines())
        raise ModelError("it is not in ONNX's text form: " + "\n".join(lines)) from None


def to_text(graph: Graph) -> str:
    """The model as text. ONNX's printer skips what it has no syntax for, so the text is read back and compared."""
    if graph.weight_bytes > LARGEST_TEXT:
        raise UnsupportedError(f"the text form is for models of up to {LARGEST_TEXT >> 20} MB; save this one as .onnx")
    model = write_model(graph)
    try:
        again = _parsed(text := onnx.printer.to_text(model))
        undescribed = _normalize(model) > _normalize(again)
        same = again.SerializeToString() == model.SerializeToString()
    except (Error, ValueError):
        same = False
    if not same:
        raise UnsupportedError(
            "ONNX's text form cannot hold this model exactly (sparse tensors, some element types and some names "
            "have no syntax); save it as .onnx"
        )
    if undescribed:
        log.warning("ONNX's text form has no place for some doc strings and metadata, which were left out")
    return text


def _normalize(message: Message) -> int:
    """Brings a message to one spelling, without what only describes it. Returns the number of fields that did."""
    if isinstance(message, onnx.TensorProto):
        name, tensor, described = message.name, tensor_from_proto(message), bool(message.doc_string)
        message.Clear()
        fill_tensor(message, Tensor.of(tensor.array))
        message.name = name
        return described
    dropped = 0
    for field, value in message.ListFields():
        describes = field.name in ("doc_string", "metadata_props", "denotation") and bool(value)
        if describes or value == "":
            message.ClearField(field.name)
        dropped += describes
    if isinstance(message, onnx.AttributeProto) and message.HasField("t"):
        message.t.ClearField("name")
    return dropped + sum(map(_normalize, parts_of(message)))
