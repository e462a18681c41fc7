"""Loops over LSTM cells become LSTM nodes, and two that run opposite ways become one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fir.ir import Array, Dim, DType, dims
from fir.ops import Operand, Value, op
from fir.rewriting import Match, P, attribute, many, others, rule, siblings, value
from rewrites.common.cuts import only_cut
from rewrites.common.operands import is_all
from rewrites.control.cells import Cell, find_cell, masked
from rewrites.control.counters import reads_of
from rewrites.control.order import Reversal, from_front, to_front, unreversed
from rewrites.control.repeats import LOOP_OR_SCAN, Repeat, Rows, number_in

x, rest, attrs, axis = value("x"), many("rest"), others("attrs"), attribute("axis")
first, second = value("first"), value("second")
_USUAL = ("Sigmoid", "Tanh", "Tanh")
_LENGTHS = 4  # the slot of an LSTM's sequence lengths


class Steps(NamedTuple):
    """What one LSTM runs over: time first, then the batch."""

    data: Value
    reversal: Reversal | None = None  # what must be done to `data` for it to be in the order of the steps


@rule(LOOP_OR_SCAN, stage=1, exact=False)
def loop_to_lstm(m: Match) -> dict[Value, Value] | None:
    """A loop of at least one step over an LSTM cell, or over a stack of them, is an LSTM node for each cell."""
    if not (loop := Repeat.of(m.root)) or (trips := loop.trips) is None or not (loop.slices or dims.less(0, trips)):
        return None  # a Scan has at least one step, or else it fails
    reads = (read.rows for read in reads_of(loop) if read.size == trips or read.counter == (0, 1))
    slices = (rows for rows in loop.slices if rows.whole.shape and rows.whole.shape[rows.axis] == trips)
    inputs = {rows.row: rows for rows in (slices if loop.slices else filter(None, reads)) if rows.whole.rank == 3}
    if not (cells := _cells(loop, inputs)):
        return None
    sequences = {cell.x: _steps(loop, inputs[cell.x], cell.lengths) for cell in cells if cell.x in inputs}
    results: dict[Value | None, Value] = {}
    for cell in cells:
        y, results[cell.h.final], results[cell.c.final] = _lstm(loop, cell, sequences[cell.x])
        sequences[cell.new_h] = Steps(y, sequences[cell.x].reversal)
    for stack in loop.stacks:
        active, idle, lengths = masked(loop, stack.row)
        maker = next((cell for cell in cells if (cell.new_h, cell.lengths) == (active, lengths)), None)
        if maker is None or (idle and not _is_zeros_for(maker, loop.outer(idle))):
            return m.miss("it stacks something other than a cell's output")
        results.update(_stacked(loop, stack, sequences[active], is_padded=bool(lengths)).items())
    if any(state.final and state.final.uses and state.final not in results for state in loop.states):
        return m.miss("it carries something other than the cells' state")
    return {old: new for old, new in results.items() if old}


def _cells(loop: Repeat, inputs: dict[Value, Rows]) -> list[Cell]:
    """The cells in the order in which they feed each other. All must stop at the same lengths."""
    cells: list[Cell] = []
    states = list(loop.states)
    while inputs and (cell := find_cell(loop, states, [*inputs, *(each.new_h for each in cells)])):
        cells.append(cell)
        states = [state for state in states if state not in (cell.h, cell.c)]
    return cells if all(cell.lengths == cells[0].lengths for cell in cells) else []


def _is_zeros_for(cell: Cell, idle: Value | None) -> bool:
    if idle is None or idle.shape is None or not is_all(idle, 0.0) or not (cell.x.shape and cell.h.initial.shape):
        return False
    return idle.shape[:-1] in ((), (1,), cell.x.shape[:1], cell.h.initial.shape[:1])


def _steps(loop: Repeat, rows: Rows, lengths: Value | None) -> Steps:
    """The input of a first cell. A reversal of it is left for the LSTM to do, where it can."""
    assert rows.whole.shape
    data = to_front(rows.whole, rows.axis)
    is_whole = rows.whole.shape[rows.axis] == loop.trips
    if rows.backwards:
        return Steps(Reversal(0).of(data)) if lengths else Steps(data, Reversal(0))
    if not is_whole and not lengths:
        return Steps(op.Slice(data, [0], _limit(loop), [0]))
    source, reversal = unreversed(data) or (data, None)
    if reversal and reversal.axis == 0 and _is_copy(reversal.lengths, lengths):
        batches = {_batch(state.initial) for state in loop.states if state.initial.rank == 2}
        if not lengths or (_outlasts(loop, lengths, data) and batches <= {1, _batch(data)}):
            return Steps(source, reversal)
    return Steps(data)


def _limit(loop: Repeat) -> Value:
    assert loop.limit
    return op.Reshape(loop.limit, [1])


def _is_copy(wide: Value | None, lengths: Value | None) -> bool:
    is_cast = wide is not None and wide.op == "Cast" and wide.dtype is DType.INT64 and wide.operand(0) == lengths
    return wide == lengths or is_cast or bool(wide and lengths and wide.ints and wide.ints == lengths.ints)


def _outlasts(loop: Repeat, lengths: Value, data: Value) -> bool:
    """Whether the loop goes on until each item has reached its length or the end of the data."""
    assert data.shape and loop.trips is not None
    maxima = [number_in(each) for each in lengths.consumers if each.op == "ReduceMax" and each.operand(0) == lengths]
    bounds = [data.shape[0], *maxima, max(lengths.ints) if lengths.ints else None]
    return any(dims.less_equal(dims.minimum(data.shape[0], each), loop.trips) for each in bounds if each is not None)


def _lstm(loop: Repeat, cell: Cell, steps: Steps) -> tuple[Value, Value, Value]:
    """The outputs at every step, and the last h and c."""
    data, starts, lengths = steps.data, [cell.h.initial, cell.c.initial], cell.lengths
    if lengths:
        end = _size(data, 0) if _outlasts(loop, lengths, data) else _limit(loop)
        given = op.Reshape(loop.outer(lengths) if loop.is_inner(lengths) else lengths, [-1])
        lengths = op.Cast(op.Min(op.Max(given, 0), op.Cast(end, given.dtype)), DType.INT32)
    # The cell broadcasts over the batch, and an LSTM does not.
    for each in (*starts, *([lengths] if lengths else [])):
        if _batch(each) not in (1, _batch(data)):
            data = op.Expand(data, op.Concat(_size(each, 0), [1], axis=0))
    batch = _size(data, 1)
    if lengths and _batch(lengths) != _batch(data):
        lengths = op.Expand(lengths, batch)
    starts = [
        each if _batch(each) == _batch(data) else op.Expand(each, op.Concat(batch, [1], axis=0)) for each in starts
    ]
    initial = [
        None if is_all(s.initial, 0.0) else op.Unsqueeze(e, [0]) for s, e in zip((cell.h, cell.c), starts, strict=True)
    ]
    may_be_empty = not dims.less(0, _batch(data))
    fed = [_with_an_item(each, batch) if each and may_be_empty else each for each in (data, lengths, *initial)]
    w, r, b, p = _weights(cell)
    options = {"direction": "reverse" if steps.reversal else None, "hidden_size": r.shape[2]}
    options["activations"] = None if cell.activations == _USUAL else cell.activations
    y, h, c = op.LSTM(fed[0], w, r, b, *fed[1:], p, outputs=3, **options).outputs
    y, h, c = (
        op.Squeeze(op.Slice(each, [0], batch, [at + 1]) if may_be_empty else each, [at])
        for each, at in ((y, 1), (h, 0), (c, 0))
    )
    if lengths:  # for an item of length 0, ONNX Runtime gives zeros rather than the initial state
        began = op.Unsqueeze(op.Greater(lengths, 0), [1])
        h, c = (op.Where(began, z, a) if given else z for z, a, given in zip((h, c), starts, initial, strict=True))
    return y, h, c


def _batch(value: Value) -> Dim:
    assert value.shape
    return value.shape[len(value.shape) == 3]


def _size(value: Value, axis: int) -> Value:
    if value.header.opset < 15:
        return op.Gather(op.Shape(value), [axis])
    return op.Shape(value, start=axis, end=axis + 1)


def _with_an_item(value: Value, batch: Value) -> Value:
    """ONNX Runtime's LSTM aborts on an empty batch, so one that may be empty is padded to a size of at least 1."""
    return op.Pad(value, op.Max([0, 0, 0, 0, 1, 0] - batch if value.rank == 3 else [0, 1] - batch, 0))


