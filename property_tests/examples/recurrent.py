"""Loops over LSTM cells, and LSTM nodes that run opposite ways."""

import numpy as np

from fir.ir import DType, dims
from fir.ops import Body, constant, op, parameter
from property_tests.examples.cells import CELLS, OTHER_CELLS, SIZE, B, R, W, c, cell, h, ones, same
from property_tests.examples.deviations import but, deviating
from property_tests.examples.iterators import flipped
from property_tests.examples.loops import i, running
from property_tests.examples.tables import fed, given, graph_for, never_run
from rewrites.control.order import Reversal

h2, c2 = (parameter(name, "float32", [None, None]) for name in ("h2", "c2"))
lengths, other_lengths = (parameter(name, "int64", ["n"]) for name in ("lengths", "other_lengths"))
_UNRANKED_ZEROS = op.ConstantOfShape(ones, value=np.float32([0]))
_NEVER_EMPTY = dims.symbol("t", 1)


def _done(step=i, ends=lengths, test=op.GreaterOrEqual):
    return op.Unsqueeze(test(step, ends), [1])


def cell_loop(
    steps=3, batch=SIZE, starts=(SIZE, SIZE), features=SIZE, axis=0, order=None, index=i, limit=same, again=running,
    done=(None, None, None), idle=(h, c, 0.0), stacked=same, then=same, scan=False, count=None, deeper=None,
    choose=op.Where, outer=(), opset=18, **spelling,
):  # fmt: skip
    """A loop over a cell. `done` and `idle` mask h, c and the stacked output; `count` starts a further state."""
    x = parameter("x", "float32", [*[steps, batch][:: -1 if axis else 1], features])
    size, data = op.Gather(op.Shape(x), axis), flipped(x, order._replace(axis=order.axis ^ axis)) if order else x
    row = parameter("row", "float32", None) if scan else op.Gather(data, index, axis=axis)
    new_h, new_c = cell(row, h, c, **spelling)
    *results, output = (
        new if mask is None else choose(mask, old, new)
        for mask, old, new in zip(done, idle, (new_h, new_c, stacked(new_h, new_c)), strict=True)
    )
    own = [h, c]
    initial = [_start(name, start) for name, start in zip(("h0", "c0"), starts, strict=True)]
    if deeper:
        own, initial, results = [*own, h2, c2], initial * 2, [*results, *deeper(cell(new_h, h2, c2))]
    if count is not None:
        own, initial, results = [i, *own], [count, *initial], [i + 1, *results]
    options = {"outputs": len(results) + 1}
    if scan:
        body = Body([*own, row], [*results, output])
        loop = op.Scan(*initial, data, body=body, num_scan_inputs=1, scan_input_axes=[axis], **options)
    else:
        counter = i if count is None else parameter("step", "int64", ())
        body = Body([counter, running, *own], [again, *results, output], [data, *outer])
        loop = op.Loop(limit(size), True, *initial, body=body, **options)
    *finals, rows = loop.outputs[scan and count is not None :]
    # Ordinary numbers only: an overflow inside a body cannot be told from a fault.
    settings = [
        {"n": SIZE, "m": SIZE, "u": 1, "far": [[[1]]], "lengths": [2, 1], "other_lengths": [1, 3], "ones": [1, 1]}
    ]
    if done[0] is not None or not isinstance(steps, int):
        settings.append({**settings[0], "lengths": [9, 0], "t": 0 if steps == "t" else 1})
    if batch == "n":
        settings.append({**settings[0], "n": 0, "m": 1, "lengths": [], "other_lengths": []})
    return fed(graph_for(*finals, then(rows, size), opset=opset), *settings)


def _start(name, start):
    return parameter(name, "float32", [start, SIZE]) if isinstance(start, int | str) else start


def _masked(done=None, **others):
    return but(done=[done or _done()] * 3, **others)


