"""Expand, Tile and ConstantOfShape: operators that repeat elements."""

import numpy as np

from fir.ir import Shape, dims
from fir.ops import STANDARD, Value, broadcast_shapes, constant, op
from fir.rewriting import Match, P, either, many, others, rule, value
from rewrites.common.reshaping import reshaped, takes_own_shape

x, y, target, inner = value("x"), value("y"), value("target"), value("inner")
operands, attrs = many("operands"), others("attrs")
_REPEATING = P("Expand", "ConstantOfShape")
# Each gives the same bits whether an operand is broadcast or not. Pow, Min and Max take other paths in ONNX Runtime.
BROADCASTING = (
    "Add", "Sub", "Mul", "Div", "And", "Or", "Xor", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual",
)  # fmt: skip
_EXTREMES = ("Min", "Max")  # on integers alone
_UNARY = ("Cast", "Not", "Neg", "Abs")


def repeated(result: Value) -> tuple[Value, Value] | None:
    """What an Expand or a ConstantOfShape repeats, and to which shape."""
    if result.op not in ("Expand", "ConstantOfShape"):
        return None
    first, sizes = result.operands[0], result.operands[-1]
    assert first and sizes
    if result.op == "Expand":
        return first, sizes
    fill = result.attrs.get("value")
    return constant(0.0 if fill is None else fill.reshaped(())), sizes


@rule(P("Expand", "Tile")(x, target))
def remove_idle_expand(m: Match) -> Value | None:
    """An Expand or Tile that repeats nothing is x, or an Unsqueeze of it."""
    now, shape = m[x].shape, m.root.shape
    if now is None:
        return m[x] if takes_own_shape(m.root) else None
    return reshaped(m[x], shape) if shape is not None and _padded(now, shape) == shape else None


def _padded(shape: Shape, like: Shape) -> Shape:
    return (1,) * (len(like) - len(shape)) + shape


@rule(P.Expand(x, target.such_that(lambda sizes: sizes.tensor is None)))
def make_expand_constant(m: Match) -> Value | None:
    """A computed Expand target becomes a constant, with 1 for each size that stays."""
    return _expanded(m[x], m.root.shape)


def _expanded(data: Value, shape: Shape | None) -> Value | None:
    if data.shape is None or shape is None:
        return None
    sizes = [1 if old == new else new for old, new in zip(_padded(data.shape, shape), shape, strict=True)]
    return op.Expand(data, sizes) if all(isinstance(size, int) for size in sizes) else None


@rule(P.Tile(x, target))
def tile_to_expand(m: Match) -> Value | None:
    """A Tile that repeats only axes of size 1 is an Expand."""
    shape, counts = m[x].shape, m[target].sizes
    if shape is None or counts is None or len(shape) != len(counts):
        return None
    return op.Expand(m[x], m[target]) if all(1 in pair for pair in zip(shape, counts, strict=True)) else None


@rule(P.Expand(_REPEATING(...).named(inner), target))
def merge_expands(m: Match) -> Value | None:
    """Expand(Expand(x, a), b) is Expand(x, b) where b alone gives the shape, or Expand(x, c) with c constant."""
    if m.root.shape is None or not (found := repeated(m[inner])):
        return None
    direct = op.Expand(found[0], m[target])
    return direct if direct.shape == m.root.shape else _expanded(found[0], m.root.shape)


_repeats = _REPEATING(...)
_repeats_or_its_image = either(_repeats, P(*_UNARY)(_repeats, ...))
_binary = P(*BROADCASTING, *_EXTREMES, "MatMul")
_USES_REPEATS = either(
    _binary(_repeats_or_its_image, y),
    _binary(y, _repeats_or_its_image),
    P.Where(_repeats_or_its_image, x, y),
    P.Where(x, _repeats_or_its_image, y),
    P.Where(x, y, _repeats_or_its_image),
)


