"""What the subcommands print with. Nothing from a model reaches the terminal unescaped."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from texttable import Texttable

from fir.ir import printable


def print_json(facts: object) -> None:
    print(json.dumps(facts, indent=2))


def say(lines: Iterable[str], file: TextIO | None = None) -> None:
    for line in lines:
        print(printable(line).rstrip(), file=file)


def tell(text: str) -> None:
    """Prints what is no result, to stderr."""
    say(text.split("\n"), sys.stderr)


def table(rows: Sequence[Sequence[object]], headers: Sequence[str] = (), numbers: int = 0) -> list[str]:
    """The lines of a table whose last `numbers` columns are set to the right."""
    if not rows:
        return []
    cells = [[f"{cell:,}" if type(cell) is int else printable(str(cell)) for cell in row] for row in rows]
    sides = ["l"] * (len(rows[0]) - numbers) + ["r"] * numbers
    drawn = Texttable(max_width=0).set_deco(Texttable.HEADER).set_chars("- --")
    drawn.set_cols_dtype(["t"] * len(sides)).set_cols_align(sides).set_header_align(sides)
    drawn.add_rows([headers, *cells] if headers else cells, header=bool(headers))
    return str(drawn.draw()).split("\n")
