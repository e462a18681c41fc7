"""`x[:, a:b] = y` as PyTorch exports it, and with indices that are mirrored, have a step or leave the axis."""

import numpy as np

from fir.ir import dims
from fir.ops import constant, op, parameter
from property_tests.examples.deviations import but, deviating
from property_tests.examples.shaped import size_of, target
from property_tests.examples.tables import fed, given, graph_for, some, stated, unshaped


def assignment(shape=("n", 4), rows=None, columns=(1, 3, 1), listed=False, mirrored=False, axis=-1, joined=False):
    """`rows` and `columns` are the operands of a Range, or a function of x that gives them."""
    x = parameter("x", "float32", shape)
    down, across = (op.Range(*(each(x) if callable(each) else each)) for each in (rows or _all_rows, columns))
    across = constant(list(range(*columns))) if listed and not callable(columns) else across
    lines = [op.Reshape(down, [-1, 1]), across]
    grid = op.Shape(lines[0] + lines[1])
    points = op.Concat(
        *[op.Unsqueeze(op.Expand(line, grid), [-1]) for line in lines][:: -1 if mirrored else 1], axis=axis
    )
    updates = op.Expand(parameter("y", "float32", [1, 1, *shape[2:]]), op.Concat(grid, [1] * len(shape[2:]), axis=0))
    updates = op.CumSum(op.CumSum(op.CumSum(updates, 0), 1), 1)
    settings = {"w": 4, "one": [1]}, {"n": 1, "w": 3, "one": [1]}, {"n": 0, "w": 1, "one": [0]}
    return fed(graph_for(op.ScatterND(op.Concat(x, axis=0) if joined else x, points, updates)), *settings)


def _all_rows(x):
    return 0, size_of(x, 0), 1


def _with_too_few_coordinates():
    x = parameter("x", "float32", [3])
    yield graph_for(op.ScatterND(x, np.zeros(0, np.int64), -x))
    yield graph_for(op.ScatterND(x, [[[0], [1], [2]]], op.Unsqueeze(-x, [0])))


def _with_odd_columns():
    """One column that holds both coordinates of a diagonal beside an empty one, and a column of unknown rank."""
    x = given("x", some("n"), 8)
    rows = size_of(x, 0)
    both = op.Expand(op.Reshape(op.Range(0, rows, 1), [-1, 1, 1]), [1, 1, 2])
    diagonal = op.Concat(both, op.Expand(np.int64([0]), target(rows, 1, 0)), axis=2)
    yield graph_for(op.ScatterND(x, diagonal, op.Expand(given("y", 1, 1), target(rows, 1))))
    points = op.Expand(unshaped(given("line", 2, 1, dtype="int64")), [2, 1], name="points")
    graph = graph_for(op.ScatterND(given("x", 4), points, given("y", 2)))
    yield fed(stated(graph, "points", 2, 1), line=[[0], [1]])


scatter_to_concat = deviating(
    assignment,
    [
        *(but(shape=shape) for shape in (("n", 5), ("n", 4, 2), ("n", 4, "m"))),
        *(but(shape=(size, 4), joined=True) for size in (1, 2, 3)),
        *(but(columns=columns) for columns in ((0, 4, 1), (0, 2, 1), (3, 4, 1))),
        but(shape=(3, 4), rows=(1, 2, 1), columns=(0, 4, 1), joined=True),
        but(shape=(3, "w"), columns=lambda x: (0, size_of(x, 1), 1)),
        but(listed=True),
        but(axis=2),
    ],
    [
        *(but(columns=columns, listed=listed) for columns in ((0, 4, 2), (3, 1, -1)) for listed in (False, True)),
        *(but(shape=("n", "w"), columns=columns) for columns in ((-3, -1, 1), (0, 2, 1))),
        but(shape=(3, "w"), rows=(1, 2, 1), columns=(0, 2, 1), joined=True),
        but(shape=(3, 4), columns=(0, 4, 2), joined=True),
        but(shape=(3, 4), rows=(0, 0, 1), joined=True),
        but(shape=(3, "w"), columns=lambda x: (size_of(x, 1) - 1, size_of(x, 1), 1)),
        but(shape=(dims.symbol("n", 0, 3), 4), columns=lambda x: (size_of(x, 0), 3, 1)),
        but(columns=lambda _: (op.Squeeze(parameter("one", "int64", ["k"])), 3, 1)),
        but(shape=("n", "n"), columns=_all_rows, mirrored=True),
    ],
)
scatter_to_concat += [*_with_too_few_coordinates(), *_with_odd_columns()]
