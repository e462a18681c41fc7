"""The option that keeps nodes from being fused."""

from argparse import Namespace, _ArgumentGroup

from fir.rewriting import Pipeline
from rewrites.marks import not_fusing


def configure(group: _ArgumentGroup) -> None:
    group.add_argument(
        "--no-fuse",
        nargs="+",
        action="extend",
        default=[],
        metavar="REGEX",
        help="never fuse a node in whose name one of these regular expressions is found",
    )


def restrict(pipeline: Pipeline, args: Namespace) -> Pipeline:
    return not_fusing(pipeline, args.no_fuse)
