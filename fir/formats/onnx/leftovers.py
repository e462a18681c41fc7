"""The parts of a model that mean nothing to fir. They travel as bytes in notes, and are written back as they came."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

SPARSE = "fir::Sparse"  # a sparse initializer or Constant: an opaque source of a dense value

# Keys of `Header.notes`.
MODEL = "model"  # a ModelProto with only its leftover fields
FUNCTIONS = "functions"  # the local functions, each a FunctionProto
EXTERNAL = "external"  # the `DataFiles`, if the weights came in any
ORIGINAL_OPSET = "original opset"
QUANTIZATION = "quantization"  # the tensors that a graph's quantization annotations name, by name
TYPED = "typed"  # whether the model gave the types of its inner values

MODEL_FIELDS = (
    "ir_version", "producer_name", "producer_version", "domain", "model_version", "doc_string", "metadata_props",
    "configuration",
)  # fmt: skip
GRAPH_FIELDS = ("doc_string", "quantization_annotation", "metadata_props")
NODE_FIELDS = ("doc_string", "metadata_props", "device_configurations")
TENSOR_FIELDS = ("doc_string", "metadata_props")


@dataclass(frozen=True)
class DataFiles:
    """Where a model and its external data lay. All compare equal, since graphs compare by content."""

    model: Path = field(compare=False)
    paths: frozenset[Path] = field(compare=False)

    def needed_after_replacing(self, path: Path) -> frozenset[Path]:
        """The files that the model still needs once another is saved to `path`."""
        return self.paths | {self.model} if self.model != path and self.model.exists() else frozenset()


def parts_of(message: Message) -> Iterator[Message]:
    """The messages directly within a message."""
    for described, value in message.ListFields():
        if described.message_type:
            yield from [value] if isinstance(value, Message) else value


def leftover(proto: Message, fields: tuple[str, ...]) -> bytes | None:
    """A message with only these fields, serialized; None if they are all empty."""
    kept: dict[str, Any] = {name: value for name in fields if (value := getattr(proto, name))}
    if not kept:
        return None
    # Text that is not valid UTF-8 comes as bytes, and protobuf does not take it back.
    kept.update((name, value.decode(errors="replace")) for name, value in list(kept.items()) if type(value) is bytes)
    return type(proto)(**kept).SerializeToString()
