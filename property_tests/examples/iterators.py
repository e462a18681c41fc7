"""Loops that read tensors row by row, or nearly, and Scans between Transposes and reversals."""

from itertools import permutations

from fir.ir import DType, dims
from fir.ops import Body, constant, op, parameter
from property_tests.examples.deviations import but, deviating
from property_tests.examples.loops import as_float, flag, i, int32, k, running, some, trips, with_unranked_rows
from property_tests.examples.tables import fed, graph_for, parsed, stated
from rewrites.control.order import Reversal

state, start = parameter("state", "float32", None), parameter("start", "float32", [2])
_EMPTY, _PAIR = op.SequenceEmpty(dtype=1), constant([1.0, 2.0])
items = parameter("items", _EMPTY.fact)
_SETTINGS = [{"flag": True, "trips": 2}, {"flag": False, "trips": 4, "a": 0}, {"flag": True, "trips": 0, "t": 0}]


def _stack(sequence, axis=0):
    return [op.ConcatFromSequence(sequence, axis=axis, new_axis=1)]


def reading(
    length=3, rest=(2,), axis=0, index=lambda size: i, limit=lambda size: size, go=True, again=running,
    step=lambda row: state - row, stacked=lambda row: -row, read=op.Gather, opset=18,
    append=None, first=_EMPTY, join=_stack,
):  # fmt: skip
    """A Loop over the rows of `x`. It stacks what it makes of them, or has `append` put that into a sequence."""
    x = parameter("x", "float32", [*rest[:axis], length, *rest[axis:]])
    size = op.Gather(op.Shape(x), axis)
    row = read(x, index(size), axis=axis)
    own, initial, results = [k, state], [int32(0), parameter("first", "float32", rest)], [k + 1, step(row)]
    if append:
        own, initial = [*own, items], [*initial, first]
        appended = append(items, stacked(row))
        results += appended if isinstance(appended, list) else [appended]
    else:
        results.append(stacked(row))
    body = Body([i, running, *own], [again, *results], [size])
    _, last, rows, *more = op.Loop(limit(size), go, *initial, body=body, outputs=len(results)).outputs
    return fed(graph_for(last, *(join(rows) if append else [rows]), *more, opset=opset), *_SETTINGS)


_NEVER_EMPTY = dims.symbol("t", 1)
_READS = [
    *(but(length=length) for length in (1, 4, _NEVER_EMPTY)),
    *(but(rest=rest) for rest in (("a",), (2, 3), (3, "a"), ("a", 1))),
    but(axis=1),
    but(axis=1, rest=(2, "a")),
    *(but(index=index) for index in (lambda _: k, lambda size: size - 1 - i, lambda _: -1 - i)),
    but(step=lambda row: row * as_float(i)),
    but(step=lambda row: op.Where(running, row, state)),
    but(step=lambda row: state * row + as_float(op.Gather(op.Shape(some), 0))),
    but(step=lambda row: row + op.ReduceSum(parameter("unranked", "float32", None), keepdims=0)),
]
_APPENDS = [
    *(but(join=lambda sequence, axis=axis: _stack(sequence, axis)) for axis in (1, -1, -2)),
    but(rest=(2, "a"), join=lambda sequence: _stack(sequence, 1)),
    but(rest=(2, 1), join=lambda sequence: [op.ConcatFromSequence(sequence, axis=-1)]),
    but(length="t"),
]
_UNRANKED = op.Squeeze(op.Unsqueeze(some, [0]))
_OTHER_SEQUENCES = [
    but(first=op.SequenceConstruct(start)),
    but(append=lambda sequence, row: op.SequenceInsert(sequence, row, 0)),
    but(append=lambda _, row: op.SequenceInsert(op.SequenceErase(op.SequenceInsert(items, row), 0), row)),
    but(append=lambda sequence, row: op.SequenceInsert(sequence, row * as_float(op.SequenceLength(sequence)))),
    but(append=lambda sequence, row: [longer := op.SequenceInsert(sequence, row), op.SequenceLength(longer)]),
    but(join=lambda sequence: [op.SequenceAt(sequence, 0)]),
    but(join=lambda sequence: [*_stack(sequence), op.SequenceLength(sequence)]),
    but(join=lambda sequence: [op.ConcatFromSequence(sequence, axis=0)]),
    but(stacked=lambda _: _UNRANKED),
]
loop_to_scan = deviating(
    reading,
    [*_READS, *(but(row, append=op.SequenceInsert) for row in _APPENDS)],
    [
        *(
            but(index=index)
            for index in (lambda _: i - 1, lambda _: i * 0, lambda _: -i, lambda _: op.Unsqueeze(i, [0]))
        ),
        *(but(limit=limit) for limit in (lambda size: size - 1, lambda _: trips)),
        but(length=_NEVER_EMPTY, limit=lambda _: 2),
        but(length="t"),
        but(go=flag),
        but(again=op.Less(i, 1)),
        but(step=lambda row: op.Concat(state, row, axis=0)),
        but(stacked=lambda _: _UNRANKED),
        but(append=lambda sequence, row: [op.SequenceInsert(sequence, row), _UNRANKED]),
        but(read=lambda x, index, axis: op.Gather(x + state, index, axis=axis)),
        but(read=lambda x, _, axis: op.ReduceSum(op.Trilu(x, i), [axis], keepdims=0)),
        but(read=lambda x, index, axis: op.Gather(x, 1, axis=axis)),
        but(opset=8),
    ],
)
loop_to_scan += [
    reading(index=lambda _: op.Unsqueeze(i, [0]), step=lambda row: op.ReduceSum(row, [0], keepdims=0) + state,
            stacked=lambda _: i),
    fed(graph_for(op.Loop(2, True, body=Body([i, running], [running, op.Gather(_PAIR, i - 1)], [_PAIR])))),
]  # fmt: skip
stack_appended_sequences = deviating(
    reading, [*_READS, *_APPENDS, but(again=op.Less(i, 1))], _OTHER_SEQUENCES, append=op.SequenceInsert
)
stack_appended_sequences += [
    reading(append=lambda sequence, _: sequence, join=lambda sequence: [op.SequenceLength(sequence)]),
    with_unranked_rows(),
]


