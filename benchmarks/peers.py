"""Runs fir beside the other optimizers, each as a whole process with its defaults, and prints the table for the docs.

Usage: python -m benchmarks.peers FOLDER [--runs N]
FOLDER holds NAME/model.onnx. Needs: pip install onnxsim onnxslim onnxscript onnxruntime
This measures size and cost only; `fir verify` tells whether a result is right.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import fir
from benchmarks.measuring import FIR, empty, measure, print_table

STANDALONE = {
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(source)[0], target)",
    "onnxslim": "import onnxslim; onnxslim.slim(source, target)",
    "onnxscript": "import onnx_ir, onnxscript.optimizer as o; o.optimize(model := onnx_ir.load(source));"
    "onnx_ir.save(model, target, external_data='out.data' if os.path.exists(source + '.data') else None)",
}
PEERS = {
    **STANDALONE,
    "ONNX Runtime": "import onnxruntime as r; o = r.SessionOptions(); o.optimized_model_filepath = target;"
    "o.add_session_config_entry('session.optimized_model_external_initializers_file_name', 'out.data');"
    "o.graph_optimization_level = r.GraphOptimizationLevel.ORT_ENABLE_BASIC; r.InferenceSession(source, o)",
}


def nodes(path):
    return sum(fir.load(path).op_counts.values())


def results_for(source, runs):
    """Per tool: nodes, seconds and megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        target, prelude = Path(folder, "out.onnx"), "import os, sys; source, target = sys.argv[1:]; "
        commands = {"fir": [*FIR, "optimize", source, "-o", target]}
        commands |= {tool: [sys.executable, "-c", prelude + code, source, target] for tool, code in PEERS.items()}
        found = {}
        for tool, command in commands.items():
            cost = measure(command, runs, lambda: empty(Path(folder)))
            found[tool] = nodes(target), *cost
        return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=1)
    args = parser.parse_args()
    results = {source: results_for(source, args.runs) for source in sorted(args.folder.glob("*/model.onnx"))}
    cells = "{} / {:.2f} / {:.0f}".format
    rows = [[path.parent.name, nodes(path), *(cells(*each) for each in row.values())] for path, row in results.items()]
    print_table(["Model", "Nodes", "fir", *PEERS], rows)
    for label, column, tools in (
        ("time of the fastest standalone peer", 1, STANDALONE),
        ("time of ONNX Runtime", 1, ["ONNX Runtime"]),
        ("memory of the leanest standalone peer", 2, STANDALONE),
    ):
        ratios = [min(row[tool][column] for tool in tools) / row["fir"][column] for row in results.values()]
        print(f"{label} over fir's: geometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


if __name__ == "__main__":
    main()
