"""LSTM cells in many spellings, and LSTM nodes that run opposite ways."""

import numpy as np
from hypothesis import strategies as st

from fir.ir import dims
from fir.ops import Body, build, constant, op, parameter
from fir.testing import Case
from property_tests.examples.iterators import flipped, mostly
from property_tests.examples.loops import counters
from rewrites.control.order import Reversal

FEATURES, UNITS = 3, 2


@st.composite
def weights(draw):
    """A function from a shape to new weights."""
    random = np.random.default_rng(draw(st.integers(0, 99)))
    return lambda *shape: random.normal(0, 0.5, shape).astype(np.float32)


def cell(draw, x, h, c):
    new = draw(weights())
    w, r, b = new(FEATURES, 4 * UNITS), new(UNITS, 4 * UNITS), new(4 * UNITS)
    sums = [
        op.Concat(x, h, axis=1) @ np.vstack([w, r]) + b,
        op.Gemm(h, r.T, op.Gemm(x, w, b, alpha=0.5), transB=1),
        x @ w - h @ r,
    ]
    parts = op.Split(draw(st.sampled_from(sums)), [UNITS] * 4, axis=1, outputs=4).outputs
    i, f, g, o = draw(st.permutations(parts))
    peeps = draw(mostly(False, True))
    if peeps:
        i, f = i + c * new(UNITS), f + c * new(UNITS)
    squash = draw(mostly(op.Tanh, op.Relu, op.Abs))
    new_c = op.Sigmoid(f + draw(st.sampled_from([0.0, 1.0]))) * c + draw(mostly(op.Sigmoid, op.Tanh))(i) * squash(g)
    o = o + draw(mostly(new_c, c)) * new(UNITS) if peeps else o
    return op.Sigmoid(o) * op.Tanh(draw(mostly(new_c, c))), new_c


@st.composite
def cell_loops(draw):
    axis, batch = draw(st.integers(0, 1)), draw(st.sampled_from([3, "n"]))
    may_be_empty = draw(mostly(False, True))
    sizes = [draw(mostly(dims.symbol("t", int(not may_be_empty)), 4)), batch]
    x = parameter("x", "float32", [*sizes[:: -1 if axis else 1], FEATURES])
    h0, c0 = (parameter(name, "float32", [draw(mostly(batch, 1, "m")), UNITS]) for name in ("h0", "c0"))
    floats, lengths = {"x": x, "h0": h0, "c0": c0}, parameter("lengths", "int64", [batch])
    h, c = (parameter(name, "float32", [None, UNITS]) for name in "hc")
    i, running = counters()
    size, is_masked = op.Gather(op.Shape(x), axis), draw(st.booleans())
    data = draw(st.sampled_from([x, x, flipped(x, Reversal(axis)), flipped(x, Reversal(axis, lengths))]))
    new_h, new_c = cell(draw, op.Gather(data, draw(mostly(i, -1 - i)), axis=axis), h, c)
    results = [new_h, new_c, draw(mostly(new_h, new_c))]
    if is_masked:
        done = op.Unsqueeze(draw(mostly(op.GreaterOrEqual, op.Greater))(i, lengths), [1])
        idle = [h, c, constant(draw(mostly(0.0, 1.0)))]
        results = [op.Where(done, old, new) for old, new in zip(idle, results, strict=True)]
    longest = op.Min(size, op.Max(op.ReduceMax(lengths, keepdims=0), 1))
    limit = draw(st.sampled_from([size, size, longest, op.Min(size, 2)]))
    loop = op.Loop(limit, True, h0, c0, body=Body([i, running, h, c], [running, *results], [data]), outputs=3)
    outputs = dict(zip("hcy", loop.outputs, strict=True))
    if draw(st.booleans()):
        missing = op.Unsqueeze(size, [0]) - op.Shape(outputs["y"], end=1)
        outputs["y"] = op.Pad(outputs["y"], op.Concat([0, 0, 0], missing, [0, 0], axis=0))
    # Ordinary numbers only: an overflow inside a body cannot be told from a fault.
    new, feeds = draw(weights()), []
    unusual = [(3, [1, 2, 1]), (2, [9, -1, 0]), *[(2, []), (2, [1])] * (batch == "n"), *[(0, [0] * 3)] * may_be_empty]
    for steps, given in ((4, [2, 0, 4]), draw(st.sampled_from(unusual))):
        known = {"t": steps, "n": len(given), "m": 3}
        feed = {name: new(*(known.get(str(size), size) for size in each.shape)) for name, each in floats.items()}
        feeds.append({**feed, "lengths": np.int64(given)})
    return Case(build([x, h0, c0, lengths], outputs), feeds)


def lstm(draw, x, lengths, start, direction):
    new, count = draw(weights()), 1 + (direction == "bidirectional")
    matrices = new(count, 4 * UNITS, FEATURES), new(count, 4 * UNITS, UNITS), draw(mostly(new(count, 8 * UNITS), None))
    options = {"activations": draw(mostly(None, ["Sigmoid", "Relu", "Tanh"] * count)), "direction": direction}
    return op.LSTM(x, *matrices, lengths, start, hidden_size=UNITS, clip=draw(mostly(None, 0.5)), outputs=3, **options)


@st.composite
def opposite_lstms(draw):
    x, start = parameter("x", "float32", [3, 2, FEATURES]), parameter("start", "float32", [1, 2, UNITS])
    lengths = draw(st.sampled_from([None, np.int32([3, 1])]))
    forward = lstm(draw, x, lengths, start, "forward")
    other = draw(mostly(-start, forward.outputs[1]))
    reverse = lstm(draw, x, draw(mostly(lengths, np.int32([2, 2]))), other, draw(mostly("reverse", "forward")))
    return build([x, start], {f"out{k}": each for k, each in enumerate((*forward.outputs, *reverse.outputs))})


@st.composite
def joined_directions(draw):
    x = parameter("x", "float32", [draw(st.sampled_from([1, 3, "t"])), draw(st.integers(1, 3)), FEATURES])
    halves = op.Split(lstm(draw, x, None, None, "bidirectional"), [1, 1], axis=1, outputs=2).outputs
    if draw(st.booleans()):
        halves = [op.Slice(each, [0], [2], [2]) for each in halves]
    sides = [op.Squeeze(each, [1]) for each in halves[:: draw(mostly(1, -1))]]
    return build([x], op.Concat(*sides, axis=draw(mostly(2, 1))))


loop_to_lstm = cell_loops()
merge_lstm_directions = opposite_lstms()
join_lstm_directions = joined_directions()