@rule(_USES_REPEATS, stage=1)
def broadcast_instead_of_expanding(m: Match) -> Value | None:
    """f(Expand(x), y) is f(x, y) where f broadcasts its operands to the same shape anyway."""
    given = m.root.operands
    if m.root.shape is None or (m.root.op in _EXTREMES and not m.root.dtype.is_integer):
        return None
    for slot, operand in enumerate(given):
        if operand and (small := _unexpanded(operand)) and small.shape is not None:
            result = op(m.root.op)(*given[:slot], small, *given[slot + 1 :])
            if result.shape == m.root.shape and _computes_alike(m.root, result):
                return result
    return None


def _computes_alike(old: Value, new: Value) -> bool:
    """Whether ONNX Runtime gives the same bits for an operation on smaller operands."""
    shapes = [(each and each.shape) or () for each in new.operands]
    if old.op == "MatMul":  # it sums in another order where all rows meet a single matrix
        before = [(each and each.shape) or () for each in old.operands]
        matrices = all(len(now) >= 2 and now[-2:] == was[-2:] for now, was in zip(shapes, before, strict=True))
        return matrices and (shapes[1] == before[1] or any(dims.less(1, size) for size in shapes[1][:-2]))
    if old.op == "Div" and not old.dtype.is_float:  # whether 0 or -1 makes it fail depends on what is broadcast
        divisor = new.operands[1]
        return divisor is not None and divisor.tensor is not None and bool((divisor.tensor.array > 0).all())
    if old.op != "Where" or (old.dtype and not old.dtype.is_float):
        return True
    # It keeps or drops the sign of a -0.0 depending on whether the last operand and the condition are broadcast.
    branches = [each.tensor for each in new.operands[1:] if each]
    unsigned = all(each is not None and each.size == 1 and str(each.array.item()) != "-0.0" for each in branches)
    return unsigned or broadcast_shapes(shapes[0], shapes[2]) == old.shape


def _unexpanded(operand: Value) -> Value | None:
    if operand.op in _UNARY and operand.uses == 1 and (source := operand.operand(0)) and (found := repeated(source)):
        return op(operand.op)(found[0], operand.attrs)
    return found[0] if (found := repeated(operand)) else None


@rule(either(_USES_REPEATS, P(*_UNARY)(_repeats, ...)), stage=2)
def expand_last(m: Match) -> Value | None:
    """f(Expand(x, s), y) is Expand(f(x, y), s) for an elementwise f and a small y: less work, and s may then go."""
    given = m.root.operands
    divides_integers = m.root.op == "Div" and not m.root.dtype.is_float  # an empty s may hide a division by 0
    if divides_integers or m.root.op in (*_EXTREMES, "MatMul"):
        return None
    for slot, operand in enumerate(given):
        if operand and operand.uses == 1 and (found := repeated(operand)):
            rest = (each.shape for each in (*given[:slot], *given[slot + 1 :]) if each)
            if all(shape is not None and _fits_within(shape, found[0].shape) for shape in rest):
                small = op(m.root.op)(*given[:slot], found[0], *given[slot + 1 :], m.root.attrs)
                return op.Expand(small, found[1]) if _computes_alike(m.root, small) else None
    return None


def _fits_within(shape: Shape, other: Shape | None) -> bool:
    return set(shape) <= {1} or (other is not None and broadcast_shapes(shape, other) == other)


@rule(P("LSTM", "GRU", "RNN")(operands, attrs))
def omit_zero_initial_state(m: Match) -> list[Value] | None:
    """A recurrent layer starts from zeros unless told otherwise, so an initial state of zeros goes."""
    kept = [None if slot in (5, 6) and each and _is_zeros(each) else each for slot, each in enumerate(m[operands])]
    if kept == list(m[operands]) or (m.root.op == "RNN" and not _is_finite(m[operands][2])):
        return None  # without a state, ONNX Runtime's RNN skips a product, and so the NaN of 0 * inf
    return list(op(m.root.op)(*kept, m[attrs], outputs=len(m.root.outputs)).outputs)


def _is_finite(weights: Value) -> bool:
    return weights.tensor is not None and bool(np.isfinite(weights.tensor.array).all())


def _is_zeros(state: Value) -> bool:
    while state.tensor is None:
        if found := repeated(state):
            state = found[0]
        elif STANDARD[state.op].moves == 1 and (source := state.operand(0)):
            state = source
        else:
            return False
    return not any(state.tensor.array.tobytes())
