"""Expand, Tile and ConstantOfShape: operators that repeat elements."""

from fir.ops import Value, op
from fir.rewriting import Match, P, rule, value

x, target = value("x"), value("target")


@rule(P("Expand", "Tile")(x, target))
def remove_idle_expand(m: Match) -> Value | None:
    """An Expand or Tile to the shape that x has is x."""
    return m[x] if m[x].shape is not None and m[x].shape == m.root.shape else None


@rule(P.Expand(x, target.such_that(lambda sizes: sizes.tensor is None)))
def make_expand_constant(m: Match) -> Value | None:
    """A computed Expand target becomes a constant, with 1 for each size that stays."""
    now, shape = m[x].shape, m.root.shape
    if now is None or shape is None:
        return None
    sizes = [1 if old == new else new for old, new in zip((1,) * (len(shape) - len(now)) + now, shape, strict=True)]
    return op.Expand(m[x], sizes) if all(isinstance(size, int) for size in sizes) else None
