"""What the flags of several subcommands have in common."""

from argparse import ArgumentParser, _ArgumentGroup
from typing import Any

SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}  # takes many values, and may be repeated


def add_json_flag(parser: ArgumentParser | _ArgumentGroup) -> None:
    parser.add_argument("--json", action="store_true", help="print the same facts as JSON, and nothing else")
