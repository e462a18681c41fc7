"""A user's own feeds, and their .npz files."""

import os
import zipfile
import zlib
from pathlib import Path

import numpy as np

from fir.ir import DEFAULT, Fact, Graph, UsageError, unknown_name
from fir.verify.runtime import Data, Feed


def read_feed(path: str | os.PathLike[str]) -> Feed:
    """The arrays of an .npz file, by name."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return dict(arrays)
    except OSError as error:
        raise UsageError(f"cannot read the feed {path}: {error.strerror}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"the feed {path} is not an .npz file of plain arrays: {error}") from None


def write_feed(feed: Feed, path: Path) -> None:
    """An .npz file of plain arrays. An empty optional is left out."""
    arrays = {name: np.asarray(data) for name, data in feed.items() if data is not None}
    arrays = {name: array.astype(str) if array.dtype == object else array for name, array in arrays.items()}
    np.savez(path, allow_pickle=False, **arrays)


def fitted(feed: Feed, graph: Graph) -> Feed:
    """A user's feed, checked against the graph's inputs. An .npz file forgets sequences and types that numpy lacks."""
    nodes = {graph.nodes[key].name: graph.nodes[key] for key in graph.inputs}
    for name in feed:
        if name not in nodes:
            raise unknown_name("input", name, nodes)
    for name, node in nodes.items():
        if name not in feed and DEFAULT not in node.notes and node.facts[0].container != "optional":
            raise UsageError(f"a feed has no value for the input {name!r}")
    return {name: _restored(data, nodes[name].facts[0]) for name, data in feed.items()}


def _restored(data: Data, fact: Fact) -> Data:
    if isinstance(data, np.ndarray):
        if data.dtype.kind == "V" and data.itemsize == fact.dtype.numpy.itemsize:
            return data.view(fact.dtype.numpy)
        if not data.dtype.isnative:  # the runtime would read the bytes in its own order
            data = data.astype(data.dtype.newbyteorder("="))
    return list(data) if fact.container == "sequence" else data
