"""Giving the same elements another shape, by the one node that does it best."""

from collections.abc import Collection

from fir.ir import Dim, Shape, dims
from fir.ops import Value, op
from fir.rewriting import P

RESHAPING_OPS = ("Reshape", "Squeeze", "Unsqueeze", "Flatten")
RESHAPING = P(*RESHAPING_OPS)
_ALLOWZERO_SINCE = 14


def reshaped(data: Value, shape: Shape | None, not_zero: Collection[Dim] = ()) -> Value | None:
    """`data` in another shape, by at most one node whose other operands are constant; None if there is no such node.

    `not_zero` holds sizes that are known not to be 0, though their bounds do not say so.
    """
    if shape is None or data.shape == shape:
        return None if shape is None else data
    if (now := data.shape) is not None:
        if added := _extra_ones(shape, now):
            return op.Unsqueeze(data, added)
        if dropped := _extra_ones(now, shape):
            return op.Squeeze(data, dropped)
    if (sizes := _constant_target(now or (), shape, not_zero)) is not None:
        return op.Reshape(data, sizes)
    if now is not None and len(shape) == 2:
        for axis in range(len(now) + 1):
            if shape == (dims.product(now[:axis]), dims.product(now[axis:])):
                return op.Flatten(data, axis=axis)
    static = all(isinstance(size, int) for size in shape)
    return op.Reshape(data, shape, allowzero=1) if static and data.header.opset >= _ALLOWZERO_SINCE else None


def _extra_ones(longer: Shape, shorter: Shape) -> list[int] | None:
    """The axes of size 1 without which `longer` is `shorter`."""
    extra: list[int] = []
    for axis, size in enumerate(longer):
        if shorter[axis - len(extra) :][:1] != (size,):
            if size != 1:
                return None
            extra.append(axis)
    return extra if len(longer) - len(extra) == len(shorter) else None


def _constant_target(now: Shape, shape: Shape, not_zero: Collection[Dim]) -> list[int] | None:
    """0 copies a size. -1 stands for one more, but only if no other is 0, since it is found by division."""
    sizes = [
        size if isinstance(size, int) and size else 0 if now[axis : axis + 1] == (size,) else -1
        for axis, size in enumerate(shape)
    ]
    copied = (size for size, written in zip(shape, sizes, strict=True) if written == 0)
    divisible = sizes.count(-1) == 1 and all(dims.low(size) > 0 or size in not_zero for size in copied)
    return sizes if divisible or -1 not in sizes else None


def divisors(reshape: Value) -> list[Dim]:
    """The sizes beside a -1. Were one of them 0, the Reshape would be invalid."""
    asked = sizes.fact.contents if reshape.op == "Reshape" and (sizes := reshape.operand(1)) else None
    if not asked or -1 not in asked or reshape.shape is None:
        return []
    return [size for size, written in zip(reshape.shape, asked, strict=True) if written != -1]


def reshaped_like(data: Value, reshape: Value, not_zero: Collection[Dim] = ()) -> Value | None:
    """What a Reshape or its like gives, from other data that has the same elements, by at most one new node."""
    if direct := reshaped(data, reshape.shape, [*divisors(reshape), *not_zero]):
        return direct
    old, sizes = reshape.operand(0), reshape.operand(1)
    if reshape.op != "Reshape" or not old or not sizes:
        return None
    if reshape.attrs["allowzero"] or _copies_alike(reshape, old, data):
        return op.Reshape(data, sizes, reshape.attrs)
    literal = reshape.header.opset >= _ALLOWZERO_SINCE and sizes.sizes is not None and sizes.sizes == reshape.shape
    return op.Reshape(data, sizes, allowzero=1) if literal else None


def _copies_alike(reshape: Value, old: Value, new: Value) -> bool:
    """Whether each size in the target that is or may be 0 would copy the same from `new` as from `old`."""
    asked = sizes.sizes if (sizes := reshape.operand(1)) else None
    if asked is None:
        return False
    before, after = old.shape or (), new.shape or ()
    return all(
        dims.equal(size, 0) is False
        or (size != 0 and -1 in asked and size in divisors(reshape))
        or (axis < min(len(before), len(after)) and (after[axis] == before[axis] or after[axis] == size != 0))
        for axis, size in enumerate(asked)
    )


def takes_own_shape(result: Value) -> bool:
    """Whether this is Reshape(x, Shape(x)) or Expand(x, Shape(x)), which the shapes do not show at an unknown rank."""
    sizes = result.operand(1) if result.op in ("Reshape", "Expand") else None
    if sizes is None or sizes.op != "Shape" or sizes.attrs.get("start") or sizes.attrs.get("end") is not None:
        return False
    return sizes.operand(0) == result.operand(0)
