"""How each operator is restated to work on transposed operands."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from fir.ir import EMPTY, DType, Tensor
from fir.ops import REDUCE_OPS, STANDARD, Operand, Value
from rewrites.common.operands import from_front
from rewrites.common.runtime_patterns import is_in_layer_norm

Perm: TypeAlias = tuple[int, ...]

# ONNX Runtime computes the elements that do not fill a vector by other code, which differs in the last bit.
_BY_POSITION = frozenset({"Acos", "Asin", "Atan", "Celu", "Cos", "Elu", "Log", "Mish", "Selu", "Sin", "Softplus"})
_BY_POSITION_UNLESS_FLOAT32 = frozenset({"Exp", "Sigmoid", "Tanh"})


def inverse(perm: Sequence[int]) -> Perm:
    return tuple(map(perm.index, range(len(perm))))


def compose(first: Sequence[int], then: Perm) -> Perm:
    return tuple([first[axis] for axis in then])


def is_identity(perm: Perm) -> bool:
    return perm == tuple(range(len(perm)))


def perm_of(transpose: Value) -> Perm | None:
    """Without the attribute, a Transpose reverses all axes."""
    if (perm := transpose.attrs.get("perm")) is not None:
        return from_front(perm, len(perm))
    return None if (rank := transpose.rank) is None else tuple(range(rank))[::-1]


class Restated(NamedTuple):
    """What to change in a node whose first `data` operands are transposed, so that it gives its transposed result."""

    result: Perm
    data: int = 1
    attrs: Mapping[str, Any] = EMPTY
    operands: tuple[tuple[int, Operand], ...] = ()
    exact: bool = True  # False if the layout decides the rounding, as it does the order of a sum


def restated(node: Value, perm: Perm) -> Restated | None:
    """How the node works on operands that are transposed by `perm`, if it can."""
    if is_in_layer_norm(node) or _is_unsteady_power(node):
        return None
    if STANDARD[node.op].elementwise:
        ranks = [each.rank for each in node.operands if each]
        if node.rank != len(perm) or None in ranks:
            return None
        return Restated(perm, len(node.operands), exact=not _rounds_by_position(node))
    data = node.operand(0) if node.op in _RESTATE else None
    return _RESTATE[node.op](node, perm) if data and data.rank == len(perm) else None


def _rounds_by_position(node: Value) -> bool:
    if node.op in ("Min", "Max", "Where"):  # whether a -0.0 keeps its sign
        return node.dtype.is_float or not node.dtype
    if node.op == "Pow":  # a cube is multiplied out, or not, as the last size suits the runtime
        return not any(each and each.tensor is not None and each.tensor.array.item() != 3 for each in node.operands[1:])
    return node.op in _BY_POSITION or (node.op in _BY_POSITION_UNLESS_FLOAT32 and node.dtype is not DType.FLOAT32)


def _is_unsteady_power(node: Value) -> bool:
    """Runtimes multiply out where a row has one exponent, which the layout decides. Integers then wrap, not round."""
    if node.op != "Pow":
        return False
    return not node.dtype.is_float or any(each and each.fact.size != 1 for each in node.operands[1:])


def may_restate(operator: str) -> bool:
    return operator in _RESTATE or STANDARD[operator].elementwise


def _ints(node: Value, slot: int) -> tuple[int, ...] | None:
    return operand.ints if (operand := node.operand(slot)) else None


def _moved(axes: tuple[int, ...], perm: Perm) -> tuple[int, ...]:
    return tuple(map(perm.index, from_front(axes, len(perm))))


def _without(axes: tuple[int, ...], perm: Perm) -> Perm:
    kept = [axis for axis in perm if axis not in from_front(axes, len(perm))]
    return tuple(map(sorted(kept).index, kept))


def _along_axis(node: Value, perm: Perm) -> Restated:
    return Restated(perm, attrs={"axis": perm.index(node.attrs["axis"] % len(perm))}, exact="Softmax" not in node.op)


def _concat(node: Value, perm: Perm) -> Restated | None:
    if any(part and part.rank is None for part in node.operands):
        return None
    return _along_axis(node, perm)._replace(data=len(node.operands))


def _index_of_extreme(node: Value, perm: Perm) -> Restated:
    result = perm if node.attrs["keepdims"] else _without((node.attrs["axis"],), perm)
    return _along_axis(node, perm)._replace(result=result, exact=not _may_be_float(node))


def _may_be_float(node: Value) -> bool:
    return any(each and (each.dtype.is_float or not each.dtype) for each in node.operands[:1])


def _gather(node: Value, perm: Perm) -> Restated | None:
    rank = indices.rank if (indices := node.operand(1)) else None
    if rank not in (0, 1):
        return None
    return _along_axis(node, perm)._replace(result=perm if rank else _without((node.attrs["axis"],), perm))


def _quantize(node: Value, perm: Perm) -> Restated | None:
    if (scale := node.operand(1)) is None or node.attrs.get("block_size"):
        return None
    return Restated(perm) if scale.fact.size == 1 else _along_axis(node, perm) if scale.rank == 1 else None


def _reduce(node: Value, perm: Perm) -> Restated | None:
    if not (axes := _ints(node, 1)):
        return None
    if node.dtype.is_integer and node.dtype.bits > 32 and node.op not in ("Squeeze", "ReduceMax", "ReduceMin"):
        return None  # runtimes sum these as doubles, so the order shows
    result = perm if node.attrs.get("keepdims") else _without(axes, perm)
    exact = node.op == "Squeeze" or not _may_be_float(node)
    return Restated(result, operands=((1, sorted(_moved(axes, perm))),), exact=exact)


def _unsqueeze(node: Value, perm: Perm) -> Restated | None:
    if not (axes := _ints(node, 1)):
        return None
    rank = len(perm) + len(axes)
    added = from_front(axes, rank)
    old = iter(compose([axis for axis in range(rank) if axis not in added], perm))
    return Restated(tuple(axis if axis in added else next(old) for axis in range(rank)))


def _slice(node: Value, perm: Perm) -> Restated | None:
    if not (starts := node.operand(1)) or not starts.dtype:
        return None
    axes = _ints(node, 3) if node.operand(3) else tuple(range(starts.fact.size or 0))
    return Restated(perm, operands=((3, Tensor.of(_moved(axes, perm), starts.dtype)),)) if axes else None


def _pad(node: Value, perm: Perm) -> Restated | None:
    if node.operand(3):
        return Restated(perm, operands=((3, _moved(axes, perm)),)) if (axes := _ints(node, 3)) else None
    if (pads := _ints(node, 1)) is None:
        return None
    return Restated(perm, operands=((1, compose(pads, perm) + compose(pads[len(perm) :], perm)),))


def _tile(node: Value, perm: Perm) -> Restated | None:
    return Restated(perm, operands=((1, compose(repeats, perm)),)) if (repeats := _ints(node, 1)) else None


def _resize(node: Value, perm: Perm) -> Restated | None:
    nearest = node.attrs["mode"] == "nearest"
    if node.attrs.get("axes") or node.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        return None
    if not nearest and not node.dtype.is_float:  # how integers are rounded depends on the layout
        return None
    operands = []
    for slot in (2, 3) if node.op == "Resize" else (1,):
        if (factors := node.operand(slot)) and factors.fact.size != 0:
            if factors.tensor is None or not (nearest or _interpolates_last(node, factors.tensor, perm)):
                return None
            operands.append((slot, factors.tensor.array[list(perm)]))
    return Restated(perm, operands=tuple(operands), exact=nearest)


def _interpolates_last(resize: Value, factors: Tensor, perm: Perm) -> bool:
    """Whether only the last two of four axes would change, as runtimes demand. A scale of 1.1 may keep a size."""
    shape = data.shape if (data := resize.operand(0)) else None
    idle = (1,) * len(perm) if factors.dtype.is_float else shape or ()
    return len(idle) == 4 and all(factors.array[axis].item() == idle[axis] for axis in perm[:2])


_RESTATE: dict[str, Callable[[Value, Perm], Restated | None]] = {
    **dict.fromkeys(("Split", "Softmax", "LogSoftmax"), _along_axis),
    **dict.fromkeys(("ArgMax", "ArgMin"), _index_of_extreme),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantize),
    **dict.fromkeys((*REDUCE_OPS, "Squeeze"), _reduce),
    **dict.fromkeys(("Resize", "Resize-10", "Upsample-9"), _resize),
    "Concat": _concat,
    "Gather": _gather,
    "Unsqueeze": _unsqueeze,
    "Slice": _slice,
    "Pad": _pad,
    "Tile": _tile,
}
