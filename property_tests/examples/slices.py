from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.shaped import END, either_way, graph_of, pick, size_of, target, tensor
from property_tests.examples.tables import graph_for, never_run


def _bound(draw, data, axis, *likely):
    size = size_of(data, axis)
    return pick(draw, *likely, 0, 1, 2, -1, -2, END, -END, size, size - 1, size + 1, -size)


def _sliced(draw, data, axis, like):
    start, end = _bound(draw, like, axis, 0, 0, 1), _bound(draw, like, axis, END, END, -1)
    along = either_way(draw, axis, like.rank)
    return op.Slice(data, target(start), target(end), [along], [pick(draw, 1, 1, 1, 2, -1)])


@st.composite
def _any_slice(draw):
    x = tensor(draw)
    return graph_of(draw, [x], _sliced(draw, x, draw(st.integers(0, x.rank - 1)), x))


canonicalize_slices = erase_useless_slices = [
    _any_slice(),
    never_run(op.Slice(op.Squeeze(fir.parameter("x", "float32", ["n"])), [0], [1], [0], [0])),
]


@st.composite
def _any_two_slices(draw):
    x = tensor(draw, most=2)
    first, second = (draw(st.integers(0, x.rank - 1)) for _ in range(2))
    return graph_of(draw, [x], _sliced(draw, _sliced(draw, x, first, x), second, x))


@st.composite
def _two_slices_of_an_open_axis(draw):
    x = result = fir.parameter("x", "float32", ["n"])
    for steps in ([1], [1, 1, 2, -1]):
        start, end = pick(draw, 0, 1, 2, 2, -2), pick(draw, END, -1, -1, 0, 3, -END)
        result = op.Slice(result, [start], [end], [0], [pick(draw, *steps)])
    return graph_of(draw, [x], result)


merge_slices = [
    _any_two_slices() | _two_slices_of_an_open_axis(),
    graph_for(op.Slice(op.Slice(fir.parameter("x", "float32", ["n"]), [0], [-2]), [0], [-END])),
]


@st.composite
def group_slices(draw):
    x = fir.parameter("x", "float32", [pick(draw, 6, "n"), 6])
    cuts = st.tuples(st.integers(-6, 5), st.integers(1, 3), st.sampled_from([1, -1, 1, 0]), st.sampled_from([1, 1, 2]))
    found = draw(st.lists(cuts, min_size=2, max_size=4))
    return graph_of(draw, [x], *(op.Slice(x, [a], [a + n], [axis], [step]) for a, n, axis, step in found))
