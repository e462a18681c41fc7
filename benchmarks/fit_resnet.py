"""Fits ResNet-50 to a camera with one command, and compares the result with numpy preprocessing plus the original.

Usage: python -m benchmarks.fit_resnet RESNET50.onnx
The result takes one uint8 NHWC BGR image, returns the pooled features, and computes in float16. The check is that
the same command without --fp16 matches closely, and that float16 costs at most twice what rounding the weights must.
"""

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from benchmarks.measuring import FIR

MEAN, SCALE = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
IMAGES = np.random.default_rng(0).integers(0, 256, (4, 1, 224, 224, 3), np.uint8)


def fit(source: Path, options: list[str]) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        target, start = Path(folder, "fitted.onnx"), time.perf_counter()
        print("fir optimize", source.name, "-o", target.name, shlex.join(options), flush=True)
        subprocess.run([*FIR, "optimize", source, "-o", target, *options], check=True)
        seconds = time.perf_counter() - start
        print(f"{seconds:.2f} s, {source.stat().st_size / 1e6:.1f} -> {target.stat().st_size / 1e6:.1f} MB")
        onnx.checker.check_model(target, full_check=True)
        return onnx.load(target)


def results(model: onnx.ModelProto, output: str, images: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return np.concatenate([session.run([output], {model.graph.input[0].name: each})[0] for each in images])


def round_weights(model: onnx.ModelProto) -> None:
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            rounded = onnx.numpy_helper.to_array(tensor).astype(np.float16).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(rounded, tensor.name))


def main(source: Path) -> int:
    original = onnx.load(source)
    image = original.graph.input[0].name
    features = next(node.input[0] for node in reversed(original.graph.node) if node.op_type == "Gemm")
    original.graph.output.add(name=features)  # the reference is cut without fir
    prepared = ((IMAGES[..., ::-1] - np.float32(MEAN)) / np.float32(SCALE)).transpose(0, 1, 4, 2, 3)
    want = results(original, features, prepared)

    def error(title: str, model: onnx.ModelProto) -> float:
        worst = np.max(np.abs(results(model, features, IMAGES) - want).max(1) / np.abs(want).max(1))
        print(f"{title}: largest error {worst:.2e} of the largest feature")
        return float(worst)

    options = [
        *("--input-shape", f"{image}:1,3,224,224", "--outputs", features),
        *("--input-type", f"{image}:uint8", "--layout", f"{image}:NHWC", "--reverse-channels", image),
        *("--mean", f"{image}:{','.join(map(str, MEAN))}", "--scale", f"{image}:{','.join(map(str, SCALE))}"),
    ]
    half = error("float16", fit(source, [*options, "--fp16"]))
    full = error("float32", model := fit(source, options))
    round_weights(model)
    floor = error("float32 with its weights rounded to float16", model)
    return int(not (full <= 1e-4 and half <= 2 * floor))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
