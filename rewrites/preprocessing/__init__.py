"""Preprocessing baked into a model. The steps act on the caller's data in one order, whatever the order of the calls:
convert the dtype, change the layout, reverse the channels, subtract the mean, divide by the scale.
"""

from collections.abc import Sequence

from fir.ir import DTypeLike, Graph
from rewrites.preprocessing.steps import preprocess

__all__ = ["divide_by_scale", "preprocess", "reverse_channels", "set_input_type", "set_layout", "subtract_mean"]


def set_input_type(graph: Graph, name: str, dtype: DTypeLike) -> Graph:
    """The graph that takes this input in another dtype."""
    return preprocess(graph, name, dtype=dtype)


def set_layout(graph: Graph, name: str, layout: str) -> Graph:
    """The graph that takes this input in a layout such as "NHWC". "NHWC->NCHW" also states the model's own."""
    return preprocess(graph, name, layout=layout)


def reverse_channels(graph: Graph, name: str) -> Graph:
    """The graph that takes this input with its channels in reverse: BGR for RGB."""
    return preprocess(graph, name, reverse=True)


def subtract_mean(graph: Graph, name: str, mean: float | Sequence[float]) -> Graph:
    """The graph that subtracts a number, or one per channel in the model's own order, from this input."""
    return preprocess(graph, name, mean=mean)


def divide_by_scale(graph: Graph, name: str, scale: float | Sequence[float]) -> Graph:
    """The graph that divides this input, less its mean, by a number or one per channel in the model's own order."""
    return preprocess(graph, name, scale=scale)
