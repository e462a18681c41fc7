"""Removes or weakens each guard of each rule, one at a time, and sees whether the generated checks notice.

    python -m benchmarks.mutation [FAMILY_OR_RULE ...] [--firings N] [--deep N]

A mutant is tried on the graphs that `check_rule` draws for the real rule, near misses included, and is run wherever its
result differs from the real rule's. If it survives, it gets a search `--deep` times as long with another seed:

    wrong      caught: the model is wrong, or does not load or run
    raises     caught: the rule raises an error, or never reaches a fixed point
    missed     unsound, but only the deep search shows it
    harmless   it gave other results, and all were right: the guard is about size or speed, or is too cautious
    same       it never gave another result: another guard or the engine covers it, or no generated graph gets there

The last two prove nothing. Read them.
"""

import argparse
import ast
import inspect
import sys
from collections import Counter
from functools import cache
from types import ModuleType

import rewrites
from benchmarks.mutants import definitions, mutants, needed_by
from fir.ir import UnsupportedError
from fir.rewriting import passes_in
from fir.testing import Fault, generator_in, lowers_tensorflow, rules_in
from fir.testing.checks import DEFAULT_FIRINGS, search_rule
from fir.testing.judge import judge
from fir.testing.paths import Watched
from fir.testing.search import Search, applied
from fir.verify.runtime import RunError
from property_tests import examples

VERDICTS = ("wrong", "raises", "missed", "harmless", "same")


class Recorder(Search):
    """Keeps each distinct graph with the real rule's result, unless that is at fault itself."""

    def __init__(self, rule, seed):
        super().__init__(Watched(rule), exact=rule.exact, seed=seed, shrink=False)
        self.rule, self.recorded = rule, {}

    def tried(self, drawn):
        if fault := super().tried(drawn):
            print(f"the real {self.rule.name} is at fault: {fault}", file=sys.stderr)
        elif drawn and drawn.bare.graph not in self.recorded:
            self.recorded[drawn.bare.graph] = drawn, applied(self.rule, drawn.bare.graph)


@cache
def graphs_for(rule, firings, seed):
    recorder = Recorder(rule, seed)
    search_rule(recorder, rule, generator_in(examples, rule), firings)
    return list(recorder.recorded.values())


def verdict_on(pairs, firings, seed):
    """`pairs` holds each real rule that the mutation reaches, with its mutant."""
    verdict = "same"
    for real, mutant in pairs:
        for drawn, expected in graphs_for(real, firings, seed):
            if (after := applied(mutant, drawn.bare.graph)) == expected:
                continue
            try:
                found = judge(drawn.case(), after, exact=real.exact)
            except (RunError, UnsupportedError):
                continue
            if isinstance(found, Fault):
                return "raises" if found.kind == "raises" else "wrong"
            verdict = "harmless"
    return verdict


def verdicts_in(module, rules, firings, deep):
    tree = ast.parse(inspect.getsource(module))
    defined = definitions(tree)
    homes = {
        each: name
        for name, value in vars(module).items()
        for each in (value if type(value) is list else [value])
        if any(each is rule for rule in rules)
    }
    for mutant in mutants(tree):
        if reached := [rule for rule, home in homes.items() if mutant.owner in needed_by(home, defined)]:
            mutated = ModuleType(module.__name__)
            exec(mutant.code(tree, module.__file__), vars(mutated))
            by_name = {each.name: each for each in passes_in(mutated)}
            pairs = [(rule, by_name[rule.name]) for rule in reached]
            verdict = verdict_on(pairs, firings, 0)
            if deep and verdict in ("harmless", "same"):
                deeper = verdict_on(pairs, firings * deep, 1)
                verdict = {"wrong": "missed", "raises": "missed", "same": verdict}.get(deeper, deeper)
            yield mutant, verdict
    graphs_for.cache_clear()


def summary(counts):
    return f"{counts.total()} mutants: " + ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="FAMILY_OR_RULE")
    parser.add_argument("--firings", type=int, default=DEFAULT_FIRINGS)
    parser.add_argument("--deep", type=int, default=10)
    args = parser.parse_args()
    rules = [rule for rule in rules_in(rewrites) if not lowers_tensorflow(rule)]
    rules = [rule for rule in rules if not args.names or {rule.family, rule.name} & {*args.names}]
    counts = Counter()
    for name in dict.fromkeys(rule.function.__module__ for rule in rules):
        own = [rule for rule in rules if rule.function.__module__ == name]
        found = Counter()
        for mutant, verdict in verdicts_in(sys.modules[name], own, args.firings, args.deep):
            found[verdict] += 1
            if verdict not in ("wrong", "raises"):
                print(f"{verdict:8} {name}:{mutant}", flush=True)
        print(f"{name}: {summary(found)}", flush=True)
        counts += found
    caught = counts["wrong"] + counts["raises"]
    print(summary(counts))
    if args.deep:
        print(f"caught {caught} of the {caught + counts['missed']} that were shown to be unsound")


if __name__ == "__main__":
    main()
