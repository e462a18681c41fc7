"""Comparing models by running them in ONNX Runtime."""
