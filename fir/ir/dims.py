"""Symbolic sizes: what can be computed from them, and proved about them.

A comparison gives True (proved), False (disproved) or None (unknown). A size may be 0.
"""

import math
from collections.abc import Callable, Iterable, Mapping

from fir.ir.poly import NAMED, Atom, Bound, Dim, Monomial, Poly, from_atom, from_terms, memo, terms_of

LARGEST_SIZE = 2**62
LARGEST_EXPRESSION = 24  # in atoms; inference gives a larger one a fresh symbol instead
_LARGEST_PROOF = 16  # in atoms; splitting cases on a larger expression takes long and rarely succeeds


def symbol(name: str, low: Bound = 0, high: Bound = LARGEST_SIZE, *, scope: int = NAMED) -> Dim:
    """A named size within inclusive bounds."""
    return from_atom(Atom(name, "", (), low, high, scope, 1))


def low(dim: Dim) -> Bound:
    """A number that the size is never below."""
    return dim.low if isinstance(dim, Poly) else dim


def high(dim: Dim) -> Bound:
    """A number that the size is never above."""
    return dim.high if isinstance(dim, Poly) else dim


def product(factors: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for factor in factors:
        result = result * factor
    return result


def complexity(dim: Dim) -> tuple[int, int, int, str]:
    """Orders equal sizes by how much they tell: numbers, then named sizes, then unnamed ones, the oldest first."""
    if isinstance(dim, int):
        return 0, 0, 0, ""
    return (0, dim.size, 0, "") if dim.scope == NAMED else (1, dim.size, len(dim.text), dim.text)


def less_equal(a: Dim, b: Dim) -> bool | None:
    """True if proved, False if disproved, None if unknown. So are `less` and `equal`."""
    return True if _never_negative(b - a) else False if _never_negative(a - b - 1) else None


def less(a: Dim, b: Dim) -> bool | None:
    return less_equal(a + 1, b)


@memo
def equal(a: Dim, b: Dim) -> bool | None:
    return True if a == b else False if less(a, b) or less(b, a) else None


@memo
def is_data(dim: Dim) -> bool:
    """Whether `dim` involves a number read from a tensor. Unlike sizes, those may be large enough to overflow."""
    atoms = dim.atoms() if isinstance(dim, Poly) else ()
    return any(
        atom.function != "size" and any(map(is_data, atom.args)) if atom.args else atom.low < 0 for atom in atoms
    )


def as_size(dim: Dim) -> Dim:
    """`dim` used as the size of an axis, where less than 0 counts as 0."""
    return _apply("size", (dim,), 0, LARGEST_SIZE) if is_data(dim) else maximum(dim, 0)


def ceildiv(a: Dim, b: int) -> Dim:
    return floordiv(a + (b - 1), b) if b > 0 else ceildiv(-a, -b)


def minimum(a: Dim, b: Dim) -> Dim:
    return _extreme("min", a, b)


def maximum(a: Dim, b: Dim) -> Dim:
    return _extreme("max", a, b)


@memo
def floordiv(a: Dim, b: Dim) -> Dim:
    """Division that rounds down. The divisor is taken not to be 0."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    if (exact := quotient(a, b)) is not None:
        return exact
    if isinstance(b, Poly):
        return _apply("floordiv", (a, b), *((0, high(a)) if low(a) >= 0 <= b.low else (-math.inf, math.inf)))
    if b < 0:
        return floordiv(-a, -b)
    whole = from_terms({monomial: factor // b for monomial, factor in terms_of(a) if not monomial or factor % b == 0})
    rest = a - whole * b
    if isinstance(rest, int):
        return whole
    if (common := math.gcd(b, *(factor for monomial, factor in rest.terms if monomial))) > 1:
        return whole + floordiv(from_terms({m: factor // common for m, factor in rest.terms}), b // common)
    offset = dict(rest.terms).get((), 0)
    inner = atom_of(rest - offset)
    if inner and inner.function == "floordiv" and isinstance(divisor := inner.args[1], int):
        return whole + floordiv(inner.args[0] + offset * divisor, divisor * b)
    return whole + _apply(
        "floordiv", (rest, b), *(x if isinstance(x, float) else x // b for x in (rest.low, rest.high))
    )


@memo
def mod(a: Dim, b: Dim) -> Dim:
    """The remainder with the divisor's sign. The divisor is taken not to be 0."""
    if isinstance(a, int) and isinstance(b, int):
        return a % b
    if isinstance(b, int) and b > 0:
        a = from_terms({monomial: factor % b for monomial, factor in terms_of(a)})
    if quotient(a, b) is not None:
        return 0
    if low(a) >= 0 and less(a, b):
        return a
    return _apply("mod", (a, b), min(low(b) + 1, 0), max(high(b) - 1, 0))


@memo
def quotient(a: Dim, b: Dim) -> Dim | None:
    """`a / b` if it divides as polynomials do, without remainder."""
    lead, lead_factor = terms_of(b)[0]
    result: Dim = 0
    for _ in range(LARGEST_EXPRESSION if lead_factor else 0):
        if a == 0:
            return result
        monomial, factor = terms_of(a)[0]
        if factor % lead_factor or (rest := _without(monomial, lead)) is None:
            break
        step = from_terms({rest: factor // lead_factor})
        result, a = result + step, a - step * b
    return None


@memo
def broadcast(a: Dim, b: Dim) -> Dim:
    """The size of two sizes that are taken to broadcast together. It is not their maximum: 1 with 0 gives 0."""
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if never_one := [dim for dim in (a, b) if equal(dim, 1) is False]:
        return min(never_one, key=complexity)
    if cap(a, b) is not None:
        return a
    if cap(b, a) is not None:
        return b
    args = {*_arguments("broadcast", a), *_arguments("broadcast", b)}
    return _apply("broadcast", _ordered(args), min(low(a), low(b)), max(high(a), high(b)))


def cap(size: Dim, capped: Dim) -> int | None:
    """`c` if `capped` is `min(size, c)` and c is not 1. If the two broadcast together, then `size <= c`."""
    limit = high(capped)
    return limit if isinstance(limit, int) and limit > 1 and size != capped == minimum(size, limit) else None


def assuming(dim: Dim, slack: Dim) -> Dim:
    """`dim`, simplified with the knowledge that `slack >= 0`."""

    def simplified(atom: Atom, args: list[Dim]) -> Dim | None:
        if atom.function in ("min", "max") and len(args) == 2:
            for a, b in (args, args[::-1]):
                if _never_negative(b - a - slack):
                    return a if atom.function == "min" else b
        return None

    return _rebuild(dim, simplified)


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    """`dim` with the named symbols replaced."""
    return _rebuild(dim, lambda atom, _: None if atom.function else values.get(atom.text))


def symbols(dim: Dim) -> set[str]:
    """The names of the symbols in `dim`."""
    atoms = dim.atoms() if isinstance(dim, Poly) else ()
    return {name for a in atoms for name in (set().union(*map(symbols, a.args)) if a.function else (a.text,))}


def atom_of(dim: Dim) -> Atom | None:
    return dim.atom if isinstance(dim, Poly) else None


_FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "min": minimum,
    "max": maximum,
    "floordiv": floordiv,
    "mod": mod,
    "broadcast": broadcast,
}


def _rebuild(dim: Dim, replacement: Callable[[Atom, list[Dim]], Dim | None]) -> Dim:
    def rebuilt(atom: Atom) -> Dim:
        args = [_rebuild(arg, replacement) for arg in atom.args]
        if (result := replacement(atom, args)) is None:
            result = as_size(args[0]) if atom.function == "size" else args[0] if args else from_atom(atom)
            for arg in args[1:]:
                result = _FUNCTIONS[atom.function](result, arg)
        return result

    return sum(factor * product(map(rebuilt, monomial)) for monomial, factor in terms_of(dim))


def _apply(function: str, args: tuple[Dim, ...], least: Bound, most: Bound) -> Dim:
    polys = [arg for arg in args if isinstance(arg, Poly)]
    text = f"{function}({', '.join(map(str, args))})"
    scope, size = max(poly.scope for poly in polys), 1 + sum(poly.size for poly in polys)
    return from_atom(Atom(text, function, args, least, most, scope, size))


def _arguments(function: str, dim: Dim) -> tuple[Dim, ...]:
    return atom.args if (atom := atom_of(dim)) and atom.function == function else (dim,)


def _ordered(args: Iterable[Dim]) -> tuple[Dim, ...]:
    return tuple(sorted(args, key=str))


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in factors:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


@memo
def _extreme(function: str, a: Dim, b: Dim) -> Dim:
    sign, choose = (1, min) if function == "min" else (-1, max)
    for winner, loser in ((a, b), (b, a)):
        if _never_negative(sign * (loser - winner)):
            return winner
    kept: list[Dim] = []
    for arg in (*_arguments(function, a), *_arguments(function, b)):
        if not any(_never_negative(sign * (arg - other)) for other in kept):
            kept = [*(other for other in kept if not _never_negative(sign * (other - arg))), arg]
    if len(kept) == 1:
        return kept[0]
    return _apply(function, _ordered(kept), choose(map(low, kept)), choose(map(high, kept)))


@memo
def _never_negative(dim: Dim, depth: int = 4) -> bool:
    """Tries the bounds, then splits cases on an atom that is one of its arguments, or lies close to one."""
    if low(dim) >= 0 or high(dim) < 0 or not depth or complexity(dim)[1] > _LARGEST_PROOF:
        return low(dim) >= 0
    for monomial, factor in terms_of(dim):
        if len(monomial) != 1 or not (atom := monomial[0]).function:
            continue
        rest = dim - factor * from_atom(atom)
        if atom.function == "floordiv" and isinstance(divisor := atom.args[1], int):
            nearest = atom.args[0] - (divisor - 1 if factor > 0 else 0)
            if _never_negative(divisor * rest + factor * nearest + divisor - 1, depth - 1):
                return True
        elif atom.function in ("min", "max", "broadcast"):
            one_suffices = atom.function == ("max" if factor > 0 else "min")
            if (any if one_suffices else all)(_never_negative(rest + factor * arg, depth - 1) for arg in atom.args):
                return True
    return False
