"""The `fir` command. A subcommand is a module with `configure(parser)` and `run(args)`, imported when it is called."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from io import TextIOWrapper
from typing import Any, NoReturn

from fir.cli.startup import hurry

COMMANDS = {
    "optimize": "optimize a model and save it as ONNX",
    "verify": "tell whether two models compute the same",
    "show": "print a model's interface, operators and sizes, or its nodes",
    "diff": "print what differs between two models",
    "passes": "list the passes and rules in the order in which they run",
    "check": "test every rule of a module on generated graphs",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status: 0 done, 1 a check failed, 2 bad input or usage."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # To ask for the terminal's width, argparse imports shutil and three compression libraries. Only help is worth it.
    formatter = partial(argparse.HelpFormatter, width=None if {"-h", "--help"} & {*arguments} else 78)
    make_parser: Any = partial(argparse.ArgumentParser, formatter_class=formatter)
    parser = make_parser(prog="fir", description="Optimize, inspect and verify neural-network graphs.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", parser_class=make_parser)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:
            module = import_module(f"fir.cli.{name}")
            module.configure(command)
            command._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1,3 is a value, not a flag
            command.set_defaults(run=module.run)
    args = parser.parse_args(arguments)
    from fir.cli.terminal import tell
    from fir.ir import Error

    try:
        status: int = args.run(args)
    except Error as error:
        tell(f"fir: error: {error}")
        return 2
    return status


def run() -> NoReturn:
    """The process's entry point."""
    # Not with --verify or --plugin, which run other people's code.
    if hurried := sys.argv[1:2] == ["optimize"] and not any(word.startswith(("--v", "--p")) for word in sys.argv):
        hurry()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting a pool of threads costs more than it saves
    if isinstance(sys.stdout, TextIOWrapper):  # a model's names may hold what the terminal's encoding does not
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = main()
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("fir: interrupted", file=sys.stderr)
        status = 2
    except BrokenPipeError:
        _discard_stdout()
        status = 0
    except OSError as error:  # such as stdout on a full disk
        print(f"fir: error: {error}", file=sys.stderr)
        _discard_stdout()
        status = 2
    if hurried:
        sys.stderr.flush()
        os._exit(status)  # all is written; taking the interpreter apart would only cost time
    sys.exit(status)


def _discard_stdout() -> None:
    """Else what is still in its buffer would fail again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
