"""A pipeline with a rule and a pass of your own, placed among fir's by `after` and `before`."""

from pathlib import Path

import fir
import rewrites
from fir import op
from fir.rewriting import P, graph_pass, rule, value

x = value("x")


@rule(P.GlobalAveragePool(x), exact=False, after=["remove_identity"], before=["normalize_reduce_axes"])
def pool_as_mean(m):
    """For a device that has a mean but no pooling."""
    return op.ReduceMean(m[x], list(range(2, m[x].rank))) if m[x].rank else None


@graph_pass(phase="back")
def assign_devices(graph):
    """Notes on each node where it should run."""
    draft = graph.draft()
    for key, node in graph.operations():
        draft.annotate(key, device="npu" if node.op in ("Conv", "Gemm") else "cpu")
    return draft.commit()


pipeline = rewrites.PIPELINE.adding(pool_as_mean, assign_devices)
graph = pipeline(fir.load(Path(__file__).with_name("classifier.onnxtxt")))
for key, node in graph.operations():
    print(node.op, graph.annotations(key)["device"])
