import itertools

import numpy as np
import pytest

import rewrites
from fir.ir import dims
from fir.ops import Body, build, op, parameter
from rewrites.control.order import Reversal
from tests.support import assert_same_outputs, lines

UNITS = 2
STEPS, BATCH = dims.symbol("t", 1), dims.symbol("n", 1)
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def cell(x, h, c, order="ifgo", squash=op.Tanh):
    sums = op.Concat(x, h, axis=1) @ normal(x.shape[1] + UNITS, 4 * UNITS) + normal(4 * UNITS)
    gate = dict(zip(order, op.Split(sums, [UNITS] * 4, axis=1, outputs=4).outputs, strict=True))
    c = op.Sigmoid(gate["f"] + 1.0) * c + op.Sigmoid(gate["i"]) * op.Tanh(gate["g"])
    return op.Sigmoid(gate["o"]) * squash(c), c


def recurrent(x, start, lengths=None, layers=1, **options):
    """The outputs at each step and the last h, as `dynamic_rnn` computes them."""
    i, go = parameter("i", "int64", ()), parameter("go", "bool", ())
    before = [parameter(f"state{slot}", "float32", [None, UNITS]) for slot in range(2 * layers)]
    row, after, size = op.Gather(x, i), [], op.Gather(op.Shape(x), 0)
    for layer in range(layers):
        row, c = cell(row, *before[2 * layer : 2 * layer + 2], **options)
        after += [row, c]
    results, limit = [*after, row], size
    if lengths:
        done = op.Unsqueeze(op.GreaterOrEqual(i, lengths), [1])
        results = [op.Where(done, old, new) for old, new in zip([*before, 0.0], results, strict=True)]
        limit = op.Min(size, op.Max(op.ReduceMax(lengths, keepdims=0), 1))
    body = Body([i, go, *before], [go, *results], [x])
    h, *_, y = op.Loop(limit, True, *[start] * len(before), body=body, outputs=len(results)).outputs
    missing = op.Unsqueeze(size, [0]) - op.Shape(y, end=1)
    return op.Pad(y, op.Concat([0, 0, 0], missing, [0, 0], axis=0)), h


def optimized(make, steps=STEPS, batch=BATCH, feeds=((5, [3, 0, 2]),)):
    x, start = parameter("x", "float32", [steps, batch, 3]), parameter("start", "float32", [batch, UNITS])
    lengths = parameter("lengths", "int64", [batch])
    before = build([x, start, lengths], {f"out{k}": each for k, each in enumerate(make(x, start, lengths))})
    after = rewrites.optimize(before)
    for size, given in feeds:
        feed = {"x": normal(size, len(given), 3), "start": normal(len(given), UNITS), "lengths": np.int64(given)}
        assert_same_outputs(before, after, feed, atol=1e-5)
    return after


def recurrences(graph):
    return {name: count for name, count in graph.op_counts.items() if name in ("Loop", "Scan", "LSTM")}


@pytest.mark.parametrize("order", list(itertools.permutations("ifgo"))[::7], ids="".join)
def test_gates_may_come_in_any_order(order):
    graph = optimized(lambda x, start, _: recurrent(x, start, order=order))
    assert graph.op_counts == {"LSTM": 1, "Squeeze": 2, "Unsqueeze": 1}


def test_gates_behind_columns_of_unknown_number_are_not_found():
    x, start = parameter("x", "float32", [4, 1, 3]), parameter("start", "float32", [1, UNITS])
    row, h, c = (parameter(name, "float32", None) for name in ("row", "h", "c"))
    skipped = parameter("skipped", "int64", [1])
    sums = op.Concat(row, h, axis=1) @ normal(3 + UNITS, 1 + 4 * UNITS)
    _, i, f, g, o = op.Split(sums, op.Concat(skipped, [UNITS] * 4, axis=0), axis=1, outputs=5).outputs
    new_c = op.Sigmoid(f) * c + op.Sigmoid(i) * op.Tanh(g)
    body = Body([h, c, row], [op.Sigmoid(o) * op.Tanh(new_c), new_c])
    before = build([x, start, skipped], op.Scan(start, start, x, body=body, num_scan_inputs=1, outputs=2))
    feed = {"x": normal(4, 1, 3), "start": normal(1, UNITS), "skipped": np.int64([1])}
    assert_same_outputs(before, rewrites.optimize(before), feed, atol=1e-5)


def test_an_item_of_length_0_keeps_its_initial_state():
    graph = optimized(recurrent, feeds=[(5, [3, 0, 2]), (2, [0, 0]), (2, [7, -1])])
    assert recurrences(graph) == {"LSTM": 1} and "Pad" not in graph.op_counts


def test_an_empty_batch_still_runs():
    graph = optimized(lambda x, start, _: recurrent(x, start)[1:], batch="n", feeds=[(2, []), (2, [1, 1])])
    assert recurrences(graph) == {"LSTM": 1}


def test_stacked_cells_are_a_node_each():
    assert recurrences(optimized(lambda *inputs: recurrent(*inputs, layers=2))) == {"LSTM": 2}


@pytest.mark.parametrize("with_lengths", [False, True])
def test_two_directions_are_one_node(with_lengths):
    def both_ways(x, start, lengths):
        reversal = Reversal(0, lengths if with_lengths else None)
        (forward, h), (backward, g) = (recurrent(data, start, reversal.lengths) for data in (x, reversal.of(x)))
        return op.Concat(forward, reversal.of(backward), axis=2), h, g

    graph = optimized(both_ways)
    assert recurrences(graph) == {"LSTM": 1} and "ReverseSequence" not in graph.op_counts
    assert any("direction='bidirectional'" in line for line in lines(graph))


def test_a_loop_that_may_take_no_step_stays():
    assert recurrences(optimized(lambda x, start, _: recurrent(x, start), steps="t")) == {"Loop": 1}


def test_another_cell_is_only_a_scan():
    assert recurrences(optimized(lambda x, start, _: recurrent(x, start, squash=op.Abs))) == {"Scan": 1}
