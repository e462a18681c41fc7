"""Reshape, Squeeze, Unsqueeze and Flatten: operators that give the same elements another shape."""

from fir.ir import dims
from fir.ops import Value, op
from fir.rewriting import Match, P, ints, once, optional, rule, value
from rewrites.common.reshaping import RESHAPING, divisors, reshaped, reshaped_like, takes_own_shape

x, w, bias, target, inner = value("x"), value("w"), value("bias"), value("target"), value("inner")
product, first, second = value("product"), ints("first"), ints("second")


@rule(RESHAPING(x, ...))
def remove_idle_reshape(m: Match) -> Value | None:
    """A Reshape, Squeeze, Unsqueeze or Flatten to the shape that x has is x."""
    is_idle = takes_own_shape(m.root) if (shape := m[x].shape) is None else shape == m.root.shape
    return m[x] if is_idle else None


@rule(RESHAPING(RESHAPING(x, ...).named(inner), ...))
def merge_reshapes(m: Match) -> Value | None:
    """Of two Reshapes, Squeezes, Unsqueezes or Flattens in a row, only the last shape matters."""
    return reshaped_like(m[x], m.root, divisors(m[inner]))


@rule(P.Reshape(x, target.such_that(lambda sizes: sizes.tensor is None), ...))
def make_reshape_constant(m: Match) -> Value | None:
    """A computed Reshape target becomes a constant, with 0 for a size that stays and -1 where no other can be 0."""
    return reshaped(m[x], m.root.shape, divisors(m.root))


@rule(P.Unsqueeze(P.Unsqueeze(x, first), second))
def merge_unsqueezes(m: Match) -> Value | None:
    """Two Unsqueezes are one, even where the rank is unknown."""
    if min((*m[first], *m[second]), default=-1) < 0:
        return None
    return op.Unsqueeze(m[x], sorted((*m[second], *_skipping(m[first], m[second]))))


@rule(P.Squeeze(P.Squeeze(x, first), second))
def merge_squeezes(m: Match) -> Value | None:
    """Two Squeezes are one, even where the rank is unknown."""
    if not m[first] or not m[second] or min((*m[first], *m[second])) < 0:
        return None
    return op.Squeeze(m[x], sorted({*m[first], *_skipping(m[second], m[first])}))


@rule(P.Squeeze(P.Unsqueeze(x, first), second))
def cancel_unsqueeze(m: Match) -> Value | None:
    """Squeeze(Unsqueeze(x, axes), axes) is x, even where the rank is unknown."""
    return m[x] if m[first] and sorted(m[first]) == sorted(m[second]) else None


def _skipping(axes: tuple[int, ...], absent: tuple[int, ...]) -> tuple[int, ...]:
    """Axes of a tensor that lacks the `absent` ones, as axes of the tensor that has them."""
    for gap in sorted(set(absent)):  # a Squeeze may name an axis twice
        axes = tuple(axis + (axis >= gap) for axis in axes)
    return axes


_flat_product = P("Gemm", "MatMul")(RESHAPING(x, ...).named(inner), w, optional(bias), ...).named(product)


@rule(RESHAPING(once(_flat_product), ...), exact=False)
def batch_matrix_product(m: Match) -> Value | None:
    """Reshape(Gemm(Reshape(x), w, b)) is x @ w + b, where the Reshapes only fold and unfold the leading axes."""
    rows, shape, b = m[inner].shape, m.root.shape, m.get(bias)
    attrs = {"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0, **m[product].attrs}
    if not rows or len(rows) != 2 or not shape or m[w].rank != 2 or attrs["transA"] or attrs["alpha"] != 1:
        return None
    if b and (attrs["beta"] != 1 or b.shape is None or b.shape[:-1] not in ((), (1,))):
        return None
    if attrs["transB"] and ((matrix := m[w].tensor) is None or (m[w].uses > 1 and matrix.nbytes > m.spare_bytes)):
        return None
    for leading in ((m[x].shape or ())[:-1], shape[:-1]):
        if len(leading) < 2 or dims.product(leading) != rows[0] or not (data := reshaped(m[x], (*leading, rows[1]))):
            continue
        batched = data @ (op.Transpose(m[w], (1, 0)) if attrs["transB"] else m[w])
        batched = batched + b if b else batched
        if not (result := reshaped(batched, shape)):
            continue
        computed = (sizes := m.root.operand(1)) is not None and sizes.tensor is None
        if bool(b) + (data != m[x]) + (result != batched) < 1 + (m[inner].uses == 1) + computed:
            return result
    return None
