"""Loops with few steps, state that is dead, fixed or swapped, and conditions that count or nearly do."""

import numpy as np
from hypothesis import strategies as st

from fir.ir import DType, dims
from fir.ops import Body, build, constant, op, parameter
from fir.testing import Case


def counters():
    return [parameter("i", "int64", ()), parameter("running", "bool", ())]


def some_of(draw, outputs):
    used = draw(st.sets(st.sampled_from(range(len(outputs))), min_size=1))
    return {f"out{index}": outputs[index] for index in sorted(used)}


@st.composite
def carrying_loops(draw, limits=(2, 3, "n"), conditions=("true", "running", "data")):
    shape = [draw(st.sampled_from([2, 3, "m"]))]
    x, y = (parameter(name, "float32", shape) for name in "xy")
    n, flag = parameter("n", "int64", ()), parameter("flag", "bool", ())
    i, running = counters()
    a, b = (parameter(name, "float32", shape) for name in "ab")
    k = parameter("k", draw(st.sampled_from(["int64", "int32"])), ())
    steps = [a, b, x, y, a + b, a - x, b * op.Cast(k, DType.FLOAT32), a * op.Cast(i, DType.FLOAT32)]
    steps.append(a - op.Gather(np.arange(9, dtype=np.float32), k))
    after = [draw(st.sampled_from(steps)), draw(st.sampled_from(steps)), k + draw(st.sampled_from([1, 1, 1, 2]))]
    rows = draw(st.lists(st.sampled_from([*after, a * a]), max_size=2))
    tests = {"true": constant(True), "false": constant(False), "running": running}
    tests["data"] = op.Less(op.ReduceSum(a, keepdims=0), 1.0)
    body = Body([i, running, a, b, k], [tests[draw(st.sampled_from(conditions))], *after, *rows])
    limit = n if (limit := draw(st.sampled_from(limits))) == "n" else limit
    go = draw(st.sampled_from([True, True, True, True, False, flag]))
    loop = op.Loop(
        limit, go, x, y, constant(draw(st.sampled_from([0, 0, 0, 1])), k.dtype), body=body, outputs=3 + len(rows)
    )
    graph = build([x, y, n, flag], some_of(draw, loop.outputs), opset=draw(st.sampled_from([13, 18])))
    return Case(graph, [{"n": np.int64(trips)} for trips in (0, 1, 3)])


@st.composite
def carrying_scans(draw):
    length = draw(st.sampled_from([1, 3, "t"]))
    x, y = (parameter(name, "float32", [length, 2]) for name in "xy")
    start = parameter("start", "float32", [2])
    a, b, p, q = (parameter(name, "float32", [2]) for name in "abpq")
    results = draw(st.lists(st.sampled_from([a, b, a + p, b - q, p * q, start]), min_size=3, max_size=4))
    directions = draw(st.lists(st.integers(0, 1), min_size=2, max_size=2))
    options = {"num_scan_inputs": 2, "scan_input_directions": directions, "outputs": len(results)}
    scan = op.Scan(start, -start, x, y, body=Body([a, b, p, q], results), **options)
    return build([x, y, start], some_of(draw, scan.outputs))


@st.composite
def while_loops(draw):
    """At most a few steps on every feed, as no more than 9 are ever allowed."""
    dtype = draw(st.sampled_from(["int32", "int64"]))
    x, n, s = parameter("x", "float32", ["m"]), parameter("n", dtype, ()), parameter("s", dtype, ())
    size = op.Cast(op.Size(x), DType.of(dtype))
    start, bound = (
        draw(st.sampled_from([constant(k, dtype), constant(0, dtype), size, v])) for k, v in ((3, s), (4, n))
    )
    step = draw(st.sampled_from([1, 1, 1, -1, -1, 2]))
    tests = [op.Less, op.LessOrEqual, lambda a, b: op.Greater(b, a), lambda a, b: op.Not(op.GreaterOrEqual(a, b))]
    compare, also = draw(st.sampled_from(tests)), draw(st.booleans())
    meets = draw(st.integers(0, 7)) == 7  # the bound comes towards the counter

    def condition(count, value):
        end = 4 * step - count if meets else bound
        test = compare(count, end) if step > 0 else compare(end, count)
        return op.And(test, op.Less(op.ReduceSum(value, keepdims=0), 9.0)) if also else test

    k, v = parameter("k", dtype, ()), parameter("v", "float32", ["m"])
    after = [k + step, v + op.Cast(k, DType.FLOAT32)]
    body = Body([*counters(), k, v], [condition(draw(st.sampled_from([after[0]] * 5 + [k])), after[1]), *after, k])
    go = draw(st.sampled_from([condition(start, x)] * 5 + [True]))
    loop = op.Loop(9, go, start, x, body=body, outputs=3)
    graph = build([x, n, s], dict(zip(("count", "y", "counts"), loop.outputs, strict=True)))
    limits = np.iinfo(dtype)
    pairs = [(0, 3), (3, 0), (2, 2), (-2, 1), (limits.max, 0), (0, limits.max), (0, limits.min), (limits.min, 2)]
    pairs += [(limits.max - 1, limits.max), (limits.min + 1, limits.min)]
    feeds = [{"s": np.array(first, dtype), "n": np.array(last, dtype)} for first, last in pairs]
    return Case(graph, [{**feed, "x": np.ones(size, np.float32)} for feed in feeds for size in (0, 2)])


@st.composite
def last_rows(draw):
    shape = [draw(st.sampled_from([1, 3, dims.symbol("t", 1), "t"])), draw(st.integers(1, 3))]
    x, start = parameter("x", "float32", shape), parameter("start", "float32", shape[1:])
    state, row = (parameter(name, "float32", shape[1:]) for name in ("state", "row"))
    after, axis = state - row, draw(st.sampled_from([0, 0, 1]))
    body = Body([state, row], [after, draw(st.sampled_from([after, after, after, state]))])
    options = {"scan_output_axes": [axis], "scan_output_directions": [draw(st.sampled_from([0, 0, 0, 1]))]}
    stacked = op.Scan(start, x, body=body, num_scan_inputs=1, outputs=2, **options).outputs[1]
    along, index = draw(st.sampled_from([axis, axis, axis, 0])), draw(st.sampled_from([-1, -1, -1, 0]))
    picks = [op.Gather(stacked, index, axis=along), op.Slice(stacked, [index], [2**62], [along])]
    return build([x, start], draw(st.sampled_from(picks)))


skip_loop_without_steps = carrying_loops(limits=(0, 0, -1, 1, "n"))
inline_loop_of_one_step = carrying_loops(limits=(1, 1, 2, "n"), conditions=("true", "false", "data"))
hoist_invariant_state = drop_dead_loop_values = carrying_loops() | carrying_scans()
use_iteration_number = carrying_loops()
count_trips = while_loops()
take_last_row_from_state = last_rows()
