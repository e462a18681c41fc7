"""Fusions to standard operators. Each matches what a subgraph computes, and runs where the opset has its result."""

from rewrites.fusions import activations, attention, heads, normalizations, rotary

FAMILIES = (activations, normalizations, rotary, attention, heads)
