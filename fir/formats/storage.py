"""Weights that stay in their file until they are needed, and files that are replaced all at once."""

import os
import stat
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fir.ir import DType, ModelError, Tensor
from fir.ir.frozen import put


class SourceFile:
    """A file that is kept open and read by offset, so that it outlives being renamed over or deleted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from None
        weakref.finalize(self, os.close, self.descriptor)
        status = os.fstat(self.descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise ModelError(
                f"cannot read {path}: it is {'a folder' if stat.S_ISDIR(status.st_mode) else 'not a regular file'}"
            )
        self.size, self._modified = status.st_size, status.st_mtime_ns

    def read(self, offset: int, length: int) -> bytes:
        data = os.pread(self.descriptor, length, offset)
        while len(data) < length and (more := os.pread(self.descriptor, length - len(data), offset + len(data))):
            data += more  # one call reads at most 2 GB
        self._check_unchanged(len(data) == length)
        return data

    def send(self, target: int, offset: int, length: int) -> None:
        """Copies a range to another file inside the kernel."""
        while length and (sent := os.sendfile(target, self.descriptor, offset, length)):
            offset, length = offset + sent, length - sent
        self._check_unchanged(not length)

    def _check_unchanged(self, complete: bool) -> None:
        status = os.fstat(self.descriptor)
        if not complete or (status.st_size, status.st_mtime_ns) != (self.size, self._modified):
            raise ModelError(
                f"{self.path} was overwritten after it was loaded, and its weights are gone; load it again"
            )


class Stored(Tensor):
    """A tensor whose bytes lie in a file."""

    __slots__ = ("file", "offset")
    file: SourceFile
    offset: int

    def __init__(self, dtype: DType, shape: tuple[int, ...], file: SourceFile, offset: int) -> None:
        Tensor.__init__(self, dtype, shape)
        put(self, "file", file)
        put(self, "offset", offset)

    def read(self, start: int, length: int) -> bytes:
        return self.file.read(self.offset + start, length)

    def reshaped(self, shape: tuple[int, ...]) -> Tensor:
        return Stored(self.dtype, shape, self.file, self.offset)


def write_pieces(target: BinaryIO, pieces: Iterable[bytes | Tensor]) -> None:
    for piece in pieces:
        if isinstance(piece, bytes):
            target.write(piece)
        elif isinstance(piece, Stored) and sys.platform == "linux":
            target.flush()
            piece.file.send(target.fileno(), piece.offset, piece.nbytes)
        else:
            target.writelines(piece.chunks())


def beside(path: Path) -> Path:
    """An unused name in the same folder."""
    return path.with_name(f"fir-{os.urandom(8).hex()}.tmp")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` when the block ends, and leaves no trace if the block fails."""
    temporary = beside(path)
    try:
        with open(temporary, "xb") as file:
            yield file
        temporary.replace(path)
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()
