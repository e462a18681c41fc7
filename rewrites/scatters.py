"""ScatterND as exporters write it for `x[..., a:b] = y`: with indices that only spell out a block."""

import numpy as np

from fir.ir import Dim, Shape, dims
from fir.ops import Value
from fir.rewriting import Match, P, rule, value
from rewrites.common.cuts import END, Cut, progression, sliced
from rewrites.common.reshaping import RESHAPING_OPS
from rewrites.concats import axis_of, joined
from rewrites.expands import repeated

x, indices, updates = value("x"), value("indices"), value("updates")


@rule(P.ScatterND(x, indices, updates), stage=1)
def scatter_to_concat(m: Match) -> Value | None:
    """After x[a:b] = y, x is Concat(x[:a], y, x[b:]), and just y if that is all of it."""
    shape, block, corner = m[x].shape, m[updates].shape, _corner(m[indices])
    if shape is None or block is None or corner is None or len(shape) != len(block):
        return None
    corner += [0] * (len(shape) - len(corner))
    lengths = (*(m[indices].shape or ())[:-1], *shape[len((m[indices].shape or ())[:-1]) :])
    partial = [axis for axis, size in enumerate(shape) if (corner[axis], lengths[axis]) != (0, size)]
    if not partial:
        return m[updates]
    # Constant indices cost no nodes. The Slices must then be paid for by the Transposes or the Concat that they undo.
    pays = m[indices].tensor is None or m[x].op == "Concat" or m[x].op == m[updates].op == "Transpose"
    if len(partial) > 1 or not pays:
        return None
    axis = partial[0]
    size, start, stop = shape[axis], corner[axis], corner[axis] + lengths[axis]
    if not (isinstance(start, int) and isinstance(stop, int) and start >= 0 and dims.less_equal(stop, size)):
        return None
    before = [sliced(m[x], [Cut(axis, size, 0, start)])] if start != 0 else []
    after = [sliced(m[x], [Cut(axis, size, stop, END)])] if stop != size else []
    return joined([*before, m[updates], *after], axis)


def _corner(points: Value) -> list[Dim] | None:
    """The first index along each axis, if `points[i, j, ...]` is that corner plus `(i, j, ...)`."""
    if not points.shape or points.shape[-1] != len(grid := points.shape[:-1]) or not grid:
        return None
    if (tensor := points.tensor) is not None:
        first = tensor.array.reshape(-1, len(grid))[:1]
        regular = tensor.size and (tensor.array - first == np.moveaxis(np.indices(tensor.shape[:-1]), 0, -1)).all()
        return first[0].tolist() if regular else None
    columns = points.operands if points.op == "Concat" and axis_of(points) == len(grid) else (points,)
    found = [column and _first_along(column, grid, axis) for axis, column in enumerate(columns)]
    return None if len(found) != len(grid) or None in found else found  # type: ignore[return-value]


def _first_along(column: Value, grid: Shape, axis: int) -> Dim | None:
    """The first index, if the column counts up along this axis of the grid and is the same along the others."""
    if column.shape != (*grid, 1):
        return None
    if column.op in RESHAPING_OPS and (source := column.operand(0)) and source.shape == grid:
        column = source
    rank, line = column.rank or 0, found[0] if (found := repeated(column)) else column
    if line.shape is None or (1,) * (rank - len(line.shape)) + line.shape != tuple(
        grid[axis] if each == axis else 1 for each in range(rank)
    ):
        return None
    while line.op in RESHAPING_OPS and (source := line.operand(0)):
        line = source
    if line.op == "Range":
        first, _, step = (each and each.sizes for each in line.operands)
        return first[0] if first and step == (1,) else None
    span = progression(line.ints or ())
    return span.start if span and span.step == 1 else None
