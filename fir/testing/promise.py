"""The feeds for which nothing is promised. They are looked for only once results differ, since that takes more runs."""

import math
from collections.abc import Iterable

import numpy as np

from fir.ir import CONSTANT, INPUT, DType, Fact, Graph, Node, OutPort, Tensor
from fir.ops.definition import has_negative_zero
from fir.testing.feeds import Feed
from fir.testing.running import CrashedError
from fir.testing.stepping import MisfitError, Step, steps
from fir.verify.closeness import is_float
from fir.verify.promise import copies_another_size, is_invalid_for
from fir.verify.runtime import Data


def exemption(graph: Graph, feed: Feed, *, exact: bool) -> str | None:
    """Why a rewrite need not keep what this graph computes from this feed, if there is a reason."""
    if _parts_equal_sizes(graph, feed):
        return "the feed gives one name two sizes"
    try:
        found = steps(graph, feed)
    except CrashedError:
        return "ONNX Runtime crashes on the original too, once its values lie elsewhere in memory"
    except MisfitError as error:
        return str(error)
    if not found and is_invalid_for(graph, feed):
        return "the original is invalid at these shapes, and fails once its values are looked at"
    for part, node, operands, result in found:
        if node.op in (INPUT, CONSTANT):
            continue
        if reason := _invalid(part, node, operands) or _undefined(part, node, operands, result):
            return f"{node.describe()}: {reason}"
        if (not exact or node.facts[0].dtype is DType.FLOAT16) and not _all_finite([result]):
            return f"{node.describe()}: its result is not finite"
        if not exact and node.op.endswith("Normalization") and not _has_finite_squares(operands[0]):
            return f"{node.describe()}: its squares are not finite"
        if not exact and node.op == "MaxPool" and not _all_finite(operands[:1]):  # the runtime's result hides that
            return f"{node.describe()}: its operand is not finite"
    return None if exact or _all_finite(feed.values()) else "the feed is not finite"


def drops_elements(graph: Graph, feed: Feed) -> bool:
    """Whether a Dropout drops elements on this feed."""
    if "Dropout" not in graph.op_counts:
        return False
    settings = (step.operands[1:] for step in steps(graph, feed) if step.node.op == "Dropout" and step.node.operand(2))
    return any(training and (ratio is None or ratio) for ratio, training in settings)


def skips_a_cast(graph: Graph, feed: Feed) -> bool:
    """Whether ONNX Runtime drops a Cast that matters on this feed. It does so before Casts to narrower integers."""
    casts = [step for step in steps(graph, feed) if step.node.op == "Cast"] if "Cast" in graph.op_counts else []
    return any(second.operands[0] is first.result and _is_skipped(first, second) for first in casts for second in casts)


def _is_skipped(first: Step, second: Step) -> bool:
    source, middle, result = first.operands[0], first.result, second.result
    if result is None or result.dtype.kind not in "iu" or result.itemsize >= middle.itemsize:
        return False
    graph, port = second.graph, second.node.operand(0)
    is_unseen = port is not None and all(graph.nodes[user].op == "Cast" for user, _ in graph.consumers[port.node])
    return (
        is_unseen
        and (is_float(source) or is_float(middle))
        and bool((np.trunc(source.astype(np.float64)) != result).any())
    )


def scores_rival_a_mask(before: Graph, after: Graph, feed: Feed) -> bool:
    """Whether Attention was fused from scores so large that a mask of -1e9 need not hide them."""
    if after.op_counts.get("Attention", 0) <= before.op_counts.get("Attention", 0):
        return False
    products = (step for step in steps(before, feed) if step.node.op in ("MatMul", "Einsum"))
    return any(step.result is not None and _magnitude(step.result) > 1e8 for step in products)