def _weights(cell: Cell) -> tuple[Array, Array, Array | None, Array | None]:
    w, r = (np.concatenate([gate[term].T for gate in cell.gates])[None] for term in (cell.x, cell.h.before))
    zeros = np.zeros(r.shape[2], np.float32)
    bias = np.concatenate([*(gate.get(None, zeros) for gate in cell.gates), *[zeros] * 4])[None]
    return w, r, bias if bias.any() else None, np.concatenate(cell.peepholes)[None] if cell.peepholes else None


def _stacked(loop: Repeat, stack: Rows, steps: Steps, *, is_padded: bool) -> dict[Value, Value]:
    """What stands for a stacked output. With lengths, the LSTM's has zeros for the steps that the loop left out."""
    y, results = steps.reversal.of(steps.data) if steps.reversal else steps.data, {}
    if is_padded and y.shape and y.shape[0] != loop.trips:
        results = {each: y for each in stack.whole.consumers if _pads_to(each, y.shape[0])}
        y = op.Slice(y, [0], _limit(loop), [0])
    y = Reversal(0).of(y) if stack.backwards else y
    return {**results, stack.whole: from_front(y, stack.axis)}


def _pads_to(pad: Value, length: Dim) -> bool:
    if pad.op != "Pad" or pad.attrs["mode"] != "constant" or len(pad.operands) != 2:
        return False
    widths = (operand.sizes if (operand := pad.operand(1)) else None) or ()
    return (*widths[:3], *widths[4:]) == (0,) * 5 and pad.shape is not None and pad.shape[0] == length


