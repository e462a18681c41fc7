"""Recipes for products, windows and normalizations."""

from collections.abc import Sequence

import numpy as np

from fir.ir import DType
from fir.testing.scene import Sample, UnfitError
from fir.testing.site import Site, recipe

_FACTORS = (1.0, 1.0, 1.0, 0.5, 2.0, 0.0, -1.0)
_EPSILONS = (None, 1e-3, 0.5, 1e-12)


@recipe("MatMul")
def matmul(s: Site) -> None:
    ranks, columns = (2, 2, 2, 3, 3, 4, 1), s.want.shape[-1] if s.want.shape else s.scene.size()
    if s.leader((0, 1)) == 1:
        b = s.data(ranks, slot=1)
        inner = b.shape[-min(b.rank, 2)]
        s.operand(0, b.dtype, s.pick(((columns, inner), (*b.shape[:-2], columns, inner), (inner,))), is_weight=False)
    else:
        a = s.data(ranks)
        matrix = (a.shape[-1], columns)
        s.operand(1, a.dtype, s.pick((*[matrix] * 4, (*a.shape[:-2], *matrix), (1, *matrix), matrix[:1])))


@recipe("Gemm")
def gemm(s: Site) -> None:
    order_a, order_b = (-1 if s.attr(name, 0, 0, 1) else 1 for name in ("transA", "transB"))
    if s.leader((0, 1)) == 1:
        x = s.data((2,), slot=1)
        (inner, columns), rows = x.shape[::order_b], s.scene.size()
        s.operand(0, x.dtype, (rows, inner)[::order_a], is_weight=False)
    else:
        x = s.data((2,))
        (rows, inner), columns = x.shape[::order_a], s.want.shape[-1] if s.want.shape else s.scene.size()
        s.operand(1, x.dtype, (inner, columns)[::order_b])
    if s.has(2) or s.scene.opset < 11:
        s.operand(2, x.dtype, s.pick(((columns,), (columns,), (1, columns), (), (rows, 1), (rows, columns))))
    s.attr("alpha", *_FACTORS)
    s.attr("beta", *_FACTORS)


@recipe("Einsum")
def einsum(s: Site) -> None:
    equations = ("ij,jk->ik", "ij,kj->ik", "bij,bjk->bik", "bij,bkj->bik", "ij->ji", "ij->i", "i,j->ij", "ij,ij->ij")
    count = s.count((2, 2, 1))
    terms = s.attr("equation", *(each for each in equations if each.count(",") == min(count, 2) - 1))
    first, *others = terms.partition("->")[0].split(",")
    x = s.data((len(first),))
    sizes = dict(zip(first, _not_empty(x).shape, strict=True))
    for slot, term in enumerate(others, 1):
        s.operand(slot, x.dtype, [sizes.get(letter) or s.pick((2, 3, 1)) for letter in term])


@recipe("Conv", "ConvTranspose")
def conv(s: Site) -> None:
    x = _image(s)
    channels = x.shape[1]
    group = s.attr("group", 1, *(n for n in range(1, channels + 1) if channels % n == 0))
    each = s.pick((2, 1, 3, max(channels // group, 1)))
    kernel = _window(s, x, is_pool=False)
    s.operand(1, x.dtype, (group * each, channels // group, *kernel) if s.op == "Conv" else (channels, each, *kernel))
    if s.has(2):
        s.operand(2, x.dtype, (group * each,))


@recipe("MaxPool", "AveragePool", "LpPool")
def pool(s: Site) -> None:
    _window(s, _image(s), is_pool=True)
    s.attr("ceil_mode", 0, 0, 1)
    s.attr("count_include_pad", 0, 1)


@recipe("GlobalAveragePool", "GlobalMaxPool")
def global_pool(s: Site) -> None:
    _image(s)


def _image(s: Site) -> Sample:
    return _not_empty(s.data((4, 4, 3)), but_for_batch=True)


def _not_empty(x: Sample, *, but_for_batch: bool = False) -> Sample:
    if 0 in x.shape[but_for_batch:]:
        raise UnfitError
    return x


def _window(s: Site, x: Sample, *, is_pool: bool) -> Sequence[int]:
    """Sets the attributes of a sliding window that fits the image, and returns its sizes."""
    sizes = x.shape[2:]
    kernel = tuple(min(size, s.pick((1, 2, 3))) for size in sizes)
    kernel = s.attr("kernel_shape", kernel, *[None] * (not is_pool)) or kernel
    s.attr("strides", None, tuple(s.pick((1, 1, 2)) for _ in sizes))
    if s.attr("auto_pad", *["NOTSET"] * 6, "VALID", "SAME_UPPER", "SAME_LOWER") == "NOTSET":
        is_limited = is_pool or s.op == "ConvTranspose"
        s.attr(
            "pads",
            None,
            tuple(min(s.pick((0, 1)), (n - 1) // (1 if is_pool else 2) if is_limited else 1) for n in kernel * 2),
        )
        spread = (s.pick((1, 2)) if 2 * n - 1 <= size else 1 for n, size in zip(kernel, sizes, strict=False))
        s.attr("dilations", None, None, tuple(spread))
    return kernel


@recipe("BatchNormalization", "InstanceNormalization")
def channel_normalization(s: Site) -> None:
    x = _not_empty(s.data((4, 3, 2) if s.op == "BatchNormalization" else (4, 3)), but_for_batch=True)
    for slot in range(1, min(len(s.signature.operands), 4)):
        s.operand(slot, x.dtype, x.shape[1:2])
    if s.op == "BatchNormalization":
        s.setting(4, np.abs(s.scene.array(x.dtype, x.shape[1:2])), x.dtype)
    s.attr("epsilon", *_EPSILONS)


@recipe("LayerNormalization", "RMSNormalization")
def layer_normalization(s: Site) -> None:
    x = _not_empty(s.data((2, 3, 1, 4)))
    shape = x.shape[s.axis(x.rank) :]
    s.operand(1, x.dtype, shape)
    if s.has(2):
        s.operand(2, x.dtype, shape)
    s.attr("epsilon", *_EPSILONS)


@recipe("LRN")
def local_response_normalization(s: Site) -> None:
    _not_empty(s.data((4,)))
    s.attr("size", 1, 3)


@recipe("Resize")
def resize(s: Site) -> None:
    x = _not_empty(s.data((4,), (DType.FLOAT32,)))
    if s.scene.opset < 13:
        raise UnfitError
    s.attr("mode", "nearest", "linear")
    s.attr("coordinate_transformation_mode", None, "asymmetric", "align_corners", "pytorch_half_pixel")
    s.attr("nearest_mode", None, "floor", "ceil")
    scales = [1, 1, *(s.pick((1, 1, 2, 1.25, 1.5)) for _ in range(2))]
    if s.has(3):
        s.setting(3, np.multiply(x.shape, scales))
    else:
        s.setting(2, scales, DType.FLOAT32)
