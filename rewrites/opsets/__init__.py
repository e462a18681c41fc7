"""Conversions between opsets. `rewrites.target` applies each to the nodes that the target opset cannot spell."""
