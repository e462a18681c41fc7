"""What a comparison finds when two models differ."""

import os
from pathlib import Path
from typing import NamedTuple

from fir.formats import save
from fir.ir import Graph, ModelError
from fir.verify.feeds import write_feed
from fir.verify.runtime import Feed


class Mismatch(NamedTuple):
    """Where two models differ, with two graphs and a feed on which it shows."""

    tensor: str | None  # the first that diverges; None if it is the interface, or the second model does not run
    reason: str
    before: Graph
    after: Graph
    feed: Feed
    exact: bool = False  # whether every bit had to agree

    def __str__(self) -> str:
        return self.reason if self.tensor is None else f"{self.tensor!r} is the first to diverge: {self.reason}"

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes `before.onnx`, `after.onnx` and `feed.npz`."""
        folder = Path(folder)
        try:
            folder.mkdir(exist_ok=True)
            write_feed(self.feed, folder / "feed.npz")
        except OSError as error:
            raise ModelError(f"cannot write {folder}: {error.strerror}") from None
        save(self.before, folder / "before.onnx")
        save(self.after, folder / "after.onnx")
