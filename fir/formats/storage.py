"""Weights that stay in their file until they are needed, and files that are replaced all at once."""

import os
import stat
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO, TypeAlias

from fir.ir import DType, ModelError, Tensor
from fir.ir.frozen import put
from fir.ir.tensor import Recipe

Piece: TypeAlias = bytes | Tensor
_ONE_AT_A_TIME = 32 << 20  # bytes: two computed weights of this size are never in memory together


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
        status = os.fstat(self.descriptor)
        if len(data) < length or (status.st_size, status.st_mtime_ns) != (self.size, self._modified):
            raise ModelError(
                f"{self.path} was overwritten after it was loaded, and its weights are gone; load it again"
            )
        return data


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


def size_of(piece: Piece) -> int:
    return len(piece) if isinstance(piece, bytes) else piece.nbytes


def write_pieces(target: BinaryIO, pieces: Sequence[Piece]) -> None:
    """Fills an empty file. Two threads share the work, so that computing one weight overlaps with writing another."""
    *offsets, total = accumulate(map(size_of, pieces), initial=0)
    if sys.platform == "linux" and total:  # quicker to write, and a full disk shows at once
        os.posix_fallocate(target.fileno(), 0, total)
    jobs, failures, large = iter(list(zip(pieces, offsets, strict=True))), list[BaseException](), threading.Lock()

    def work() -> None:
        try:
            for piece, offset in jobs:
                with large if isinstance(piece, Recipe) and piece.nbytes > _ONE_AT_A_TIME else nullcontext():
                    for chunk in [piece] if isinstance(piece, bytes) else piece.chunks():
                        if failures:
                            return
                        offset = _write_at(target.fileno(), chunk, offset)
        except BaseException as error:
            failures.append(error)

    helper = threading.Thread(target=work)
    helper.start()
    try:
        work()
        helper.join()
    except BaseException as error:  # such as Ctrl-C while waiting
        failures.append(error)
        helper.join()
    if failures:
        raise failures[0]


def _write_at(descriptor: int, data: bytes, offset: int) -> int:
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, memoryview(data)[done:], offset + done)
    return offset + done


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