def flipped(data, reversal):
    """As torch spells it."""
    return reversal.of(data) if reversal.lengths else op.Slice(data, [-1], [1 - 2**63], [reversal.axis], [-1])


lengths, other_lengths = (parameter(name, "int64", [3]) for name in ("lengths", "other_lengths"))
_LENGTHS = {"lengths": [2, 0, 3], "other_lengths": [1, 2, 2]}


def _flip(axis, by=None):
    return lambda data: flipped(data, Reversal(axis, by))


def _move(*perm):
    return lambda data: op.Transpose(data, perm)


def _cut(start, end, axis=0, step=-1):
    return lambda data: op.Slice(data, [start], [end], [axis], [step])


_PARTIAL_FLIPS = [_cut(-1, 0), _cut(1, -9), _cut(-1, -(2**63), step=-2), op.Neg]
_FLIP = _flip(0)


def rearranged_scan(shape=(3, 3, 3), before=_FLIP, after=_FLIP, axes=(0, 0), backwards=(0, 0), shared=False):
    x = parameter("x", "float32", shape)
    total, row = parameter("total", "float32", ()), parameter("row", "float32", None)
    sides = list(enumerate(("input", "output")))
    layout = {f"scan_{side}_directions": [backwards[at]] for at, side in sides}
    if "a" not in (shape or ()):  # or the original crashes the runtime
        layout |= {f"scan_{side}_axes": [axes[at]] for at, side in sides}
    body = Body([total, row], [total * 0.5 + 2.0, row - total if shape else total * op.ReduceSum(row, keepdims=0)])
    last, rows = op.Scan(1.0, before(x), body=body, num_scan_inputs=1, outputs=2, **layout).outputs
    setting = {**_LENGTHS, **({} if shape else {"x": [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]})}
    return fed(graph_for(last, after(rows), *[rows] * shared), setting, {**setting, "a": 0})


def _on_both_sides(change, **others):
    return but(before=change, after=change, **others)


def _scan_with_unranked_rows():
    """ONNX Runtime needs the rank of what it stacks, which only its declaration tells."""
    graph = parsed("""main (float[3, 3] x, int64[n] sizes) => (float[?, ?] rows) {
        rows = Scan (x) <num_scan_inputs = 1, body = body (float[3] a) => (float[3] row) { row = Reshape (a, sizes) }>
    }""")
    return fed(graph, sizes=[3])


