"""Attention with masks that are nearly, or only just, what Attention can take as its operand or as `is_causal`."""

import numpy as np

from fir import op
from property_tests.examples.attending import LOWEST, attending, merged, split, swapped
from property_tests.examples.tables import doubled, far_from, fed, given, some, stated, unshaped

_ZERO = np.float32(0)


def _visible(*shape):
    return given("visible", *shape, dtype="bool")


def _regrouped(step, *sizes):
    """The step is taken while the scores have these leading sizes."""
    return attending(scores=lambda s: split(step(op.Reshape(s, [*sizes, 3, 3]))))


def _added(bias, **others):
    return attending(scores=lambda s: s + bias, **others)


def _in_windows(scores):
    return op.Reshape(op.Reshape(scores, [2, 2, 3, 3, 3]) + given("mask", 1, 2, 1, 3, 3), [4, 3, 3, 3])


_PADDING = op.Where(_visible(2, 1, 1, 3), _ZERO, LOWEST)
MASKED = [
    attending(scores=lambda s: op.Where(_visible(3, 3), s, given("other", 3, 3))),
    attending(scores=lambda s: op.Where(_visible(3, 3), s, -1)),
    attending(scores=lambda s: op.Where(_visible(3, 3), s, LOWEST) * 2),
    fed(
        attending(
            dtype="float16",
            scores=lambda s: op.Cast(op.Where(_visible(3, 3), s, -6e4), to=1) * 1e26,
            shares=lambda s: op.Cast(op.Softmax(s), to=10),
        ),
        visible=np.tri(3, k=-1),
        q=np.zeros((2, 3, 3, 4)),
    ),
    attending(scores=lambda s: (s + given("mask", 3, 3)) * 0.5),
    attending(scores=lambda s: op.Max(s + _PADDING, LOWEST)),
    attending(scores=lambda s: op.Max(s, LOWEST)),
    attending(scores=lambda s: op.Where(_visible(3, 3), s + given("mask", 3, 3), LOWEST)),
    stated(
        attending(scores=lambda s: op.Add(s, unshaped(given("mask", 3, 3)), name="sum"), each=merged), "sum", 6, 3, 3
    ),
    attending(scores=lambda s: op.Max(s + given("mask", 3, 3), 0)),
    attending(scores=lambda s: op.Max(given("floor", 3, 3), s + given("mask", 3, 3), LOWEST)),
    attending((4, 3, 3, 4), scores=_in_windows),
    _regrouped(lambda s: (s + given("mask", 3, 2, 3, 3)) * 0.5, 3, 2),
    _regrouped(lambda s: s + given("mask", 1, 2, 3, 3), 3, 2),
    _regrouped(lambda s: op.Where(_visible(3, 2, 3, 3), s, LOWEST), 3, 2),
    _added(given("mask", 6, 3, 3), each=merged),
    _added(given("mask", 1, 3, 3), each=merged),
    _added(given("mask", some("masks"), 3, 3), each=merged),
    _added(given("mask", 2 * some("heads"), 3, 3), q=(2, some("heads"), 3, 4), each=merged),
    _added(given("mask", 3, 3) - 1),
    attending(scores=lambda s: far_from(given("mask", 3, 3), op.Tanh) + s),
    attending(scores=lambda s: doubled(given("mask", 3, 3), lambda *pair: op.Max(*pair * 3)) + s),
    _added(op.Where(op.Equal(op.Cast(given("words", 3), to=8), "padding"), LOWEST, _ZERO)),
    _added(op.Div(given("mask", 3, 3), given("divisor", 3, 3))),
    attending(
        product=lambda q, k: q @ swapped(op.Concat(given("past", 2, 3, some("past"), 4), k, axis=2)),
        k=(2, 3, some("new"), 4),
        result=lambda shares, v: shares @ op.Concat(given("past_v", 2, 3, some("past"), 4), v, axis=2),
        v=(2, 3, some("new"), 4),
    ),
]

_LENGTH = some("length")
_COUNT = op.Gather(op.Shape(given("tokens", _LENGTH)), 0)
_SQUARE = op.Expand(_COUNT, [2])
_COLUMNS = op.Range(0, _COUNT, 1)
_ROWS = op.Unsqueeze(_COLUMNS, [1])
_SEEN = op.LessOrEqual(_COLUMNS, _ROWS)
_TABLE = np.tri(20, dtype=bool)


def _hiding(visible, low=LOWEST, high=_ZERO):
    return op.Where(visible, np.float32(high), np.float32(low))


