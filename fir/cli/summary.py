"""How `fir optimize` ends: a table of operators and sizes before and after, and what the library had to say."""

import logging
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, NamedTuple

from fir.cli.terminal import print_json, say, table
from fir.formats.views.overview import Totals, in_units, operator_changes

_MOST_OPERATORS = 12
_LOGGERS = ("fir", "rewrites")


class Side(NamedTuple):
    """The model before, or after. Weights in a separate file are no part of `file_bytes`."""

    totals: Totals
    file_bytes: int | None


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.notices: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self.notices:
            self.notices.append(text)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Gathers what is logged, and keeps what a plugin prints off stdout. An error is preceded by the notices so far."""
    collector, levels = _Collector(), {log: log.level for log in map(logging.getLogger, _LOGGERS)}
    logging.root.addHandler(collector)
    for log in levels:
        log.setLevel(logging.INFO)
    try:
        with redirect_stdout(sys.stderr):
            yield collector.notices
    except Exception:
        say(_notes(collector.notices), sys.stderr)
        raise
    finally:
        logging.root.removeHandler(collector)
        for log, level in levels.items():
            log.setLevel(level)


def show(args: Namespace, before: Side, after: Side, notices: list[str], origins: dict[str, Any]) -> None:
    """`after` has no file if a check kept it from being written."""
    written = after.file_bytes is not None
    if args.json:
        sides = {
            name: {**side.totals._asdict(), "file_bytes": side.file_bytes}
            for name, side in (("before", before), ("after", after))
        }
        paths = {"input": str(args.input), "output": str(args.output), "written": written}
        print_json({**paths, **sides, "notices": notices, "origins": origins})
        return
    say(table(_rows(before, after), ("", "before", "after"), numbers=2) if written else [])
    say(_notes(notices), sys.stdout if written else sys.stderr)
    for name, origin in origins.items():
        how = f"was made by {', '.join(origin['rules'])}" if origin["rules"] else "is unchanged"
        say([f"{name!r} {how}", *(f"  from {node['op']} {node['name']}" for node in origin["nodes"])])


def _rows(before: Side, after: Side) -> list[tuple[str, object, object]]:
    counts = operator_changes(before.totals, after.totals)
    shown = [row for row in counts[:_MOST_OPERATORS] if row[1] != row[2]]
    if len(rest := counts[len(shown) :]) > 1:
        rest = [(f"{len(rest)} other operators", sum(row[1] for row in rest), sum(row[2] for row in rest))]
    return [
        *shown,
        *rest,
        ("all nodes", before.totals.nodes, after.totals.nodes),
        ("weights", in_units(before.totals.weight_bytes), in_units(after.totals.weight_bytes)),
        ("model file", in_units(before.file_bytes or 0), in_units(after.file_bytes or 0)),
    ]


def _notes(notices: list[str]) -> list[str]:
    return [f"note: {text}" for text in notices]
