"""Gemm and Einsum as MatMul."""

import string
from functools import reduce

from fir.ir import dims
from fir.ops import Value, op
from fir.rewriting import Match, P, attribute, many, optional, rule, value
from rewrites.common.spelled import size_of

a, b, c, operands = value("a"), value("b"), value("c"), many("operands")
alpha, beta, flip_a, flip_b, equation = map(attribute, ("alpha", "beta", "flip_a", "flip_b", "equation"))

Term = tuple[Value, str]  # an operand of an Einsum, and a letter for each of its axes


@rule(P.Gemm(a, b, optional(c), alpha=alpha, beta=beta, transA=flip_a, transB=flip_b), exact=False)
def decompose_gemm(m: Match) -> Value | None:
    """Gemm(a, b, c) is a @ b * alpha + c * beta."""
    if not m.root.dtype.is_float and not (m[alpha] == m[beta] == 1):
        return None
    left, right = (op.Transpose(m[each], (1, 0)) if m[flip] else m[each] for each, flip in ((a, flip_a), (b, flip_b)))
    product = left @ right if m[alpha] == 1 else left @ right * m[alpha]
    if m.get(c) is None or m[beta] == 0:
        return product
    return product + (m[c] if m[beta] == 1 else m[c] * m[beta])


@rule(P.Einsum(operands, equation=equation), exact=False)
def decompose_einsum(m: Match) -> Value | None:
    """An Einsum without diagonals is Transposes, sums, and a MatMul or a Mul for each pair of operands."""
    if (parsed := _parsed(m[equation], m[operands])) is None:
        return None
    (term, *rest), wanted = parsed
    for position, other in enumerate(rest, 1):
        later = wanted + "".join(letters for _, letters in rest[position:])
        term = _contracted(_summed(term, later + other[1]), _summed(other, later + term[1]), later)
    return _arranged(_summed(term, wanted), wanted)


def _parsed(text: str, values: tuple[Value, ...]) -> tuple[list[Term], str] | None:
    """The terms and the letters of the result, with digits for the axes that an ellipsis stands for."""
    left, arrow, wanted = text.replace(" ", "").partition("->")
    if any(each.rank is None for each in values) or len(parts := left.split(",")) != len(values):
        return None
    hidden = [(each.rank or 0) - len(part.replace("...", "")) for each, part in zip(values, parts, strict=True)]
    digits = string.digits[: max(hidden)]
    terms = [
        (each, part.replace("...", digits[len(digits) - count :]))
        for each, part, count in zip(values, parts, hidden, strict=True)
    ]
    if any(len(set(letters)) != len(letters) or len(letters) != each.rank for each, letters in terms):
        return None
    if not arrow:
        wanted = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    return terms, wanted.replace("...", digits)


def _summed(term: Term, kept: str) -> Term:
    data, letters = term
    axes = [axis for axis, letter in enumerate(letters) if letter not in kept]
    return (op.ReduceSum(data, axes, keepdims=0), "".join(filter(kept.__contains__, letters))) if axes else term


def _arranged(term: Term, wanted: str) -> Value:
    """The term with its axes in this order, and an axis of size 1 for each letter that it lacks."""
    data, letters = term
    order = [letters.index(letter) for letter in wanted if letter in letters]
    data = data if order == sorted(order) else op.Transpose(data, order)
    new = [axis for axis, letter in enumerate(wanted) if letter not in letters]
    return op.Unsqueeze(data, new) if new else data


def _contracted(left: Term, right: Term, kept: str) -> Term:
    both = "".join(dict.fromkeys(left[1] + right[1]))
    inner = "".join(letter for letter in both if letter not in kept)
    if not inner:
        return _arranged(left, both) * _arranged(right, both), both
    for letter in inner:  # Einsum broadcasts a size of 1 here, and MatMul does not
        left, right = _stretched(left, right, letter), _stretched(right, left, letter)
    # One axis of each operand's own goes into the matrices, and MatMul broadcasts all the others.
    row, column = (
        "".join(letter for letter in ours if letter not in theirs)[-1:] or filler
        for ours, theirs, filler in ((left[1], right[1], "<"), (right[1], left[1], ">"))
    )
    batch = "".join(letter for letter in both if letter not in inner + row + column)
    first, second = (
        _merged(
            _arranged(term, (own := _from_first(batch, term[1])) + before + inner + after),
            len(own + before),
            len(inner),
        )
        for term, before, after in ((left, row, ""), (right, "", column))
    )
    product, letters = first @ second, batch + row + column
    fillers = [axis for axis, letter in enumerate(letters) if letter in "<>"]
    return op.Squeeze(product, fillers) if fillers else product, letters.replace("<", "").replace(">", "")


def _stretched(term: Term, other: Term, letter: str) -> Term:
    """The term, expanded along one axis to the size that the other has there, if its own may be 1."""
    (data, letters), theirs = term, other[1].index(letter)
    axis = letters.index(letter)
    size, wanted = (data.shape or ())[axis], (other[0].shape or ())[theirs]
    if wanted in (1, size) or dims.equal(size, 1) is False:
        return term
    return op.Expand(data, op.Concat(size_of(other[0], theirs), [1] * (len(letters) - axis - 1), axis=0)), letters


def _from_first(batch: str, letters: str) -> str:
    """The batch axes from the first one that an operand has; broadcasting adds those before it."""
    return batch.lstrip("".join(letter for letter in batch if letter not in letters))


def _merged(data: Value, first: int, count: int) -> Value:
    """The data with `count` of its axes taken as one."""
    if count == 1:
        return data
    sizes = [size_of(data, axis) for axis in range(data.rank or 0)]
    sizes[first : first + count] = [reduce(op.Mul, sizes[first : first + count])]
    return op.Reshape(data, op.Concat(*sizes, axis=0), allowzero=1)
