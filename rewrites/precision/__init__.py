"""Float16 for a float32 model, except where that would overflow, vanish or lose digits that matter."""

import logging
from collections import Counter, defaultdict

from fir.ir import Graph, UnsupportedError
from fir.rewriting import rewrite
from rewrites import casts
from rewrites.interface.restating import rebudgeted
from rewrites.precision.halving import Kept, halved

__all__ = ["Kept", "kept_in_float32", "to_float16"]

log = logging.getLogger(__name__)


def to_float16(graph: Graph) -> Graph:
    """The graph with float16 weights and arithmetic, and the same interface. Apply it after the pipeline.

    What stays in float32 is logged, and `kept_in_float32` lists it.
    """
    result, kept = halved(graph)
    by_reason: dict[str, list[Kept]] = defaultdict(list)
    for each in kept:
        by_reason[each.reason].append(each)
    for reason, nodes in by_reason.items():
        counts = ", ".join(f"{count} {op}" for op, count in Counter(each.node.op for each in nodes).most_common())
        log.info("kept in float32, for %s: %s (the first is %s)", reason, counts, nodes[0].node.describe())
    if result is graph:
        return graph
    result = rewrite(result, (casts.remove_same_type_cast, casts.merge_casts))
    if "Cast" in graph.header.banned and "Cast" in result.op_counts:
        raise UnsupportedError("float16 needs Cast nodes, and Cast is banned")
    return rebudgeted(graph, result)


def kept_in_float32(graph: Graph) -> tuple[Kept, ...]:
    """The nodes, in bodies too, that `to_float16` leaves in float32, each with the reason."""
    return tuple(halved(graph)[1])
