import numpy as np
import pytest

import rewrites
from fir.ir import dims
from fir.ops import Body, build, op, parameter
from rewrites.control.order import Reversal
from tests.support import assert_same_outputs, lines

AT_LEAST_ONE = dims.symbol("t", 1)
FEED = {"x": np.arange(24, dtype=np.float32).reshape(3, 4, 2)}


def running_sum(shape, before=lambda x: x, after=lambda y: y, index=lambda i, n: i, limit=lambda n: n, appends=False):
    x, i, go = parameter("x", "float32", shape), parameter("i", "int64", ()), parameter("go", "bool", ())
    data, state = before(x), parameter("state", "float32", None)
    n, start = op.Gather(op.Shape(data), 0), op.ConstantOfShape(op.Shape(data, start=1))
    total = state * 0.5 + op.Gather(data, index(i, n))
    if not appends:
        body = Body([i, go, state], [go, total, total], [data, n])
        return build([x], after(op.Loop(limit(n), True, start, body=body, outputs=2, name="sums").outputs[1]))
    items = parameter("items", (empty := op.SequenceEmpty()).fact)
    body = Body([i, go, state, items], [go, total, op.SequenceInsert(items, total)], [data, n])
    appended = op.Loop(limit(n), True, start, empty, body=body, outputs=2).outputs[1]
    return build([x], op.ConcatFromSequence(appended, axis=0, new_axis=1))


def optimized(graph):
    result = rewrites.optimize(graph)
    assert_same_outputs(graph, result, FEED)
    return result


def scan_in(graph):
    return next(line for line in lines(graph) if "Scan(" in line).partition("Scan(")[2]


def swapped(data):
    return op.Transpose(data, (1, 0, 2))


def test_axes_and_directions_are_absorbed():
    graph = optimized(
        running_sum([3, AT_LEAST_ONE, 2], lambda x: Reversal(0).of(swapped(x)), lambda y: swapped(Reversal(0).of(y)))
    )
    assert graph.op_counts == {"Add": 1, "Mul": 1, "Scan": 1}
    layout = "scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[1], scan_output_directions=[1]"
    assert layout in scan_in(graph)


def test_counting_down_reads_backwards():
    graph = optimized(running_sum([AT_LEAST_ONE, 4, 2], index=lambda i, n: n - 1 - i))
    assert "scan_input_directions=[1]" in scan_in(graph)


def test_axes_that_would_crash_the_runtime_on_empty_rows_are_not_absorbed():
    graph = optimized(running_sum([3, AT_LEAST_ONE, "features"], swapped, swapped))
    assert (graph.op_counts["Scan"], graph.op_counts["Transpose"]) == (1, 2)


def test_the_bound_of_dynamic_rnn_is_seen_through():
    graph = optimized(running_sum([AT_LEAST_ONE, 4, 2], limit=lambda n: op.Min(n, op.Max(1, n))))
    assert "Loop" not in graph.op_counts


def test_a_stacked_sequence_fails_on_no_steps_anyway():
    graph = optimized(running_sum(["t", 4, 2], appends=True))
    assert {"Scan", "Loop", "SequenceInsert"} & graph.op_counts.keys() == {"Scan"}


@pytest.mark.parametrize(
    ("length", "options", "reason"),
    [
        ("t", {}, "axis 0 of 'x' may be empty"),
        (3, {"limit": lambda n: n - 1}, "its number of steps (2) is not provably the length of axis 0 of 'x' (3)"),
        (3, {"index": lambda i, n: i - 1}, "it does not read axis 0 of 'x' from one end"),
    ],
)
def test_a_loop_that_stays_says_why_once(length, options, reason, caplog):
    assert optimized(running_sum([length, 4, 2], **options)).op_counts["Loop"] == 1
    (message,) = caplog.messages
    assert message.startswith(f"Loop 'sums' stays a Loop: {reason}")


def test_a_new_scan_captures_only_constants():
    x, bias = parameter("x", "float32", [3, 4, 2]), parameter("bias", "float32", [2])
    i, go = parameter("i", "int64", ()), parameter("go", "bool", ())
    graph = rewrites.optimize(build([x, bias], op.Loop(3, True, body=Body([i, go], [go, op.Gather(x, i) - bias]))))
    assert scan_in(graph) == "bias, x, num_scan_inputs=1)"