def _longest(size, ends=lengths):
    return op.Min(size, op.Max(op.ReduceMax(ends, keepdims=0), 1))


def _padded(before=0, short=0, **options):
    def pad(rows, size):
        missing = op.Unsqueeze(size - short, [0]) - op.Gather(op.Shape(rows), [0])
        widths = op.Concat([before, 0, 0], missing - before, [0, 0], axis=0)
        return op.Pad(rows, widths, options.get("value"), mode=options.get("mode", "constant"))

    return _masked(limit=_longest, then=pad)


def _two_at_most(size):
    return op.Min(size, 2)


_ONE_LENGTH, _COLUMN = constant([2]), constant([[1], [3]])
_AXES = constant([2, 1])  # and lengths too
_ALONG_AXES = op.ReduceMax(given("far", 1, 1, 1, dtype="int64"), _AXES, keepdims=0)
_ZEROS = np.zeros((SIZE, SIZE), np.float32)
_LOOPS = [
    *(but(steps=steps) for steps in (1, _NEVER_EMPTY)),
    *(but(starts=starts) for starts in ((1, SIZE), ("m", 1), (_ZEROS, _ZEROS))),
    *(but(batch=batch) for batch in (1, "n")),
    but(batch="n", starts=("n", "n")),
    _masked(batch="n", starts=("n", 1)),
    _masked(_done(test=op.Less), choose=lambda going, old, new: op.Where(going, new, old)),
    but(axis=1),
    but(index=-1 - i),
    but(order=Reversal(0)),
    but(order=Reversal(1)),
    but(limit=_two_at_most),
    but(scan=True),
    but(deeper=same),
    but(opset=13),
    _masked(),
    _masked(limit=_two_at_most),
    _masked(order=Reversal(0, lengths), limit=_longest),
    _masked(scan=True, count=0),
    _padded(),
]
_OTHER_LOOPS = [
    but(steps="t"),
    but(again=op.Less(i, 1)),
    but(index=-1 - i, limit=_two_at_most, steps=_NEVER_EMPTY),
    but(order=Reversal(0), limit=_two_at_most),
    but(order=Reversal(0, lengths)),
    but(stacked=lambda _, new_c: new_c),
    but(count=0),
    but(count=0, order=Reversal(0)),
    _masked(_done(ends=_AXES), outer=[_AXES], limit=lambda size: op.Min(size, op.Max(op.Squeeze(_ALONG_AXES), 1))),
    *(_masked(done) for done in (
        _done(test=op.Greater), _done(i + 1), _done(test=op.Equal), _done(ends=lengths + 1),
        op.GreaterOrEqual(i, lengths), op.Unsqueeze(op.GreaterOrEqual(i, lengths), [0]),
        op.Reshape(op.GreaterOrEqual(i, parameter("m", "int64", ())), [1, 1]),
        _done(op.Cast(i, DType.FLOAT32), op.Cast(lengths, DType.FLOAT32)),
    )),
    *(but(done=done) for done in (
        (_done(), None, _done()), (_done(), _done(), None), (None, None, _done()),
        (_done(), _done(ends=other_lengths), _done()),
    )),
    *(_masked(idle=idle) for idle in (
        (c, c, 0.0), (h, c, 1.0), (h, c, h), (h, c, np.zeros((1, 1, 1), np.float32)),
    )),
    _masked(_done(ends=_ONE_LENGTH), batch=1, starts=(1, 1), idle=(h, c, _ZEROS)),
    _masked(_done(ends=_ONE_LENGTH), batch=1, order=Reversal(0, _ONE_LENGTH)),
    _masked(op.GreaterOrEqual(i, _COLUMN), outer=[_COLUMN],
            limit=lambda _: op.Gather(op.ReduceMax(_COLUMN, [1], keepdims=0), 0)),
    _masked(idle=(h, c, _UNRANKED_ZEROS), outer=[_UNRANKED_ZEROS]),
    _masked(deeper=same),
    _masked(scan=True, count=1),
    _masked(index=-1 - i),
    _masked(order=Reversal(0, op.Cast(other_lengths, DType.INT64))),
    _masked(_done(ends=constant([2, 1])), order=Reversal(0, constant([3, 2]))),
    but(order=Reversal(0, constant([3, 2]))),
    _masked(limit=lambda size: op.Min(size, op.Max(op.ReduceMin(lengths, keepdims=0), 1))),
    *(_masked(order=order) for order in (Reversal(0), Reversal(0, other_lengths))),
    _masked(order=Reversal(0, lengths), limit=lambda _: 1),
    _masked(order=Reversal(0, lengths), limit=lambda size: _longest(size, other_lengths)),
    *(_padded(**options) for options in (but(mode="edge"), but(value=1.0), but(before=1))),
    _padded(short=parameter("u", "int64", ())),
    _masked(limit=_longest, then=lambda rows, _: -rows),
]  # fmt: skip


