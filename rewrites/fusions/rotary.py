"""Rotary position embeddings, which turn the pairs (x[i], x[i + width / 2]) of each head by an angle."""

import numpy as np

from fir.ops import STANDARD, Value, op
from fir.rewriting import Match, P, attribute, once, others, rule, value
from rewrites.common.operands import fits_into, may_fuse
from rewrites.common.reshaping import RESHAPING_OPS
from rewrites.common.spelled import split_heads
from rewrites.fusions.heads import joined_heads
from rewrites.fusions.reading import KERNEL_DTYPES, is_last_axis, measured, operands, since

x, a, b, cos, sin, passed, turned = map(value, ("x", "a", "b", "cos", "sin", "passed", "turned"))
last, attrs = attribute("last").such_that(lambda axis: axis in (3, -1)), others("attrs")
_DEEPEST = 12


@rule(
    P.Add(once(P.Mul(x, cos)), once(P.Mul(once(P.Concat(once(P.Neg(b)), a, axis=last)), sin))),
    stage=1,
    exact=False,
    when=since(23),
)
def fuse_rotary_embedding(m: Match) -> Value | None:
    """x * cos + Concat(-b, a) * sin, where x is Concat(a, b) and the tables repeat, is RotaryEmbedding(x)."""
    if _whole(m[a], m[b]) != m[x] or not all(_repeats(m[each], _DEEPEST) for each in (cos, sin)):
        return None
    return _rotated(m, m[x], m[cos], m[sin], m[x])


@rule(
    P.Concat(
        once(P.Sub(once(P.Mul(a, cos)), once(P.Mul(b, sin)))),
        once(P.Add(once(P.Mul(b, cos)), once(P.Mul(a, sin)))),
        axis=last,
    ),
    stage=1,
    exact=False,
    when=since(23),
)
def fuse_rotary_halves(m: Match) -> Value | None:
    """Concat(a * cos - b * sin, b * cos + a * sin), where x is Concat(a, b), is RotaryEmbedding(x)."""
    whole = _whole(m[a], m[b])
    return whole and _rotated(m, whole, m[cos], m[sin], m[a])


@rule(
    P.Concat(once(P.RotaryEmbedding(turned, cos, sin, attrs, rotary_embedding_dim=0)), passed, axis=last),
    stage=1,
    exact=False,
    when=since(23),
)
def fuse_partial_rotary_embedding(m: Match) -> Value | None:
    """RotaryEmbedding of the first part of each head, followed by the rest, is a partial RotaryEmbedding."""
    first, second = _stretch(m[turned]), _stretch(m[passed])
    if m.root.rank != 4 or not first or not second or first[0].shape != m.root.shape:
        return None
    whole, start, width = first
    if not width or (start, second[:2]) != (0, (whole, width)):  # a width of 0 would stand for the whole head
        return None
    if second[2] % 2:  # the specification forbids an odd head, though ONNX Runtime takes one
        return None
    return op.RotaryEmbedding(whole, m[cos], m[sin], m[attrs], rotary_embedding_dim=width)


@rule(P.RotaryEmbedding(x, cos, sin, attrs), stage=1, exact=False, fuses=True, when=since(23))
def heads_into_rotary_embedding(m: Match) -> Value | None:
    """RotaryEmbedding of rank 3 comes before the split into heads, which Attention can then take in."""
    match m[x].shape, joined_heads(m[x]) if m[x].uses == 1 else None:
        case (_, int(heads), _, int(width)), Value() as joined:
            return split_heads(op.RotaryEmbedding(joined, m[cos], m[sin], m[attrs], num_heads=heads), heads, width)
    return None


def _rotated(m: Match, data: Value, cosines: Value, sines: Value, multiplied: Value) -> Value | None:
    """The layout of the data follows from the axis that the tables do not vary along: that of the heads."""
    shape, tables = data.shape or (), (cosines, sines)
    if len(shape) != 4 or data.dtype not in KERNEL_DTYPES or not isinstance(width := shape[3], int):
        return None
    if not all(each.shape and fits_into(each, multiplied) and each.shape[-1] in (width, width // 2) for each in tables):
        return None
    padded = [op.Unsqueeze(each, [*range(4 - (each.rank or 0))]) if each.rank != 4 else each for each in tables]
    axis = next((axis for axis in (1, 2) if all((each.shape or shape)[axis] == 1 for each in padded)), None)
    if axis is None or not isinstance(heads := shape[axis], int) or not heads:
        return None
    # ONNX Runtime does not broadcast the tables.
    full = op.Concat(measured(m, data, 0), measured(m, data, 3 - axis), [1], axis=0)
    halves = [op.Expand(op.Slice(op.Squeeze(each, [axis]), [0], [width // 2], [2]), full) for each in padded]
    if axis == 1:
        return op.RotaryEmbedding(data, *halves)
    flat = op.RotaryEmbedding(op.Reshape(data, [0, 0, heads * width]), *halves, num_heads=heads)
    return op.Reshape(flat, [0, 0, heads, width])


def _whole(first: Value, second: Value) -> Value | None:
    """The value whose last axis these are the two halves of."""
    left, right = _stretch(first), _stretch(second)
    if left is None or right is None or not left[0].shape:
        return None
    whole, half = left[0], left[2]
    return whole if half and (left[1], right, left[0].shape[-1]) == (0, (whole, half, 2 * half), 2 * half) else None


def _stretch(part: Value) -> tuple[Value, int, int] | None:
    """For a Slice or a part of a Split along the last axis alone: the whole, and where the part starts and ends."""
    if part.op not in ("Slice", "Split") or not may_fuse(part):
        return None
    whole = operands(part)[0]
    if not whole.shape or not part.shape or part.shape[:-1] != whole.shape[:-1] or type(part.shape[-1]) is not int:
        return None
    if part.op == "Split":
        start = sum(each.shape[-1] for each in part.outputs[: part.index] if each.shape)
        fits = is_last_axis(part.attrs["axis"], whole)
    else:
        starts, axes, steps = (given and given.ints for given in map(part.operand, (1, 3, 4)))
        start = starts[0] if starts else -1
        fits = axes in ((-1,), (len(whole.shape) - 1,)) and (part.operand(4) is None or steps == (1,))
    return (whole, start, start + part.shape[-1]) if fits and isinstance(start, int) and start >= 0 else None


def _repeats(table: Value, depth: int) -> bool:
    """Whether the two halves of the last axis are provably equal."""
    if not table.shape or not isinstance(width := table.shape[-1], int) or width % 2 or not depth:
        return False
    if table.tensor is not None:
        first, second = np.split(table.tensor.array, 2, axis=-1)
        return bool(np.array_equal(first, second))
    parts = operands(table)
    if table.op == "Concat":
        return is_last_axis(table.attrs["axis"], table) and len(parts) == 2 and parts[0] == parts[1]
    if STANDARD[table.op].elementwise:
        return all(each.shape in ((), (1,)) or _repeats(each, depth - 1) for each in parts)
    if table.op == "Gather":
        keeps_rows = not is_last_axis(table.attrs["axis"], parts[0])
    elif table.op == "Slice":
        keeps_rows = (steps := table.operand(4)) is None or set(steps.ints or (0,)) == {1}
    else:
        keeps_rows = table.op in RESHAPING_OPS or table.op == "Expand"
    return keeps_rows and (parts[0].shape or ())[-1:] == (width,) and _repeats(parts[0], depth - 1)
