"""What is done to an image's channels before a convolution, and that its weights can take over."""

from fir.ir import Array, Attrs, Tensor
from fir.ops import Operand, Placed, Value, op, operators_of
from fir.rewriting import Match, P, attribute, many, once, others, rule, value, weight
from rewrites.common.affine import Affine, affine_of, step_pattern
from rewrites.common.layers import layer_of
from rewrites.common.layouts import inverse, perm_of
from rewrites.common.operands import may_fuse

x, operands, attrs = value("x"), many("operands"), others("attrs")
_STEP = step_pattern(x, "k", single_use=True)
_MOST_NODES = 16
Order = tuple[int, ...]


@rule(P("Gather", "Slice")(x, operands, attrs), exact=False, fuses=True)
def reorder_channels_in_conv(m: Match) -> dict[Value, Operand] | None:
    """Conv(f(x[:, order]), w) is Conv(f(x), w), with w and the constants of the pointwise f reordered instead."""
    if m.root.shape != m[x].shape or (m[x].rank or 0) < 3 or (found := _reordering(m.root, m[x])) is None:
        return None
    axis, order = found
    back = inverse(order)
    replaced: dict[Value, Operand] = {}
    stack: list[tuple[Placed, Value, int]] = [(m.root, m[x], axis)]
    for _ in range(_MOST_NODES):
        old, new, axis = stack.pop()
        for user in old.consumers:
            if user.op in ("Shape", "Size"):
                replaced[user] = op(user.op)(new, user.attrs)
                continue
            if not may_fuse(user) or not all(each in (None, old) or each.tensor for each in user.operands):
                return None
            w = user.operand(1)
            if user.op == "Conv" and axis == 1 and user.attrs["group"] == 1 and w and w.tensor:
                replaced[user] = op.Conv(new, _reordered(w.tensor, 1, back), user.operand(2), user.attrs)
            elif moved := _moved_past(user, old, new, axis, back):
                stack.append((user, *moved))
            else:
                return None
        if not stack:
            return replaced
    return None


@rule(P.Conv(once(P.Transpose(_STEP, attribute("p"))), weight("w"), operands, attrs), stage=2, exact=False)
def fold_linear_across_transpose(m: Match) -> Value | None:
    """Conv(Transpose(x * k + c), w, b) is Conv(Transpose(x), w * k, b + w · c), where c folds only without padding."""
    layer = layer_of(m.root)
    if layer is None or (perm := perm_of(layer.data)) is None or (step := affine_of(layer.data.operand(0))) is None:
        return None
    if step.source.rank != len(perm):
        return None

    def moved(term: Array | None) -> Array | None:
        return None if term is None else term.reshape((1,) * (len(perm) - term.ndim) + term.shape).transpose(perm)

    after = Affine(op.Transpose(step.source, perm), moved(step.scale), moved(step.shift))
    return layer.preceded_by(after, m.spare_bytes)


def _reordering(result: Value, source: Value) -> tuple[int, Order] | None:
    """The axis and the order, if a Gather or a Slice that keeps the shape only permutes one axis."""
    assert source.shape
    if result.op == "Gather":
        axis, order = result.attrs["axis"], result.operands[1] and result.operands[1].ints
    else:
        axes, steps = (each and each.ints for each in (result.operand(3), result.operand(4)))
        if not axes or not steps or [step for step in steps if step != 1] != [-1]:
            return None
        axis, order = axes[steps.index(-1)], None
    size = source.shape[axis]
    if not isinstance(size, int) or size < 2:
        return None
    order = tuple(reversed(range(size))) if result.op == "Slice" else tuple(i + size * (i < 0) for i in order or ())
    return (axis % len(source.shape), order) if sorted(order) == list(range(size)) else None


def _moved_past(user: Placed, old: Value, new: Value, axis: int, back: Order) -> tuple[Value, int] | None:
    """What `user` gives for the channels in their old order, and on which axis they then lie."""
    rank = old.rank or 0
    if user.rank != rank:
        return None
    if user.op == "Transpose" and (perm := perm_of(user)):
        return op.Transpose(new, perm), perm.index(axis)
    if user.op == "Pad":
        pads = user.operands[1] and user.operands[1].ints
        if not pads or user.operand(3) or pads[axis] or pads[rank + axis]:
            return None
        return op.Pad(new, *user.operands[1:], user.attrs), axis
    if not operators_of(user.view)[user.op].elementwise:
        return None

    def operand(each: Value | None) -> Operand:
        if each is None or (tensor := each.tensor) is None:
            return each and new
        own = axis - rank + tensor.rank
        return each if own < 0 or tensor.shape[own] == 1 else _reordered(tensor, own, back)

    return op(user.op)(*map(operand, user.operands), user.attrs), axis


def _reordered(tensor: Tensor, axis: int, order: Order) -> Tensor:
    return Tensor.derived(tensor.dtype, tensor.shape, _take, tensor, attrs=Attrs(order=order, axis=axis))


def _take(array: Array, order: Order, axis: int) -> Array:
    return array.take(order, axis)