absorb_into_scan_inputs = absorb_into_scan_outputs = deviating(
    rearranged_scan,
    [
        *(_on_both_sides(_move(*perm)) for perm in permutations(range(3))),
        *(_on_both_sides(_flip(axis), axes=(axis, axis)) for axis in (1, -1)),
        *(but(axes=axes) for axes in ((1, 0), (0, 1), (2, -1))),
        *(but(backwards=backwards) for backwards in ((0, 1), (1, 0), (1, 1))),
        *(but(shape=shape) for shape in ((3, 3, 2), (3, 3, "a"), (3, 3, dims.symbol("b", 1)))),
        _on_both_sides(_cut(2, -4)),
    ],
    [
        *(_on_both_sides(change, shape=("n", 3)) for change in (*_PARTIAL_FLIPS, _flip(1), _flip(0, lengths))),
        *(_on_both_sides(_move(*perm), shape=(3, 3, "a")) for perm in ((1, 0, 2), (1, 2, 0))),
        *(_on_both_sides(change, shape=None) for change in (op.Transpose, _FLIP)),
        but(before=lambda x: x, after=lambda rows: rows),
        but(shared=True),
    ],
)
absorb_into_scan_inputs.append(_scan_with_unranked_rows())


def double_reversal(shape=(3, 3, 3), first=_FLIP, between=lambda data: data, second=_FLIP):
    return fed(graph_for(second(between(first(parameter("x", "float32", shape))))), _LENGTHS, {**_LENGTHS, "a": 0})


def _reversal_of_unranked():
    """Only the result of the first has a known rank, so its axis stays negative."""
    first = op.Slice(parameter("x", "float32", None), [-1], [-(2**63)], [-1], [-1], name="first")
    return fed(stated(graph_for(_FLIP(op.Transpose(first, (1, 0)))), "first", 2, 2), x=[[1, 2], [3, 4]])


cancel_reversals = deviating(
    double_reversal,
    [
        *(but(shape=(3, 3, size)) for size in (1, 2, 4, 5, 6, "a")),
        *(but(first=flip, second=flip) for flip in (_flip(1), _flip(-1), _flip(0, lengths), _flip(1, lengths))),
        *(but(between=_move(*perm), second=_flip(perm.index(0))) for perm in permutations(range(3))),
        but(first=_flip(0, lengths), between=_move(1, 0, 2), second=_flip(1, lengths)),
        but(first=_cut(2, -4)),
    ],
    [
        *(but(first=first, shape=("n", 3, 3)) for first in (*_PARTIAL_FLIPS, _flip(1), _flip(0, lengths))),
        *(but(first=cut, second=cut, shape=("n", 3, 3)) for cut in _PARTIAL_FLIPS),
        but(between=_move(1, 0, 2)),
        but(between=_flip(1), second=_flip(2)),
        but(first=op.Neg, between=_move(0, 2, 1)),
        but(first=_flip(0, lengths), second=_flip(0, other_lengths)),
        but(first=_flip(0, lengths), between=_move(0, 2, 1), second=_flip(0, lengths)),
    ],
)
cancel_reversals.append(_reversal_of_unranked())


def unbinding(shape=(4, 2), axis=0, sizes=None, keepdims=0, index=i, stacks=False, split=op.SplitToSequence):
    rows = split(parameter("x", "float32", shape), sizes, axis=axis, keepdims=keepdims)
    item = as_float(op.SequenceLength(rows)) if index is None else op.SequenceAt(rows, index)
    results = [state * 0.5 - item, *(stacks(item) if stacks else [])]
    body = Body([i, running, state], [running, *results], [rows])
    loop = op.Loop(op.SequenceLength(rows), True, 1.0, body=body, outputs=len(results))
    return fed(graph_for(*loop.outputs), {}, {"a": 0})


count_unbound_rows = read_rows_in_place = deviating(
    unbinding,
    [
        *(but(shape=shape) for shape in ((1, 2), (2, 1), ("a", 2), (2, "a"), ("a", "b"), (2, 3, 2), (3, 4))),
        *(but(axis=axis) for axis in (1, -1, -2)),
        *(but(index=index) for index in (-1 - i, op.Cast(i, DType.INT32), i * 0)),
        but(sizes=1),
        but(stacks=lambda _: [i]),
    ],
    [
        *(but(sizes=sizes) for sizes in ([2, 2], [1, 1, 1, 1])),
        but(shape=(1, 2), sizes=[1]),
        but(keepdims=1),
        but(keepdims=1, sizes=2),
        but(index=None),
        but(index=op.Unsqueeze(i, [0])),
        *(but(shape=("a", 2), sizes=1, stacks=stacks) for stacks in (lambda item: [-item], lambda item: [i, -item])),
        but(split=lambda x, *_, **__: op.SequenceConstruct(x, -x)),
    ],
)
