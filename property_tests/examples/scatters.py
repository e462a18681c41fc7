from hypothesis import strategies as st

import fir
from fir import op
from property_tests.examples.shaped import graph_of, pick, size_of


@st.composite
def scatter_to_concat(draw):
    """`x[:, a:b] = y` as PyTorch exports it, and with indices that are mirrored or have a step."""
    x = fir.parameter("x", "float32", [pick(draw, 2, 3, "n"), pick(draw, 4, 4, "w"), *pick(draw, [], [2], ["m"])])
    start, stop, step = pick(
        draw, (0, 4, 1), (0, 2, 1), (1, 3, 1), (3, 4, 1), (-2, 0, 1), (-3, -1, 1), (0, 4, 2), (3, 1, -1)
    )
    rows = op.Range(pick(draw, 0, 0, 0, 1), size_of(x, 0), 1)
    last = op.Range(start, stop, step)
    lines = [op.Reshape(rows, [-1, 1]), pick(draw, last, fir.constant(list(range(start, stop, step))))]
    grid = op.Shape(lines[0] + lines[1])
    columns = [op.Unsqueeze(op.Expand(line, grid), [-1]) for line in lines]
    points = op.Concat(*columns[:: pick(draw, 1, 1, 1, -1)], axis=pick(draw, -1, 2))
    updates = -op.Gather(op.Gather(x, rows), lines[1], axis=1)
    return graph_of(draw, [x], op.ScatterND(x, points, updates))
