"""How time and memory grow with the size of a graph, for shapes of graph that tempt quadratic work.

Usage: python -m benchmarks.scaling [--nodes 200000] [KIND ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import fir
from benchmarks.measuring import FIR, measure, print_table
from fir import Body, op


def chain(nodes):
    x = y = fir.parameter("x", "float32", ["N", 4])
    for i in range(nodes // 5):
        y = op.Transpose(op.Identity(op.Transpose(op.Sin(y * float(i + 2)))))
    return [x], y


def fan(nodes):
    """One value with a quarter as many consumers as there are nodes."""
    x = fir.parameter("x", "float32", ["N", 4])
    shared = op.Identity(x)
    return [x], {f"y{i}": op.Sin(op.Identity(op.Cos(shared + float(i + 1)))) for i in range(nodes // 4)}


def concat(nodes):
    x = fir.parameter("x", "float32", ["N", 4])
    return [x], op.Concat(*(op.Identity(op.Sin(op.Identity(x * float(i + 2)))) for i in range(nodes // 4)), axis=0)


def bodies(nodes):
    x = y = fir.parameter("x", "float32", ["N", 4])
    flag = fir.parameter("flag", "bool", [])
    for i in range(nodes // 8):
        taken, other = op.Sin(op.Identity(y * float(i + 2))), op.Cos(op.Transpose(op.Transpose(y)))
        y = op.Tanh(op.If(flag, then_branch=Body([], [taken], [y]), else_branch=Body([], [other], [y])))
    return [x, flag], y


def decoder(nodes):
    """Layers of 250 nodes, with shape arithmetic as an exporter leaves it."""
    random = np.random.default_rng(0)
    x = y = fir.parameter("x", "float32", ["batch", "length", 16])
    pasts = []

    def view(value, *tail):
        sizes = [op.Unsqueeze(op.Cast(op.Gather(op.Shape(value), axis), fir.DType.INT64), [0]) for axis in (0, 1)]
        return op.Reshape(value, op.Concat(*sizes, list(tail), axis=0))

    def linear(value):
        return view(op.Cast(value, fir.DType.FLOAT32) @ op.Transpose(random.random((16, 16), np.float32)), 16)

    def norm(value):
        return value / op.Sqrt(op.ReduceMean(op.Pow(value, 2), [-1]) + 1e-6) * random.random(16, np.float32)

    def heads(value):
        return op.Transpose(view(linear(value), -1, 8), (0, 2, 1, 3))

    def rotated(value):
        half = op.Unsqueeze(op.Gather(op.Shape(value), 3) / 2, [0])
        return value * 0.6 + op.Concat(-op.Slice(value, half, [8], [3]), op.Slice(value, [0], half, [3]), axis=3) * 0.8

    for layer in range(nodes // 250):
        pasts += (past := [fir.parameter(f"{kind}{layer}", "float32", ["batch", 2, "past", 8]) for kind in "kv"])
        inner = norm(y)
        keys, values = op.Concat(past[0], rotated(heads(inner)), axis=2), op.Concat(past[1], heads(inner), axis=2)
        scores = op.Softmax(rotated(heads(inner)) @ op.Transpose(keys, (0, 1, 3, 2)) * 0.35)
        y = y + linear(view(op.Transpose(scores @ values, (0, 2, 1, 3)), -1))
        gate = linear(inner := norm(y))
        y = y + linear(linear(gate * op.Sigmoid(gate) * linear(inner)))
    return [x, *pasts], y


KINDS = {each.__name__: each for each in (chain, fan, concat, bodies, decoder)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--nodes", type=int, default=200_000)
    args = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.onnx"), Path(folder, "out.onnx")
        for kind in args.kinds:
            row = []
            for nodes in (args.nodes // 10, args.nodes):
                fir.save(graph := fir.build(*KINDS[kind](nodes)), source)
                row += [sum(graph.op_counts.values()), *measure([*FIR, "optimize", source, "-o", target])]
            rows.append([kind, *row, row[4] / row[1], row[5] / row[2]])
    print_table(["Graph", *["Nodes", "Seconds", "MB"] * 2, "Time ratio", "Memory ratio"], rows)


if __name__ == "__main__":
    main()
