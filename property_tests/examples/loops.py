"""Loops with few steps, state that is dead, fixed or swapped, and conditions that count or nearly do."""

from functools import reduce

import numpy as np

from fir.ir import DType, dims
from fir.ops import Body, Value, constant, op, parameter
from property_tests.examples.deviations import but, deviating
from property_tests.examples.tables import far_from, fed, graph_for, parsed, unshaped

i, running = parameter("i", "int64", ()), parameter("running", "bool", ())
IN_LISTS = parameter("i", "int64", [1]), parameter("running", "bool", [1])
a, b, p, q, x, y = (parameter(name, "float32", [2]) for name in "abpqxy")
k, n, s = (parameter(name, "int32", ()) for name in "kns")
wide_k, wide_n, wide_s = (parameter(f"wide_{name}", "int64", ()) for name in "kns")
flag, trips, some = parameter("flag", "bool", ()), parameter("trips", "int64", ()), parameter("some", "float32", ["m"])
TABLE, PAIR = np.arange(12, dtype=np.float32), constant([1.0, 2.0])
ZERO, MOST, WIDE_MOST = constant(0, "int32"), 2**31 - 1, 2**63 - 1
_NEVER = constant(False)
is_small = op.Less(op.ReduceSum(a, keepdims=0), 1.0)


def int32(number):
    return constant(number, "int32")


def as_float(number):
    return op.Cast(number, DType.FLOAT32)


def carrying(
    limit=3, go=True, again=running, counters=(i, running), first=(x, a, a + b), second=(y, b, b),
    count=(ZERO, k, k + 1), rows=(), used=(0, 3, 4), scanned=None, opset=18,
):  # fmt: skip
    """A Loop, or a Scan over `p` and `q`. Each state is (initial, before, after), or None."""
    states = [*filter(None, (first, second, count))] or [(x, a, a)]
    initial, before, after = zip(*states, strict=True)
    options = {"outputs": len(after) + len(rows)}
    if scanned:
        wholes = [parameter(name, "float32", [scanned, 2]) for name in ("ps", "qs")]
        body = Body([*before, p, q], [*after, *rows])
        loop = op.Scan(*initial, *wholes, body=body, num_scan_inputs=2, scan_input_directions=[0, 1], **options)
    else:
        ends = op.Less(counters[0], 2) if limit is None and again != _NEVER else again
        loop = op.Loop(limit, go, *initial, body=Body([*counters, *before], [ends, *after, *rows]), **options)
    graph = graph_for(*[each for each in loop.outputs if each.index in used] or [loop], opset=opset)
    return fed(graph, {"trips": 3, "flag": True}, {"trips": 0, "flag": True, "m": 2}, {"trips": 1, "flag": False})


def _ignoring_its_condition():
    """Without a first condition, ONNX ignores those of the body. ONNX Runtime does not, so it runs a stand-in."""
    return carrying(go=None, again=_NEVER)._replace(reference=carrying().graph)


def _with_declared_rows():
    """Only its declaration tells the shape of what it stacks in no steps."""
    graph = parsed("""main (int64 trips, float[3] x, int64[1] start, int64[1] end) => (float[?, 3] rows) {
        unused, rows = Loop (trips, "", x) <body = body (int64 i, bool go, float[3] a) => (bool go, b, float[3] row) {
            b = Sin (a)
            row = Slice (x, start, end)
        }>
    }""")
    return fed(graph, {"trips": 0, "start": [0], "end": [3]})


def with_unranked_rows():
    """Only its declaration tells the rank of what it stacks. All its outputs are used, the counter too."""
    graph = parsed("""main (int64 trips, float[3] x, int64[n] sizes) => (int64 count, float[?, ?] rows) {
        zero = Constant <value_int = 0> ()
        count, rows = Loop (trips, "", zero) <body = body (int64 i, bool go, int64 k) => (bool go, next, float[3] row) {
            one = Constant <value_int = 1> ()
            next = Add (k, one)
            row = Reshape (x, sizes)
        }>
    }""")
    return fed(graph, {"trips": 0, "sizes": [3]})


