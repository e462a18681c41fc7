"""`fir check`."""

import gc
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fir.cli import plugins
from fir.cli.flags import SEVERAL
from fir.ir import UsageError, unknown_name
from fir.rewriting import Rule
from fir.testing import CheckError, check_rule, generator_in, lowers_tensorflow, rules_in
from fir.testing.checks import DEFAULT_FIRINGS

_USUAL_EXAMPLES = "property_tests.examples"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("rules", metavar="MODULE_OR_FILE", help="a package, a module or a Python file that holds rules")
    parser.add_argument("--only", **SEVERAL, metavar="NAME", help="check just these rules")
    parser.add_argument(
        "--examples",
        metavar="MODULE_OR_FILE",
        help=f"generators named after their rules (default: {_USUAL_EXAMPLES}, if the current folder has it)",
    )
    parser.add_argument(
        "--firings", type=int, default=DEFAULT_FIRINGS, metavar="N", help="graphs per rule (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="another seed gives other graphs")
    parser.add_argument("--save", metavar="FOLDER", help="where reproducers go (default: a temporary folder)")


def run(args: Namespace) -> int:
    gc.enable()  # hypothesis makes cycles
    if args.firings < 1:
        raise UsageError("--firings must be at least 1")
    rules = _chosen_rules(args)
    source = args.examples or (_USUAL_EXAMPLES if Path(*_USUAL_EXAMPLES.split(".")).is_dir() else None)
    generators = plugins.load(source) if source else None
    passed = failed = skipped = 0
    for rule in rules:
        examples = generator_in(generators, rule) if generators else None
        if lowers_tensorflow(rule) and examples is None and rule.examples is None:
            skipped += 1
            continue
        try:
            tally = check_rule(rule, examples=examples, firings=args.firings, seed=args.seed, folder=args.save)
        except CheckError as error:
            failed += 1
            print(f"FAIL {error}\n", flush=True)
        else:
            passed += 1
            print(f"ok   {rule.name}: {tally}", flush=True)
    note = f", {skipped} not checked: ONNX Runtime cannot run TensorFlow operators" if skipped else ""
    print(f"{passed} passed, {failed} failed{note}")
    return int(failed > 0)


def _chosen_rules(args: Namespace) -> list[Rule]:
    rules = rules_in(plugins.load(args.rules))
    if not rules:
        raise UsageError(f"{args.rules} has no rule under a public name; make one with fir.rewriting.rule")
    names = [rule.name for rule in rules]
    for name in args.only:
        if name not in names:
            raise unknown_name("rule", name, names)
    return [rule for rule in rules if not args.only or rule.name in args.only]
