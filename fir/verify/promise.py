"""Feeds that ONNX Runtime runs, but on which two models need not agree."""

import re
from contextlib import suppress

import numpy as np

from fir.ir import Fact, Graph, OutPort
from fir.verify.cutting import record
from fir.verify.runtime import CANNOT_RUN, Data, Feed


def is_outside_promise(graph: Graph, feed: Feed) -> bool:
    """Only an empty input, or an integer one that holds a 0, is looked into."""
    arrays = [data for data in feed.values() if isinstance(data, np.ndarray)]
    if any(array.size == 0 for array in arrays):
        return is_invalid_for(graph, feed) or _any_reshape_copies(graph, feed)
    holds_zero = any(array.dtype.kind in "iu" and not array.all() for array in arrays)
    return holds_zero and _any_reshape_copies(graph, feed)


def is_refused_as_empty(error: Exception, feed: Feed) -> bool:
    """The runtime's Attention takes no empty batch or sequence, though the specification does."""
    is_empty = any(isinstance(data, np.ndarray) and not data.size for data in feed.values())
    return is_empty and bool(re.search(r"running Attention node.* must be greater than 0", str(error)))


def is_invalid_for(graph: Graph, feed: Feed) -> bool:
    """Whether the specification forbids a node at this feed's shapes. The runtime is laxer, above all on empty ones."""
    draft = graph.draft()
    for key in graph.inputs:
        node = graph.nodes[key]
        if isinstance(data := feed.get(node.name), np.ndarray) and not node.facts[0].container:
            draft.declare(OutPort(key), Fact(node.facts[0].dtype, data.shape))
    return any(fact.fault for node in draft.commit().nodes.values() for fact in node.facts)


def _any_reshape_copies(graph: Graph, feed: Feed) -> bool:
    reshapes = {
        OutPort(key): target
        for key, node in graph.operations()
        if node.op == "Reshape" and not node.attrs.get("allowzero") and (target := node.operand(1))
        if graph.value(target) is None
    }
    with suppress(*CANNOT_RUN):
        values = record(graph, [*reshapes, *reshapes.values()])(feed)
        return any(
            copies_another_size(graph.fact(target), values[target], values[result])
            for result, target in reshapes.items()
        )
    return False


def copies_another_size(target: Fact, asked: Data, result: Data) -> bool:
    """Whether a computed size of 0 made a Reshape copy a different one, which no exporter means."""
    stated = target.contents or [None] * result.ndim
    return any(each == 0 and size != 0 != known for each, size, known in zip(asked, result.shape, stated, strict=False))
