"""Mutable overlays on a graph's persistent tables. They exist only inside a draft."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from types import MappingProxyType
from typing import TypeAlias

from fir.ir.node import Node, OutPort, new_node
from fir.ir.persistent import Table
from fir.ir.view import Uses

Use: TypeAlias = tuple[int, int]
_holds = dict.__contains__
_WIDE = 32  # a node with more operands than this has its edits gathered
_CROWDED = 256  # a node with more consumers than this keeps them in a persistent table


class NodeTable(dict[int, Node]):
    """Reads through to the persistent table, and remembers what was written."""

    __slots__ = ("base", "changed", "rewired")

    def __init__(self, base: Table[int, Node]) -> None:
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
        return _holds(self, key) or (key in self.rewired if key in self.changed else key in self.base)

    def in_order(self, position: Callable[[int], int]) -> dict[int, Node]:
        """The nodes that have been read or written, which in an unpacked table is all of them."""
        return {key: self[key] for key in sorted([*self, *self.rewired], key=position)}

    def rewire(self, key: int, slot: int, source: OutPort | None) -> None:
        """Changes one operand. For a wide node the new tuple is built when it is next read, not once per operand."""
        if key not in self.rewired:
            op, inputs, attrs, facts, name, labels, notes = node = self[key]
            self.changed[key] = True
            if len(inputs) <= _WIDE:
                operands = list(inputs)
                operands[slot] = source
                self[key] = new_node((op, tuple(operands), attrs, facts, name, labels, notes))
                return
            self.rewired[key] = node, list(inputs)
            del self[key]
        self.rewired[key][1][slot] = source

    def freeze(self) -> Table[int, Node]:
        self.base = self.base.updated({key: self[key] if exists else None for key, exists in self.changed.items()})
        self.changed = {}
        return self.base


class Crowd(MutableMapping[Use, int]):
    """The consumers of a much-used node, edited without copying them."""

    def __init__(self, base: Table[Use, int]) -> None:
        self.base, self.length = base, len(base)
        self.changes: dict[Use, int | None] = {}

    def freeze(self) -> Table[Use, int]:
        self.base, self.changes = self.base.updated(self.changes) if self.changes else self.base, {}
        return self.base

    def __getitem__(self, use: Use) -> int:
        return self.freeze()[use]

    def __setitem__(self, use: Use, index: int) -> None:
        self.changes[use], self.length = index, self.length + 1  # an input is always freed before it is connected

    def __delitem__(self, use: Use) -> None:
        self.changes[use], self.length = None, self.length - 1

    def __iter__(self) -> Iterator[Use]:
        return iter(self.freeze())

    def __len__(self) -> int:
        return self.length


class ConsumerTable(dict[int, MutableMapping[Use, int]]):
    """Hands out a private copy of a node's consumers the first time that they are asked for."""

    __slots__ = ("_unpacked", "base")

    def __init__(self, base: Table[int, Uses]) -> None:
        self.base = base
        self._unpacked: Mapping[int, Uses] = base

    def unpack(self) -> None:
        self._unpacked = self.base.to_dict()

    def __missing__(self, key: int) -> MutableMapping[Use, int]:
        uses = self._unpacked[key]
        mine = self[key] = uses.copy() if isinstance(uses, MappingProxyType) else Crowd(uses)  # type: ignore[arg-type]
        return mine

    def freeze(self, existence: Mapping[int, bool]) -> Table[int, Uses]:
        changes: dict[int, Uses | None] = {
            key: MappingProxyType(uses) if len(uses) <= _CROWDED and type(uses) is dict else _crowded(uses)
            for key, uses in self.items()
        }
        changes.update((key, None) for key, exists in existence.items() if not exists)
        self.base = self._unpacked = self.base.updated(changes)
        self.clear()
        return self.base


def _crowded(uses: Uses) -> Uses:
    return uses.freeze() if isinstance(uses, Crowd) else Table[Use, int]().updated(uses)