@rule(siblings(P.LSTM(x, rest, attrs).output(None), sharing=x), stage=1)
def merge_lstm_directions(m: Match) -> dict[Value, Value] | None:
    """A forward and a reverse LSTM of one size, over the same input and lengths, are one bidirectional LSTM."""
    if not (shape := m[x].shape) or not dims.less(0, shape[0]):
        return m.miss("it may take no step, after which ONNX Runtime leaves the state unset")
    nodes = [each.root for each in m.siblings]
    pairs = (
        (a, b) for a in nodes for b in nodes if (a.attrs["direction"], b.attrs["direction"]) == ("forward", "reverse")
    )
    for forward, reverse in pairs:
        usual = {"direction": None, "activations": None}
        if forward.attrs.set(**usual) != reverse.attrs.set(**usual) or forward.attrs.get("layout"):
            continue
        if {"activation_alpha", "activation_beta"} & forward.attrs.keys() or not (operands := _both(forward, reverse)):
            continue
        activations = [name for each in (forward, reverse) for name in each.attrs.get("activations", _USUAL)]
        options = forward.attrs.set(direction="bidirectional", activations=None)
        both = op.LSTM(*operands, options, activations=None if activations == [*_USUAL] * 2 else activations, outputs=3)
        halves = [op.Split(each, [1, 1], axis=int(each.index == 0), outputs=2).outputs for each in both.outputs]
        return {old: halves[old.index][side] for side, node in enumerate((forward, reverse)) for old in node.outputs}
    return None


def _both(forward: Value, reverse: Value) -> Sequence[Operand]:
    """The operands for both directions at once; none if they cannot share a node."""
    operands: list[Operand] = [forward.operand(0)]
    for slot in range(1, max(len(forward.operands), len(reverse.operands))):
        a, b = forward.operand(slot), reverse.operand(slot)
        if a is b is None or (slot == _LENGTHS and a == b):
            operands.append(a)
        elif a and b and slot != _LENGTHS:
            operands.append(op.Concat(a, b, axis=0))
        else:
            return ()
    return operands


@rule(P.Concat(P.Squeeze(first, (1,)), P.Squeeze(second, (1,)), axis=axis))
def join_lstm_directions(m: Match) -> Value | None:
    """The two directions of an LSTM's output, side by side, are a Transpose and a Reshape of it."""
    halves, trim = [m[first], m[second]], None
    if (cut := only_cut(halves[0])) and cut.axis == 2 and halves[1].op == "Slice":
        trim = halves[0].operands[1:] if halves[0].operands[1:] == halves[1].operands[1:] else None
        halves = [half.operand(0) or half for half in halves] if trim else halves
    y = halves[0].operand(0)
    if (
        m[axis] not in (2, -1)
        or halves[0].op != "Split"
        or tuple(halves) != halves[0].outputs
        or not y
        or y.op != "LSTM"
    ):
        return None
    if halves[0].attrs["axis"] != 1 or not y.shape or len(y.shape) != 4 or not isinstance(width := y.shape[3], int):
        return None
    return op.Reshape(op.Transpose(op.Slice(y, *trim) if trim else y, (0, 2, 1, 3)), [0, 0, 2 * width])
