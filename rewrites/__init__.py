"""Every pass and rule, and the default pipeline. Each is a pure function from a graph to a graph."""

from fir import Graph
from fir.rewriting import Observer
from rewrites.interface import blocking_defaults, cut, freeze, freeze_defaults, set_dims, set_input_shapes
from rewrites.pipeline import PIPELINE
from rewrites.reshapes import make_reshape_constant
from rewrites.slices import canonicalize_slices, erase_useless_slices, group_slices

__all__ = [
    "PIPELINE",
    "blocking_defaults",
    "canonicalize_slices",
    "cut",
    "erase_useless_slices",
    "freeze",
    "freeze_defaults",
    "group_slices",
    "make_reshape_constant",
    "optimize",
    "set_dims",
    "set_input_shapes",
]


def optimize(graph: Graph, *, exact: bool = False, observer: Observer | None = None) -> Graph:
    """Runs the default pipeline. With `exact`, no rule reassociates float arithmetic."""
    return (PIPELINE.exact() if exact else PIPELINE)(graph, observer)
