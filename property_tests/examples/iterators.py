"""Loops that read tensors row by row, or nearly, and Scans between Transposes and reversals."""

import numpy as np
from hypothesis import strategies as st

from fir.ir import DType, dims
from fir.ops import Body, build, constant, op, parameter
from fir.testing import Case
from property_tests.examples.loops import counters
from rewrites.control.order import Reversal


def mostly(usual, *others):
    return st.sampled_from([usual] * 4 * len(others) + list(others))


@st.composite
def reading_loops(draw, sequences=(False, True)):
    axis, rest = draw(st.integers(0, 2)), [draw(st.sampled_from([2, "a"])), draw(st.sampled_from([1, 3, "b"]))]
    length = draw(st.sampled_from([2, 4, dims.symbol("t", 1), "t"]))
    x = parameter("x", "float32", [*rest[:axis], length, *rest[axis:]])
    start, state = (parameter(name, "float32", rest) for name in ("start", "state"))
    size = op.Gather(op.Shape(x), axis)
    i, running = counters()
    k = parameter("k", "int32", ())
    index = draw(st.sampled_from([i, i, k, size - 1 - i, -1 - i, draw(st.sampled_from([i, i - 1, i * 0]))]))
    row = op.Gather(x, index, axis=axis)
    after = draw(mostly(state - row, row * op.Cast(i, DType.FLOAT32), op.Concat(state, row, axis=0)))
    after = draw(mostly(after, after * start, after + op.Cast(op.Gather(op.Shape(x), 0), DType.FLOAT32)))
    limit, again = draw(mostly(size, size - 1)), draw(mostly(running, op.Less(i, 1)))
    parameters, results, initial = [i, running, k, state], [again, k + 1, after], [constant(0, "int32"), start]
    if not draw(st.sampled_from(sequences)):
        loop = op.Loop(limit, True, *initial, body=Body(parameters, [*results, -row], [size]), outputs=3)
        return build([x, start], {"y": loop.outputs[1], "rows": loop.outputs[2]})
    empty = op.SequenceEmpty(dtype=1)
    items, new_axis, along = parameter("items", empty.fact), draw(st.integers(0, 1)), draw(st.integers(-2, 1))
    appended = op.SequenceInsert(items, -row, draw(mostly(None, 0)))
    body = Body([*parameters, items], [*results, appended], [size])
    loop = op.Loop(limit, True, *initial, draw(mostly(empty, op.SequenceConstruct(start))), body=body, outputs=3)
    joined = op.ConcatFromSequence(loop.outputs[2], axis=along, new_axis=new_axis)
    joined = draw(mostly(joined, op.SequenceAt(loop.outputs[2], 0)))
    return build([x, start], {"y": loop.outputs[1], "rows": joined})


def flipped(data, reversal):
    """As torch spells it."""
    return reversal.of(data) if reversal.lengths else op.Slice(data, [-1], [1 - 2**63], [reversal.axis], [-1])


def rearranged(draw, data):
    for _ in range(draw(st.integers(1, 2))):
        axis = draw(st.integers(0, 2))
        shortened = op.Slice(data, [-1], [0], [axis], [-1])
        choices = [op.Transpose(data, draw(st.permutations(range(3)))), flipped(data, Reversal(axis))]
        data = draw(st.sampled_from([*choices, *choices, shortened]))
    return data


@st.composite
def rearranged_scans(draw):
    may_be_empty = draw(mostly(False, True))
    sizes = [dims.symbol(name, int(not may_be_empty)) for name in "abc"]
    x = parameter("x", "float32", [draw(st.sampled_from([number, size])) for number, size in enumerate(sizes, 2)])
    total, row = parameter("total", "float32", ()), parameter("row", "float32", [None, None])
    body = Body([total, row], [total * 0.5 + 2.0, row - total])
    layout = {f"scan_{side}_directions": [draw(st.integers(0, 1))] for side in ("input", "output")}
    if not may_be_empty:  # or the original crashes the runtime
        layout |= {f"scan_{side}_axes": [draw(st.sampled_from([0, 0, 1, -1]))] for side in ("input", "output")}
    scan = op.Scan(1.0, rearranged(draw, x), body=body, num_scan_inputs=1, outputs=2, **layout)
    return build([x], {"total": scan, "y": rearranged(draw, scan.outputs[1])})


@st.composite
def double_reversals(draw):
    x = parameter("x", "float32", [3, 3, draw(st.sampled_from([2, 3, "n"]))])
    lengths, others = (parameter(name, "int64", [3]) for name in ("lengths", "others"))
    first = Reversal(draw(st.integers(0, 1)), draw(st.sampled_from([None, lengths])))
    perm = draw(st.sampled_from([None, (1, 0, 2), (1, 0, 2), (0, 2, 1), (2, 0, 1)]))
    data = op.Transpose(flipped(x, first), perm) if perm else flipped(x, first)
    axis = draw(mostly(perm.index(first.axis) if perm else first.axis, 0))
    second = Reversal(axis, draw(mostly(first.lengths, others)) if axis < 2 else None)
    feed = {"lengths": np.int64([2, 0, 3]), "others": np.int64([1, 2, 2])}
    return Case(build([x, lengths, others], flipped(data, second)), [feed])


@st.composite
def unbinding_loops(draw):
    x = parameter("x", "float32", [draw(st.sampled_from([1, 2, 4, name])) for name in "ab"])
    axis, keepdims = draw(st.integers(-1, 1)), draw(mostly(0, 1))
    rows = op.SplitToSequence(x, draw(st.sampled_from([None, 1])), axis=axis, keepdims=keepdims)
    i, running = counters()
    total, item = parameter("total", "float32", None), op.SequenceAt(rows, draw(st.sampled_from([i, -1 - i])))
    results = [running, total * 0.5 - item, *draw(st.sampled_from([[], [], [-item]]))]
    loop = op.Loop(
        op.SequenceLength(rows), True, 1.0, body=Body([i, running, total], results, [rows]), outputs=len(results) - 1
    )
    return build([x], dict(zip(("total", "rows"), loop.outputs, strict=False)))


count_unbound_rows = read_rows_in_place = unbinding_loops()
loop_to_scan = reading_loops()
stack_appended_sequences = reading_loops(sequences=[True])
absorb_into_scan_inputs = absorb_into_scan_outputs = rearranged_scans()
cancel_reversals = double_reversals()
