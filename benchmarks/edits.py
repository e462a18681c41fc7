"""What one edit costs in a small and in a large graph, and what a thousand kept versions weigh."""

import gc
import random
import statistics
import time
import tracemalloc

import fir
from benchmarks.measuring import print_table
from fir import op

EDITS = 1000


def chain(nodes):
    """Every other node reads one shared constant, so the edits also touch a value with many consumers."""
    x = y = fir.parameter("x", "float32", ["N", 4])
    for _ in range(nodes // 2):
        y = op.Sin(y) + 1.5
    return fir.build([x], y)


def replaced(graph, keys):
    versions = []
    for key in keys:
        node = graph.nodes[key]
        graph, copy = graph.add(node.op, *node.inputs)
        versions.append(graph := graph.replace(fir.OutPort(key), copy))
    return versions


def main():
    rows = []
    for nodes in (1_000, 100_000):
        graph = chain(nodes)
        keys = random.Random(0).sample([key for key, _ in graph.operations()], EDITS)
        gc.collect()
        times = []
        for _ in range(5):
            start = time.perf_counter()
            replaced(graph, keys)
            times.append((time.perf_counter() - start) / EDITS * 1e6)
        tracemalloc.start()
        versions = replaced(graph, keys)
        rows.append([nodes, statistics.median(times), tracemalloc.get_traced_memory()[0] / 2**20, len(versions)])
        tracemalloc.stop()
    print_table(["Nodes", "µs per replacement", "MB for the versions", "Versions"], rows)


if __name__ == "__main__":
    main()
