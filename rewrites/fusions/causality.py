"""Proves that a mask hides from each query just the keys after it, however the mask is computed.

A square matrix is summarized by two numbers: what it holds on and below its diagonal, and what it holds above.
"""

import numpy as np

from fir.ir import Array, Dim, Tensor, dims
from fir.ops import STANDARD, Value
from rewrites.common.reshaping import RESHAPING_OPS
from rewrites.fusions.reading import operands

_DEEPEST = 12
_MOST_ELEMENTS = 1 << 24
# For `column - row` against a bound: the bound that parts the two triangles, and whether the upper one passes.
_COMPARISONS = {"Greater": (0, True), "GreaterOrEqual": (1, True), "Less": (1, False), "LessOrEqual": (0, False)}
_MIRRORED = {"Greater": "Less", "GreaterOrEqual": "LessOrEqual", "Less": "Greater", "LessOrEqual": "GreaterOrEqual"}


def is_causal(bias: Value, length: Dim, hidden: float) -> bool:
    """Whether a mask on `length` queries and keys is 0 up to the diagonal, and at most `hidden` beyond."""
    found = _triangles(bias, length, _DEEPEST)
    return found is not None and bool(found[0] == 0 and found[1] <= hidden)


def _triangles(value: Value, length: Dim, depth: int) -> Array | None:
    if value.tensor is not None and value.tensor.size == 1:
        return value.tensor.array.ravel().repeat(2)
    if value.op == "ConstantOfShape":
        return value.attrs.get("value", Tensor.of(np.float32(0))).array.ravel().repeat(2)  # type: ignore[no-any-return]
    if not depth or value.shape is None:
        return None
    parts, square = operands(value), _is_square(value, length)
    if value.tensor is not None:
        return _of_table(value.tensor) if square else None
    keeps_matrix = value.op in RESHAPING_OPS and (parts[0].shape or ())[-2:] == value.shape[-2:]
    if value.op == "Expand" or (keeps_matrix and square):
        return _triangles(parts[0], length, depth - 1)
    if value.op == "Slice" and square:
        table = _corner_of(value)
        return _of_table(table) if table else None
    if value.op == "Trilu" and square:
        upper, inner = value.attrs["upper"], _triangles(parts[0], length, depth - 1)
        if inner is None or (parts[1].ints if len(parts) > 1 else (0,)) != (upper,):
            return None
        return np.where([not upper, upper], inner, np.zeros_like(inner))
    if value.op in _COMPARISONS and square and (found := _of_positions(value.op, *parts)) is not None:
        return found
    operator = STANDARD[value.op]
    if not operator.elementwise or operator.evaluate is None:
        return None
    inners = []
    for each in parts:
        if (inner := _triangles(each, length, depth - 1)) is None:
            return None
        inners.append(inner)
    with np.errstate(all="ignore"):
        result = operator.evaluate(*inners, **value.attrs) if len(parts) == len(value.operands) else None
    return None if result is None else np.asarray(result).astype(value.dtype.numpy)


def _is_square(value: Value, length: Dim) -> bool:
    """A slice that is capped by the size of its table has the whole length, or it would not broadcast."""
    sizes = (value.shape or ())[-2:]
    return len(sizes) == 2 and all(size == length or dims.cap(length, size) for size in sizes)


def _of_table(table: Tensor) -> Array | None:
    if table.rank < 2 or not 1 < table.size <= _MOST_ELEMENTS or table.shape[-1] < 2 or not table.dtype.is_native:
        return None
    array = table.array
    found = array.ravel()[:2]
    lower = np.tri(table.shape[-2], table.shape[-1]) == 1
    return found if np.all(array == np.where(lower, found[0], found[1])) else None


def _corner_of(value: Value) -> Tensor | None:
    """The constant that Slices take the leading corner of."""
    while value.op == "Slice":
        starts, steps = operands(value)[1].ints, (given := value.operand(4)) and given.ints
        if starts is None or any(starts) or (given and set(steps or (0,)) != {1}):
            return None
        value = operands(value)[0]
    return value.tensor


def _of_positions(comparison: str, a: Value, b: Value) -> Array | None:
    first, second = _position(a), _position(b)
    if first is None or second is None or first[0] == second[0]:
        return None
    if first[0] == -2:
        first, second, comparison = second, first, _MIRRORED[comparison]
    bound, upper = _COMPARISONS[comparison]
    return np.array([not upper, upper]) if second[1] - first[1] == bound else None


def _position(value: Value) -> tuple[int, Dim] | None:
    """For consecutive integers along one of the last two axes: that axis, and the first of them."""
    varying = [axis - len(value.shape or ()) for axis, size in enumerate(value.shape or ()) if size != 1]
    if varying not in ([-1], [-2]) or not value.dtype.is_integer:
        return None
    offset = 0
    for _ in range(_DEEPEST):
        parts = operands(value)
        if value.op == "Range":
            return (varying[0], parts[0].sizes[0] + offset) if parts[0].sizes and parts[2].ints == (1,) else None
        if value.op == "Add" and (shift := parts[1].ints) and len(shift) == 1:
            offset += shift[0]
        elif value.op not in RESHAPING_OPS:
            break
        value = parts[0]
    return None
