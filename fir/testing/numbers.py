"""The numbers in constants and feeds. A style and a seed decide a whole array, which keeps examples cheap to shrink."""

import math
from functools import cache, lru_cache
from typing import Literal, TypeAlias

import numpy as np

from fir.ir import Array, DType

Style: TypeAlias = Literal[
    "counting", "ordinary", "ones", "zeros", "one edge", "nearly neutral", "edges", "finite edges"
]

CONSTANT_STYLES: tuple[Style, ...] = (
    "counting", "ordinary", "ordinary", "ordinary", "ones", "ones", "zeros", "zeros", "one edge", "one edge",
    "nearly neutral", "edges",
)  # fmt: skip
SEEDS = range(32)


def filled(dtype: DType, shape: tuple[int, ...], style: Style, seed: int) -> Array:
    size = math.prod(shape)
    if dtype is DType.STRING:
        return np.array([str(index + seed) for index in range(size)], object).reshape(shape)
    with np.errstate(all="ignore"):
        return _elements(dtype, size, style, seed).astype(dtype.numpy).reshape(shape)


@lru_cache(maxsize=20_000)
def _elements(dtype: DType, size: int, style: Style, seed: int) -> Array:
    special = edges(dtype)
    if style == "counting":
        counted = np.arange(size) + 2 + seed % 4
        return counted % 2 if dtype is DType.BOOL else counted % 23
    if style in ("ones", "zeros"):
        return np.full(size, style == "ones")
    if style == "one edge":
        return np.full(size, special[seed % len(special)])
    random = np.random.default_rng(seed)
    if style == "nearly neutral":  # all 0 or all 1, but for one element
        array = np.full(size, seed % 2, special.dtype)
        array[size - 1 - seed // 2 % max(size, 1) :][:1] = random.choice(special)
        return array
    ordinary = _ordinary(dtype, size, random).astype(special.dtype)
    if style == "ordinary":
        return ordinary
    special = special[np.isfinite(special)] if style == "finite edges" else special
    return np.where(random.random(size) < 0.75, np.resize(random.permutation(special), size), ordinary)


def _ordinary(dtype: DType, size: int, random: np.random.Generator) -> Array:
    if dtype.is_float:
        return random.normal(0, 2, size)
    return random.integers(-4 if dtype.numpy.kind == "i" else 0, 2 if dtype is DType.BOOL else 6, size)


@cache
def edges(dtype: DType) -> Array:
    """The numbers of a dtype at which rewrites tend to go wrong."""
    numbers: list[float]
    if dtype is DType.BFLOAT16:
        return edges(DType.FLOAT32)
    if not dtype.is_native or dtype is DType.BOOL:
        numbers = [0, 1]
    elif dtype.is_float:
        info = np.finfo(dtype.numpy)
        eps, tiny, huge = float(info.eps), float(info.tiny), float(info.max)
        numbers = [-0.0, -1, 0.5, 2, math.inf, -math.inf, math.nan, 1 + eps, 1 - eps / 2, huge, -huge, tiny, 0, 1]
        numbers += [tiny * eps, eps / 8, huge**0.6, huge**-0.6, -0.5, 2.5, 6, 1 / eps * 2 + 2, -200]
    else:
        low, high = int(np.iinfo(dtype.numpy).min), int(np.iinfo(dtype.numpy).max)
        beyond_narrower = (128, 256, 2049, 65536, 2**24 + 1, 2**31, 2**32, 2**53 + 1, -129)
        numbers = [n for n in (-1, 0, 1, 2, high, low, high - 1, low + 1, *beyond_narrower) if low <= n <= high]
    return np.array(numbers, dtype.numpy if dtype.is_native else np.float32)
