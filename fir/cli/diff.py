"""`fir diff`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import fir
from fir.cli.flags import add_json_flag
from fir.cli.progress import working
from fir.cli.terminal import print_json, say, table
from fir.formats.views.difference import Difference, differences

_MOST_SHOWN = 30


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="A", help="a model, shown with -")
    parser.add_argument("second", type=Path, metavar="B", help="another, shown with +")
    parser.add_argument("--all", action="store_true", help=f"print more than {_MOST_SHOWN} differences of each kind")
    add_json_flag(parser)


def run(args: Namespace) -> int:
    with working("comparing"):
        found = differences(fir.load(args.first), fir.load(args.second))
    if args.json:
        print_json({"same": not found, "differences": [each._asdict() for each in found]})
    else:
        say(_lines(found, None if args.all else _MOST_SHOWN) if found else ["the models are the same"])
    return int(bool(found))


def _lines(found: list[Difference], limit: int | None) -> Iterator[str]:
    for section, group in groupby(found, lambda each: each.section):
        entries = list(group)
        shown = entries[:limit]
        yield f"{section} ({len(entries):,})"
        if section == "operators":
            counts = [(each.name, each.first or 0, each.second or 0) for each in shown]
            yield from (f"  {line}" for line in table(counts, ("", "A", "B"), numbers=2))
        else:
            yield from (line for each in shown for line in _entry(each))
        if len(shown) < len(entries):
            yield f"  and {len(entries) - len(shown):,} more; --all prints them"


def _entry(each: Difference) -> Iterator[str]:
    where = f"{each.where}: " if each.where else ""
    label = where if each.section == "nodes" else f"{where}{each.name}: "
    note = f"  ({each.note})" if each.note else ""
    if each.first == each.second:
        yield f"  ~ {label}{each.second}{note}"
        return
    if each.first is not None:
        yield f"  - {label}{each.first}"
    if each.second is not None:
        yield f"  + {label}{each.second}{note}"
