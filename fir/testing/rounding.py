"""Tells rounding from a fault by experiment: the original runs again with its floats nudged by a few ulps.

An element of the result may differ from the original's by a small multiple of what the nudges do to that element. So
cancellation, and a Floor or a Less that lands on its threshold, are allowed for, and an element that no nudge reaches
must agree bit for bit.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from onnx import ModelProto

from fir.formats import to_onnx
from fir.ir import Array, DType, Graph
from fir.testing.feeds import Feed
from fir.testing.nudging import ULPS, Licence, nudged
from fir.testing.running import run_each
from fir.testing.scene import FLOATS
from fir.verify.closeness import difference, farther_than, is_float, rounding_difference, unequal
from fir.verify.randomness import is_random
from fir.verify.runtime import Data, RunError

_TRIALS, _MARGIN = 24, 8
_RANDOM_TRIALS = 400  # a comparison of random numbers may come out the same many times in a row


def beyond_rounding(
    graph: Graph, feed: Feed, want: Sequence[Data], got: Sequence[Data], licence: Licence
) -> str | None:
    """How the outputs `got` differ from `want`, the graph's own, by more than rounding explains."""
    exact = licence is not Licence.ALL
    if not exact and not any(difference(a, b, _over_a_nudge_apart) for a, b in zip(want, got, strict=True)):
        return None
    # Random operators draw anew in each trial, so their results are allowed for in the same way.
    feeds = [feed] * (_RANDOM_TRIALS if is_random(graph) else _TRIALS)
    trials = run_each(_nudged_model(graph, licence), feeds)
    if no_nudges := all(isinstance(trial, RunError) for trial in trials):
        trials = run_each(graph, feeds)
    if any(isinstance(trial, RunError) for trial in trials):
        return None  # a rounding, or chance, decides whether the original runs at all
    for index, name in enumerate(graph.output_names):
        if no_nudges and not rounding_difference(want[index], got[index]):
            continue
        others = [trial[index] for trial in trials if isinstance(trial, list)]
        if found := _difference(want[index], got[index], others, exact):
            return f"{name}: {found}"
    return None


def structural_difference(want: Data, got: Data) -> str | None:
    """How two results differ in type or shape."""
    return difference(want, got, lambda a, _: np.zeros(a.shape, bool))


def _difference(want: Data, got: Data, others: list[Data], exact: bool) -> str | None:
    if any(structural_difference(want, other) for other in others):
        return None  # a rounding decides the shape
    if isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        items = (_difference(a, b, list(rest), exact) for a, b, *rest in zip(want, got, *others, strict=True))
        return next(filter(None, items), None)

    def wrong(a: Array, b: Array) -> Array:
        moved = np.any([unequal(a, np.asarray(other)) for other in others], axis=0)
        if not is_float(a):
            return np.asarray(unequal(a, b) & ~moved)
        gaps = [np.where(unequal(a, other), np.abs(a.astype(np.float64) - other), 0) for other in others]
        spread = np.max(gaps, axis=0)
        far = farther_than(a, b, _MARGIN * spread) & np.isfinite(spread)
        return np.where(moved | (not exact), far, unequal(a, b))

    return difference(want, got, wrong)


def _over_a_nudge_apart(a: Array, b: Array) -> Array:
    if DType.of(a.dtype) not in FLOATS:
        return unequal(a, b)
    return farther_than(a, b, ULPS * np.finfo(a.dtype).eps * np.abs(a))


@lru_cache(maxsize=1)  # the feeds of one case follow each other
def _nudged_model(graph: Graph, licence: Licence) -> ModelProto:
    return to_onnx(nudged(graph, licence))
