"""Converts frozen TensorFlow graphs, runs the results in OpenVINO, and compares with TensorFlow's stored answers.

Usage: python -m benchmarks.openvino_check FOLDER
Each case in the folder has model.pb, meta.json with its "outputs", and inputs*.npz with a matching expected*.npz.
It is converted twice: as it is, and with every open size declared to be at least 1, which lets loops become Scans.
"""

import argparse
import json
import logging
import sys
from pathlib import Path

import numpy as np
import openvino

import fir
import rewrites

CONTROL_FLOW = ("If", "Loop", "Scan", "LSTM")


def never_empty(graph):
    shapes = {name: graph.shape(graph.port(name)) for name in graph.input_names}
    return rewrites.set_input_shapes(
        graph, {name: [size if isinstance(size, int) else "1.." for size in shape] for name, shape in shapes.items()}
    )


def verdict(core, graph, case):
    try:
        model = core.read_model(fir.to_onnx(graph).SerializeToString())
        compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        for inputs in sorted(case.glob("inputs*.npz")):
            results = compiled(dict(np.load(inputs)))
            expected = np.load(inputs.with_name(inputs.name.replace("inputs", "expected")))
            for slot, name in enumerate(graph.output_names):
                np.testing.assert_allclose(results[slot], expected[name], rtol=1e-4, atol=1e-5, strict=True)
    except (AssertionError, RuntimeError) as error:
        return " ".join(["FAILED", *str(error).split()])[:300]
    return " ".join(["ok", *(op for op in CONTROL_FLOW if op in graph.op_counts)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    logging.disable(logging.WARNING)
    core, verdicts = openvino.Core(), []
    for path in sorted(parser.parse_args().folder.glob("*/model.pb")):
        graph = rewrites.cut(fir.load(path), outputs=json.loads(path.with_name("meta.json").read_text())["outputs"])
        verdicts += [verdict(core, rewrites.optimize(each), path.parent) for each in (graph, never_empty(graph))]
        print(f"{path.parent.name:22} as it is: {verdicts[-2]:14} never empty: {verdicts[-1]}", flush=True)
    good = sum(each.startswith("ok") for each in verdicts)
    print(f"OpenVINO {openvino.__version__}: {good} of {len(verdicts)} ok")
    sys.exit(not verdicts or good < len(verdicts))


if __name__ == "__main__":
    main()
