"""The parts of a model that mean nothing to fir. They travel as bytes in notes, and are written back as they came."""

from typing import Any

from google.protobuf.message import Message

SPARSE = "fir::Sparse"  # a sparse initializer or Constant: an opaque source of a dense value

# Keys of `Header.notes`.
MODEL = "model"  # a ModelProto with only its leftover fields
FUNCTIONS = "functions"  # the local functions, each a FunctionProto
EXTERNAL = "external"  # whether the weights came in a separate file
ORIGINAL_OPSET = "original opset"
TYPED = "typed"  # whether the model gave the types of its inner values

MODEL_FIELDS = (
    "ir_version", "producer_name", "producer_version", "domain", "model_version", "doc_string", "metadata_props",
    "training_info", "configuration",
)  # fmt: skip
GRAPH_FIELDS = ("doc_string", "quantization_annotation", "metadata_props")
NODE_FIELDS = ("doc_string", "metadata_props", "device_configurations")
TENSOR_FIELDS = ("doc_string", "metadata_props")


def leftover(proto: Message, fields: tuple[str, ...]) -> bytes | None:
    """A message with only these fields, serialized; None if they are all empty."""
    kept: dict[str, Any] = {name: value for name in fields if (value := getattr(proto, name))}
    return type(proto)(**kept).SerializeToString() if kept else None