_STEPS = [
    *(but(first=(x, a, after)) for after in (a - y, b, a * as_float(i), a * as_float(k), a - op.Gather(TABLE, k))),
    *(but(second=(y, b, after)) for after in (a, y, x, b * a, op.Clip(b, None, 0.5))),
    *(but(second=(PAIR, b, after)) for after in (PAIR, constant([2.0, 1.0]))),
    *(but(rows=rows) for rows in ([a], [b, a * a], [k], [i, running])),
    *(but(used=used) for used in ([1], [0, 2], [3], range(5))),
    but(opset=13),
]
_ENDS = [but(limit=trips), but(limit=None), but(go=flag), but(go=None), but(again=is_small), but(again=constant(True))]
_SCANS = [
    but(scanned=3, first=(x, a, a * b - p), second=(PAIR, b, b)),
    but(scanned="t", first=(x, a, a - q), second=(PAIR, b, PAIR), rows=[p * b]),
    but(scanned=1, first=(PAIR, a, a), second=None, count=None, rows=[a], used=[1]),
    but(scanned=2),
]
_LISTED = but(counters=IN_LISTS, go=[True], again=IN_LISTS[1])
_LAST_STATE_GOES = [
    but(first=None, second=None, count=(0, wide_k, wide_k + 1), rows=[wide_k], used=[1], opset=10),
    but(first=None, second=None, count=(0, wide_k, wide_k + 1), rows=[i], used=[1], opset=10),
    but(first=None, count=None, rows=[b], used=[1], opset=10),
]
_UNKNOWN_ROWS = [some, op.Reshape(op("com.microsoft::Gelu")(a), [2])]

skip_loop_without_steps = deviating(
    carrying,
    [*_STEPS, but(limit=-1), but(limit=trips, go=False), but(limit=None, go=False), but(go=flag), but(go=None)],
    [but(limit=1), but(limit=trips), but(limit=None), *(but(rows=[row]) for row in _UNKNOWN_ROWS)],
    limit=0,
)
inline_loop_of_one_step = deviating(
    carrying,
    [*_STEPS, but(go=None), but(again=is_small), *(but(limit=limit, again=_NEVER) for limit in (2, None))],
    [
        *(but(limit=limit, again=_NEVER) for limit in (0, trips, op.Reshape(trips, op.Max(op.Shape(some) - 2, 1)))),
        but(limit=2, used=range(5)),
        but(limit=2, again=is_small),
        but(go=flag),
        but(go=False),
        but(_LISTED, rows=IN_LISTS),
    ],
    limit=1,
)
inline_loop_of_one_step.append(_ignoring_its_condition())
hoist_invariant_state = drop_dead_loop_values = [
    *deviating(carrying, [*_STEPS, *_ENDS, *_SCANS], _LAST_STATE_GOES),
    _with_declared_rows(),
    with_unranked_rows(),
]
use_iteration_number = deviating(
    carrying,
    [*_STEPS, *_ENDS, but(count=(0, wide_k, 1 + wide_k), rows=[wide_k]), but(count=(ZERO, k, k - -1))],
    [
        *(but(count=(start, k, k + 1)) for start in (int32(1), op.Cast(trips, DType.INT32))),
        *(but(count=(ZERO, k, after)) for after in (k + 2, k * 1, 1 - k, k - 1, n + 1, k + op.Cast(i, DType.INT32))),
        *(but(rows=[row]) for row in (k * n, op.Gather(op.Unsqueeze(k, [0]), 0))),
        but(count=(ZERO, k, after := k + 1), rows=[after]),
        but(count=(ZERO, k, after), rows=[after * n]),
        but(first=(0, wide_s, shared := wide_k + 1), count=(2, wide_k, shared), rows=[wide_k], used=[0, 3]),
        but(count=([0], listed := parameter("k", "int64", [1]), listed + 1), first=(x, a, a),
            rows=[op.Size(op.Shape(listed))]),
        but(_LISTED, count=(int32([0]), listed := parameter("k", "int32", [1]), listed + 1),
            first=(x, a, a), rows=[op.Gather(listed, 0)]),
        *_LAST_STATE_GOES,
    ],
    first=(x, a, a - op.Gather(TABLE, k)),
)  # fmt: skip
use_iteration_number.append(with_unranked_rows())


