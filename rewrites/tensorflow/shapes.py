"""Operators that tell shapes, make tensors from them, or rearrange elements."""

from fir.ir import DType
from fir.ops import Value, constant, op
from rewrites.common.cuts import END
from rewrites.tensorflow.idioms import (
    Size,
    backwards,
    cast,
    divided,
    elements_of,
    filled,
    flat,
    int64,
    reshaped,
    size_of,
    vector,
)
from rewrites.tensorflow.lowering import axis_of, ints_of, lowering, rank_of


@lowering("Shape", "ShapeN")
def lower_shape(*tensors: Value, out_type: int = DType.INT32) -> list[Value]:
    """Shape is Shape, cast to the type asked for."""
    return [cast(op.Shape(x), out_type) for x in tensors]


@lowering("Size", "Rank")
def lower_size(x: Value, *, kind: str, out_type: int = DType.INT32) -> Value:
    """Size is Size, and Rank(x) is Size(Shape(x))."""
    return cast(op.Size(x if kind == "Size" else op.Shape(x)), out_type)


@lowering("BroadcastArgs")
def lower_broadcast_args(a: Value, b: Value) -> Value:
    """BroadcastArgs is the shape of something that is expanded to both shapes."""
    return cast(op.Shape(op.Expand(filled(int64(a), constant(False)), int64(b))), a.dtype)


@lowering("Fill")
def lower_fill(shape: Value, value: Value) -> Value:
    """Fill is ConstantOfShape, or an Expand of a computed value."""
    return filled(int64(flat(shape)), value)


@lowering("Range")
def lower_range(start: Value, limit: Value, delta: Value) -> Value:
    """Range is Range."""
    return op.Range(start, limit, delta)


@lowering("RandomUniform", "RandomStandardNormal")
def lower_random(shape: Value, *, kind: str, dtype: int) -> Value:
    """Random numbers keep their distribution, but not their sequence."""
    template = filled(int64(shape), constant(0, dtype))
    return op.RandomUniformLike(template) if kind == "RandomUniform" else op.RandomNormalLike(template)


@lowering("Reshape")
def lower_reshape(x: Value, target: Value) -> Value:
    """Reshape is a Reshape in which 0 means 0."""
    return reshaped(x, int64(flat(target)))


@lowering("BroadcastTo", "Tile")
def lower_repeat(x: Value, sizes: Value, *, kind: str) -> Value:
    """BroadcastTo is Expand, and Tile is Tile."""
    return (op.Tile if kind == "Tile" else op.Expand)(x, int64(sizes))


@lowering("ExpandDims")
def lower_expand_dims(x: Value, axis: Value) -> Value:
    """ExpandDims is Unsqueeze."""
    return op.Unsqueeze(x, int64(flat(axis)))


@lowering("Squeeze")
def lower_squeeze(x: Value, *, squeeze_dims: tuple[int, ...] = ()) -> Value:
    """Squeeze is Squeeze."""
    return op.Squeeze(x, tuple(dict.fromkeys(squeeze_dims)) or None)


@lowering("Transpose")
def lower_transpose(x: Value, permutation: Value) -> Value:
    """Transpose is Transpose."""
    order = ints_of(permutation, "permutation")
    return op.Transpose(x, tuple(axis % len(order) for axis in order)) if len(order) > 1 else x


@lowering("InvertPermutation")
def lower_invert_permutation(x: Value) -> Value:
    """InvertPermutation(x)[x[i]] is i."""
    if (order := x.ints) is not None:
        return constant(sorted(range(len(order)), key=order.__getitem__), x.dtype)
    return op.ScatterElements(x, x, cast(op.Range(0, op.Size(x), 1), x.dtype))


@lowering("ConcatV2", "Concat")
def lower_concat(*operands: Value, kind: str) -> Value:
    """Concat is Concat."""
    *parts, axis = operands if kind == "ConcatV2" else (*operands[1:], operands[0])
    return op.Concat(*parts, axis=axis_of(axis))


