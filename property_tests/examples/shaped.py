"""What the generators of the shape and data-movement rules share."""

from hypothesis import strategies as st

import fir
from fir import op

OPSETS = st.sampled_from([11, 13, 14, 18])
SIZES = st.sampled_from([2, 3, "n", "m", 1, 4])
END = 2**63 - 1


def pick(draw, *choices):
    return draw(st.sampled_from(choices))


def tensor(draw, name="x", least=1, most=3):
    """A float input with fixed and named sizes."""
    return fir.parameter(name, "float32", draw(st.lists(SIZES, min_size=least, max_size=most)))


def either_way(draw, axis, rank):
    """An axis, counted from the front or from the back."""
    return pick(draw, axis, axis - rank)


def size_of(data, axis):
    """One size as a scalar, read at run time."""
    return op.Gather(op.Shape(data), axis)


def target(*sizes):
    """A vector of numbers and scalars, put together as exporters do."""
    if all(isinstance(size, int) for size in sizes):
        return list(sizes)
    return op.Concat(*([size] if isinstance(size, int) else op.Unsqueeze(size, [0]) for size in sizes), axis=0)


def graph_of(draw, inputs, *outputs, opsets=OPSETS):
    return fir.build(inputs, {f"y{index}": each for index, each in enumerate(outputs)}, opset=draw(opsets))
