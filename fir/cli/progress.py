"""A line on the terminal that tells what long work is at. Quick work, and any work behind a pipe, shows nothing."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from fir.ir import Graph, printable
from fir.rewriting import Observer

QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


class Progress(Observer):
    """Keeps the latest news for the thread that draws it."""

    wants_attempts = False
    news = ""

    def started(self, names: tuple[str, ...], graph: Graph) -> None:
        self.news = f", {names[0]}" if len(names) == 1 else f", {len(names)} rules"

    def progressed(self, visited: int, waiting: int) -> None:
        self.news = f", {visited:,} nodes visited, {waiting:,} waiting"


@contextmanager
def working(activity: str) -> Iterator[Progress | None]:
    """Shows the activity while the block runs. On a terminal, it gives the observer that adds details."""
    if not sys.stderr.isatty():
        yield None
        return
    progress, done = Progress(), threading.Event()
    painter = threading.Thread(target=_paint, args=(activity, progress, done), daemon=True)
    painter.start()
    try:
        yield progress
    finally:
        done.set()
        painter.join()


def _paint(activity: str, progress: Progress, done: threading.Event) -> None:
    start = monotonic()
    if done.wait(QUIET_SECONDS):
        return
    from tqdm import tqdm

    with tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True) as line:
        while not done.is_set():
            line.set_description_str(printable(f"{activity} ({monotonic() - start:.1f} s){progress.news}"))
            done.wait(_REDRAW_SECONDS)
