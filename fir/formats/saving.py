"""Files that are replaced all at once: written under a temporary name in the same folder, then renamed."""

import os
import signal
import stat
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fir.formats.pieces import Piece, write_pieces
from fir.ir import ModelError


def destination(path: Path) -> Path:
    """The file that saving to `path` replaces, which lies behind any links. Raises if that is bound to fail."""
    with _writing(path):
        real = Path(os.path.realpath(path))
        if not real.parent.is_dir() and not path.exists():
            raise ModelError(f"cannot write {path}: there is no folder {(real if path.is_symlink() else path).parent}")
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(mode := path.stat().st_mode):
                raise ModelError(f"cannot write {path}: it is {'a folder' if stat.S_ISDIR(mode) else 'not a file'}")
            if not os.access(real, os.W_OK):
                raise ModelError(f"cannot write {path}: it is read-only")
        if not os.access(real.parent, os.W_OK | os.X_OK):
            raise ModelError(f"cannot write {path}: the folder {real.parent} is not writable")
    return real


class Stage:
    """Temporary files in one folder. Whichever of them are not renamed into place go when `staging` ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.temporaries: list[Path] = []

    def create(self, like: Path) -> BinaryIO:
        """An empty file with the owner and mode of `like`, as far as there is one and the file system has them."""
        self.temporaries.append(path := self.folder / f"fir-{os.urandom(8).hex()}.tmp")
        file = open(path, "xb")  # noqa: SIM115
        with suppress(OSError):
            status = like.stat()
            os.fchmod(file.fileno(), status.st_mode & 0o777)
            os.fchown(file.fileno(), status.st_uid, status.st_gid)
        return file

    def write(self, pieces: Sequence[Piece], like: Path) -> Path:
        with self.create(like) as file:
            write_pieces(pieces, file)
        return Path(file.name)

    def write_twice(self, pieces: Sequence[Piece], like: Path) -> tuple[Path, Path]:
        with self.create(like) as first, self.create(like) as second:
            write_pieces(pieces, first, second)
        return Path(first.name), Path(second.name)

    def publish(self, *moves: tuple[Path, Path]) -> None:
        """Renames in order. Once the first has happened, an interruption waits for the rest."""
        try:
            for temporary, final in moves:
                os.replace(temporary, final)
        except BaseException:
            if not moves[0][0].exists():
                spare, self.temporaries = self.temporaries, []  # what is in place may need them until the last move
                for temporary, final in moves:
                    if temporary.exists():
                        os.replace(temporary, final)
                self.temporaries = spare
            raise


@contextmanager
def staging(path: Path) -> Iterator[Stage]:
    """A stage beside `path`."""
    stage = Stage(path.parent)
    with _unwinding_on_termination(), _writing(path):
        try:
            yield stage
        finally:
            for temporary in stage.temporaries:
                temporary.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` when the block ends, and leaves no trace if the block fails."""
    with staging(real := destination(path)) as stage:
        with stage.create(real) as file:
            yield file
        stage.publish((Path(file.name), real))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """A signal that would end the process on the spot still ends it, but after the block has cleaned up."""
    in_main = threading.current_thread() is threading.main_thread()
    fatal = [each for each in (signal.SIGTERM, signal.SIGHUP) if in_main and signal.getsignal(each) is signal.SIG_DFL]
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    try:
        for each in fatal:
            signal.signal(each, unwind)
        yield
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
