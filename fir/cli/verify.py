"""`fir verify`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fir.cli.flags import SEVERAL, add_json_flag
from fir.cli.terminal import print_json, say
from fir.verify import compare


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="A", help="the model that is taken to be right")
    parser.add_argument("second", type=Path, metavar="B", help="the model that should compute the same")
    parser.add_argument("--feed", **SEVERAL, type=Path, metavar="X.npz", help="real inputs, by name")
    parser.add_argument("--exact", action="store_true", help="demand the same bits, not just the same up to rounding")
    add_json_flag(parser)


def run(args: Namespace) -> int:
    result = compare(args.first, args.second, args.feed, demand="bits" if args.exact else "values")
    if args.json:
        found = result.mismatch and {"tensor": result.mismatch.tensor, "reason": result.mismatch.reason}
        print_json({"agree": result.agree, **result._asdict(), "mismatch": found})
    else:
        say([str(result)])
    return 0 if result.agree else 1
