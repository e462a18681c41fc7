"""What many tests share."""

import numpy as np
import onnx
import onnxruntime

import fir


def parse(text, opset=18):
    """A graph from ONNX's text form, without the header."""
    return fir.load(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]>\n{text}'))


def lines(graph):
    """The operations and the return of a graph as text, without types."""
    return [line[2:] for line in fir.to_text(graph, types=False).splitlines()[1:]]


def operators(graph):
    """The operator of each operation, in order."""
    return [node.op for _, node in graph.operations()]


def run(model, feed):
    """The outputs of a graph, a model or a file in ONNX Runtime, with its optimizer off."""
    model = fir.to_onnx(model) if isinstance(model, fir.Graph) else model
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"]).run(None, feed)


def assert_same_outputs(before, after, feed, rtol=0.0, atol=0.0):
    for want, got in zip(run(before, feed), run(after, feed), strict=True):
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, strict=True)
