"""How far a model of lower precision drifts from the original. No tolerance suits every model, so it is measured."""

from typing import NamedTuple

import numpy as np

from fir.ir import Array, DType, Graph, OutPort
from fir.ops import Placed, op, place
from fir.verify.closeness import difference, is_float, peak, widened
from fir.verify.pair import Pair, Runner
from fir.verify.randomness import seeded_alike
from fir.verify.runtime import CANNOT_RUN, Feed
from fir.verify.search import Search

_LARGEST_HALF = float(np.finfo(np.float16).max)


class Drift(NamedTuple):
    fault: str = ""  # why the second model is of no use
    gap: float = 0.0  # the largest error in a float output, relative to its peak
    changed: tuple[str, ...] = ()  # outputs whose shape or whose integers differ, as a rounded number may make them


def drift(before: Graph, after: Graph) -> Drift:
    """Runs both graphs on one made-up feed of ordinary numbers. `after` must be an edit of `before`."""
    halved = [key for key, node in after.operations() if node.facts[0].dtype is DType.FLOAT16 and key in before.nodes]
    before, after = seeded_alike(before, after)
    pair = Pair(Runner(before), Runner(after), "finite")
    if (trial := next(iter(Search(pair)), None)) is None:
        return Drift("no input ran, so nothing was compared")
    try:
        results = pair.after(trial.feed)
    except CANNOT_RUN as error:
        return Drift(f"it fails where the original runs: {error}")
    if overflow := _first_overflow(before, halved, trial.feed):
        return Drift(overflow)
    gaps, changed = [0.0], []

    def inexact(want: Array, got: Array) -> Array:
        if not is_float(want):
            return np.asarray(want != got)
        errors = np.abs(widened(got) - widened(want))[np.isfinite(want)]
        gaps.append(float(errors.max(initial=0)) / (peak(want) or 1))
        return np.asarray(False)

    for name, want, got in zip(before.output_names, trial.outputs, results, strict=True):
        if difference(want, got, inexact):
            changed.append(name)
        if not np.isfinite(gaps).all():
            return Drift(f"the output {name!r} is no longer finite")
    return Drift("", max(gaps), tuple(changed))


def _first_overflow(graph: Graph, keys: list[int], feed: Feed) -> str:
    """ONNX Runtime computes most float16 as float32, which hides an overflow. So measure the original's values."""
    draft = graph.draft()
    values = [Placed(draft, OutPort(key)) for key in keys if graph.dtype(OutPort(key)) is DType.FLOAT32]
    for port in place(draft, [op.ReduceMax(op.Abs(value), keepdims=0) for value in values]):
        draft.add_output(f"peak of {port.node}", port)
    peaks = Runner(draft.commit())(feed)[len(graph.outputs) :]
    for value, most in zip(values, map(np.asarray, peaks), strict=True):
        if _LARGEST_HALF < most < np.inf:
            return f"{value.node.describe()} reaches {most:.3g}, which float16 cannot hold"
    return ""
