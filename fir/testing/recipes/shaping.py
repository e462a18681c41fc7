"""Recipes for operators that move elements, or make tensors from sizes."""

import math
from collections.abc import Sequence

import numpy as np

from fir.ir import Array, DType
from fir.testing.scene import RANKS, Sample, Scene, UnfitError
from fir.testing.site import Site, recipe

_WITH_AXES = tuple(rank for rank in RANKS if rank)
_END = 2**63 - 1


@recipe("Transpose")
def transpose(s: Site) -> None:
    if (wanted := s.want.shape) is None:
        rank = s.data().rank
        s.attr("perm", *_permutations(s.scene, rank))
    else:
        perm = s.attr("perm", *_permutations(s.scene, len(wanted))) or range(len(wanted))[::-1]
        s.data(shape=tuple(wanted[axis] for axis in np.argsort(perm)) if len(perm) == len(wanted) else None)


def _permutations(scene: Scene, rank: int) -> list[tuple[int, ...] | None]:
    axes, shuffled = tuple(range(rank)), tuple(scene.shuffled(range(rank)))
    return [(*axes[:-2], *axes[:-3:-1]), shuffled, shuffled, shuffled, axes, None] if rank else [None]


@recipe("Reshape")
def reshape(s: Site) -> None:
    if (wanted := s.want.shape) is None:
        x = s.data(like_result=False)
        wanted = x.shape if s.one_in(6) else _regrouped(s.scene, x.shape, s.pick(s.want.ranks))
    else:
        x = s.data(shape=_regrouped(s.scene, wanted, s.pick(_WITH_AXES)))
    target = list(wanted)
    if not s.attr("allowzero", *((1,) if 0 in wanted else (0, 0, 0, 1))):
        target = [0 if x.shape[i : i + 1] == (size,) and s.one_in(4) else size for i, size in enumerate(target)]
    if target and 0 not in wanted and s.one_in(2):
        target[s.pick(range(len(target)))] = -1
    s.setting(1, target)


