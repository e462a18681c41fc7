"""Optimizes a model with many gigabytes of external data, beside a plain copy of it; then one that grows past 2 GB.

Usage: python -m benchmarks.large_model [--gigabytes 10]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import fir
from benchmarks.measuring import FIR, empty, measure, print_table
from fir import op

WIDTH = 4096


def weights(seed):
    return np.broadcast_to(np.random.default_rng(int(seed)).normal(0, 0.01, WIDTH), (WIDTH, WIDTH))


def layers(count):
    x = y = fir.parameter("x", "float32", ["N", WIDTH])
    for seed in range(count):
        lazy = fir.Tensor.derived(fir.DType.FLOAT32, (WIDTH, WIDTH), weights, fir.Tensor.of(seed))
        y = op.Tanh(op.Identity(y @ lazy))
    return fir.build([x], y)


def beside_a_copy(gigabytes, folder, results):
    source = folder / "model.onnx"
    fir.save(layers(round(gigabytes * 1e9 / (4 * WIDTH**2))), source, external_data=True)
    commands = {"cp": ["cp", f"{source}.data", results], "fir": [*FIR, "optimize", source, "-o", results / "out.onnx"]}
    rows = []
    for name, command in commands.items():
        rows.append([name, *measure(command, 3, lambda: empty(results))])
        rows.append([f"{name}, over its last output", *measure(command, 3)])
    print_table([f"{Path(f'{source}.data').stat().st_size / 1e9:.1f} GB", "Seconds", "MB"], rows)


def past_the_limit_of_one_file(results):
    fir.save(layers(33), target := results / "crossed.onnx")
    onnx.checker.check_model(target)
    expected = feed = np.ones((1, WIDTH), np.float32)
    for seed in range(33):
        expected = np.tanh(expected.sum() * weights(seed)[:1])
    (got,) = onnxruntime.InferenceSession(target).run(None, {"x": feed})
    np.testing.assert_allclose(got, expected, rtol=1e-2)
    print(f"A model of {Path(f'{target}.data').stat().st_size / 2**30:.2f} GiB went to two files, and runs correctly.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=10)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as results:
        beside_a_copy(parser.parse_args().gigabytes, Path(folder), Path(results))
        empty(Path(results))
        past_the_limit_of_one_file(Path(results))


if __name__ == "__main__":
    main()
