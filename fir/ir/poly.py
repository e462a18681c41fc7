"""The normal form of a symbolic integer: a polynomial over bounded atoms."""

import math
import threading
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from fir.ir.frozen import Frozen, put

Bound: TypeAlias = int | float  # a float only for the infinities
NAMED = -1
memo = lru_cache(maxsize=1 << 14)


class Atom(NamedTuple):
    """A symbol, or a function such as `min` that is not a polynomial."""

    text: str
    function: str  # empty for a symbol
    args: "tuple[Dim, ...]"
    low: Bound
    high: Bound
    scope: int  # the depth of the innermost body whose unnamed symbols it uses, or NAMED
    size: int


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]


class Poly(Frozen):
    """A symbolic integer other than a plain number. Equal normal forms are one object, so `==` means proved equal."""

    __slots__ = ("__weakref__", "high", "low", "scope", "size", "terms", "text")
    terms: Terms
    low: Bound
    high: Bound
    scope: int
    size: int
    text: str

    @property
    def atom(self) -> Atom | None:
        """The atom, if the whole polynomial is just one."""
        (monomial, coefficient), *others = self.terms
        return monomial[0] if not others and coefficient == 1 and len(monomial) == 1 else None

    @property
    def name(self) -> str | None:
        """The name, if this is a symbol that the model names."""
        return self.text if self.scope == NAMED and (atom := self.atom) and not atom.function else None

    def atoms(self) -> Iterator[Atom]:
        return (atom for monomial, _ in self.terms for atom in monomial)

    def __add__(self, other: "Dim") -> "Dim":
        return _add(self, other) if isinstance(other, (int, Poly)) else NotImplemented

    def __mul__(self, other: "Dim") -> "Dim":
        return _multiply(self, other) if isinstance(other, (int, Poly)) else NotImplemented

    def __neg__(self) -> "Dim":
        return _multiply(self, -1)

    def __sub__(self, other: "Dim") -> "Dim":
        return _add(self, -other) if isinstance(other, (int, Poly)) else NotImplemented

    def __rsub__(self, other: "Dim") -> "Dim":
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def __reduce__(self) -> tuple[Any, ...]:
        return from_terms, (dict(self.terms),)

    def __repr__(self) -> str:
        return self.text


Dim: TypeAlias = int | Poly

_interned: "WeakValueDictionary[Terms, Poly]" = WeakValueDictionary()
_interning = threading.Lock()


def terms_of(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Poly) else (((), dim),)


def from_atom(atom: Atom) -> Dim:
    return int(atom.low) if atom.low == atom.high else from_terms({(atom,): 1})


def from_terms(coefficients: Mapping[Monomial, int]) -> Dim:
    terms = tuple(sorted((term for term in coefficients.items() if term[1]), key=_term_order))
    if not terms or not terms[0][0]:
        return terms[0][1] if terms else 0
    with _interning:
        if (poly := _interned.get(terms)) is None:
            poly = _interned[terms] = _create(terms)
    return poly


def _create(terms: Terms) -> Poly:
    poly = Poly()
    put(poly, "terms", terms)
    lows, highs = zip(*(_term_bounds(*term) for term in terms), strict=True)
    put(poly, "low", sum(lows))
    put(poly, "high", sum(highs))
    put(poly, "scope", max(atom.scope for atom in poly.atoms()))
    put(poly, "size", sum(atom.size for atom in poly.atoms()))
    put(poly, "text", "".join(_term_text(*term) for term in terms).removeprefix("+"))
    return poly


def _term_order(term: tuple[Monomial, int]) -> tuple[int, list[str]]:
    return -len(term[0]), [atom.text for atom in term[0]]


def _term_text(monomial: Monomial, coefficient: int) -> str:
    factors = [str(abs(coefficient))] * (abs(coefficient) != 1 or not monomial) + [atom.text for atom in monomial]
    return "-+"[coefficient > 0] + "*".join(factors)


def _term_bounds(monomial: Monomial, coefficient: int) -> tuple[Bound, Bound]:
    low: Bound = coefficient
    high: Bound = coefficient
    for atom in monomial:
        corners = [_capped(a * b) if a and b else 0 for a in (low, high) for b in (atom.low, atom.high)]
        low, high = min(*corners, 2**500), max(*corners, -(2**500))
    return low, high


def _capped(bound: Bound) -> Bound:
    """Python cannot multiply an infinity by an integer that no float holds."""
    return bound if abs(bound) < 2**500 else math.inf if bound > 0 else -math.inf


@memo
def _add(a: Dim, b: Dim) -> Dim:
    total = dict(terms_of(a))
    for monomial, coefficient in terms_of(b):
        total[monomial] = total.get(monomial, 0) + coefficient
    return from_terms(total)


@memo
def _multiply(a: Dim, b: Dim) -> Dim:
    total: dict[Monomial, int] = {}
    for left, i in terms_of(a):
        for right, j in terms_of(b):
            monomial = tuple(sorted(left + right, key=lambda atom: atom.text))
            total[monomial] = total.get(monomial, 0) + i * j
    return from_terms(total)