@lowering("Pack")
def lower_pack(*parts: Value, axis: int = 0) -> Value:
    """Pack is a Concat of Unsqueezes."""
    rows = [op.Unsqueeze(part, (axis,)) for part in parts]
    return op.Concat(*rows, axis=axis) if len(rows) > 1 else rows[0]


@lowering("Unpack")
def lower_unpack(x: Value, *, num: int, axis: int = 0) -> list[Value]:
    """Unpack is a Split, and a Squeeze of each part."""
    return [op.Squeeze(part, (axis,)) for part in _split(x, axis, [1] * num)]


@lowering("Split")
def lower_split(axis: Value, x: Value, *, num_split: int) -> list[Value]:
    """Split is a Split into equal parts."""
    along = axis_of(axis)
    return _split(x, along, [divided(size_of(x, along), num_split)] * num_split)


@lowering("SplitV")
def lower_split_v(x: Value, sizes: Value, axis: Value) -> list[Value]:
    """SplitV is a Split, in which a size of -1 takes the rest."""
    along, asked = axis_of(axis), elements_of(sizes, "sizes")
    rest = size_of(x, along) - sum(asked) - 1
    return _split(x, along, [_unless_open(size, rest) for size in asked])


def _unless_open(size: Size, rest: Size) -> Size:
    return (rest if size == -1 else size) if isinstance(size, int) else op.Where(op.Less(size, 0), rest, size)


def _split(x: Value, axis: int, sizes: list[Size]) -> list[Value]:
    return list(op.Split(x, vector(sizes), axis=axis, outputs=len(sizes)).outputs) if len(sizes) > 1 else [x]


@lowering("ReverseV2")
def lower_reverse(x: Value, axes: Value) -> Value:
    """Reverse is a Slice with steps of -1."""
    return backwards(x, ints_of(axes, "axes"))


@lowering("ReverseSequence")
def lower_reverse_sequence(x: Value, lengths: Value, *, seq_dim: int, batch_dim: int = 0) -> Value:
    """ReverseSequence is ReverseSequence, with its two axes moved to the front."""
    if {seq_dim, batch_dim} == {0, 1}:
        return op.ReverseSequence(x, int64(lengths), batch_axis=batch_dim, time_axis=seq_dim)
    order = (seq_dim, batch_dim, *(axis for axis in range(rank_of(x)) if axis not in (seq_dim, batch_dim)))
    moved = op.ReverseSequence(op.Transpose(x, order), int64(lengths), batch_axis=1, time_axis=0)
    return op.Transpose(moved, tuple(map(order.index, range(len(order)))))


@lowering("Pad", "PadV2")
def lower_pad(x: Value, paddings: Value, fill: Value | None = None) -> Value:
    """Pad is Pad, with all widths in front before all widths behind."""
    return op.Pad(x, _onnx_pads(paddings), fill)


@lowering("MirrorPad")
def lower_mirror_pad(x: Value, paddings: Value, *, mode: str) -> Value:
    """MirrorPad is a reflecting Pad. A symmetric one repeats the edge, so it is a Concat of reversed Slices."""
    if mode == "REFLECT":
        return op.Pad(x, _onnx_pads(paddings), mode="reflect")
    widths = elements_of(op.Reshape(paddings, (2 * x.rank,)) if x.rank else paddings, "paddings")
    if all(width in (0, 1) for width in widths):
        return op.Pad(x, _onnx_pads(paddings), mode="edge")
    for axis, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        if (before, after) != (0, 0):
            head = op.Slice(x, (0,), vector([before]), (axis,))
            tail = op.Slice(x, vector([size_of(x, axis) - after]), (END,), (axis,))
            x = op.Concat(backwards(head, (axis,)), x, backwards(tail, (axis,)), axis=axis)
    return x


def _onnx_pads(paddings: Value) -> Value:
    return op.Reshape(op.Transpose(int64(paddings), (1, 0)), (-1,))
