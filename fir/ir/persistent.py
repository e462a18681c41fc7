"""The persistent table that a graph keeps its nodes and their consumers in."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, Generic, TypeVar

from pyrsistent import PMap, pmap

from fir.ir.frozen import Frozen, put

K = TypeVar("K", int, tuple[int, int])
V = TypeVar("V")
_PAGE_BITS = 6
_NO_PAGE: MappingProxyType[Any, Any] = MappingProxyType({})


class Table(Mapping[K, V], Frozen, Generic[K, V]):
    """A `pmap` of small read-only pages, keyed by a node's key or by a pair that starts with one.

    The garbage collector walks all of each version of a `pmap`, shared or not. With one entry per node, that made an
    edit cost time in proportion to the graph. Pages make the `pmap` 64 times shorter, and quicker to build as well.
    """

    __slots__ = ("_length", "_pages")
    _pages: PMap[int, MappingProxyType[K, V]]
    _length: int

    def __init__(self, pages: PMap[int, MappingProxyType[K, V]] = pmap(), length: int = 0) -> None:
        put(self, "_pages", pages)
        put(self, "_length", length)

    def __getitem__(self, key: K) -> V:
        return self._pages[(key[0] if isinstance(key, tuple) else key) >> _PAGE_BITS][key]

    def __iter__(self) -> Iterator[K]:
        return iter(sorted(self.to_dict()))

    def __len__(self) -> int:
        return self._length

    def to_dict(self) -> dict[K, V]:
        """A mutable copy, in no particular order."""
        entries: dict[K, V] = {}
        for page in self._pages.values():
            entries.update(page.copy())
        return entries

    def updated(self, changes: Mapping[K, V | None]) -> "Table[K, V]":
        """A new table with these entries. None removes a key."""
        pages: dict[int, dict[K, V]] = {}
        length = self._length
        for key, value in changes.items():
            number = (key[0] if isinstance(key, tuple) else key) >> _PAGE_BITS
            if (page := pages.get(number)) is None:
                page = pages[number] = self._pages.get(number, _NO_PAGE).copy()
                length -= len(page)
            if value is None:
                page.pop(key, None)
            else:
                page[key] = value
        evolver = self._pages.evolver()
        for number, page in pages.items():
            length += len(page)
            if page:
                evolver.set(number, MappingProxyType(page))
            elif number in self._pages:
                evolver.remove(number)
        return Table(evolver.persistent(), length)
