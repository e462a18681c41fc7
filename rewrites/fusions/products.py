"""Batched matrix products, whether they are spelled MatMul or Einsum."""

from typing import NamedTuple

from fir.ops import Value, op
from rewrites.common.operands import may_fuse
from rewrites.fusions.reading import operands


class Product(NamedTuple):
    """`Transpose(left @ right, order)`, or without an order just `left @ right`."""

    left: Value
    right: Value
    order: tuple[int, ...] = ()

    def arranged(self, result: Value) -> Value:
        return op.Transpose(result, self.order) if self.order else result


def as_product(value: Value, *, given_left: bool = False) -> Product | None:
    """An Einsum's axes are ordered as in its result, or with `given_left` as in its first operand."""
    if value.op == "MatMul":
        a, b = operands(value)
        return Product(a, b)
    if value.op != "Einsum" or len(values := operands(value)) != 2:
        return None
    given, _, result = value.attrs["equation"].replace(" ", "").partition("->")
    terms = dict(zip(given.split(","), values, strict=False))
    if len(terms) != 2 or len(result) < 2 or not all(_is_plain(letters, len(result)) for letters in (*terms, result)):
        return None
    left, right = terms if given_left or result[-2] in given.partition(",")[0] else reversed(terms)
    inner, column = "".join(set(left) - set(result)), "".join(set(right) - set(left))
    natural = left[:-1] + column if given_left else result
    wanted = natural[:-1] + inner, natural[:-2] + inner + column
    if len(inner) != 1 or natural[-1] != column or [*map(sorted, wanted)] != [sorted(left), sorted(right)]:
        return None
    a, b = (_reordered(terms[had], had, new) for had, new in zip((left, right), wanted, strict=True))
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-2] or sorted(natural) != sorted(result):
        return None
    return Product(a, b, () if natural == result else tuple(map(natural.index, result)))


def transposed(value: Value) -> Value:
    """The value with its last two axes swapped, taken from before they were swapped where that can be seen."""
    rank = value.rank or 0
    swap = (*range(rank - 2), rank - 1, rank - 2)
    if value.op == "Transpose" and value.attrs.get("perm") == swap and may_fuse(value):
        return operands(value)[0]
    if value.op == "Reshape" and rank == 4 and (inner := operands(value)[0]).rank == 3 and inner.op == "Transpose":
        # Some exporters merge batch and heads around the Transpose.
        merged = transposed(inner)
        source = operands(merged)[0] if merged.op == "Reshape" else merged
        if value.shape and merged.shape and source.shape == tuple(value.shape[axis] for axis in swap):
            return source if merged.shape[1:] == source.shape[2:] else op.Transpose(value, swap)
    return op.Transpose(value, swap)


def _is_plain(letters: str, rank: int) -> bool:
    return letters.isalpha() and len(set(letters)) == len(letters) == rank


def _reordered(value: Value, had: str, wanted: str) -> Value:
    return value if had == wanted else op.Transpose(value, tuple(map(had.index, wanted)))
