"""Tries several variants of one graph and keeps the best. They share its nodes and weights, so each costs little."""

from pathlib import Path

import fir
import rewrites

graph = fir.load(Path(__file__).with_name("classifier.onnxtxt"))
variants = {
    "exact": rewrites.optimize(graph, exact=True),
    "default": rewrites.optimize(graph),
    "without Gemm": rewrites.optimize(graph, without=["Gemm"]),
}
sizes = {name: sum(variant.op_counts.values()) for name, variant in variants.items()}
best = min(sizes, key=sizes.get)
print(sizes, "best:", best)
fir.save(variants[best], "best.onnx")