def counting(
    start=s, bound=n, step=1, compare=op.Less, seen=lambda count: count, entry=None, also=None, late=False, limit=9,
    update=None,
):  # fmt: skip
    """`for (k = start; compare(seen(k), bound); k += step)`, cut off after 9 steps. A bound may be a function of k."""
    count, age = parameter("k", start.dtype, start.shape), parameter("age", "float32", ())

    def test(value):
        moving, end = seen(value), bound(value) if callable(bound) else bound
        end = end if end.dtype == moving.dtype else op.Cast(end, moving.dtype)
        return compare(moving, end) if step > 0 else compare(end, moving)

    after, go = update(count) if update else count + step, test(start)
    go = entry(go) if entry else go
    counters = IN_LISTS if isinstance(go, Value) and go.rank else (i, running)
    again = reduce(op.And, filter(None, [also, limit is None and op.Less(age, 8.0)]), test(count if late else after))
    body = Body([*counters, count, age], [again, after, age + 1.0, op.Size(op.Shape(counters[1]))])
    loop = op.Loop(limit, go, start, 0.0, body=body, outputs=3)
    most = np.iinfo(start.dtype.numpy).max if start.dtype.is_integer else MOST
    pairs = [(0, 3), (3, 0), (2, 2), (-2, 1), (most, 0), (0, most), (0, ~most), (~most, 2), (most - 1, most)]
    settings = [
        {
            "s": first,
            "wide_s": first,
            "n": last,
            "wide_n": last,
            "ns": [last],
            "flag": True,
            "trips": 2,
            "m": 2,
            "stride": [1],
        }
        for first, last in [*pairs, (-most, ~most), (most - 2, 0), (0, -most)]
    ]
    settings += [{**settings[0], "n": 99, "stride": [0], "flag": False, "m": size} for size in (0, 3)]
    return fed(graph_for(*loop.outputs), *settings)


def _always(_):
    return True


def _widened(count):
    return op.Cast(count, DType.INT64)


_size, _unsized = op.Size(some), parameter("ns", "int32", ["one"])
_IN_A_MATRIX = parameter("matrix", "int32", [1, 1])  # whose element has no symbol
_ONE_STEP_AT_LEAST = but(start=ZERO, entry=lambda _: flag, late=True)
# Each fails on the feed that takes no step, so it must stay inside the loop.
_RISKY = (
    op.Gather(int32([1, 2, 3, 4]), n),
    op.Size(op.Slice(TABLE, [0], [3], [0], parameter("stride", "int64", [1]))),
    op.Gather(op.Cast(some, DType.INT32), 1),
    op.Cast(op.ReduceSum(some + x, keepdims=0), DType.INT32),
    op.Size(op.NonZero(some + x)),
    6 / s,
)
count_trips = deviating(
    counting,
    [
        *(but(start=start) for start in (ZERO, int32(3), op.Cast(_size, DType.INT32), constant(1))),
        *(but(bound=bound) for bound in (int32(4), ZERO, _size)),
        but(step=-1),
        but(start=ZERO, seen=lambda count: count + 1),
        but(bound=op.Squeeze(op.Slice(int32([4, 5]), [0], [1], None, [1]), [0])),
        but(start=constant(0), bound=wide_n),
        but(compare=lambda small, large: op.Greater(large, small)),
        but(compare=lambda small, large: op.Not(op.GreaterOrEqual(small, large))),
        but(compare=op.LessOrEqual, bound=int32(4)),
        but(start=ZERO, bound=int32(4), late=True, entry=_always),
        but(start=constant(0), bound=_size, seen=lambda count: op.Cast(count, DType.INT32)),
        *(but(also=also) for also in (flag, running, op.Less(i, 2))),
        *(but(limit=limit) for limit in (None, trips, 2)),
        *(but(entry=lambda go, other=other: op.And(go, other)) for other in (flag, op.Less(ZERO, n))),
    ],
    [
        *(but(entry=entry) for entry in (_always, lambda _: None, lambda go: op.Or(go, flag))),
        *(but(entry=lambda go, pair=pair: op.And(go, op.Less(*pair))) for pair in ((_unsized, s), (s, _unsized))),
        but(late=True),
        but(step=2),
        *(but(start=ZERO, bound=int32(6), entry=_always) | row for row in (
            but(step=2), but(seen=lambda count: count * 2), but(update=lambda count: count + count + 1, late=True),
            but(seen=lambda count: op.Cast(op.Cast(count, DType.BOOL), DType.INT32)),
            but(update=lambda count: count * 2, seen=lambda count: count + 1, late=True),
            but(update=lambda count: count + n, seen=_widened, late=True),
            but(update=lambda count: count + 2**30, late=True, bound=constant(2),
                seen=lambda count: _widened(count) - _widened(count - op.Cast(i, DType.INT32))),
        )),
        but(start=int32(3), bound=ZERO, step=-1, update=lambda count: count * 1, late=True),
        but(start=ZERO, bound=ZERO, entry=_always),
        but(start=ZERO, bound=int32(4), entry=_always, compare=lambda *pair: op.Not(op.Equal(*pair))),
        but(start=ZERO, bound=int32(4), entry=_always, compare=lambda *pair: op.Or(op.Less(*pair), flag)),
        but(start=int32(4), bound=ZERO, entry=_always, step=-1, compare=op.Equal),
        but(start=constant(0.5)),
        but(bound=_unsized),
        but(start=int32(-3), bound=int32(4), seen=lambda count: count + count * 2),
        but(start=ZERO, bound=int32(4), seen=far_from),
        but(start=ZERO, bound=far_from(int32(4))),
        # The bound moves.
        but(start=ZERO, bound=lambda count: 6 - count, entry=_always),
        but(start=int32(3), bound=lambda count: -4 - count, step=-1, entry=_always),
        but(start=ZERO, bound=lambda count: 6 - count, late=True),
        but(start=int32(3), bound=lambda count: count * -2, step=-1, entry=_always),
        # Something wraps.
        but(compare=op.LessOrEqual),
        but(start=int32(MOST - 1), bound=int32(MOST), compare=op.LessOrEqual),
        *(but(start=start, bound=wide_n) for start in (wide_s, constant(-1))),
        but(start=constant(WIDE_MOST), bound=-2 - _size),
        but(start=constant(-WIDE_MOST), bound=_size),
        but(start=constant(0), bound=_size + (WIDE_MOST - 1)),
        but(start=int32(3), bound=ZERO, step=-1, seen=lambda count: count + MOST, entry=_always),
        but(bound=s + 3),
        but(start=s + 1, bound=s + 3),
        but(start=n - 2),
        *(but(start=start, bound=constant(MOST + 3), seen=_widened)
          for start in (int32(MOST - 1), s)),
        *(but(_ONE_STEP_AT_LEAST, bound=op.Max(op.Cast(bound, DType.INT32), 1)) for bound in _RISKY),
        # Only a part of the condition is a list of one.
        but(start=int32([0]), also=flag),
        but(start=int32([0]), entry=lambda go: op.And(go, flag)),
    ],
)  # fmt: skip
count_trips += [counting(start=_IN_A_MATRIX, seen=op.Squeeze), counting(start=ZERO, bound=_IN_A_MATRIX, entry=_always)]


