"""`fir verify`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fir.ir import printable
from fir.verify import compare


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="A", help="the model that is taken to be right")
    parser.add_argument("second", type=Path, metavar="B", help="the model that should compute the same")
    parser.add_argument(
        "--feed", nargs="+", action="extend", default=[], type=Path, metavar="X.npz", help="real inputs, by name"
    )
    parser.add_argument("--exact", action="store_true", help="demand the same bits, not just the same up to rounding")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: Namespace) -> int:
    result = compare(args.first, args.second, args.feed, demand="bits" if args.exact else "values")
    found = result.mismatch and {"tensor": result.mismatch.tensor, "reason": result.mismatch.reason}
    fields = {"agree": result.agree, **result._asdict(), "mismatch": found}
    print(json.dumps(fields, indent=2) if args.json else printable(str(result)))
    return 0 if result.agree else 1
