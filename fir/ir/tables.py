"""Mutable overlays on a graph's persistent tables. They exist only inside a draft."""

from collections.abc import Iterator, Mapping, MutableMapping
from types import MappingProxyType
from typing import TypeAlias, TypeVar

from pyrsistent import PMap, pmap

from fir.ir.node import Node, OutPort
from fir.ir.view import Uses

T = TypeVar("T")
Use: TypeAlias = tuple[int, int]
_WIDE = 32  # a node with more operands than this has its edits gathered
_CROWDED = 1024  # a node with more consumers than this keeps them in a pmap


class NodeTable(dict[int, Node]):
    """Reads through to the persistent table, and remembers what was written."""

    __slots__ = ("base", "changed", "rewired")

    def __init__(self, base: PMap[int, Node]) -> None:
        self.base = base
        self.changed: dict[int, bool] = {}  # key -> whether the node still exists
        self.rewired: dict[int, tuple[Node, list[OutPort | None]]] = {}

    def __missing__(self, key: int) -> Node:
        if key in self.rewired:
            node, inputs = self.rewired.pop(key)
            node = node._replace(inputs=tuple(inputs))
        elif key in self.changed:
            raise KeyError(key)
        else:
            node = self.base[key]
        self[key] = node
        return node

    def __contains__(self, key: object) -> bool:
        return self.changed[key] if key in self.changed else dict.__contains__(self, key) or key in self.base

    def rewire(self, key: int, slot: int, source: OutPort | None) -> None:
        """Changes one operand. For a wide node the new tuple is built when it is next read, not once per operand."""
        if key not in self.rewired:
            op, inputs, attrs, facts, name, labels, notes = node = self[key]
            self.changed[key] = True
            if len(inputs) <= _WIDE:
                self[key] = Node(op, (*inputs[:slot], source, *inputs[slot + 1 :]), attrs, facts, name, labels, notes)
                return
            self.rewired[key] = node, list(inputs)
            del self[key]
        self.rewired[key][1][slot] = source

    def freeze(self) -> PMap[int, Node]:
        self.base = _updated(self.base, {key: self[key] if exists else None for key, exists in self.changed.items()})
        self.changed = {}
        return self.base


class Crowd(MutableMapping[Use, int]):
    """The consumers of a much-used node, edited without copying them."""

    def __init__(self, uses: PMap[Use, int]) -> None:
        self.uses = uses

    def __getitem__(self, use: Use) -> int:
        return self.uses[use]

    def __setitem__(self, use: Use, index: int) -> None:
        self.uses = self.uses.set(use, index)

    def __delitem__(self, use: Use) -> None:
        self.uses = self.uses.remove(use)

    def __iter__(self) -> Iterator[Use]:
        return iter(sorted(self.uses))

    def __len__(self) -> int:
        return len(self.uses)


class ConsumerTable(dict[int, MutableMapping[Use, int]]):
    """Hands out a private copy of a node's consumers the first time that they are asked for."""

    __slots__ = ("base",)

    def __init__(self, base: PMap[int, Uses]) -> None:
        self.base = base

    def __missing__(self, key: int) -> MutableMapping[Use, int]:
        uses = self.base[key]
        mine = self[key] = uses.copy() if isinstance(uses, MappingProxyType) else Crowd(uses)  # type: ignore[arg-type]
        return mine

    def freeze(self, existence: Mapping[int, bool]) -> PMap[int, Uses]:
        changes: dict[int, Uses | None] = {
            key: MappingProxyType(uses) if len(uses) <= _CROWDED and type(uses) is dict else _crowded(uses)
            for key, uses in self.items()
        }
        changes.update((key, None) for key, exists in existence.items() if not exists)
        self.base = _updated(self.base, changes)
        self.clear()
        return self.base


def _crowded(uses: Uses) -> Uses:
    return uses.uses if isinstance(uses, Crowd) else pmap(uses)


def _updated(table: PMap[int, T], changes: Mapping[int, T | None]) -> PMap[int, T]:
    """None removes a key. When most of the table changes, building it anew is several times quicker."""
    if 4 * len(changes) > len(table):
        merged = {**dict(table.items()), **changes}
        return pmap({key: value for key, value in merged.items() if value is not None})
    evolver = table.evolver()
    for key, value in changes.items():
        if value is not None:
            evolver.set(key, value)
        elif key in table:
            evolver.remove(key)
    return evolver.persistent()
