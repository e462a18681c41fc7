"""Runs `check_pass` on an optimizer for a while, and lists the distinct kinds of fault.

    python -m benchmarks.fuzz onnxslim --minutes 10 --save faults/
    python -m benchmarks.fuzz fir --minutes 60

A peer gets only whole random graphs that ONNX's checker accepts, and is held to the lenient, inexact comparison. fir is
held to both, and also gets the graphs made for each of its rules. Exits with 1 if fir has a fault.
"""

import argparse
import itertools
import logging
import re
import shutil
import sys
import time
import traceback
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import onnx

import fir
import rewrites
from benchmarks.fuzzed import PEERS
from fir.testing import (
    Case,
    Fault,
    RarelyFiresError,
    UnsoundError,
    check_pass,
    generator_in,
    lowers_tensorflow,
    rules_in,
)
from fir.testing.checks import search_rule
from fir.testing.judge import judge
from fir.testing.sandbox import Sandbox
from fir.testing.search import Search
from fir.verify.runtime import CANNOT_RUN
from property_tests import examples

BATCH = 50  # graphs between two looks at the clock


class Findings:
    """Faults by kind: what went wrong, and with which operators."""

    def __init__(self, folder):
        self.folder, self.kinds, self.graphs = folder, Counter(), 0

    def is_known(self, fault):
        if known := kind_of(fault) in self.kinds:
            self.kinds[kind_of(fault)] += 1
        return known

    def add(self, fault, source):
        if self._is_first(kind_of(fault), source, fault) and self.folder:
            fault.save(self.folder / str(len(self.kinds)))

    def add_breakdown(self, error, source):
        kind = "the check itself raises", f"{type(error).__name__} on {source}"
        self._is_first(kind, source, "".join(traceback.format_exception(error)))

    def _is_first(self, kind, source, report):
        """Counts a finding. The first of a kind is printed at once, so that a run that is cut short loses nothing."""
        self.kinds[kind] += 1
        if self.kinds[kind] == 1:
            print(f"--- {len(self.kinds)}. among {source}, after {self.graphs} graphs: {report}\n", flush=True)
        return self.kinds[kind] == 1

    def counting(self, function):
        def counted(model):
            self.graphs += 1
            return function(model)

        return counted


def kind_of(fault):
    """An error by its wording; a wrong result by the operators that the optimizer removed, or else had before it."""
    if fault.kind in ("raises", "interface"):
        return fault.kind, " ".join(re.findall(r"\b[A-Za-z]{3,}\b", fault.reason)[:7])
    before, after = Counter(fault.case.graph.op_counts), Counter()
    with suppress(fir.Error):
        after.update((fault.after if isinstance(fault.after, fir.Graph) else fir.load(fault.after)).op_counts)
    return fault.kind, " ".join(sorted(before - after or before))


def fuzz_peer(name, findings, seed):
    sandbox = Sandbox(seconds=30)

    def optimize(model):
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            return model
        return sandbox.call(PEERS[name], model)

    for each in itertools.count(seed):
        yield "whole graphs", partial(whole_graphs, findings, optimize, onnx=True, seed=each)


def fuzz_fir(findings, seed):
    # The graphs made for the rules between opsets are half converted, and so are no models to optimize.
    rules = [rule for rule in rules_in(rewrites) if not rule.function.__module__.startswith("rewrites.opsets")]
    rules = itertools.cycle(rule for rule in rules if not lowers_tensorflow(rule))
    for each, rule in enumerate(rules, seed):
        exact = each % 3 > 0
        pipeline = rewrites.PIPELINE.exact() if exact else rewrites.PIPELINE
        yield "whole graphs", partial(whole_graphs, findings, pipeline, exact=exact, seed=each)
        exact &= rule.exact
        search = Search(
            findings.counting(pipeline), exact=exact, seed=each, ignore=partial(is_passed_over, findings, exact)
        )
        yield f"graphs for {rule.name}", partial(search_rule, search, rule, generator_in(examples, rule), BATCH // 3)


def is_passed_over(findings, exact, fault):
    return was_there_before(fault, exact) or findings.is_known(fault)


def was_there_before(fault, exact):
    """A reference says what its rule must give. The pipeline may instead leave a node that the runtime gets wrong."""
    if fault.case.reference is None:
        return False
    try:
        return not isinstance(judge(Case(fault.case.graph, [fault.feed]), fault.after, exact=exact), Fault)
    except CANNOT_RUN:
        return fault.kind in ("invalid", "fails to run")


def whole_graphs(findings, function, **options):
    try:
        check_pass(findings.counting(function), graphs=BATCH, ignore=findings.is_known, **options)
    except UnsoundError as error:
        shutil.rmtree(error.folder)
        return error.fault
    except RarelyFiresError as error:
        sys.exit(f"nothing was checked: {error}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tool", choices=["fir", *PEERS])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--kinds", type=int, default=sys.maxsize, help="stop after so many kinds")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep a reproducer of each kind")
    args = parser.parse_args()
    findings, start, seed = Findings(args.save), time.monotonic(), args.seed << 20
    logging.disable(logging.WARNING)  # what a pass says of the nodes that it leaves alone
    for source, batch in fuzz_fir(findings, seed) if args.tool == "fir" else fuzz_peer(args.tool, findings, seed):
        try:
            if fault := batch():
                findings.add(fault, source)
        except Exception as error:  # one broken generator must not end a long run, nor go unnoticed
            findings.add_breakdown(error, source)
        if time.monotonic() - start > 60 * args.minutes or len(findings.kinds) >= args.kinds:
            break
    minutes = (time.monotonic() - start) / 60
    print(f"{args.tool}: {len(findings.kinds)} kinds of fault in {findings.graphs} graphs and {minutes:.1f} minutes")
    for number, ((kind, detail), count) in enumerate(findings.kinds.items(), 1):
        print(f"{number:3}. {kind}: {detail} ({count} times)")
    return int(args.tool == "fir" and bool(findings.kinds))


if __name__ == "__main__":
    sys.exit(main())
