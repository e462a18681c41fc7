"""The cost of each way to use fir, on each of some models.

Usage: python -m benchmarks.interfaces MODEL...
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import FIR, measure, print_table

PROGRAMS = {
    "load, optimize, save": "fir.save(rewrites.optimize(fir.load(source)), target)",
    "ModelProto in and out": "import onnx; fir.to_onnx(rewrites.optimize(fir.load(onnx.load(source))))",
}


def commands(source, folder):
    target, prelude = folder / "out.onnx", "import sys, fir, rewrites; source, target = sys.argv[1:]; "
    optimize = [*FIR, "optimize", source, "-o"]
    return {
        "fir optimize": [*optimize, target],
        **{
            name: [sys.executable, "-c", prelude + code, source, folder / "api.onnx"] for name, code in PROGRAMS.items()
        },
        "--opset 23": [*optimize, folder / "23.onnx", "--opset", 23],
        "--fp16": [*optimize, folder / "16.onnx", "--fp16"],
        "--report": [*optimize, folder / "reported.onnx", "--report", folder / "report.html"],
        "fir show": [*FIR, "show", source],
        "fir diff": [*FIR, "diff", source, source],
        "fir verify": [*FIR, "verify", source, target],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    models, rows = parser.parse_args().models, {}
    for source in models:
        with tempfile.TemporaryDirectory() as folder:
            for name, command in commands(source, Path(folder)).items():
                rows.setdefault(name, [name]).append("{:.2f} s, {:.0f} MB".format(*measure(command)))
    print_table(["Interface", *(source.parent.name for source in models)], rows.values())


if __name__ == "__main__":
    main()
