import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.ir import OutPort, dims
from fir.testing import Case
from property_tests.examples.shaped import END, either_way, graph_of, pick
from property_tests.examples.tables import fed, given, graph_for, unshaped


@st.composite
def flatten_concats(draw):
    x, y = (fir.parameter(name, "float32", [pick(draw, 2, name + "_rows"), 2]) for name in "xy")
    result = x
    for _ in range(draw(st.integers(2, 4))):
        parts = draw(st.permutations([result, pick(draw, x, y, result)]))
        result = op.Concat(*parts, axis=pick(draw, 0, 0, -2, 0, 1))
    return graph_of(draw, [x, y], result)


@st.composite
def _pieces_in_a_row(draw):
    x = fir.parameter("x", "float32", [pick(draw, 6, 6, "n"), pick(draw, 2, "m")])
    a, b = sorted(draw(st.tuples(st.integers(1, 5), st.integers(1, 5))))
    slices = [op.Slice(x, [start], [end], [0]) for start, end in ((0, a), (a, b + pick(draw, 0, 0, 1)), (b, END))]
    pieces = list(pick(draw, slices, op.Split(x, [a, b - a, 6 - b], outputs=3).outputs))
    order = pick(draw, (0, 1, 2), (0, 1), (1, 2), (2, 0, 1), (1, 0), (0, 2))
    return graph_of(draw, [x], op.Concat(*(pieces[i] for i in order), axis=pick(draw, 0, -2, 0, 1)))


@st.composite
def _pieces_of_a_square(draw):
    """Near misses that keep the shape: pieces that are reversed, or cut along the other axis."""
    x = fir.parameter("x", "float32", [4, pick(draw, 4, "m")])
    along, step = pick(draw, 0, 0, 1), pick(draw, 1, 1, -1, 2)
    bounds = {1: [(0, 2), (2, 4)], -1: [(1, -9), (3, 1)], 2: [(0, 4), (2, 4)]}[step]
    slices = [op.Slice(x, [start], [end], [along], [step]) for start, end in bounds]
    parts = pick(draw, slices, op.Split(x, [2, 2], axis=along, outputs=2).outputs)
    return graph_of(draw, [x], op.Concat(*parts, axis=pick(draw, 0, 1)))


_empty_halves = op.Split(given("x", 0, "m"), axis=1, outputs=2).outputs
rejoin_pieces = [_pieces_in_a_row() | _pieces_of_a_square(), fed(graph_for(op.Concat(*_empty_halves, axis=0)), m=4)]


@st.composite
def _slices_of_concats(draw):
    width = pick(draw, 3, "m")
    parts = [fir.parameter(name, "float32", [pick(draw, 2, 2, 3, name + "_rows"), width]) for name in "xy"]
    start, step = pick(draw, 0, 1, 2, 3, -1, -2), pick(draw, 1, 1, 1, -1, 2)
    end = pick(draw, start + step, start + 2 * step, END)
    return graph_of(draw, parts, op.Slice(op.Concat(*parts, axis=0), [start], [end], [pick(draw, 0, 0, -2, 1)], [step]))


# The Slice ends before the second operand, and only from there are its bounds numbers.
_long_enough = op.Concat(given("x", dims.symbol("n", 2, 8)), given("y", 3), axis=0)
slice_of_concat = [_slices_of_concats(), graph_for(op.Slice(_long_enough, [-5], [-4]))]


@st.composite
def _splits_of_concats(draw):
    parts = [fir.parameter(name, "float32", [pick(draw, 2, 2, 1, name + "_rows"), 4]) for name in "xy"]
    lengths, along = pick(draw, [2, 2], [2, 1, 1], [1, 3], [2, 0, 2]), pick(draw, 0, 0, -2, 1)
    pieces = op.Split(op.Concat(*parts, axis=0), lengths, axis=along, outputs=len(lengths)).outputs
    graph = graph_of(draw, parts, *pick(draw, pieces, pieces[:1], pieces[-1:]))
    return fed(graph, {"x_rows": 2, "y_rows": 2}, {"x_rows": 1, "y_rows": 3})


@st.composite
def _two_splits(draw):
    x = fir.parameter("x", "float32", [pick(draw, 4, "n", "n"), pick(draw, 2, "m", "m")])
    outer = op.Split(x, pick(draw, [2, 2], None), axis=pick(draw, 0, -2), outputs=2).outputs
    cut, kept = draw(st.permutations(outer))
    inner = op.Split(cut, pick(draw, [1, 1], [2, 0]), axis=pick(draw, 0, 0, 1), outputs=2).outputs
    graph = graph_of(draw, [x], kept, *inner, opsets=st.just(13))
    return Case(graph, [{"x": np.arange(8, dtype=np.float32).reshape(4, 2)}])


def _splits_across_an_empty_axis():
    """Only where the axis is empty do the lengths of all pieces add up to it."""
    kept, cut = op.Split(given("x", "n", 0), outputs=2).outputs
    return fed(graph_for(kept, *op.Split(cut, [0, 0], axis=1, outputs=2).outputs), n=4)


merge_splits = [_two_splits(), _splits_across_an_empty_axis()]


@st.composite
def _splits_between_reshapes(draw):
    x = fir.parameter("x", "float32", [pick(draw, 2, "n"), *pick(draw, [12], [6, 2], [2, 6], [3, 4], [4, 3])])
    count, along = pick(draw, 2, 3), pick(draw, 1, 1, 1, 2)
    folded = op.Reshape(x, [0, count, 12 // count] if along == 1 else [0, 12 // count, count])
    parts = op.Split(folded, [1] * count, axis=either_way(draw, along, 3), outputs=count).outputs
    last = pick(draw, [0, 12 // count], [0, 2, 6 // count], [-1])
    return graph_of(draw, [x], *(op.Reshape(part, last) for part in parts))


def _splits_of_unknown_lengths():
    """Too many symbols for their sums to be kept."""
    count, x = dims.LARGEST_EXPRESSION + 1, fir.parameter("x", "float32", [2])
    parts = op.Split(op.Concat(x, -x, axis=0), fir.parameter("lengths", "int64", [count]), outputs=count).outputs
    yield fed(graph_for(parts[0]), {"lengths": [4] + [0] * (count - 1)})


def _odd_splits_between_reshapes():
    empty = op.Reshape(fir.parameter("x", "float32", [2, 0]), [0, 2], allowzero=1)
    yield graph_for(*(op.Flatten(part) for part in op.Split(empty, [0, 0], outputs=2).outputs))
    targets = op.Split(op.Reshape(fir.parameter("sizes", "int64", [4, 1]), [4]), [2, 2], outputs=2).outputs
    reshapes = (op.Reshape([7, 8], target, allowzero=1) for target in targets)
    yield fed(graph_for(*reshapes), {"sizes": [[1], [2], [2], [1]]})


def _split_with_stated_parts():
    """The parts have shapes, as from a file's `value_info`, and the whole has none."""
    graph = graph_for(op.Split(unshaped(given("x", 4)), [2, 2], outputs=2, name="halves"))
    key = graph.port("halves").node
    return graph.set_shape(OutPort(key, 0), [2]).set_shape(OutPort(key, 1), [2])


split_of_concat = [_splits_of_concats(), *_splits_of_unknown_lengths()]
split_to_slice = [*split_of_concat, _split_with_stated_parts()]
split_before_reshaping = [_splits_between_reshapes(), *_odd_splits_between_reshapes()]