def _scan_in(dtype):
    *states, row = (given(name, SIZE, SIZE, dtype=dtype) for name in ("h", "c", "row"))
    w, r, b = (each.astype(dtype) for each in (W, R, B))
    body = Body([*states, row], cell(row, *states, sums=lambda x, h: x @ w + h @ r + b))
    start, rows = given("start", SIZE, SIZE, dtype=dtype), given("x", 3, SIZE, SIZE, dtype=dtype)
    return fed(graph_for(op.Scan(start, start, rows, body=body, num_scan_inputs=1, outputs=2)))


def _scan_with_steps(done=None, **spelling):
    """The number of each step is a sliced input, and no counter."""
    row, start = given("row", SIZE, SIZE), given("start", SIZE, SIZE)
    results = [
        op.Where(done, *pair) if done else pair[1] for pair in zip((h, c), cell(row, h, c, **spelling), strict=True)
    ]
    wholes = given("steps", 3, dtype="int64"), given("x", 3, SIZE, SIZE)
    return op.Scan(start, start, *wholes, body=Body([h, c, i, row], results), num_scan_inputs=2, outputs=2)


def _scan_of_two_lengths():
    """Two names stand for the one length, and the cell reads the second input."""
    hidden, state, row = (given(name, 2, 2) for name in ("h", "c", "row"))
    total, extra = given("total", 2), given("extra", 2)
    body = Body([hidden, state, total, extra, row], [*cell(row, hidden, state), total + extra])
    operands = given("h0", 2, 2), given("c0", 2, 2), given("sum0", 2), given("other", "t", 2), given("x", "s", 2, 2)
    return fed(graph_for(*op.Scan(*operands, body=body, num_scan_inputs=2, outputs=3).outputs))


loop_to_lstm = [
    *deviating(cell_loop, [*CELLS, *_LOOPS], [*OTHER_CELLS, *_OTHER_LOOPS]),
    *map(_scan_in, ("float16", "float64")),
    fed(graph_for(_scan_with_steps(_done())), steps=[0, 1, 2], lengths=[2, 1]),
    _scan_of_two_lengths(),
    never_run(op.ReduceSum(_scan_with_steps(sums=lambda x, h: op.Gemm(x, W, B[:3]) + h @ R), keepdims=0)),
]

_START = parameter("start", "float32", [1, SIZE, SIZE])
_RELU = ["Sigmoid", "Relu", "Tanh"]


def lstm(x, direction, bias=True, ends=None, start=None, **options):
    count = 1 + (direction == "bidirectional")
    new = np.random.default_rng(len(direction)).normal(0, 0.5, (3, count, 8 * SIZE, SIZE)).astype(np.float32)
    matrices = *new[:2, :, : 4 * SIZE], new[2, :, :, 0] if bias else None
    return op.LSTM(x, *matrices, ends, start, hidden_size=SIZE, direction=direction, outputs=3, **options)


