"""Matrix products, convolutions, pooling and normalization."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fir.ir import Array, Dim, DType, Fact, dims, tensor_fact
from fir.ops.definition import (
    Operator,
    always,
    broadcast_shapes,
    broadcast_to,
    demand,
    front,
    is_moderate,
    operator,
    same_size,
)
from fir.ops.elementwise import like_input
from fir.ops.fallback import by_reference


def _matmul(a: Array, b: Array) -> Any:
    if a.size * b.shape[-1] > 1 << 28 or b.size * a.shape[0] > 1 << 28:
        return None
    if a.dtype.kind != "f":
        return np.matmul(a, b)
    a, b = a.astype(np.float64), b.astype(np.float64)
    return np.matmul(a, b) if is_moderate(np.abs(a).max(initial=0), np.abs(b).max(initial=0)) else None


def multiplied(a: Fact, b: Fact) -> Fact:
    if a.shape is None or b.shape is None:
        return Fact(a.dtype or b.dtype)
    same_size(a.shape[-1], b.shape[-2:][0])
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2]) or ()
    return Fact(a.dtype or b.dtype, (*batch, *a.shape[-2:-1], *b.shape[1:][-1:]))


matmul = Operator("MatMul", multiplied, _matmul)


def _gemm(a: Array, b: Array, c: Array | None = None, *, alpha: float, beta: float, **flips: int) -> Any:
    product = _matmul(a.T if flips["transA"] else a, b.T if flips["transB"] else b) if a.dtype.kind == "f" else None
    return None if product is None else alpha * product + (beta * c if c is not None and beta else -0.0)


@operator("Gemm", evaluate=_gemm)
def gemm(a: Fact, b: Fact, c: Fact | None = None, *, transA: int, transB: int, **_: object) -> Fact:  # noqa: N803
    left, right = (x.shape and x.shape[:: -1 if flip else 1] for x, flip in ((a, transA), (b, transB)))
    demand(a.rank in (None, 2) and b.rank in (None, 2), "its operands must be matrices")
    if left and right:
        same_size(left[1], right[0])
    return tensor_fact(a.dtype or b.dtype, (left[0] if left else None, right[1] if right else None))


def _windows(sizes: Sequence[Dim], kernel: Sequence[Dim], attrs: dict[str, Any]) -> list[Dim | None]:
    """How many places a sliding window takes along each spatial axis."""
    rank, mode = len(sizes), attrs["auto_pad"]
    strides, dilations = (attrs.get(name) or (1,) * rank for name in ("strides", "dilations"))
    pads = (mode == "NOTSET" and attrs.get("pads")) or (0,) * 2 * rank
    demand(len(pads) == 2 * rank, f"{len(pads)} pads are given for {rank} axes")
    counts: list[Dim | None] = []
    for i, (size, width, stride, dilation) in enumerate(zip(sizes, kernel, strides, dilations, strict=True)):
        room = size + pads[i] + pads[rank + i] - (width - 1) * dilation - 1
        if mode.startswith("SAME"):
            counts.append(dims.ceildiv(size, stride) if dilation == 1 and not attrs.get("ceil_mode") else None)
        elif dims.high(room) < 0:
            counts.append(None)  # runtimes differ on a window that is larger than the input
        elif attrs.get("ceil_mode"):  # a window may not start in the padding behind the input
            last = dims.minimum(dims.ceildiv(room, stride), dims.floordiv(size + pads[i] - 1, stride))
            counts.append(dims.as_size(last + 1))
        else:
            counts.append(dims.as_size(dims.floordiv(room, stride) + 1))
    return counts


def _demand_bias(b: Fact | None, channels: Dim) -> None:
    if b and b.shape is not None:
        demand(b.rank == 1, "its bias must be a vector")
        same_size(b.shape[0], channels)


def convolved(x: Fact, w: Fact, b: Fact | None = None, **attrs: Any) -> Fact:
    if w.shape is None:
        return tensor_fact(x.dtype, x.shape and (x.shape[0], *[None] * (len(x.shape) - 1)))
    _demand_bias(b, w.shape[0])
    if x.shape is None:
        return tensor_fact(w.dtype, (None, w.shape[0], *[None] * (len(w.shape) - 2)))
    demand(
        len(x.shape) == len(w.shape), f"an input of rank {len(x.shape)} does not suit weights of rank {len(w.shape)}"
    )
    same_size(x.shape[1], w.shape[1] * attrs["group"])
    return tensor_fact(x.dtype or w.dtype, (x.shape[0], w.shape[0], *_windows(x.shape[2:], w.shape[2:], attrs)))


conv = Operator("Conv", convolved)


@operator("ConvTranspose")
def conv_transpose(x: Fact, w: Fact, b: Fact | None = None, **attrs: Any) -> Fact:
    if w.shape is None:
        return tensor_fact(x.dtype, x.shape and (x.shape[0], *[None] * (len(x.shape) - 1)))
    _demand_bias(b, w.shape[1] * attrs["group"])
    rank = len(w.shape) - 2
    spatial: list[Dim | None] = [None] * rank
    if "output_shape" in attrs:
        spatial = list(attrs["output_shape"][-rank:])
    elif x.shape and not attrs["auto_pad"].startswith("SAME"):
        strides, dilations = (attrs.get(name) or (1,) * rank for name in ("strides", "dilations"))
        pads, extra = (attrs.get(name) or (0,) * 2 * rank for name in ("pads", "output_padding"))
        spatial = [
            dims.as_size((size - 1) * strides[i] + (width - 1) * dilations[i] + 1 + extra[i] - pads[i] - pads[rank + i])
            for i, (size, width) in enumerate(zip(x.shape[2:], w.shape[2:], strict=True))
        ]
    return tensor_fact(x.dtype or w.dtype, (x.shape[0] if x.shape else None, w.shape[1] * attrs["group"], *spatial))


def _pool(x: Fact, *, kernel_shape: tuple[int, ...], **attrs: Any) -> list[Fact]:
    shape = (
        (*x.shape[:2], *_windows(x.shape[2:], kernel_shape, attrs)) if x.shape else (None,) * (len(kernel_shape) + 2)
    )
    return [tensor_fact(x.dtype, shape), tensor_fact(DType.INT64, shape)]


def _global_pool(x: Fact, **_: object) -> Fact:
    return Fact(x.dtype, x.shape and (*x.shape[:2], *[1] * (len(x.shape) - 2)))


POOLING = [
    *(Operator(name, _pool) for name in ("MaxPool", "AveragePool", "LpPool")),
    *(Operator(name, _global_pool) for name in ("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool")),
]


@operator("BatchNormalization", random=lambda *_, training_mode, **__: bool(training_mode))
def batch_normalization(x: Fact, scale: Fact, bias: Fact, mean: Fact, variance: Fact, **_: object) -> list[Fact]:
    return [Fact(x.dtype, x.shape), mean.type, variance.type]


# Before opset 14, extra outputs meant training mode.
SUPERSEDED = [Operator(f"BatchNormalization-{version}", random=always) for version in (7, 9)]


@operator("LayerNormalization")
def layer_normalization(x: Fact, *weights: Fact | None, axis: int, stash_type: int, **_: object) -> list[Fact]:
    broadcast_to(x, *weights)
    shape = x.shape and tuple(size if i < front(axis, len(x.shape)) else 1 for i, size in enumerate(x.shape))
    return [Fact(x.dtype, x.shape), *[Fact(DType(stash_type), shape)] * 2]


def _along_axis(x: Fact, *, axis: int, **_: object) -> Fact:
    if x.shape is not None:
        front(axis, len(x.shape))
    return Fact(x.dtype, x.shape)


@operator("RMSNormalization")
def rms_normalization(x: Fact, scale: Fact, *, axis: int, **_: object) -> Fact:
    broadcast_to(x, scale)
    return Fact(scale.dtype, _along_axis(x, axis=axis).shape)


def _softmax(x: Array, *, axis: int, onwards: bool = False) -> Array | None:
    if not np.isfinite(x).all():
        return None
    axes = tuple(range(axis % x.ndim, x.ndim)) if onwards else axis
    powers: Array = np.exp(x.astype(np.float64) - x.max(axes, keepdims=True))
    return powers / powers.sum(axes, keepdims=True)  # type: ignore[no-any-return]


NORMALIZING = [
    Operator("Softmax", _along_axis, _softmax),
    *(Operator(f"Softmax-{version}", like_input, partial(_softmax, onwards=True)) for version in (1, 11)),
    *(Operator(f"{name}-{version}", like_input) for name in ("LogSoftmax", "Hardmax") for version in (1, 11)),
    *(Operator(name, _along_axis) for name in ("LogSoftmax", "Hardmax", "LpNormalization")),
    *(Operator(name, like_input) for name in ("InstanceNormalization", "GroupNormalization", "LRN")),
]


def _einsum(*operands: Array, equation: str) -> Any:
    """Where sums leave their dtype's range, ONNX Runtime may saturate integers, and its order decides for floats."""
    safe = all(each.dtype.kind == "f" for each in operands) and is_moderate(*operands)
    return by_reference("Einsum")(*operands, equation=equation) if safe else None


@operator("Einsum", evaluate=_einsum)
def einsum(*operands: Fact, equation: str) -> Fact | None:
    terms, arrow, result = equation.replace(" ", "").partition("->")
    if not arrow or "." in equation:
        return None
    sizes: dict[str, Dim] = {}
    for term, operand in zip(terms.split(","), operands, strict=True):
        if operand.shape is None:
            return tensor_fact(operand.dtype, (None,) * len(result))
        for letter, size in zip(term, operand.shape, strict=True):
            sizes[letter] = dims.broadcast(sizes.get(letter, 1), size)
    return Fact(operands[0].dtype, tuple(sizes[letter] for letter in result))
