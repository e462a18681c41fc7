"""Runs small models in ONNX Runtime, out of harm's way."""

from collections.abc import Sequence

from onnx import ModelProto

from fir.formats import to_onnx
from fir.ir import Graph, OutPort
from fir.testing.feeds import Feed
from fir.testing.sandbox import CrashError, Sandbox
from fir.verify.runtime import Data, RunError, Session, onnxruntime

_SANDBOX = Sandbox(seconds=2)


class CrashedError(RunError):
    """The runtime died or never returned, on this feed or on another of the same call."""


def run_each(model: Graph | ModelProto, feeds: Sequence[Feed]) -> list[list[Data] | RunError]:
    """For each feed, the outputs or why there are none. Raises `RunError` if the model does not load."""
    onnxruntime()  # if it is missing, say so here
    try:
        return _SANDBOX.call(_run_each, to_onnx(model) if isinstance(model, Graph) else model, feeds)
    except CrashError as error:
        return [CrashedError(str(error))] * len(feeds)


def _run_each(model: ModelProto, feeds: Sequence[Feed]) -> list[list[Data] | RunError]:
    session = Session(model)
    results: list[list[Data] | RunError] = []
    for feed in feeds:
        try:
            results.append(session.run(feed))
        except RunError as error:
            results.append(error)
    return results


def all_values(graph: Graph, feeds: Sequence[Feed]) -> list[dict[OutPort, Data]]:
    """For each feed, what every tensor of the graph holds, bodies aside. It is empty if the feed does not run."""
    return [{} if isinstance(values, RunError) else values for values in traced(graph, feeds)]


def traced(graph: Graph, feeds: Sequence[Feed], *, untyped: bool = False) -> list[dict[OutPort, Data] | RunError]:
    """For each feed, every value that is used, or why there are none. With `untyped`, not just the known tensors."""
    ports = [
        OutPort(key, index)
        for key, node in graph.ordered.items()
        for index, fact in enumerate(node.facts)
        if (fact.dtype or untyped) and graph.is_connected(OutPort(key, index))
    ]
    draft = graph.draft()
    for port in ports:
        draft.add_output(f"value {port.node}.{port.index}", port)
    return [
        outputs if isinstance(outputs, RunError) else dict(zip(ports, outputs[len(graph.outputs) :], strict=True))
        for outputs in run_each(draft.commit(), feeds)
    ]
