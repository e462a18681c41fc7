"""Guessing the dynamic sizes that a model accepts. Their names rarely say that a mask is as long as past plus new."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, permutations, product
from typing import NamedTuple, TypeAlias

from fir.ir import Dim, Fact, Graph, Poly, dims
from fir.ir.poly import Atom

Sizes: TypeAlias = Mapping[str, int]

_SMALL = (2, 5, 3, 4, 7, 6)  # unlike each other, so that mixing up two axes shows
_UNITS = (1, 16, 56, 2000)  # strided convolutions need large images, and frames need long signals
_MOST_RELATED = 6


class Scheme(NamedTuple):
    """How the sizes hang together."""

    unit: int = 1  # all but the first are multiples of this
    sums: tuple[tuple[int, tuple[int, ...], int], ...] = ()  # a size, the sizes that it is the sum of, and a number


class SizeSpace:
    """The open sizes of a graph's inputs. Unnamed ones that play the same part count as one."""

    def __init__(self, graph: Graph) -> None:
        groups: dict[object, list[str]] = {}
        self.bounds: dict[str, Atom] = {}
        for node in (graph.nodes[key] for key in graph.inputs):
            fact = node.facts[0].element or node.facts[0]
            pattern = tuple(size if isinstance(size, int) else None for size in fact.shape or ())
            for axis, size in enumerate(fact.shape or ()):
                for atom in symbols_in([size]):
                    self.bounds[atom.text] = atom
                    # Unnamed first axes are all the batch. Others go together if their inputs look alike.
                    role = (pattern, axis, "mask" in node.name) if axis else 0
                    groups.setdefault(role if atom.text.startswith("?") else atom.text, []).append(atom.text)
        self.groups = list(groups.values())
        self.mentioned = _mentioned_sizes(graph)

    def schemes(self) -> Iterator[Scheme]:
        """Likely ones first."""
        every = range(len(self.groups))
        some = every[:_MOST_RELATED]
        equal = tuple((i, (1,), 0) for i in every[2:])
        yield Scheme()
        # One size is the sum of two others, as a mask's length is of past and new.
        for first, second in reversed(list(combinations(some, 2))):
            yield from (Scheme(1, ((i, (first, second), 0),)) for i in some if i not in (first, second))
        # Larger sizes: with or without a batch of 1, with or without equal sides, and then all equal.
        for unit in _UNITS if every else ():
            for batch, sides in product(((), ((0, (), 1),)), dict.fromkeys([(), equal])):
                if unit > 1 or batch or sides:
                    yield Scheme(unit, batch + sides)
            yield Scheme(unit, ((0, (), 2 * unit), *((i, (0,), 0) for i in every[1:])))
        # One size equals another, or is larger by 1.
        yield from (Scheme(1, ((i, (j,), more),)) for more in (0, 1) for i, j in permutations(some, 2))
        # One size, or all, can only be a certain number.
        for size in (1, *self.mentioned, 0) if every else ():
            yield from (Scheme(1, ((i, (), size),)) for i in some)
            yield Scheme(1, tuple((i, (), size) for i in every))

    def variations(self) -> list[list[int]]:
        """The numbers to put into a scheme: ordinary ones, then all 1, others, and each size at 0 and at 1."""
        usual = [_SMALL[index % len(_SMALL)] for index in range(len(self.groups))]
        found = [usual, [1] * len(usual), [1, *(size + 4 for size in usual[:0:-1])][: len(usual)]]
        for size in (0, 1):
            found += [[*usual[:i], size, *usual[i + 1 :]] for i in reversed(range(len(usual))[:_MOST_RELATED])]
        return [*found, [size + 7 for size in usual]]

    def sizes(self, scheme: Scheme, numbers: Sequence[int], spread: int = 0) -> Sizes:
        """A value for every symbol. With `spread`, unnamed sizes that count as one are told apart after all."""
        chosen = [number * scheme.unit if index else number for index, number in enumerate(numbers)]
        for index, terms, more in scheme.sums:
            chosen[index] = sum(chosen[term] for term in terms) + more
        return {
            name: within(self.bounds[name], 1 if spread >> place & 1 else size)
            for group, size in zip(self.groups, chosen, strict=True)
            for place, name in enumerate(dict.fromkeys(group))
        }


def atoms_in(sizes: Iterable[Dim | None]) -> Iterator[Atom]:
    for size in sizes:
        for atom in size.atoms() if isinstance(size, Poly) else ():
            yield atom
            yield from atoms_in(atom.args)


def symbols_in(sizes: Iterable[Dim | None]) -> Iterator[Atom]:
    return (atom for atom in atoms_in(sizes) if not atom.function)


def within(symbol: Atom, size: int) -> int:
    return int(min(max(size, symbol.low), symbol.high))


def evaluated(size: Dim | None, sizes: Sizes) -> int | None:
    """The number that an expression comes to. None if a symbol is missing, or the sizes cannot occur together."""
    if size is None or isinstance(size, int):
        return size
    try:
        for atom in atoms_in([size]):
            if atom.function == "broadcast" and len({dims.substitute(each, sizes) for each in atom.args} - {1}) > 1:
                return None
        result = dims.substitute(size, sizes)
    except ZeroDivisionError:
        return None
    return result if isinstance(result, int) else None


def shape_of(fact: Fact, sizes: Sizes) -> tuple[int, ...] | None:
    shape = [evaluated(size, sizes) for size in fact.shape or ()]
    found = tuple(size for size in shape if size is not None and size >= 0)
    return found if len(found) == len(shape) else None


def _mentioned_sizes(graph: Graph) -> list[int]:
    """Sizes that the model itself holds: an input may be declared dynamic and yet have to match one."""
    found: dict[int, None] = {}
    for node in graph.ordered.values():
        for fact in node.facts if not node.inputs else ():
            items = (*(fact.shape or ()), *(fact.contents or ()))
            found.update((size, None) for size in items if isinstance(size, int) and 1 < size <= 4096)
    return list(found)[:12]
