"""`fir passes`."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from typing import Any

from fir.cli import selection
from fir.cli.flags import add_json_flag
from fir.cli.terminal import print_json, say, table
from fir.rewriting import Pass, Rule

_COLUMNS = ("phase", "stage", "family", "name", "exact", "default", "summary")


def configure(parser: ArgumentParser) -> None:
    selection.configure(parser)
    parser.add_argument("--all", action="store_true", help="also list the passes that would not run")
    add_json_flag(parser)


def run(args: Namespace) -> int:
    with redirect_stdout(sys.stderr):  # a plugin may print
        pipeline = selection.pipeline(args)
    listed = [_facts(each, each.name in pipeline.enabled) for each in (pipeline.passes if args.all else pipeline)]
    if args.json:
        print_json({"passes": listed})
    else:
        columns = ("runs", *_COLUMNS) if args.all else _COLUMNS
        lines = table([[_cell(each[column]) for column in columns] for each in listed], columns)
        say(lines[:1] + lines[2:])  # a rule under the headers would be as long as the longest summary
    return 0


def _facts(each: Pass, runs: bool) -> dict[str, Any]:
    return {
        **{name: getattr(each, name) for name in ("name", "phase", "family", "exact", "default", "after", "before")},
        "stage": each.stage if isinstance(each, Rule) else None,
        "conditional": each.when is not None,
        "runs": runs,
        "summary": each.summary,
    }


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else value
