from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.shaped import END, SIZES, either_way, graph_of, pick, tensor


@st.composite
def squeezed_slice_to_gather(draw):
    x, start = tensor(draw), draw(st.integers(-2, 2))
    along, end = draw(st.integers(0, x.rank - 1)), pick(draw, start + 1 or END, start + 1 or END, start + 2)
    return graph_of(draw, [x], op.Squeeze(op.Slice(x, [start], [end], [along]), [pick(draw, along, along, 0)]))


def _with_axis(draw, size):
    shape = draw(st.lists(SIZES, min_size=1, max_size=2))
    shape.insert(along := draw(st.integers(0, len(shape))), size)
    return fir.parameter("x", "float32", shape), either_way(draw, along, len(shape))


@st.composite
def squeezed_split_to_gathers(draw):
    x, along = _with_axis(draw, count := pick(draw, 2, 3))
    parts = op.Split(x, [1] * count, axis=along, outputs=count).outputs
    return graph_of(draw, [x], *(op.Squeeze(part, [pick(draw, *[along] * 5, 0)]) for part in parts))


@st.composite
def group_gathers(draw):
    x, along = _with_axis(draw, 4)
    indices = draw(st.lists(st.sampled_from([0, 1, 2, -1, -3, [1, 2], [2, 1]]), min_size=2, max_size=3))
    picked = [op.Gather(x, index, axis=along) for index in indices]
    return graph_of(draw, [x], *(pick(draw, op.Reshape(each, [-1]), op.Unsqueeze(each, [0])) for each in picked))