def overflows_on_the_way(before: Graph, after: Graph, feed: Feed) -> bool:
    """Whether reassociating numbers of extreme size made an intermediate overflow. A weight never may."""
    if not any(_is_extreme(step.result) for step in steps(before, feed)):
        return False
    overflown = [step.node.op for step in steps(after, feed) if not _all_finite([step.result])]
    return bool(overflown) and CONSTANT not in overflown


def _parts_equal_sizes(graph: Graph, feed: Feed) -> bool:
    arrays = {name: data for name, data in feed.items() if isinstance(data, np.ndarray)}
    declared = {name: graph.shape(OutPort(key)) for name, key in zip(graph.input_names, graph.inputs, strict=True)}
    pairs = {pair for name, data in arrays.items() for pair in zip(declared[name] or (), data.shape, strict=False)}
    return len(pairs) > len(dict(pairs))


def _invalid(graph: Graph, node: Node, operands: list[Data]) -> str:
    """ONNX Runtime runs some nodes that the specification forbids, above all on empty tensors."""
    if node.op == "ConcatFromSequence":
        along = [] if node.attrs["new_axis"] else node.attrs["axis"]
        return "its parts do not fit" if len({(*np.delete(each.shape, along),) for each in operands[0]}) > 1 else ""
    if any(type(each) is Graph for each in node.attrs.values()) or any(type(each) is list for each in operands):
        return ""
    facts = [None if each is None else Fact.of(Tensor.of(each)) for each in operands]
    return graph.header.semantics.infer(node.op, node.attrs, facts, len(node.facts), graph.header)[0].fault


def _undefined(graph: Graph, node: Node, operands: list[Data], result: Data) -> str | None:
    if result is None:
        return None
    target = node.operand(1) if node.op == "Reshape" else None
    if target and copies_another_size(graph.fact(target), operands[1], result):
        return "a computed size of 0 copies another size"
    if (node.op.endswith("Pool") or node.op == "Conv") and _window_exceeds(node, operands):
        return "its window is larger than its padded image"
    if node.op == "Relu" and result.dtype == np.float16 and has_negative_zero(operands[0]):
        return "its neighbours decide which kernel ONNX Runtime takes, and only one keeps the sign of a -0.0"
    if node.op == "Einsum" and not is_float(result) and math.prod(map(_magnitude, operands)) > 2**31:
        return "its sums may overflow, which ONNX Runtime wraps, rounds or clamps as the sizes suit it"
    if node.op in ("Cast", "CastLike") and is_float(operands[0]) and result.dtype.kind in "iu":
        limits, whole = np.iinfo(result.dtype), np.trunc(operands[0].astype(np.float64))
        if not ((whole >= limits.min) & (whole < limits.max + 1)).all():
            return "a number is out of the integer's range"
    return None


def _window_exceeds(node: Node, operands: list[Data]) -> bool:
    sizes = np.array(operands[0].shape[2:])
    kernel = operands[1].shape[2:] if node.op == "Conv" else node.attrs.get("kernel_shape", (1,) * len(sizes))
    if node.attrs.get("auto_pad", "").startswith("SAME"):
        return not sizes.all()
    padded = sizes + np.reshape(node.attrs.get("pads") or (0, 0), (2, -1)).sum(0)
    return bool(((np.array(kernel) - 1) * (node.attrs.get("dilations") or 1) >= padded).any())


def _all_finite(values: Iterable[Data]) -> bool:
    return all(np.isfinite(each).all() for each in values if is_float(each))


def _has_finite_squares(data: Data) -> bool:
    return _magnitude(data) < math.sqrt(np.finfo(np.float64 if data.dtype == np.float64 else np.float32).max)


def _magnitude(data: Data) -> float:
    with np.errstate(over="ignore"):
        return float(np.abs(data.astype(np.float64)).sum())


def _is_extreme(data: Data) -> bool:
    if not is_float(data) or not DType.of(data.dtype).is_native:
        return False
    sizes, limit = np.abs(data[data != 0]), float(np.finfo(data.dtype).max) ** 0.25
    return bool(((sizes > limit) | (sizes < 1 / limit)).any())
