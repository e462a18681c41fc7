"""Removes or weakens each guard of each rule, one at a time, and sees whether the generated checks notice.

    python -m benchmarks.mutation                        every guard that a rule reaches, in any module
    python -m benchmarks.mutation pads common.affine     those in these modules; a package stands for all of its own
    python -m benchmarks.mutation merge_pads             those that a rule reaches in its module, tried on it alone
    python -m benchmarks.mutation affine --rules linear  tried on these rules or families alone

A mutant is tried on the graphs that `check_rule` draws for each real rule that reaches it, near misses included, until
one catches it. It is run wherever its result differs from the real rule's. With `--deep`, the survivors get a search so
many times as long, with another seed.

    wrong      caught: the model is wrong, or does not load or run
    raises     caught: the rule raises an error, or never ends
    missed     unsound, but only the deep search shows it
    harmless   it gave other results, and all were right: the guard is about size or speed, or is too cautious
    same       it never gave another result: another guard or the engine covers it, or no graph needs the guard
    unreached  no graph got as far as the guard

The last three prove nothing. Read them. Each survivor is printed as `verdict | module | mutant | line`.
"""

import argparse
import signal
import sys
from collections import Counter, defaultdict
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module

import rewrites
from benchmarks.mutants import mutants
from benchmarks.sources import Sources
from fir.ir import UnsupportedError
from fir.rewriting import passes_in
from fir.testing import Fault, generator_in, lowers_tensorflow, rules_in
from fir.testing.checks import DEFAULT_FIRINGS, search_rule
from fir.testing.judge import judge
from fir.testing.paths import Watched
from fir.testing.search import Search, applied
from fir.verify.runtime import RunError
from property_tests import examples

CAUGHT = ("wrong", "raises")
VERDICTS = (*CAUGHT, "missed", "harmless", "same", "unreached")  # of two verdicts on a mutant, the earlier holds
SECONDS = 2  # of processor time for one graph, after which a mutant is taken never to end
SOURCES = Sources(rewrites)
FILES = frozenset(SOURCES.files.values())


class Endless(BaseException):
    """No rule can catch this by mistake."""


@contextmanager
def time_limit():
    def stop(*_):
        raise Endless

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@contextmanager
def lines_run():
    """Gives a set that fills with each (file, line) of the rules' package that runs."""
    lines = set()

    def stepped(frame, *_):
        lines.add((frame.f_code.co_filename, frame.f_lineno))
        return stepped

    sys.settrace(lambda frame, *_: stepped if frame.f_code.co_filename in FILES else None)
    try:
        yield lines
    finally:
        sys.settrace(None)


class Recorder(Search):
    """Keeps each distinct graph with the real rule's result and the lines that it ran, unless that is at fault."""

    def __init__(self, rule, firings, seed):
        super().__init__(Watched(rule), exact=rule.exact, seed=seed, shrink=False)
        self.rule, self.recorded, self.judged = rule, {}, {}
        with SOURCES.afresh(), lines_run() as self.lines_at_import:
            import_module(rule.function.__module__)
        search_rule(self, rule, generator_in(examples, rule), firings)

    def tried(self, drawn):
        if fault := super().tried(drawn):
            print(f"the real {self.rule.name} is at fault: {fault}", file=sys.stderr)
        elif drawn and (graph := drawn.bare.graph) not in self.recorded:
            with lines_run() as lines:
                self.recorded[graph] = drawn, applied(self.rule, graph), lines

    def verdict_on(self, mutant):
        lines = mutant.lines(SOURCES)
        is_in_pattern = bool(lines & self.lines_at_import)
        reaching = [(drawn, real) for drawn, real, ran in self.recorded.values() if is_in_pattern or lines & ran]
        if not reaching:
            return "unreached"
        with SOURCES.afresh({SOURCES.files[mutant.owner.module]: code_of(mutant)}):
            module = import_module(self.rule.function.__module__)
        mutated, verdict = next(each for each in passes_in(module) if each.name == self.rule.name), "same"
        for drawn, real in reaching:
            try:
                with time_limit():
                    after = applied(mutated, drawn.bare.graph)
            except Endless:
                return "raises"
            if after != real and (verdict := stronger(verdict, self.verdict_for(drawn, after))) in CAUGHT:
                break
        return verdict

    def verdict_for(self, drawn, after):
        if (key := (drawn.bare.graph, after)) not in self.judged:
            try:
                found = judge(drawn.case(), after, exact=self.rule.exact)
            except (RunError, UnsupportedError):
                return "same"
            is_fault = isinstance(found, Fault)
            self.judged[key] = "harmless" if not is_fault else "raises" if found.kind == "raises" else "wrong"
        return self.judged[key]


