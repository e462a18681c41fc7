"""Attention spelled out, with a keyword for each step that a listed graph may do otherwise."""

import numpy as np

from fir import op
from property_tests.examples.tables import given, graph_for

LOWEST = np.finfo("float32").min


def swapped(value):
    return op.Transpose(value, (*range(value.rank - 2), value.rank - 1, value.rank - 2))


def merged(value):
    """Batch and heads as one axis."""
    return op.Reshape(value, op.Concat([-1], op.Shape(value, start=2), axis=0))


def split(value, batch=2, heads=3):
    return op.Reshape(value, [batch, heads, *value.shape[-2:]])


def _same(value):
    return value


def attending(
    q=(2, 3, 3, 4),
    *,
    k=None,
    v=None,
    dtype="float32",
    each=_same,
    product=lambda q, k: q @ swapped(k),
    scores=_same,
    shares=op.Softmax,
    result=op.MatMul,
):
    """`q`, `k` and `v` are shapes. The others are functions, of which `each` is applied to all three operands."""
    q, k, v = (each(given(name, *shape or q, dtype=dtype)) for name, shape in zip("qkv", (q, k, v), strict=True))
    return graph_for(result(shares(scores(product(q, k))), v), opset=23)
