"""Nodes that only regroup axes, or add and drop axes of size 1, which a Transpose or broadcasting makes needless."""

from collections.abc import Sequence

from fir.ir import Shape, dims
from fir.ops import Value, op
from fir.rewriting import Match, P, either, ints, once, rule, value
from rewrites.common.layouts import inverse
from rewrites.common.reshaping import RESHAPING, RESHAPING_OPS, reshaped, reshaped_like
from rewrites.expands import BROADCASTING

x, y, inner, middle = value("x"), value("y"), value("inner"), value("middle")
perm, second = ints("perm"), ints("second")
_raised = once(P("Unsqueeze", "Reshape")(...))


def _long(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _order(shape: Shape, axes: Sequence[int]) -> list[int]:
    """What a Transpose does to a tensor of this shape, as a permutation of the axes that are not 1."""
    long = [axis for axis, size in enumerate(shape) if size != 1]
    return [long.index(axis) for axis in axes if shape[axis] != 1]


def _finer(order: Sequence[int], coarse: Shape, fine: Shape) -> list[int] | None:
    """A permutation of the axes `coarse` as one of the axes `fine`, if those only split them."""
    groups: list[range] = []
    for size in coarse:
        start = groups[-1].stop if groups else 0
        stop = next((end for end in range(start + 1, len(fine) + 1) if dims.product(fine[start:end]) == size), None)
        if stop is None:
            return None
        groups.append(range(start, stop))
    found = [axis for index in order for axis in groups[index]]
    return found if len(found) == len(fine) and (len(fine) == len(coarse) or _is_quick(found)) else None


def _is_quick(order: Sequence[int]) -> bool:
    """Whether runtimes have a fast path: for copying whole rows, and for moving a single axis."""
    without = ([axis for axis in order if axis != moved] for moved in order)
    return order[-1] == len(order) - 1 or any(rest == sorted(rest) for rest in without)


def _permuted(data: Value, order: Sequence[int], like: Shape) -> Value:
    """`data` with its long axes in this order, and its axes of 1 where `like` has them, if that has as many."""
    now = data.shape or ()
    long = [axis for axis, size in enumerate(now) if size != 1]
    moved, ones = (long[index] for index in order), (axis for axis, size in enumerate(now) if size == 1)
    like = like if (len(like), like.count(1)) == (len(now), now.count(1)) else now
    return op.Transpose(data, [next(ones if size == 1 else moved) for size in like]) if now else data


@rule(RESHAPING(once(P.Transpose(once(RESHAPING(x, ...).named(inner)), perm).named(middle)), ...), stage=2)
def merge_reshapes_across_transpose(m: Match) -> Value | None:
    """Two Reshapes with a Transpose between are one if the first only joins axes, or the second only splits them."""
    first, before, after, last = m[x].shape, m[inner].shape, m[middle].shape, m.root.shape
    if first is None or before is None or after is None or last is None:
        return None
    order = _order(before, m[perm])
    finer = _finer(order, _long(before), _long(first))
    if finer is not None and (result := reshaped_like(_permuted(m[x], finer, last), m.root)):
        return result
    if (back := _finer(inverse(order), _long(after), _long(last))) is None:
        return None
    sizes = (_long(last)[axis] for axis in back)
    data = reshaped(m[x], tuple(size if size == 1 else next(sizes) for size in last))
    return data and _permuted(data, inverse(back), last)


@rule(P.Transpose(once(RESHAPING(once(P.Transpose(x, perm).named(inner)), ...).named(middle)), second), stage=2)
def merge_transposes_across_unit_axes(m: Match) -> Value | None:
    """Two Transposes are one if the Reshape between them only adds or drops axes of size 1."""
    first, before, after, last = m[x].shape, m[inner].shape, m[middle].shape, m.root.shape
    if first is None or before is None or after is None or last is None or _long(before) != _long(after):
        return None
    order = _order(first, m[perm])
    return reshaped(_permuted(m[x], [order[index] for index in _order(after, m[second])], last), last)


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
