"""The ways to remove or weaken one guard of a rule."""

import ast
import copy
from collections import Counter
from typing import NamedTuple

from benchmarks.sources import Definition

# For a comparison that should be true more often, and for one that should be false more often.
LOOSER = {
    True: {ast.Lt: ast.LtE, ast.Gt: ast.GtE},
    False: {ast.LtE: ast.Lt, ast.GtE: ast.Gt},
}


class Mutant(NamedTuple):
    owner: Definition  # the function, method or variable that holds the guard
    old: ast.expr
    new: ast.expr
    change: str
    repeat: int = 1  # tells apart the guards of one owner that read alike

    def code(self, sources):
        """The whole module, with the guard changed."""
        mutated = copy.deepcopy(sources.trees[self.owner.module], {id(self.old): self.new})
        return compile(ast.fix_missing_locations(mutated), sources.files[self.owner.module], "exec")

    def lines(self, sources):
        return {(sources.files[self.owner.module], line) for line in range(self.old.lineno, self.old.end_lineno + 1)}

    def __str__(self):
        """It holds no line number, so that it outlives edits elsewhere."""
        repeat = f" ({self.repeat})" if self.repeat > 1 else ""
        return f"{self.owner.name}: `{ast.unparse(self.old)[:90]}` {self.change}{repeat}"


def mutants(sources, definitions):
    """Those of the guards in these definitions, and in the predicates that the guards call. Each comes once."""
    found = {}
    for owner in definitions:
        if not isinstance(owner.statement, ast.ClassDef):  # its methods are definitions of their own
            for node in ast.walk(owner.statement):
                found.update(((each.old, each.change), each) for each in Guards(sources).at(node, owner))
    seen = Counter()
    for mutant in sorted(found.values(), key=lambda m: (m.owner.module, m.old.lineno, m.old.col_offset, str(m))):
        seen[key := (mutant.owner, str(mutant))] += 1
        yield mutant._replace(repeat=seen[key])


class Guards:
    def __init__(self, sources):
        self.sources, self.followed = sources, set()

    def at(self, node, owner):
        if isinstance(node, ast.If | ast.IfExp) and "why" in owner.name:  # it declines by returning a reason
            yield from self.weakened(node.test, False, owner)
        elif isinstance(node, ast.comprehension):
            for test in node.ifs:
                yield from self.weakened(test, True, owner)
        elif isinstance(node, ast.If):
            yield from self.branches(node.test, node.body[0], (node.orelse or [None])[0], owner)
            if not node.orelse and not declines(node.body[0]) and any(map(succeeds, ast.walk(node))):
                yield from self.weakened(node.test, True, owner)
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
                yield from self.parts(part, wanted, owner)
        elif isinstance(test, ast.Compare) and (looser := LOOSER[wanted].get(type(test.ops[0]))):
            new = ast.Compare(test.left, [looser(), *test.ops[1:]], test.comparators)
            yield Mutant(owner, test, new, "is off by one")
        elif isinstance(test, ast.Call) and ast.unparse(test.func) == ("all" if wanted else "any"):
            new = ast.Call(ast.Name("any" if wanted else "all", ast.Load()), test.args, [])
            yield Mutant(owner, test, new, "with all and any swapped")
        elif isinstance(test, ast.Lambda):
            yield from self.parts(test.body, wanted, owner)
        elif isinstance(test, ast.Call) and ast.unparse(test.func) == "bool":
            yield from self.parts(test.args[0], wanted, owner)
        else:
            for source, home in self.origins(test.func if isinstance(test, ast.Call) else test, owner):
                if is_condition(source) and source not in self.followed:
                    self.followed.add(source)
                    yield from self.parts(source, wanted, home)

    def parts(self, test, wanted, owner):
        return (each for each in self.weakened(test, wanted, owner) if each.old is not test)

    def origins(self, name, owner):
        """What a local variable is set to, or what a function or a method of the package returns."""
        for node in ast.walk(owner.statement):
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == ast.unparse(name):
                yield node.value, owner
        methods = self.sources.methods.get(name.attr, []) if isinstance(name, ast.Attribute) else []
        for home in filter(None, [self.sources.find(owner.module, name), *methods]):
            yield from ((node.value, home) for node in ast.walk(home.statement) if isinstance(node, ast.Return))


def is_condition(node):
    is_test = isinstance(node, ast.Call) and ast.unparse(node.func) in ("all", "any", "bool")
    return is_test or isinstance(node, ast.BoolOp | ast.Compare | ast.UnaryOp)


def declines(node):
    if isinstance(node, ast.Return):
        return node.value is None or declines(node.value)
    if isinstance(node, ast.Constant):
        return node.value is None or node.value is False
    return isinstance(node, ast.Continue | ast.Break) or getattr(getattr(node, "func", None), "attr", "") == "miss"


def succeeds(node):
    return isinstance(node, ast.Yield) or (isinstance(node, ast.Return) and not declines(node))


def forced(test, outcome):
    """The outcome, after any assignments that the condition makes."""
    if not any(isinstance(node, ast.NamedExpr) for node in ast.walk(test)):
        return ast.Constant(outcome)
    return ast.Subscript(ast.Tuple([test, ast.Constant(outcome)], ast.Load()), ast.Constant(1), ast.Load())
