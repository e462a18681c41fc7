"""A TensorArray or a TensorList as one tensor, with a row for each element and zeros where nothing is written.

A size of the elements that is not known when the array is made starts as 0, and the first write widens it.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fir.ir import DType, OutPort, Shape, Tensor, bodies_of, dims
from fir.ops import Placed, Value, as_value, op
from rewrites.control.repeats import number_in
from rewrites.tensorflow.idioms import int64

_LIST, _ARRAY = "tf::TensorList", "tf::TensorArray"
# For each operator, the slots of the array, the index and what is written. A TensorArray's content follows its flow.
ONE_ROW = {f"{_ARRAY}WriteV3": (3, 1, 2), f"{_LIST}SetItem": (0, 1, 2), f"{_LIST}PushBack": (0, None, 1)}
MANY_ROWS = {f"{_ARRAY}ScatterV3": (3, 1, 2), f"{_LIST}ScatterIntoExistingList": (0, 2, 1)}
_ANY_SHAPES = {f"{_ARRAY}ReadV3", f"{_ARRAY}ConcatV3", f"{_LIST}GetItem", f"{_LIST}ConcatV2"}
_ONE_SHAPE = {f"{_ARRAY}GatherV3", f"{_LIST}Gather", f"{_LIST}Stack", *MANY_ROWS}


class Write(NamedTuple):
    array: Value
    at: Value | None  # the index, or None for the end
    data: Value
    grows: bool  # whether the index may lie past the end

    @staticmethod
    def of(node: Value, captured: Mapping[Value, Value] | None = None) -> "Write | None":
        if (slots := ONE_ROW.get(node.op) or MANY_ROWS.get(node.op)) is None:
            return None
        array, index, data = (None if slot is None else node.operand(slot) for slot in slots)
        grows = node.op != f"{_LIST}SetItem" or bool(node.attrs.get("resize_if_index_out_of_bounds"))
        if (handle := node.operand(0)) and (maker := (captured or {}).get(handle, handle)).op == f"{_ARRAY}V3":
            grows = bool(maker.attrs.get("dynamic_size"))
        return Write(array, index, data, grows) if array and data else None

    @property
    def is_lowered(self) -> bool:
        """Whether the index and the data are ONNX values by now."""
        return all(each.rank is not None and each.dtype for each in (self.at, self.data) if each)


class Blank(NamedTuple):
    """An array that nothing has been written to."""

    size: Value
    dtype: DType
    element_shape: Value | None  # with -1 for an open size; None if the rank is open
    is_ragged: bool = False

    @staticmethod
    def of(array: Value) -> "Blank | None":
        first, attrs = array.operand(0), array.attrs
        if array.op == f"{_ARRAY}V3" and array.index == 1 and first:
            shape = None if (sizes := attrs.get("element_shape")) is None else as_value(sizes)
            return Blank(first, DType(attrs.get("dtype", 0)), shape, _may_be_ragged(array, shape))
        size = as_value(0) if array.op == "tf::EmptyTensorList" else array.operand(1)
        if array.op in (f"{_LIST}Reserve", "tf::EmptyTensorList") and first and size:
            shape = first if first.rank == 1 else None
            return Blank(size, DType(attrs.get("element_dtype", 0)), shape, _may_be_ragged(array, shape))
        return None

    def zeros(self, row: Value) -> Value:
        """The array, for rows of this shape."""
        shape = op.Concat(as_sizes(self.size), op.Max(int64(row), 0), axis=0)
        return op.ConstantOfShape(shape, value=Tensor.of(np.zeros(1, self.dtype.numpy)))

    def holding(self, rows: Value, first: Value, *, grows: bool) -> Value:
        """The array, with these rows written from the index `first` on."""
        assert rows.shape
        if number_in(first) == 0 and number_in(self.size) == rows.shape[0]:
            return rows
        size, count = as_sizes(self.size), length_of(rows)
        if (known := self.element_shape) and all(dims.less_equal(0, each) for each in known.sizes or [-1]):
            # A Loop that took no step could only guess at the shape of a row.
            rows = op.Reshape(rows, op.Concat(count, int64(known), axis=0), allowzero=1)
        # Where there are no rows, the index may be anything.
        before = as_value([0]) if number_in(first) == 0 else op.Max(as_sizes(first), 0) * op.Min(count, 1)
        after = size - before - count
        rest = np.zeros(len(rows.shape or ()) - 1, np.int64)
        return op.Pad(rows, op.Concat(before, rest, op.Max(after, 0) if grows else after, rest, axis=0))


def as_sizes(number: Value) -> Value:
    """A scalar as an int64 vector."""
    return op.Reshape(int64(number), [1])


def length_of(array: Value) -> Value:
    return op.Shape(array, end=1)


def scattered(array: Value, indices: Value, rows: Value, *, grows: bool) -> Value:
    """The array with `rows[k]` at `indices[k]`, or with one row at one index."""
    indices, have = int64(indices), op.Shape(array)
    needed = op.ReduceMax(op.Concat(op.Reshape(indices, [-1]), as_value([-1]), axis=0)) + 1 if grows else as_value([0])
    row = op.Shape(rows, start=indices.rank) * op.Cast(op.Equal(op.Shape(array, start=1), 0), DType.INT64)
    extra = op.Max(op.Concat(needed, row, axis=0) - have, 0)
    fitted = op.Pad(array, op.Concat(np.zeros(array.rank or 0, np.int64), extra, axis=0))
    return op.ScatterND(fitted, op.Unsqueeze(indices, [-1]), rows)


def _later_readers(array: Placed) -> Iterator[Placed]:
    """The nodes that use an array or a later version of it, in bodies too."""
    seen, stack = {array}, [array]
    while stack:
        array = stack.pop()
        reached: list[Placed] = []
        for reader in array.consumers:
            yield reader
            if reader.op == "tf::Identity" or ((write := Write.of(reader)) and write.array == array):
                reached.append(reader)
            if reader.op == "Loop":
                reached += [
                    final for first, final in zip(reader.operands[2:], reader.outputs, strict=False) if first == array
                ]
            for body in bodies_of(reader.attrs).values() if reader.op in ("Loop", "If") else ():
                inner = zip(reader.operands[::-1], body.inputs[::-1], strict=False)
                reached += [Placed(body, OutPort(key)) for operand, key in inner if operand == array]
        stack += [each for each in reached if each not in seen]
        seen.update(reached)


def row_written(array: Placed) -> Shape | None:
    """The shape of a row that is written to an array further on, if one is known yet."""
    for reader in _later_readers(array):
        if (write := Write.of(reader)) and (shape := write.data.shape) is not None:
            return shape[1:] if reader.op in MANY_ROWS else shape
    return None


def _may_be_ragged(array: Value, element_shape: Value | None) -> bool:
    """Whether the elements may differ in shape, and are only ever read in ways that allow it."""
    if _is_static(element_shape) or array.attrs.get("identical_element_shapes") or not isinstance(array, Placed):
        return False
    kinds = {each.op for each in _later_readers(array)}
    return bool(kinds & _ANY_SHAPES) and not kinds & _ONE_SHAPE


def _is_static(element_shape: Value | None) -> bool:
    return element_shape is not None and (element_shape.shape == (0,) or min(element_shape.ints or [-1]) >= 0)
