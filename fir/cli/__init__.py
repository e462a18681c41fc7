"""The `fir` command. A subcommand is a module with `configure(parser)` and `run(args)`, imported when it is called."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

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
    parser = argparse.ArgumentParser(prog="fir", description="Optimize, inspect and verify neural-network graphs.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:
            module = import_module(f"fir.cli.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(arguments)
    from fir.ir import Error, printable

    try:
        status: int = args.run(args)
    except Error as error:
        print("fir: error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return 2
    return status


def run() -> NoReturn:
    """The process's entry point."""
    # Not with --verify or --plugin, which run other people's code.
    if hurried := sys.argv[1:2] == ["optimize"] and not any(word.startswith(("--v", "--p")) for word in sys.argv):
        hurry()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting a pool of threads costs more than it saves
    try:
        status = main()
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("fir: interrupted", file=sys.stderr)
        status = 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    if hurried:
        sys.stderr.flush()
        os._exit(status)  # all is written; taking the interpreter apart would only cost time
    sys.exit(status)