def opposite_lstms(shape=(3, SIZE, SIZE), forward=(), reverse=(), chained=False, used=range(6), **both):
    x = parameter("x", "float32", shape)
    first = lstm(x, **but(both, direction="forward") | but(forward))
    second = lstm(x, **but(both, direction="reverse") | but(reverse) | ({"start": first.outputs[1]} if chained else {}))
    graph = graph_for(*((*first.outputs, *second.outputs)[index] for index in used))
    return fed(graph, {} if shape else {"x": np.ones((3, SIZE, SIZE))}, *[{"t": 0}] * (shape == ("t", SIZE, SIZE)))


merge_lstm_directions = deviating(
    opposite_lstms,
    [
        *(but(shape=(steps, SIZE, SIZE)) for steps in (4, 5, _NEVER_EMPTY)),
        *(but(used=used) for used in ([0, 3], [1, 5], [0, 2, 4])),
        *(but({side: but(activations=_RELU)}) for side in ("forward", "reverse")),
        but(bias=False),
        but(clip=0.5),
        but(ends=constant([3, 1], "int32")),
        but(start=_START),
    ],
    [
        *(but(reverse=own) for own in (but(direction="forward"), but(clip=0.5), but(bias=False), but(start=_START))),
        *(but(shape=shape, start=_START) for shape in (("t", SIZE, SIZE), None)),
        but(forward=but(bias=False)),
        but(forward=but(ends=constant([3, 1], "int32")), reverse=but(ends=constant([2, 2], "int32"))),
        but(activations=["Sigmoid", "LeakyRelu", "Tanh"], activation_alpha=[0.5]),
        but(start=_START, chained=True),
        but(shape=("t", SIZE, SIZE)),
    ],
)


def _halves(both, axis=1):
    return op.Split(both, [1, 1], axis=axis, outputs=2).outputs


def joined_directions(
    steps=3, batch=SIZE, source=lambda x: lstm(x, "bidirectional"), halves=_halves, trims=(same, same), axis=2
):
    both = source(parameter("x", "float32", [steps, batch, SIZE]))
    sides = [op.Squeeze(trim(half), [1]) for half, trim in zip(halves(both), trims, strict=True)]
    return fed(graph_for(op.Concat(*sides, axis=axis)), {"n": SIZE, "unranked": np.ones([SIZE] * 3)})


def _one_along(axis, start=0):
    bounds = [constant([each]) for each in (start, start + 1, axis)]
    return lambda half: op.Slice(half, *bounds)


join_lstm_directions = deviating(
    joined_directions,
    [
        *(but(steps=steps) for steps in (1, 2, 4, "t")),
        *(but(batch=batch) for batch in (1, 3, "n")),
        *(but(trims=[_one_along(2, start)] * 2) for start in (0, 1)),
        but(axis=-1),
    ],
    [
        *(but(halves=halves) for halves in (
            lambda both: _halves(both)[::-1],
            lambda both: (_halves(both)[0], _halves(-both)[1]),
            lambda both: (_one_along(1)(both), _one_along(1, 1)(both)),
        )),
        *(but(trims=trims) for trims in (
            (_one_along(2), _one_along(2, 1)), [_one_along(3)] * 2, [_one_along(1)] * 2,
        )),
        but(source=lambda x: lstm(x, "forward"), halves=lambda y: _halves(y, axis=2), batch="n"),
        but(source=lambda _: lstm(parameter("unranked", "float32", None), "bidirectional")),
        but(source=lambda x: lstm(x, "bidirectional").outputs[1], axis=-1),
        but(source=lambda x: lstm(x, "bidirectional").outputs[1], axis=-1, trims=[_one_along(2)] * 2),
        but(axis=1),
    ],
)  # fmt: skip
_OPAQUE_HALVES = joined_directions(halves=lambda both: op("custom::Halves")(both, outputs=2).outputs)
join_lstm_directions.append(_OPAQUE_HALVES._replace(reference=joined_directions().graph))
