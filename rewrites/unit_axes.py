"""Axes of size 1 hold no order, so the nodes that add or drop them can often be left out."""

from collections.abc import Sequence

from fir.ir import Shape
from fir.ops import Value, op
from fir.rewriting import Match, P, either, ints, once, rule, value
from rewrites.expands import BROADCASTING
from rewrites.reshapes import RESHAPING, RESHAPING_OPS, reshaped

x, y, inner, middle = value("x"), value("y"), value("inner"), value("middle")
perm, second = ints("perm"), ints("second")
_raised = once(P("Unsqueeze", "Reshape")(...))


def _long(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _order(shape: Shape, axes: Sequence[int]) -> list[int]:
    """What a Transpose does to a tensor of this shape, as a permutation of the axes that are not 1."""
    long = [axis for axis, size in enumerate(shape) if size != 1]
    return [long.index(axis) for axis in axes if shape[axis] != 1]


def _permuted(data: Value, order: Sequence[int], shape: Shape) -> Value | None:
    """`data` with its long axes in this order, and then in this shape."""
    now = data.shape or ()
    long = [axis for axis, size in enumerate(now) if size != 1]
    moved, ones = (long[index] for index in order), (axis for axis, size in enumerate(now) if size == 1)
    like = shape if (len(shape), shape.count(1)) == (len(now), now.count(1)) else now
    return reshaped(op.Transpose(data, [next(ones if size == 1 else moved) for size in like]), shape) if now else None


@rule(RESHAPING(once(P.Transpose(once(RESHAPING(x, ...).named(inner)), perm).named(middle)), ...), stage=2)
def transpose_without_unit_axes(m: Match) -> Value | None:
    """Of the Reshapes around a Transpose, one that only adds or drops axes of size 1 joins the other."""
    first, before, after, last = m[x].shape, m[inner].shape, m[middle].shape, m.root.shape
    if first is None or before is None or after is None or last is None:
        return None
    order = _order(before, m[perm])
    if _long(first) == _long(before) and (result := _permuted(m[x], order, last)):
        return result
    if _long(after) != _long(last):
        return None
    sizes = iter(_long(before))
    data = reshaped(m[x], tuple(size if size == 1 else next(sizes) for size in last))
    return data and _permuted(data, order, last)


@rule(P.Transpose(once(RESHAPING(once(P.Transpose(x, perm).named(inner)), ...).named(middle)), second), stage=2)
def merge_transposes_across_unit_axes(m: Match) -> Value | None:
    """Two Transposes are one if the Reshape between them only adds or drops axes of size 1."""
    first, before, after, last = m[x].shape, m[inner].shape, m[middle].shape, m.root.shape
    if first is None or before is None or after is None or last is None or _long(before) != _long(after):
        return None
    order = _order(first, m[perm])
    return _permuted(m[x], [order[index] for index in _order(after, m[second])], last)


_binary = P(*BROADCASTING, "MatMul", "Expand")


@rule(
    either(
        _binary(_raised, y), _binary(y, _raised), P.Where(_raised, x, y), P.Where(x, _raised, y), P.Where(x, y, _raised)
    ),
    stage=2,
)
def broadcast_instead_of_unsqueezing(m: Match) -> Value | None:
    """f(Unsqueeze(x, leading axes), y) is f(x, y) where broadcasting adds those axes anyway."""
    given, least = m.root.operands, 2 if m.root.op == "MatMul" else 0
    for slot, operand in enumerate(given[:1] if m.root.op == "Expand" else given):
        if not operand or operand.op not in RESHAPING_OPS or not (source := operand.operand(0)):
            continue
        if source.shape is None or operand.shape is None or len(source.shape) < least:
            continue
        if operand.shape == (1,) * (len(operand.shape) - len(source.shape)) + source.shape:
            result = op(m.root.op)(*given[:slot], source, *given[slot + 1 :])
            if result.rank is not None and result.rank == m.root.rank:
                return result
    return None
