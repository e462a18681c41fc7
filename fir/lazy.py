"""Lets a package import some of its names on first use, so that the command starts quickly."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def found_in(package: str, *homes: str) -> Callable[[str], Any]:
    """A `__getattr__` for the package, which takes each name in its `__all__` from the first home that has it."""

    def attribute(name: str) -> Any:
        namespace = vars(sys.modules[package])
        for home in map(import_module, homes) if name in namespace["__all__"] else ():
            if hasattr(home, name):
                return namespace.setdefault(name, getattr(home, name))
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return attribute
