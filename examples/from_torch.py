"""From `torch.onnx.export` straight into fir, with no file in between. Needs torch and onnxscript."""

import torch

import fir
import rewrites

network = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8), torch.nn.ReLU()).eval()
program = torch.onnx.export(
    network, (torch.randn(2, 3, 16, 16),), dynamo=True, dynamic_shapes=({0: "batch"},), optimize=False, verbose=False
)
graph = rewrites.optimize(fir.load(program.model_proto))
print(*graph.op_counts)
fir.save(graph, "network.onnx")
