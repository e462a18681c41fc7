"""A package as syntax trees: what each definition refers to, and fresh copies of its modules with one changed."""

import ast
import sys
from contextlib import contextmanager
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from unittest import mock


class Definition(NamedTuple):
    """A function, a class or a variable at the top of a module, or a method."""

    module: str
    name: str
    statement: ast.stmt


class Sources:
    def __init__(self, package):
        self._package = package
        self.files, self.trees, self.defined, self.methods = {}, {}, {}, {}
        self._imported = {}
        root = Path(package.__file__).parent
        for path in sorted(root.rglob("*.py")):
            module = ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
            self.files[module], self.trees[module] = str(path), ast.parse(path.read_text(encoding="utf-8"))
            self.defined[module], self._imported[module] = {}, {}
            for statement in self.trees[module].body:
                self._read(module, statement)

    def _read(self, module, statement):
        names = []
        if isinstance(statement, ast.ImportFrom):
            self._imported[module].update({a.asname or a.name: (statement.module, a.name) for a in statement.names})
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names = [statement.name]
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            names = [each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)]
        self.defined[module].update(dict.fromkeys(names, names and Definition(module, names[0], statement)))
        for method in methods_of(Definition(module, "", statement)):
            self.methods.setdefault(method.statement.name, []).append(method)

    def find(self, module, node):
        """The definition that a name, or `other_module.name`, stands for."""
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            return self._named(".".join(self._imported[module].get(node.value.id, ())), node.attr)
        return self._named(module, node.id) if isinstance(node, ast.Name) else None

    def _named(self, module, name):
        if module not in self.defined:
            return None
        return self.defined[module].get(name) or self._named(*self._imported[module].get(name, ("", "")))

    def needed_by(self, definition):
        """A definition and all those that it refers to, however indirectly. A class brings its methods."""
        found, stack = set(), [definition]
        while stack:
            if (each := stack.pop()) and each not in found:
                found.add(each)
                stack += [*methods_of(each), *(self.find(each.module, node) for node in ast.walk(each.statement))]
        return found

    @contextmanager
    def afresh(self, changed=None):
        """Within, the package's modules are imported anew. `changed` maps a file to the code that it then holds."""
        name = self._package.__name__
        with (
            mock.patch.dict(sys.modules),
            mock.patch.object(SourceFileLoader, "get_code", _code_getter(changed or {})),
        ):
            for module in self.files:
                sys.modules.pop(module, None)
            sys.modules[name] = ModuleType(name)  # the real one would import every module
            sys.modules[name].__path__ = self._package.__path__
            yield


def methods_of(definition):
    module, _, statement = definition
    body = statement.body if isinstance(statement, ast.ClassDef) else []
    return [
        Definition(module, f"{statement.name}.{each.name}", each) for each in body if isinstance(each, ast.FunctionDef)
    ]


_real_code = cache(SourceFileLoader.get_code)


def _code_getter(changed):
    return lambda loader, name: changed.get(loader.path) or _real_code(loader, name)
