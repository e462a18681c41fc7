"""One rule, x * Sigmoid(x) -> x / (1 + Exp(-x)), in fir and in onnxscript's rewriter.

Usage: python -m benchmarks.custom_rule MODEL
"""

import argparse
import time

import onnx_ir
from onnxscript import rewriter

import fir
from benchmarks.measuring import print_table
from fir import op
from fir.rewriting import P, once, rule, value

x = value("x")


@rule(P.Mul(x, once(P.Sigmoid(x))), exact=False)
def spell_out_silu(m):
    return m[x] / (op.Exp(-m[x]) + 1.0)


THEIRS = rewriter.pattern.RewriteRuleSet(
    [
        rewriter.pattern.RewriteRule(
            lambda op, x: op.Mul(x, op.Sigmoid(x)),
            lambda op, x: op.Div(x, op.Add(op.Exp(op.Neg(x)), op.Constant(value_float=1.0))),
        )
    ],
    commute=True,
)


def in_onnxscript(model):
    THEIRS.apply_to_model(model)
    return model


TOOLS = {
    "fir": (fir.load, spell_out_silu, lambda graph: graph.op_counts["Exp"]),
    "onnxscript": (onnx_ir.load, in_onnxscript, lambda model: sum(node.op_type == "Exp" for node in model.graph)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    path, rows = parser.parse_args().model, []
    for name, (load, apply, count) in TOOLS.items():
        runs = []
        for _ in range(5):
            start = time.perf_counter()
            model = load(path)
            loaded = time.perf_counter()
            result = apply(model)
            runs.append((1e3 * (time.perf_counter() - loaded), 1e3 * (loaded - start)))
        rows.append([name, count(result), *sorted(runs)[2]])
    print_table(["Tool", "Rewrites", "ms to apply", "ms to load"], rows)


if __name__ == "__main__":
    main()
