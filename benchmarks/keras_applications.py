"""Freezes Keras applications, converts them with fir and with tf2onnx, and compares both with TensorFlow.

    TF_PYTHON benchmarks/keras_applications.py freeze FOLDER      # needs tensorflow and tf-keras, but not fir
    python -m benchmarks.keras_applications compare FOLDER --tf2onnx TF_PYTHON

Nothing is downloaded: the weights are random, and each batch norm holds the statistics of its own input, so that
activations neither vanish nor explode. `compare` also runs fir's result in OpenVINO, and needs that and onnxruntime.
"""

import argparse
import importlib
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

MODELS = ("MobileNetV2", "ResNet50", "EfficientNetB0", "InceptionV3", "Transformer")
INPUT, OUTPUT = "x:0", "Identity:0"
TOLERANCE = 1e-3  # of the largest output
VOCABULARY, WIDTH = 100, 64


def transformer(keras):
    layers = keras.layers
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(VOCABULARY, WIDTH)(tokens)
    for _ in range(2):
        attended = layers.MultiHeadAttention(4, WIDTH // 4)(x, x, use_causal_mask=True)
        x = layers.LayerNormalization()(x + attended)
        x = layers.LayerNormalization(epsilon=1e-6)(x + layers.Dense(WIDTH)(layers.Dense(2 * WIDTH, "gelu")(x)))
    return keras.Model(tokens, layers.Dense(VOCABULARY)(x))


def calibrated(keras, name, rng):
    """A model with random weights, and an input for it."""
    if name == "Transformer":
        model, batch = transformer(keras), rng.integers(VOCABULARY, size=(4, 12), dtype=np.int32)
    else:
        model = getattr(keras.applications, name)(weights=None, classifier_activation=None)
        batch = rng.uniform(0, 255 if name.startswith("Efficient") else 1, (4, *model.input_shape[1:]))
        batch = batch.astype(np.float32)
    for weight in model.weights:
        if any(kind in weight.name for kind in ("gamma", "beta", "bias")):
            weight.assign(rng.normal("gamma" in weight.name, 0.1, weight.shape).astype(np.float32))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(batch, training=True)
    return model, batch[:2]


def freeze(args):
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    keras = importlib.import_module(args.keras)
    for name in args.only:
        keras.utils.set_random_seed(0)
        model, batch = calibrated(keras, name, np.random.default_rng(0))
        traced = tf.function(lambda x, model=model: model(x, training=False), autograph=False)
        spec = tf.TensorSpec(model.input_shape, batch.dtype, "x")
        frozen = convert_variables_to_constants_v2(traced.get_concrete_function(spec))
        tf.io.write_graph(frozen.graph, str(args.folder), f"{name}.pb", as_text=False)
        np.savez(args.folder / f"{name}.npz", batch=batch, expected=frozen(tf.constant(batch))[0].numpy())


def in_onnx_runtime(path, batch):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run([OUTPUT], {INPUT: batch})[0]


def in_openvino(path, batch):
    import openvino

    return openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})({INPUT: batch})[OUTPUT]


def converters(args, source, target):
    yield "fir", [sys.executable, "-m", "fir", "optimize", source, "-o", target]
    if args.tf2onnx:
        names = ["--inputs", INPUT, "--outputs", OUTPUT, "--opset", "18"]
        yield "tf2onnx", [args.tf2onnx, "-m", "tf2onnx.convert", "--graphdef", source, "--output", target, *names]


def compare(args):
    import onnx

    from benchmarks.measuring import print_table

    rows, worst = [], 0.0
    for name in args.only:
        saved, target = np.load(args.folder / f"{name}.npz"), args.folder / f"{name}.onnx"
        for tool, command in converters(args, args.folder / f"{name}.pb", target):
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            seconds = time.perf_counter() - start
            ops = [node.op_type for node in onnx.load(target).graph.node if node.op_type != "Constant"]
            results = (run(target, saved["batch"]) for run in (in_onnx_runtime, in_openvino))
            errors = [np.abs(each - saved["expected"]).max() / np.abs(saved["expected"]).max() for each in results]
            worst = np.max([worst, *errors]) if tool == "fir" else worst
            rows.append([name, tool, len(ops), ops.count("Transpose"), seconds, *errors])
            target.unlink()
    headings = ["model", "tool", "nodes", "Transposes", "seconds", "error in ONNX Runtime", "error in OpenVINO"]
    print_table(headings, rows, [*[".2f"] * 5, ".1e", ".1e"])
    sys.exit(not worst <= TOLERANCE)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=("freeze", "compare"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=MODELS, metavar="MODEL", help="any of keras.applications")
    parser.add_argument("--keras", choices=("tf_keras", "keras"), default="tf_keras", help="Keras 2 or Keras 3")
    parser.add_argument("--tf2onnx", metavar="PYTHON", help="an interpreter that has tf2onnx")
    args = parser.parse_args()
    (freeze if args.step == "freeze" else compare)(args)


if __name__ == "__main__":
    main()