def _regrouped(scene: Scene, shape: tuple[int, ...], rank: int) -> tuple[int, ...]:
    """A shape with as many elements: neighbouring sizes are merged or split, and now and then shuffled."""
    sizes = list(shape)
    while len(sizes) > max(rank, math.prod(shape) != 1):
        at = scene.pick(range(max(len(sizes) - 1, 1)))
        sizes[at : at + 2] = [math.prod(sizes[at : at + 2])] if len(sizes) > 1 else []
    while len(sizes) < rank:
        at = scene.pick(range(len(sizes) + 1))
        size = math.prod(sizes[at : at + 1])
        factor = scene.pick([n for n in (1, 2, 3) if size % n == 0])
        sizes[at : at + 1] = [factor, size // factor] if at < len(sizes) else [1]
    return tuple(scene.shuffled(sizes) if scene.one_in(4) else sizes)


@recipe("Flatten")
def flatten(s: Site) -> None:
    rank = s.data(_WITH_AXES, like_result=False).rank
    s.attr("axis", 1, *range(-rank, rank + 1))


@recipe("Squeeze")
def squeeze(s: Site) -> None:
    shape = list(s.scene.shape(s.want)[:3])
    for _ in range(s.pick((1, 1, 2))):
        shape.insert(s.pick(range(len(shape) + 1)), 1)
    x = s.data((*RANKS, 5), shape=None if s.scene.pool and s.one_in(2) else tuple(shape), like_result=False)
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if s.has(1):
        if not ones:
            raise UnfitError
        s.setting(1, s.either_end(s.scene.subset(ones, 1), x.rank))


@recipe("Unsqueeze")
def unsqueeze(s: Site) -> None:
    wanted = s.want.shape or ()
    if ones := [axis for axis, size in enumerate(wanted) if size == 1]:
        axes, rank = s.scene.subset(ones, 1), len(wanted)
        s.data(shape=tuple(size for axis, size in enumerate(wanted) if axis not in axes))
    else:
        count = s.pick((1, 1, 2))
        rank = s.data([rank - count for rank in s.want.ranks if rank >= count] or RANKS, like_result=False).rank + count
        axes = s.scene.shuffled(range(rank))[:count]
    s.setting(1, s.either_end(axes, rank))


@recipe("Expand")
def expand(s: Site) -> None:
    wanted = s.want.shape
    x = s.data(shape=None if wanted is None else s.broadcastable(wanted, may_grow=False))
    grown = tuple(s.scene.size() if size == 1 else size for size in x.shape)
    s.setting(1, wanted or (s.broadcastable(grown) if s.one_in(2) else grown))


@recipe("Tile")
def tile(s: Site) -> None:
    s.setting(1, [s.pick((1, 1, 1, 1, 2, 2, 3, 0)) for _ in s.data(_WITH_AXES).shape])


@recipe("Concat")
def concat(s: Site) -> None:
    slots = range(s.count((2, 2, 1, 3, 4)))
    if s.want.array is not None and s.want.array.ndim == 1:
        s.attr("axis", 0)
        for slot, part in zip(slots, np.array_split(s.want.array, len(slots)), strict=True):
            s.setting(slot, part, s.want.dtypes[0])
        return
    x = s.data(_WITH_AXES, slot=(leader := s.leader(slots)))
    axis = s.axis(x.rank)
    for slot in slots:
        if slot != leader:
            shape = _with(x.shape, axis, s.pick((x.shape[axis], x.shape[axis], 1, 2, 0)))
            s.operand(slot, x.dtype, shape, is_weight=s.one_in(3))


@recipe("Split")
def split(s: Site) -> None:
    x = s.data(_WITH_AXES)
    size, s.outputs = x.shape[s.axis(x.rank)], s.pick((2, 2, 1, 3))
    if s.has(1):
        s.setting(1, np.diff([0, *sorted(s.pick(range(size + 1)) for _ in range(s.outputs - 1)), size]))
    elif size < s.outputs or (size % s.outputs and (s.scene.opset < 18 or size == 4)):
        s.outputs = 1


@recipe("Slice")
def slice_(s: Site) -> None:
    x = s.data(_WITH_AXES)
    has_axes, has_steps = s.has(3), s.has(4)
    axes = s.scene.subset(range(x.rank), 1) if has_axes else range(s.pick(range(1, x.rank + 1)))
    starts, ends, steps = zip(*(_cut(s, x, axis, has_steps) for axis in axes), strict=True)
    s.setting(1, starts)
    s.setting(2, ends)
    if has_axes:
        s.setting(3, s.either_end(axes, x.rank))
    if has_steps:
        s.setting(4, steps)


def _cut(s: Site, x: Sample, axis: int, has_steps: bool) -> tuple[int, int, int]:
    size = x.shape[axis]
    if s.one_in(4):
        return *_next_piece(s, x, axis, s.pick((1, 2, max(size // 2, 1)))), 1
    step = s.pick((1, 1, 1, 1, 2, -1, -1, -2, 3)) if has_steps else 1
    if step < 0:
        return (
            s.pick((-1, -1, size - 1, size, _END, 0, -2, -size - 1)),
            s.pick((-_END, -size - 1, -size, 0, 1, -1)),
            step,
        )
    start = s.pick((0, 0, 0, 0, 1, 1, 2, -1, -2, -size, -size - 1, size))
    return start, s.pick((_END, _END, size, size, size + 1, size - 1, -1, 1, 2, 0, 2**31 - 1)), step


def _next_piece(s: Site, x: Sample, axis: int, length: int) -> tuple[int, int]:
    """The range that follows the one last taken from this axis, so that siblings cut a value up between them."""
    start = s.scene.cuts.get((x.value, axis), 0)
    s.scene.cuts[x.value, axis] = start + length
    return start, start + length


@recipe("Gather")
def gather(s: Site) -> None:
    x = s.data(_WITH_AXES, like_result=False)
    size = x.shape[axis := s.axis(x.rank)]
    if size and s.one_in(4):
        return s.setting(1, np.full(s.pick(((), (1,))), _next_piece(s, x, axis, 1)[0] % size))
    shape = s.pick(((), (), (1,), (2,), (size,), (size,), (1, 2), (2, 2), (0,)))
    s.setting(1, _indices(s, size, shape), s.pick((DType.INT64, DType.INT64, DType.INT32)))


def _indices(s: Site, size: int, shape: Sequence[int], *, distinct: bool = False) -> Array:
    count: int = math.prod(shape)
    if count and not size:
        raise UnfitError
    first, step = s.pick((0, 0, 1, 2, size - 1)), s.pick((1, -1) if distinct else (1, 1, 1, -1, 2, 0))
    indices = (first + step * np.arange(count)).reshape(shape) % max(size, 1)
    return indices - size if s.scene.opset >= 11 and s.one_in(4) else indices


@recipe("GatherElements", "ScatterElements")
def by_elements(s: Site) -> None:
    x = s.data(_WITH_AXES)
    axis = s.axis(x.rank)
    count = min(x.shape[axis], s.pick((1, 2, 6)))
    along = _indices(s, x.shape[axis], _with((1,) * x.rank, axis, count), distinct=True)
    s.setting(1, np.broadcast_to(along, shape := _with(x.shape, axis, count)))
    if s.op == "ScatterElements":
        _updates(s, x, shape)


@recipe("GatherND", "ScatterND")
def by_rows(s: Site) -> None:
    x = s.data(_WITH_AXES)
    count, depth = min(x.shape[0], s.pick((1, 2, 6))), s.pick(range(1, x.rank + 1))
    s.setting(1, np.stack([_indices(s, size, (count,), distinct=True) for size in x.shape[:depth]], -1))
    if s.op == "ScatterND":
        _updates(s, x, (count, *x.shape[depth:]))


def _updates(s: Site, x: Sample, shape: Sequence[int]) -> None:
    s.operand(2, x.dtype, shape, is_weight=False)
    s.attr("reduction", None, *(() if x.dtype in (DType.FLOAT16, DType.BOOL) else (None, "add", "mul")))


@recipe("Pad")
def pad(s: Site) -> None:
    x = s.data(_WITH_AXES)
    mode = s.attr("mode", *["constant"] * 4, *(() if 0 in x.shape else ("edge", "reflect")))
    axes = s.scene.subset(range(x.rank), 1) if (has_axes := s.has(3)) else range(x.rank)
    untouched = s.pick((0, 2, 2, x.rank))  # the leading axes; a padded image has two

    def amount(axis: int) -> int:
        most = x.shape[axis] - 1 if mode == "reflect" else 2
        crop = -1 if mode == "constant" and x.shape[axis] > 1 else 0
        return 0 if axis < untouched else min(most, s.pick((0, 0, 1, 1, 1, 2, crop)))

    s.setting(1, [amount(axis) for axis in (*axes, *axes)])
    if s.has(2):
        s.setting(2, 0, x.dtype) if s.one_in(2) else s.operand(2, x.dtype, ())
    if has_axes:
        s.setting(3, s.either_end(axes, x.rank))


@recipe("Trilu")
def trilu(s: Site) -> None:
    s.data((2, 3))
    s.attr("upper", 1, 0)
    if s.has(1):
        s.setting(1, s.pick((0, 1, -1, 7, -7)))


@recipe("DepthToSpace", "SpaceToDepth")
def blocks(s: Site) -> None:
    block = s.attr("blocksize", 2, 1)
    factors = (1, block * block, 1, 1) if s.op == "DepthToSpace" else (1, 1, block, block)
    s.data((4,), shape=tuple(factor * s.pick((1, 2)) for factor in factors))
    s.attr("mode", "DCR", "CRD")


@recipe("Shape", "Size")
def shape(s: Site) -> None:
    if s.op == "Shape" and s.want.array is not None and all(0 <= size < 64 for size in s.want.array.flat):
        s.data(shape=tuple(s.want.array.ravel().tolist()))
    else:
        s.data(like_result=False)
        s.attr("start", 0, 0, 0, 1, -1, -2, 7, -7)
        s.attr("end", None, None, None, 1, 2, -1, 0, 7)


@recipe("ConstantOfShape")
def constant_of_shape(s: Site) -> None:
    s.setting(0, s.scene.shape(s.want))
    s.attr("value", s.scene.array(s.scene.dtype(s.want.dtypes), (1,)))


@recipe("Range")
def range_(s: Site) -> None:
    allowed = [each for each in (DType.INT64, DType.INT32, DType.FLOAT32) if each in s.want.dtypes]
    dtype = s.pick(allowed or [DType.INT64])
    start, step = s.pick((0, 0, 1, -2, 5)), s.pick((1, 1, 1, 2, -1, 0.3 if dtype.is_float else -3))
    limit = start + step * s.scene.size() + s.pick((0, 0, 0, 1, -1))
    for slot, number in enumerate((start, limit, step)):
        s.setting(slot, number, dtype)


@recipe("OneHot")
def one_hot(s: Site) -> None:
    depth, shape = s.pick((2, 3, 1)), s.pick(((2,), (2, 3), (1,)))
    s.setting(0, _indices(s, depth, shape))
    s.setting(1, depth)
    s.operand(2, s.pick((DType.FLOAT32, DType.INT64)), (2,))
    s.axis(len(shape) + 1)


@recipe("EyeLike")
def eye_like(s: Site) -> None:
    s.data((2,))
    s.attr("k", 0, 1, -1)


def _with(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])
