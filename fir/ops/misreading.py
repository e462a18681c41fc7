"""Operands that ONNX Runtime's kernels take, but that ONNX's inference rejects or misreads once they are constants."""

from collections.abc import Callable

from fir.ir import Node, Tensor, View

_NEGATIVE_INDICES_SINCE = 11

# By operator and slot: the test of a value at an opset. A kernel takes an empty operand for an absent one.
_MISREAD: dict[tuple[str, int], Callable[[Tensor, int], bool]] = {
    ("Squeeze", 1): lambda axes, _: not axes.size,
    ("Split", 1): lambda sizes, _: not sizes.size,
    ("Pad", 1): lambda pads, _: len(pads.shape) != 1,
    ("OneHot", 0): lambda indices, opset: opset < _NEGATIVE_INDICES_SINCE and bool((indices.array < 0).any()),
}


def is_misread(op: str, slot: int, value: Tensor, opset: int) -> bool:
    """Whether this operand must stay computed for the model to load."""
    return (op, slot) in _MISREAD and _MISREAD[op, slot](value, opset)


def has_misread_operand(node: Node, view: View) -> bool:
    values = ((slot, view.value(port)) for op, slot in _MISREAD if op == node.op and (port := node.operand(slot)))
    return any(value is not None and is_misread(node.op, slot, value, view.header.opset) for slot, value in values)