def last_row(
    length=3, width=2, axis=0, backwards=0, start=None, stacked=None, loop=None, take=None, along=None, step=None,
    seen=lambda data: data,
):  # fmt: skip
    """One row of what a Scan stacks, or with `loop` a Loop with this limit and condition."""
    start, state = start or parameter("start", "float32", [width]), parameter("state", "float32", None)
    row = parameter("row", "float32", [width])
    after = step or state - row
    results = [after, state if stacked else after]
    if loop:
        whole = op.Loop(loop[0], True, start, body=Body([i, running, state], [loop[1], *results]), outputs=2)
    else:
        options = {"scan_output_axes": [axis], "scan_output_directions": [backwards], "num_scan_inputs": 1}
        data = seen(parameter("x", "float32", [length, width]))
        whole = op.Scan(start, data, body=Body([state, row], results), outputs=2, **options)
    taken = (take or _gathered(-1))(whole.outputs[1], (0 if loop else axis) if along is None else along)
    return fed(graph_for(taken, *[whole] * bool(stacked)), {"trips": 3}, {"trips": 0, "t": 1})


def _gathered(index):
    return lambda whole, axis: op.Gather(whole, index, axis=axis)


def _sliced(start, end=2**62):
    return lambda whole, axis: op.Slice(whole, [start], [end], [axis])


take_last_row_from_state = deviating(
    last_row,
    [
        *(but(length=length) for length in (1, 2, 4, 5, dims.symbol("t", 1))),
        *(but(width=width) for width in (1, 3, 4, "m")),
        *(but(axis=axis) for axis in (1, -1)),
        *(but(take=take) for take in (_sliced(-1), _sliced(-1, WIDE_MOST), _gathered(2))),
        but(loop=(3, running)),
    ],
    [
        *(but(take=take) for take in (_gathered(0), _gathered([-1]), _sliced(-2), _sliced(0, 1))),
        *(but(width=3, along=1, take=take) for take in (_gathered(-1), _sliced(-1))),
        *(but(loop=loop, take=_sliced(-1)) for loop in ((trips, running), (3, op.Less(i, 1)))),
        but(take=lambda whole, _: whole * 2.0),
        but(loop=(3, running), start=parameter("start", "float32", None), step=-x, take=_gathered([-1])),
        but(loop=(3, running), step=op.Squeeze(some)),
        but(seen=unshaped),
        but(backwards=1),
        but(stacked=True),
    ],
)