stronger = partial(min, key=VERDICTS.index)


@cache
def code_of(mutant):
    return mutant.code(SOURCES)


def definition_of(rule):
    """The function that is the rule, or the list that holds it."""
    module = rule.function.__module__
    for name, value in vars(sys.modules[module]).items():
        if any(each is rule for each in (value if type(value) is list else [value])):
            return SOURCES.defined[module].get(name)
    return None


def is_named(module, names):
    return any(f".{name}." in f".{module}." for name in names)


def trials(names, rule_names):
    """For each rule, the chosen mutants that it may reach."""
    rules = [rule for rule in rules_in(rewrites) if not lowers_tensorflow(rule)]
    for name in {*names, *rule_names} - {rule.name for rule in rules}:
        if not any(is_named(module, [name]) for module in SOURCES.files):
            sys.exit(f"no module or rule is named {name}")
    needs = {rule: SOURCES.needed_by(definition_of(rule)) for rule in rules}
    every = list(mutants(SOURCES, set().union(*needs.values())))
    chosen = {module for module in SOURCES.files if not names or is_named(module, names)}
    found = {}
    for rule in rules:
        home = rule.function.__module__
        if not rule_names or rule.name in rule_names or is_named(home, rule_names):
            modules = chosen | {home} if rule.name in names else chosen
            found[rule] = [each for each in every if each.owner.module in modules and each.owner in needs[rule]]
    return found


def verdicts_on(trials, firings, seed):
    """Only one rule's graphs are held at a time, and none are drawn for a rule whose mutants are all caught."""
    verdicts = {mutant: "unreached" for reached in trials.values() for mutant in reached}
    for rule, reached in trials.items():
        if alive := [mutant for mutant in reached if verdicts[mutant] not in CAUGHT]:
            recorder = Recorder(rule, firings, seed)
            verdicts.update({mutant: stronger(verdicts[mutant], recorder.verdict_on(mutant)) for mutant in alive})
    return verdicts


def summary(counts):
    return f"{counts.total()} mutants: " + ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS)


def report(verdicts):
    counts = defaultdict(Counter)
    for mutant in sorted(verdicts, key=lambda each: (each.owner.module, each.old.lineno, each.old.col_offset)):
        counts[mutant.owner.module][verdicts[mutant]] += 1
        if verdicts[mutant] not in CAUGHT:
            print(f"{verdicts[mutant]} | {mutant.owner.module} | {mutant} | line {mutant.old.lineno}")
    for module, found in counts.items():
        print(f"{module}: {summary(found)}")
    print(summary(Counter(verdicts.values())))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="MODULE_OR_RULE")
    parser.add_argument("--rules", nargs="+", default=[], metavar="MODULE_OR_RULE")
    parser.add_argument("--firings", type=int, default=DEFAULT_FIRINGS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--deep", type=int, default=0)
    args = parser.parse_args()
    chosen = trials(args.names, args.rules)
    verdicts = verdicts_on(chosen, args.firings, args.seed)
    if args.deep:
        left = {rule: [each for each in reached if verdicts[each] not in CAUGHT] for rule, reached in chosen.items()}
        for mutant, verdict in verdicts_on(left, args.firings * args.deep, args.seed + 1).items():
            verdicts[mutant] = "missed" if verdict in CAUGHT else stronger(verdicts[mutant], verdict)
    report(verdicts)


if __name__ == "__main__":
    main()
