"""What lies next to an operator, an attribute or a constant."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fir.ir import Array, DType, Node, Tensor
from fir.ops import REDUCE_OPS, STANDARD
from fir.testing.choices import Chooser
from fir.testing.numbers import edges
from fir.testing.scene import DTYPES

_FLAGS = frozenset({
    "allowzero", "ceil_mode", "count_include_pad", "exclusive", "keepdims", "largest", "new_axis",
    "noop_with_empty_axes", "reverse", "select_last_index", "transA", "transB", "upper",
})  # fmt: skip
_NUMBERED = frozenset({"axis", "start", "end", "to", "perm", "pads", "strides", "dilations"})
_WINDOWED = frozenset({"Conv", "MaxPool", "AveragePool"})
_CAST_TARGETS = (*DTYPES, *[DType.BFLOAT16, DType.FLOAT16] * 2)
_RELATIVES = (
    ("Add", "Sub", "Mul", "Max", "Min"),
    ("Div", "Mul", "Sub"),
    ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"),
    ("And", "Or", "Xor"),
    ("Relu", "Neg", "Abs", "Sqrt", "Tanh", "Sigmoid", "Erf", "Floor"),
    ("Softmax", "LogSoftmax"),
    (*sorted(REDUCE_OPS), "ReduceMean", "ReduceSum", "ReduceMax"),
)
_FARTHEST = 2**63 - 1


def relatives_of(node: Node) -> Sequence[str]:
    """The other operators that take the same operands and attributes."""
    if node.op in ("Max", "Min") and len(node.inputs) != 2:
        return ()
    return [name for name in next((each for each in _RELATIVES if node.op in each), ()) if name != node.op]


def editable_attributes(node: Node) -> list[str]:
    names = [name for name, old in node.attrs.items() if name in _FLAGS | _NUMBERED or isinstance(old, float)]
    if node.op in _WINDOWED and node.facts[0].shape:
        names += [name for name in ("pads", "strides", "dilations") if name not in names]
    return names


def other_attribute(node: Node, name: str, chooser: Chooser) -> Any:
    if (old := node.attrs.get(name)) is None:
        spatial = len(node.facts[0].shape or ()) - 2
        old = (0, 0) * spatial if name == "pads" else (1,) * spatial
    if name == "perm":
        return tuple(chooser.shuffled(old))
    if name == "to":
        return int(chooser.pick(_CAST_TARGETS))
    if isinstance(old, tuple):
        at = chooser.pick(range(len(old) or 1))
        return tuple(each + (index == at) for index, each in enumerate(old))
    if isinstance(old, float):
        return float(np.float32(chooser.pick((old * 2, old * 0.5, 1.0))))
    return 1 - old if name in _FLAGS else old + chooser.pick((1, -1))


def other_array(tensor: Tensor, reader: Node, chooser: Chooser) -> Array:
    """A constant that is not empty, with other numbers or in another shape."""
    array: Array = tensor.array.copy()
    flat, at = array.reshape(-1), chooser.pick(range(array.size))
    how = chooser.pick(("one", "one", "one", "one", "all", "order", "shape", "shape"))
    if how == "shape" and _broadcasts(reader):
        deep = np.array(array, ndmin=5)
        return chooser.pick(
            (array[None], array[..., None], deep, np.stack([array] * 2), np.stack([array] * 3, -1), flat)
        )
    if how == "shape" and array.ndim == 1 and tensor.dtype is DType.INT64:  # a list of axes or sizes
        return chooser.pick((array[:0], np.delete(array, at), np.insert(array, at, 1)))
    if how == "order" and flat[at] != flat[at - 1]:
        flat[[at, at - 1]] = flat[[at - 1, at]]
        return array
    old = flat[at].item()
    options: tuple[float, ...]
    if tensor.dtype.is_float:
        options = (-old, old * 1.02, old + 1, 0, -0.0, chooser.pick(edges(tensor.dtype).tolist()))
    else:
        ends = (_FARTHEST, -_FARTHEST) if reader.op == "Slice" else ()
        options = (old + 1, old - 1, -old, chooser.pick((0, 1, 2, -1, -2, *ends)), flat[at - 1].item())
        options = tuple(min(max(each, -_FARTHEST - 1), _FARTHEST) for each in options)
    with np.errstate(all="ignore"):
        flat[slice(None) if how == "all" else at] = np.array(chooser.pick(options)).astype(array.dtype)
    return array


def _broadcasts(node: Node) -> bool:
    takes_any_rank = node.op in ("Gather", "Gemm", "MatMul", "SplitToSequence", "SequenceAt")
    return takes_any_rank or (STANDARD[node.op].elementwise and node.op not in ("Clip", "PRelu"))
