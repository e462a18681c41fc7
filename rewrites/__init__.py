"""Every pass and rule, and the default pipeline. Each is a pure function from a graph to a graph."""

from fir import Graph
from fir.rewriting import Observer
from rewrites.pipeline import PIPELINE
from rewrites.reshapes import make_reshape_constant
from rewrites.slices import canonicalize_slices, erase_useless_slices, group_slices

__all__ = [
    "PIPELINE",
    "canonicalize_slices",
    "erase_useless_slices",
    "group_slices",
    "make_reshape_constant",
    "optimize",
]


def optimize(graph: Graph, *, exact: bool = False, observer: Observer | None = None) -> Graph:
    """Runs the default pipeline. With `exact`, no rule reassociates float arithmetic."""
    return (PIPELINE.exact() if exact else PIPELINE)(graph, observer)
