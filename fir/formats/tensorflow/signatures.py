"""The outputs of TensorFlow's operators. A GraphDef does not list them, and a function refers to them by name."""

from collections.abc import Mapping
from typing import Any

_BATCH_NORM = "y batch_mean batch_variance reserve_space_1 reserve_space_2"

# Operators that do not have exactly one output. `name*attribute` is a list as long as that attribute says, or is.
_OUTPUTS = {
    "BlockLSTM": "i cs f o ci co h",
    "BlockLSTMV2": "i cs f o ci co h",
    "Case": "output*Tout",
    "FusedBatchNorm": _BATCH_NORM,
    "FusedBatchNormV2": _BATCH_NORM,
    "FusedBatchNormV3": f"{_BATCH_NORM} reserve_space_3",
    "IdentityN": "output*T",
    "If": "output*Tout",
    "LSTMBlockCell": "i cs f o ci co h",
    "Merge": "output value_index",
    "NonMaxSuppressionV4": "selected_indices valid_outputs",
    "NonMaxSuppressionV5": "selected_indices selected_scores valid_outputs",
    "PartitionedCall": "output*Tout",
    "ShapeN": "output*N",
    "Split": "output*num_split",
    "SplitV": "output*num_split",
    "StatefulPartitionedCall": "output*Tout",
    "StatelessCase": "output*Tout",
    "StatelessIf": "output*Tout",
    "StatelessWhile": "output*T",
    "Switch": "output_false output_true",
    "TensorArrayConcatV3": "value lengths",
    "TensorArrayV3": "handle flow",
    "TensorListConcatV2": "tensor lengths",
    "TensorListPopBack": "output_handle tensor",
    "TopK": "values indices",
    "TopKV2": "values indices",
    "Unique": "y idx",
    "Unpack": "output*num",
    "While": "output*T",
}


def output_layout(op: str, attrs: Mapping[str, Any]) -> dict[str, int]:
    """The length of each of an operator's named outputs, in order. It is empty for a lone output."""
    entries = (entry.partition("*") for entry in _OUTPUTS.get(op, "").split())
    return {name: _length(attrs.get(counter, 1)) for name, _, counter in entries}


def _length(counter: object) -> int:
    if isinstance(counter, tuple):
        return len(counter)
    return counter if isinstance(counter, int) else 1
