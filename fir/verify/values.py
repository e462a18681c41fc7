"""Numbers for a model's inputs: ordinary ones, edge values, and whatever an index, a mask or a length has to be."""

import re
from typing import Literal, TypeAlias

import ml_dtypes
import numpy as np

from fir.ir import DEFAULT, Array, DType, Fact, Graph, OutPort, UnsupportedError
from fir.verify.flow import steering, table_size
from fir.verify.runtime import Data, Feed
from fir.verify.sizes import Sizes, shape_of

Style: TypeAlias = Literal["normal", "edges", "zeros", "tiny", "large", "constant", "positive", "huge", "nonfinite"]
FINITE_STYLES: tuple[Style, ...] = ("normal", "edges", "zeros", "large", "tiny", "positive", "constant", "huge")
STYLES: tuple[Style, ...] = (*FINITE_STYLES, "nonfinite")

_PLAUSIBLE = ("normal", "edges", "positive")  # in these styles, masks and lengths are what their names say
_EDGES = (0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.5, 1 - 2**-20, 1e-9, -1e-9, 6.0, -20.0)
_WORDS = ("", "a", "The", "fir tree", "1.5", "\u00e9t\u00e9")
_FEW = 8  # an input with at most so many elements is a setting rather than data
_LARGEST_OVERRIDDEN = 4096


class Inputs:
    """Makes feeds for a graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.steering = graph, steering(graph)
        self.tables = {key: table_size(graph, OutPort(key)) for key in graph.inputs}

    def feed(self, sizes: Sizes, style: Style, random: np.random.Generator, *, override: bool = False) -> Feed | None:
        """None if the sizes cannot occur together. With `override`, inputs that have a default are fed as well."""
        nodes = {key: self.graph.nodes[key] for key in self.graph.inputs}
        shapes = {key: shape_of(node.facts[0].element or node.facts[0], sizes) for key, node in nodes.items()}
        length = next((shape[1] for shape in shapes.values() if shape and len(shape) > 1), 1)
        feed: dict[str, Data] = {}
        for key, node in nodes.items():
            if (shape := shapes[key]) is None:
                return None
            if DEFAULT not in node.notes or (override and node.notes[DEFAULT].size <= _LARGEST_OVERRIDDEN):
                feed[node.name] = self._data(key, node.facts[0], shape, length, style, random)
        return feed

    def _data(
        self, key: int, fact: Fact, shape: tuple[int, ...], length: int, style: Style, random: np.random.Generator
    ) -> Data:
        name = self.graph.nodes[key].name
        if fact.element and fact.container in ("sequence", "optional"):
            items = [self._data(key, fact.element, shape, length, style, random) for _ in range(random.integers(2, 4))]
            if fact.container == "sequence":
                return items
            return None if style == "zeros" else items[0]
        if not fact.dtype:
            raise UnsupportedError(f"cannot make up a value for the input {name!r}, which is {fact}; give a feed")
        if fact.shape is None:
            shape = (2, 3, 4, 4)[: random.integers(5)]
        with np.errstate(all="ignore"):
            return self._elements(key, fact.dtype, shape, length, style, random).astype(fact.dtype.numpy)

    def _elements(
        self, key: int, dtype: DType, shape: tuple[int, ...], length: int, style: Style, random: np.random.Generator
    ) -> Array:
        name, steers = self.graph.nodes[key].name.lower(), key in self.steering
        if dtype is DType.STRING:
            return np.asarray(random.choice(_WORDS, shape))
        if "mask" in name and style in _PLAUSIBLE and shape:
            return _mask(shape, style, random)
        if dtype is DType.BOOL:
            return np.asarray(random.random(shape) < (0 if style == "zeros" else 0.5))
        if not dtype.is_integer:
            return _gentle(shape, random) if steers else _floats(shape, style, dtype, random)
        if table := self.tables[key]:
            ends = style in ("edges", "huge")
            return np.asarray(random.choice([0, table - 1], shape) if ends else random.integers(table, size=shape))
        if re.search(r"len(gth)?s?(_|$)", name) and style in _PLAUSIBLE and len(shape) < 2:
            most_padding = length // 2 if style == "edges" else 0
            return np.asarray(length - random.integers(most_padding + 1, size=shape))
        return _integers(shape, style, dtype, steers, random)


def _floats(shape: tuple[int, ...], style: Style, dtype: DType, random: np.random.Generator) -> Array:
    """Large ones stay far from overflow, where reassociating is allowed to matter."""
    normal, narrow = random.standard_normal(shape), dtype.bits <= 16
    match style:
        case "edges":
            return np.asarray(random.choice(_EDGES, shape))
        case "zeros":
            return np.asarray(normal * 0.0)  # of both signs
        case "constant":
            return np.full(shape, random.choice([1.0, -1.0, 3.0]))
        case "positive":
            return np.asarray(random.uniform(0.05, 1, shape))
        case "nonfinite":
            return np.where(random.random(shape) < 0.5, random.choice([np.nan, np.inf, -np.inf], shape), normal)
    scales = {"tiny": 1e-2 if narrow else 1e-7, "large": 4 if narrow else 60, "huge": 16 if narrow else 1e5}
    return np.asarray(normal * scales.get(style, 1))


def _gentle(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    is_setting = np.prod(shape) <= _FEW
    return np.asarray(random.choice([0.75, 1.0, 1.25, 2.0], shape) if is_setting else random.normal(0, 0.2, shape))


def _mask(shape: tuple[int, ...], style: Style, random: np.random.Generator) -> Array:
    """Ones, and then padding."""
    most_padding = 0 if style == "positive" else shape[-1] // 2
    padding = random.integers(most_padding + 1, size=(*shape[:-1], 1))
    return np.asarray(np.arange(shape[-1]) < shape[-1] - padding)


def _integers(shape: tuple[int, ...], style: Style, dtype: DType, steers: bool, random: np.random.Generator) -> Array:
    limits = ml_dtypes.iinfo(dtype.numpy)  # type: ignore[no-untyped-call]
    most = int(limits.max)
    least = -most if limits.min < 0 else 0  # the very least, divided by -1, kills the process
    if style in ("zeros", "constant"):
        return np.full(shape, int(style == "constant"))
    if style == "huge" and not steers:
        extremes = np.array([least, most, most // 2 + 2, min(most, 2**24 + 1), 1], dtype.numpy)
        return np.asarray(random.choice(extremes, shape))
    if dtype.bits <= 8 and not steers:
        return np.asarray(random.integers(least, most + 1, shape))
    low, high = {"normal": (1, 4), "positive": (0, 2), "large": (-7, 8) if steers else (-300, 300)}.get(style, (-2, 7))
    return np.asarray(random.integers(max(low, least), high, shape))