def _biased(bias, heads=2):
    return _added(bias, q=(1, heads, _LENGTH, 4))


def _corner(table, starts=(0, 0), ends=_SQUARE, steps=None):
    return op.Slice(table, starts, ends, [-2, -1], steps)


def _as_column(values):
    return op.Reshape(values, op.Concat(op.Unsqueeze(_COUNT, [0]), [1], axis=0))


_VISIBLE = [
    _SEEN,
    op.Not(_SEEN),
    op.Transpose(_SEEN),
    op.Equal(_COLUMNS, _ROWS),
    op.Less(_COLUMNS, _ROWS + 2),
    op.LessOrEqual(_COLUMNS, _ROWS * 2),
    op.LessOrEqual(_COLUMNS, op.Unsqueeze(op.Range(0, _COUNT * 2, 2), [1])),
    op.LessOrEqual(_COLUMNS, op.Reshape(op.Range(0, _COUNT * _COUNT, 1), _SQUARE)),
    op.LessOrEqual(_COLUMNS, given("rows", _LENGTH, 1, dtype="int64")),
    op.LessOrEqual(given("columns", _LENGTH, dtype="int64"), _ROWS),
    op.LessOrEqual(op.Cast(_COLUMNS, to=5), _as_column(op.Range(np.int16(0), op.Cast(_COUNT, to=5), np.int16(1)))),
    op.Trilu(_visible(_LENGTH, _LENGTH), upper=0),
    op.Trilu(op.Expand(np.True_, _SQUARE), 1, upper=0),
    _corner(_TABLE),
    _corner(_TABLE & ~np.tri(20, k=-2, dtype=bool)),
    _corner(_TABLE, [1, 0], op.Add(_SQUARE, [1, 0])),
    _corner(_TABLE, [1, 2], op.Add(_SQUARE, [1, 2])),
    _corner(_TABLE, ends=_SQUARE * [2, 1], steps=[2, 1]),
    _corner(_TABLE[:1]),
    _corner(_visible(9, 9)),
    _corner(op.Slice(np.stack([_TABLE] * 2), op.Cast(given("start", 1) * 0, to=7), [2], [0])),
]
_OTHERS = op.Unsqueeze(op.Range(0, op.Gather(op.Shape(given("others", some("others"))), 0), 1), [1])
_FOLDED = [  # corners of a table that is too small, which a Reshape makes fit a length of 4
    op.Reshape(_corner(_TABLE[:2, :2]), op.Unsqueeze(_COUNT, [0])),
    op.Reshape(_corner(np.stack([_TABLE[:2, :2]] * 4)), _SQUARE),
    op.Reshape(op.Expand(_corner(np.stack([_TABLE[:2, :2]] * 4)), op.Shape(given("wide", some("rows"), 1))), _SQUARE),
]
CAUSAL = [
    *(_biased(_hiding(visible)) for visible in _VISIBLE),
    *(fed(_biased(_hiding(visible)), length=4, rows=2) for visible in _FOLDED),
    _biased(_hiding(_SEEN, low=-1)),
    _added(_hiding(np.tri(2, dtype=bool), low=-1e9, high=-1e30), q=(1, 2, 2, 4)),
    _biased(op.Unsqueeze(_hiding(_SEEN), [1]), heads=_LENGTH),
    _biased(-op.Clip(_hiding(_SEEN, low=1e9, high=-1), None, _ZERO)),
    _biased(op.Trilu(given("mask", _LENGTH, _LENGTH), 1)),
    _biased(op.Trilu(op.Expand(LOWEST, _SQUARE * [0, 1] + np.array([1, 0])), 1)),
    _biased(op.Mean(_hiding(_SEEN))),
    _biased(doubled(_hiding(_SEEN), op.Min)),
    _added(_hiding(np.tri(3, dtype=bool))),
    _added(
        op.Where(np.tri(3, dtype=bool), op.Expand(_ZERO, op.Shape(given("rows", some("rows"), 1))), LOWEST),
        q=(1, 2, 3, 4),
    ),
    _added(_hiding(np.tri(1, 3, dtype=bool))),
    _added(op.Where(np.tri(3, dtype=bool), given("mask", 3, 3), LOWEST)),
    _added(_hiding(op.LessOrEqual(op.Range(0, 3, 1), _OTHERS))),
    _added(op.Trilu(op.Expand(LOWEST, _SQUARE), 1), q=(1, 2, _LENGTH, 4), k=(1, 2, 3, 4), v=(1, 2, 3, 4)),
]
