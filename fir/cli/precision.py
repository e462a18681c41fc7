"""`--fp16`."""

import logging
from argparse import ArgumentParser, Namespace

import rewrites
from fir.cli.progress import working
from fir.ir import Graph

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("precision")
    group.add_argument("--fp16", action="store_true", help="halve the weights and compute in float16 where it is safe")


def apply(args: Namespace, graph: Graph) -> Graph | None:
    """The graph in the precision that is asked for, or None if `--verify` finds that of no use."""
    if not args.fp16:
        return graph
    with working("converting to float16"):
        result = rewrites.to_float16(graph)
    if result is graph or not args.verify:
        return result
    from fir.verify.drift import drift

    found = drift(graph, result)
    if found.fault:
        log.error("verification of float16 failed, and %s was not written: %s", args.output, found.fault)
        return None
    log.info("float16 stays finite on a made-up feed, and moves float outputs by up to %.1e of their peak", found.gap)
    if found.changed:
        log.warning("float16 changes the shape or the integers of %s", ", ".join(map(repr, found.changed)))
    return result
