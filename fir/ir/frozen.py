"""Immutable building blocks."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn


class Frozen:
    """Refuses assignment. Subclasses fill their slots with `put`."""

    __slots__ = ()

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")


put = object.__setattr__


class Attrs(dict[str, Any], Frozen):
    """A read-only, hashable mapping of names to immutable values. Floats compare by their bits."""

    # A dict subclass, so that reading and `**attrs` run at the speed of C.
    __slots__ = ("_hash", "_key")
    _hash: int
    _key: tuple[tuple[str, object], ...]

    def __init__(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]] = (), /, **more: Any) -> None:
        dict.__init__(self, items, **more)
        for name, value in self.items():
            if type(value) is list:
                dict.__setitem__(self, name, tuple(value))

    def set(self, **changes: Any) -> "Attrs":
        """A copy with these entries changed. None removes an entry."""
        return Attrs((name, value) for name, value in {**self, **changes}.items() if value is not None)

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            put(self, "_key", tuple((name, _comparable(self[name])) for name in sorted(self)))
            put(self, "_hash", hash(self._key))
            return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Attrs):
            return dict.__eq__(self, other)
        return self is other or (hash(self) == hash(other) and self._key == other._key)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return Attrs, (dict(self),)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("attributes cannot be changed; use set() for a copy")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


def _comparable(value: object) -> object:
    """Keeps 1 from 1.0 and 0.0 from -0.0, and lets NaN equal itself."""
    if type(value) is float:
        return float, value.hex()
    if type(value) is tuple and value and type(value[0]) is float:
        return tuple(map(_comparable, value))
    return value


EMPTY = Attrs()
