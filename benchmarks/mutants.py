"""The ways to remove or weaken one guard in a module of rules."""

import ast
import copy
from typing import NamedTuple

# For a comparison that should be true more often, and for one that should be false more often.
LOOSER = {
    True: {ast.Lt: ast.LtE, ast.Gt: ast.GtE},
    False: {ast.LtE: ast.Lt, ast.GtE: ast.Gt},
}


class Mutant(NamedTuple):
    owner: str  # the function or the variable of the module that holds the guard
    old: ast.expr
    new: ast.expr
    change: str

    def code(self, tree, filename):
        """The whole module, with the guard changed."""
        mutated = copy.deepcopy(tree, {id(self.old): self.new})
        return compile(ast.fix_missing_locations(mutated), filename, "exec")

    def __str__(self):
        return f"{self.old.lineno} {self.owner}: `{ast.unparse(self.old)[:90]}` {self.change}"


def definitions(tree):
    """Each statement of the module by the names that it defines."""
    found = {}
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            found[statement.name] = statement
        elif isinstance(statement, ast.Assign):
            found.update((name, statement) for target in statement.targets for name in names_in(target))
    return found


def names_in(node):
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]


def needed_by(name, defined):
    """A definition and all those that it refers to, however indirectly."""
    found, stack = set(), [name]
    while stack:
        if (name := stack.pop()) in defined and name not in found:
            found.add(name)
            stack += names_in(defined[name])
    return found


def mutants(tree):
    defined = definitions(tree)
    found = {}
    for owner, statement in defined.items():
        for node in ast.walk(statement):
            for mutant in Guards(defined).at(node, owner):
                found.setdefault((id(mutant.old), mutant.change), mutant)
    return sorted(found.values(), key=lambda mutant: (mutant.old.lineno, mutant.old.col_offset))


class Guards:
    def __init__(self, defined):
        self.defined, self.followed = defined, set()

    def at(self, node, owner):
        if isinstance(node, ast.If):
            yield from self.branches(node.test, node.body[0], (node.orelse or [None])[0], owner)
        elif isinstance(node, ast.IfExp):
            yield from self.branches(node.test, node.body, node.orelse, owner)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "once":
            yield Mutant(owner, node, node.args[0], "without once")
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "such_that":
            yield Mutant(owner, node, node.func.value, "without its condition")
            yield from self.inside(node.args[0], True, owner)

    def branches(self, test, then, otherwise, owner):
        if declines(then) or declines(otherwise):
            yield from self.weakened(test, not declines(then), owner)
        elif otherwise is None and isinstance(then, ast.Return):  # an early success
            yield from self.weakened(test, True, owner)

    def weakened(self, test, wanted, owner):
        """Each change that makes a condition come out as `wanted` more often."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            yield from self.weakened(test.operand, not wanted, owner)
        elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == wanted:
            for part in test.values:
                yield from self.weakened(part, wanted, owner)
        elif not isinstance(test, ast.Constant):
            yield Mutant(owner, test, forced(test, wanted), f"is {wanted}")
            yield from self.inside(test, wanted, owner)

    def inside(self, test, wanted, owner):
        """The changes that stop short of forcing the whole condition."""
        if isinstance(test, ast.BoolOp):
            for part in test.values:
                yield from (each for each in self.weakened(part, wanted, owner) if each.old is not part)
        elif isinstance(test, ast.Compare) and (looser := LOOSER[wanted].get(type(test.ops[0]))):
            new = ast.Compare(test.left, [looser(), *test.ops[1:]], test.comparators)
            yield Mutant(owner, test, new, "is off by one")
        elif isinstance(test, ast.Call) and ast.unparse(test.func) == ("all" if wanted else "any"):
            new = ast.Call(ast.Name("any" if wanted else "all", ast.Load()), test.args, [])
            yield Mutant(owner, test, new, "with all and any swapped")
        elif isinstance(test, ast.Lambda):
            yield from (each for each in self.weakened(test.body, wanted, owner) if each.old is not test.body)
        elif isinstance(name := test.func if isinstance(test, ast.Call) else test, ast.Name):
            for source, home in self.sources(name.id, owner):
                if isinstance(source, ast.BoolOp | ast.Compare | ast.UnaryOp) and id(source) not in self.followed:
                    self.followed.add(id(source))
                    yield from (each for each in self.weakened(source, wanted, home) if each.old is not source)

    def sources(self, name, owner):
        """What a local variable is set to, or what a function of the module returns."""
        for node in ast.walk(self.defined[owner]):
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
                yield node.value, owner
        if isinstance(function := self.defined.get(name), ast.FunctionDef):
            yield from ((node.value, name) for node in ast.walk(function) if isinstance(node, ast.Return))


def declines(node):
    if isinstance(node, ast.Return):
        return node.value is None or declines(node.value)
    if isinstance(node, ast.Constant):
        return node.value is None or node.value is False
    return isinstance(node, ast.Continue) or (isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "miss")


def forced(test, outcome):
    """The outcome, after any assignments that the condition makes."""
    if not any(isinstance(node, ast.NamedExpr) for node in ast.walk(test)):
        return ast.Constant(outcome)
    return ast.Subscript(ast.Tuple([test, ast.Constant(outcome)], ast.Load()), ast.Constant(1), ast.Load())
