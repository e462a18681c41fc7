from functools import partial

import numpy as np
from hypothesis import strategies as st

import fir
from fir import op
from fir.ir import DType
from property_tests.examples.shaped import END, SIZES, either_way, graph_of, pick, tensor
from property_tests.examples.tables import fed, given, graph_for, parsed, stated


@st.composite
def _squeezed_slices(draw):
    x, start = tensor(draw), draw(st.integers(-2, 2))
    along, end = draw(st.integers(0, x.rank - 1)), pick(draw, start + 1 or END, start + 1 or END, start + 2, -END)
    start, step = pick(draw, start, start, -9, 9), -1 if end == -END else 1
    piece = op.Slice(x, [start], [end], [along], [step])
    return graph_of(
        draw, [x], pick(draw, *(op.Squeeze(piece, [axis]) for axis in (along, along, 0)), op.Flatten(piece))
    )


def _with_axis(draw, size):
    shape = draw(st.lists(SIZES, min_size=1, max_size=2))
    shape.insert(along := draw(st.integers(0, len(shape))), size)
    return fir.parameter("x", "float32", shape), either_way(draw, along, len(shape))


@st.composite
def _squeezed_splits(draw):
    x, along = _with_axis(draw, count := pick(draw, 2, 3))
    lengths = pick(draw, [1] * count, [1] * count, [count - 1, 1], [0, *[1] * count])
    parts = op.Split(x, lengths, axis=along, outputs=len(lengths)).outputs
    squeeze = pick(draw, op.Squeeze, op.Squeeze, partial(op.ReduceL1, keepdims=0))
    used = (part for part, length in zip(parts, lengths, strict=True) if length == 1)
    return graph_of(draw, [x], *(squeeze(part, [pick(draw, *[along] * 5, 0)]) for part in used))


@st.composite
def _reshaped_gathers(draw):
    x, along = _with_axis(draw, 4)
    indices = draw(st.lists(st.sampled_from([0, 1, 2, -1, -3, [1, 2], [2, 1]]), min_size=2, max_size=3))
    picked = [op.Gather(x, index, axis=along) for index in indices]
    return graph_of(draw, [x], *(pick(draw, op.Reshape(each, [-1]), op.Unsqueeze(each, [0])) for each in picked))


@st.composite
def gather_of_concat(draw):
    parts = [fir.parameter(name, "float32", [pick(draw, 2, 3, 3, name + "_rows"), 3]) for name in "xy"]
    indices = draw(st.lists(st.integers(-3, 2), min_size=1, max_size=2))
    return graph_of(draw, parts, op.Gather(op.Concat(*parts, axis=0), indices, axis=pick(draw, 0, 0, -2, 1)))


def _slices_that_gather_cannot_take():
    x = fir.parameter("x", "float32", ["n", "m"])
    yield fed(graph_for(op.Squeeze(op.Slice(x, [-3], [-2], [0], [-1]), [0])), {"n": 1})
    yield fed(graph_for(op.Reshape(op.Slice(x, [0], [1]), op.Shape(x, start=1), allowzero=1)), {"n": 0, "m": 0})
    unranked = op.Slice(fir.parameter("x", "float32", None), [0], [1])
    yield fed(graph_for(op.Squeeze(unranked, [2])), {"x": [[[1], [2]]]})


def _ranges_that_slice_cannot_take():
    x = fir.parameter("x", "float32", [5])
    few = op.Min(op.Size(fir.parameter("like", "float32", ["n"])), 4)
    yield graph_for(op.Gather(x, op.Range(1, op.Cast(few, DType.INT32), 1)))
    unknown = parsed("""main (float[5] x, int64 start) => (float[?] y) <int64[0] none = {}, int64 one = {1}> {
        hidden = local.same (start)  first = Reshape (hidden, none)  picks = Range (first, one, one)
        y = Gather (x, picks)
    } <domain: "local", opset_import: ["": 18]> same (a) => (b) { b = Identity (a) }""")
    yield fed(unknown, {"start": -2})


def _part_that_gives_the_axes():
    """The Split is too long for its elements to count as sizes."""
    axes = op.Split(given("x", 9, dtype="int64"), [1] * 9, outputs=9)
    return fed(stated(graph_for(op.Squeeze(given("y", 1, dtype="int64"), axes)), "y0"), x=[0] * 9, y=[7])


def _no_indices_in_an_open_shape():
    x, like = given("x", 4, "m"), given("like", fir.dims.symbol("n", 1, 8))
    sizes = op.Concat([0], op.Shape(like), op.Shape(x, start=1), axis=0)
    return graph_for(op.Reshape(op.Gather(x, np.zeros(0, np.int64)), sizes, allowzero=1))


_with_a_dead_gather = parsed("""main (float[4, 2] x) => (float[2] y)
    <int64 a = {0}, int64 b = {1}, int64[1] flat = {-1}> {
    row = Gather (x, a)  unused = Gather (x, b)  y = Reshape (row, flat)
}""")

squeezed_split_to_gathers = [_squeezed_splits(), _part_that_gives_the_axes()]
reshape_the_indices = [_no_indices_in_an_open_shape()]
group_gathers = [_reshaped_gathers(), _with_a_dead_gather]
squeezed_slice_to_gather = [_squeezed_slices(), *_slices_that_gather_cannot_take()]
gather_range_to_slice = list(_ranges_that_slice_cannot_take())
gather_to_slice = remove_idle_gather = [graph_for(op.Gather(fir.parameter("x", "float32", [4]), [0, 1, 1, 3]))]
