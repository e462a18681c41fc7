"""The options that fit a model to its target."""

from argparse import ArgumentParser, Namespace

import rewrites
from fir.cli.flags import SEVERAL
from fir.ir import Graph
from fir.rewriting import Pipeline


def configure(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("target")
    group.add_argument("--opset", type=int, metavar="N", help="convert to this opset, and fuse to its operators")
    group.add_argument("--without", **SEVERAL, metavar="OP", help="decompose these operators")


def extend(pipeline: Pipeline, graph: Graph, args: Namespace) -> Pipeline:
    return rewrites.targeting(pipeline, graph, opset=args.opset, without=args.without)
