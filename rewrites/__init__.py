"""Every pass and rule, and the default pipeline. Each is a pure function from a graph to a graph."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fir import Graph, UsageError
from fir.lazy import found_in
from fir.rewriting import Observer
from rewrites.interface.defaults import blocking_defaults
from rewrites.linear import collapse_linear_chain
from rewrites.marks import fusing_marks, mark_fusable, mark_not_fusable, not_fusing
from rewrites.pipeline import PIPELINE
from rewrites.reductions import normalize_reduce_axes
from rewrites.reshapes import make_reshape_constant
from rewrites.slices import canonicalize_slices, erase_useless_slices, group_slices
from rewrites.target import convert_opset, targeting, without
from rewrites.weights import fold_linear_backward, fold_linear_forward, fuse_linear

if TYPE_CHECKING:
    from rewrites.interface.cutting import cut
    from rewrites.interface.freezing import freeze, freeze_defaults
    from rewrites.interface.sizes import set_dims, set_input_shapes
    from rewrites.precision import kept_in_float32, to_float16
    from rewrites.preprocessing import (
        divide_by_scale,
        preprocess,
        reverse_channels,
        set_input_type,
        set_layout,
        subtract_mean,
    )

__all__ = [
    "PIPELINE",
    "blocking_defaults",
    "canonicalize_slices",
    "collapse_linear_chain",
    "convert_opset",
    "cut",
    "divide_by_scale",
    "erase_useless_slices",
    "fold_linear_backward",
    "fold_linear_forward",
    "freeze",
    "freeze_defaults",
    "fuse_linear",
    "fusing_marks",
    "group_slices",
    "kept_in_float32",
    "make_reshape_constant",
    "mark_fusable",
    "mark_not_fusable",
    "normalize_reduce_axes",
    "optimize",
    "preprocess",
    "reverse_channels",
    "set_dims",
    "set_input_shapes",
    "set_input_type",
    "set_layout",
    "subtract_mean",
    "targeting",
    "to_float16",
    "without",
]
__getattr__ = found_in(
    __name__,
    "rewrites.interface.sizes",
    "rewrites.interface.freezing",
    "rewrites.interface.cutting",
    "rewrites.preprocessing",
    "rewrites.precision",
)


def __dir__() -> list[str]:
    return __all__


def optimize(
    graph: Graph,
    *,
    opset: int | None = None,
    without: Iterable[str] = (),
    exact: bool = False,
    no_fuse: str | Iterable[str] = (),
    observer: Observer | None = None,
) -> Graph:
    """Runs the default pipeline, for another `opset` and `without` some operators if those are given.

    With `exact`, no rule reassociates float arithmetic, other than to decompose what the target lacks.
    No node is fused in whose name one of the regular expressions `no_fuse` is found.
    """
    if not isinstance(graph, Graph):
        raise UsageError(f"what is optimized is a graph, as fir.load gives, and not {type(graph).__name__}")
    pipeline = not_fusing(PIPELINE.exact() if exact else PIPELINE, no_fuse)
    return targeting(pipeline, graph, opset=opset, without=without)(graph, observer)
