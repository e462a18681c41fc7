"""Finding an LSTM cell in the body of a loop, by what its gates compute rather than by how they are spelled."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fir.ir import Array, DType
from fir.ops import Value
from rewrites.common.cuts import only_cut
from rewrites.control.counters import Counter, comparison_of, counter_of
from rewrites.control.repeats import Repeat, State

_ACTIVATIONS = ("Sigmoid", "Tanh", "Relu")
_DEEPEST = 12

Affine = dict[Value | None, Array]
"""A sum: a value times a matrix, or elementwise times a vector; and under None, a constant vector."""


class Gate(NamedTuple):
    activation: str
    argument: Affine


class Cell(NamedTuple):
    """`c' = f * c + i * g` and `h' = o * squash(c')`. With `lengths`, an item keeps its state from its length on."""

    x: Value
    h: State
    c: State
    new_h: Value
    gates: Sequence[Affine]  # in ONNX's order: i, o, f, g
    peepholes: Sequence[Array]  # for i, o and f, or none
    activations: tuple[str, str, str]
    lengths: Value | None


class Masked(NamedTuple):
    """`active if step < lengths else idle`, for each item of the batch."""

    active: Value
    idle: Value | None = None
    lengths: Value | None = None


def masked(loop: Repeat, value: Value) -> Masked:
    """A value as a choice by sequence length; one that is no such choice is always active."""
    condition, yes, no = value.operands if value.op == "Where" else (None, None, None)
    if not condition or not yes or not no or not condition.shape or condition.shape[1:] != (1,):
        return Masked(value)
    while condition.op in ("Unsqueeze", "Reshape") and (inner := condition.operand(0)):
        condition = inner
    if found := comparison_of(condition):
        test, active, idle = (found, yes, no) if found.strict else (found.negated(), no, yes)
        if counter_of(loop, test.small) == Counter(0, 1) and (lengths := loop.outer(test.large)) and lengths.rank:
            return Masked(active, idle, loop.captured.get(test.large, test.large))
    return Masked(value)


def find_cell(loop: Repeat, states: Sequence[State], inputs: Collection[Value]) -> Cell | None:
    """A cell that carries two of these states and reads one of these values."""
    updates = [(state, masked(loop, state.after)) for state in states if state.before.dtype is DType.FLOAT32]
    updates = [(state, update) for state, update in updates if update.idle in (None, state.before)]
    for h, (new_h, _, lengths) in updates:
        for output, squashed in _both_orders(new_h, "Mul"):
            for c, (new_c, _, same_lengths) in updates:
                if squashed.op in _ACTIVATIONS and squashed.operand(0) == new_c and lengths == same_lengths and c != h:
                    for x in inputs:
                        if cell := _cell(Cell(x, h, c, new_h, (), (), ("", "", squashed.op), lengths), output, new_c):
                            return cell
    return None


def _both_orders(value: Value, op: str) -> Iterator[tuple[Value, Value]]:
    if value.op == op and (a := value.operand(0)) and (b := value.operand(1)):
        yield from ((a, b), (b, a))


def _cell(cell: Cell, output: Value, new_c: Value) -> Cell | None:
    x, h, c = cell.x, cell.h.before, cell.c.before
    width = _width(h)
    if not width or _width(c) != width or not _width(x):
        return None
    spellings = (
        (i, output, f, g)
        for kept, added in _both_orders(new_c, "Add")
        for f, old in _both_orders(kept, "Mul")
        if old == c
        for i, g in _both_orders(added, "Mul")
    )
    for spelling in spellings:
        gates = [gate for each in spelling if _width(each) == width and (gate := _gate(each, (x, h, c, new_c)))]
        if len(gates) < 4 or len({gate.activation for gate in gates[:3]}) > 1:
            continue
        sums, peeped = [gate.argument for gate in gates], (c, new_c, c)
        peepholes = [each.pop(state, np.zeros(width, np.float32)) for each, state in zip(sums, peeped, strict=False)]
        if all(each.keys() - {None} == {x, h} and each[x].ndim == each[h].ndim == 2 for each in sums) and all(
            each.ndim == 1 for each in peepholes
        ):
            activations = gates[0].activation, gates[3].activation, cell.activations[2]
            return cell._replace(gates=sums, peepholes=peepholes * bool(np.any(peepholes)), activations=activations)
    return None


def _width(value: Value) -> int:
    """The number of columns of a matrix, or 0 if it is not known to be one."""
    return value.shape[1] if value.shape and len(value.shape) == 2 and isinstance(value.shape[1], int) else 0


def _columns(value: Value) -> tuple[Value, slice] | None:
    """A matrix as a run of the columns of another."""
    if not (source := value.operand(0)) or not _width(source) or not _width(value):
        return None
    if value.op == "Split" and value.attrs["axis"] in (1, -1):
        before = [_width(each) for each in value.outputs[: value.index]]
        return (source, slice(sum(before), sum(before) + _width(value))) if all(before) else None
    cut = only_cut(value)
    span = cut.span if cut and cut.axis == 1 and cut.step == 1 else None
    return (source, slice(span.start, span.stop)) if span else None


def _gate(value: Value, leaves: Sequence[Value]) -> Gate | None:
    """One activation may serve several gates, and be cut up afterwards."""
    whole, columns = _columns(value) or (value, slice(None))
    argument = _affine(whole.operand(0), leaves, _DEEPEST) if whole.op in _ACTIVATIONS else None
    return Gate(whole.op, part) if argument and (part := _cut(argument, columns)) else None


def _cut(affine: Affine, columns: slice) -> Affine | None:
    if columns != slice(None) and any(term and factor.ndim == 1 for term, factor in affine.items()):
        return None
    return {term: factor[..., columns] for term, factor in affine.items()}


def _affine(value: Value | None, leaves: Sequence[Value], depth: int) -> Affine | None:
    if value is None or not depth or not (width := _width(value)):
        return None

    def term(operand: Value | None) -> Affine | None:
        if (vector := _vector(operand, width)) is not None:
            return {None: vector}
        return _affine(operand, leaves, depth - 1) if operand and _width(operand) == width else None

    if value in leaves:
        return {value: np.ones(width, np.float32)}
    if cut := _columns(value):
        return (whole := _affine(cut[0], leaves, depth - 1)) and _cut(whole, cut[1])
    left, right, attrs = value.operand(0), value.operand(1), value.attrs
    if value.op in ("Add", "Sub"):
        return _sum(term(left), _scaled(term(right), 1 if value.op == "Add" else -1))
    if (
        value.op in ("MatMul", "Gemm")
        and left
        and right
        and right.tensor
        and right.rank == 2
        and not attrs.get("transA")
    ):
        weights = right.tensor.array.T if attrs.get("transB") else right.tensor.array
        product = _scaled(_product(left, weights, leaves), attrs.get("alpha", 1))
        return _sum(product, _scaled(term(bias), attrs["beta"])) if (bias := value.operand(2)) else product
    for varying, factor in _both_orders(value, "Mul"):
        if (vector := _vector(factor, width)) is not None:
            return _scaled(term(varying), vector)
    return None


def _vector(value: Value | None, width: int) -> Array | None:
    """A constant that is the same for each item of the batch."""
    if not value or not value.tensor or value.tensor.size not in (1, width) or set(value.tensor.shape[:-1]) - {1}:
        return None
    return np.broadcast_to(value.tensor.array.ravel(), width)


def _product(left: Value, weights: Array, leaves: Sequence[Value]) -> Affine | None:
    parts = left.operands if left.op == "Concat" and left.attrs["axis"] in (1, -1) else (left,)
    if len(set(parts)) < len(parts) or not all(part in leaves for part in parts):
        return None
    ends = np.cumsum([_width(part) for part in parts if part])
    return dict(zip(parts, np.split(weights, ends[:-1]), strict=True))


def _scaled(affine: Affine | None, factor: Array | float) -> Affine | None:
    if affine is None or np.all(factor == 1):
        return affine
    return {term: each * np.float32(factor) for term, each in affine.items()}


def _sum(a: Affine | None, b: Affine | None) -> Affine | None:
    if a is None or b is None or any(a[term].shape != b[term].shape for term in a if term in b):
        return None
    return {**a, **b, **{term: a[term] + b[term] for term in a if term in b}}
