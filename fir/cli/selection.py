"""The options that choose what runs."""

from argparse import ArgumentParser, Namespace

import rewrites
from fir.cli.flags import SEVERAL
from fir.rewriting import Pipeline
from rewrites.marks import not_fusing


def configure(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("what runs")
    group.add_argument("--exact", action="store_true", help="leave out the rules that reassociate float arithmetic")
    group.add_argument("--only", **SEVERAL, metavar="NAME", help="run just these passes or families")
    group.add_argument("--skip", **SEVERAL, metavar="NAME", help="leave out these passes or families")
    group.add_argument(
        "--no-fuse", **SEVERAL, metavar="REGEX", help="never fuse a node in whose name one of these patterns is found"
    )
    group.add_argument("--plugin", **SEVERAL, metavar="MODULE_OR_FILE", help="add the rules defined there")


def pipeline(args: Namespace) -> Pipeline:
    chosen = rewrites.PIPELINE
    if args.plugin:
        from fir.cli import plugins

        # A plugin may import one of fir's own rules, to build on it.
        found = dict.fromkeys(each for source in dict.fromkeys(args.plugin) for each in plugins.passes(source))
        chosen = chosen.adding(*(each for each in found if each not in chosen.passes))
    if args.only:
        chosen = chosen.only(*args.only)
    if args.skip:
        chosen = chosen.skipping(*args.skip)
    return not_fusing(chosen.exact() if args.exact else chosen, args.no_fuse)
