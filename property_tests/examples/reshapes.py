from functools import reduce
from itertools import pairwise
from operator import mul

from hypothesis import strategies as st

from fir import op
from property_tests.examples.shaped import graph_of, pick, size_of, target, tensor


def regrouped(draw, data, sizes):
    """A Reshape that joins some of these sizes, which may come in another order, and the sizes that it has."""
    sizes = draw(st.permutations(sizes)) if draw(st.integers(0, 3)) == 3 else sizes
    edges = [0, *sorted(draw(st.lists(st.integers(0, len(sizes)), max_size=3))), len(sizes)]
    joined = [reduce(mul, sizes[a:b]) if a < b else 1 for a, b in pairwise(edges)]
    hidden = draw(st.integers(-2, len(joined) - 1))
    return op.Reshape(data, target(*(-1 if axis == hidden else size for axis, size in enumerate(joined)))), joined


def sizes_in(data):
    return [size if isinstance(size, int) else size_of(data, axis) for axis, size in enumerate(data.shape)]


@st.composite
def make_reshape_constant(draw):
    x = tensor(draw, least=2, most=4)
    return graph_of(draw, [x], regrouped(draw, x, sizes_in(x))[0])


@st.composite
def merge_reshapes(draw):
    x = tensor(draw, least=2, most=4)
    inner = pick(draw, regrouped(draw, x, sizes_in(x))[0], op.Flatten(x), op.Unsqueeze(x, [1]))
    return graph_of(draw, [x], regrouped(draw, inner, sizes_in(x))[0])
