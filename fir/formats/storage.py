"""Weights that stay in their file until they are needed."""

import os
import stat
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fir.ir import DType, ModelError, Tensor
from fir.ir.frozen import put

_FLAGS = os.O_RDONLY | os.O_NONBLOCK  # opening a pipe must not wait for a writer


class SourceFile:
    """A file that is read by offset. One that is kept open outlives being renamed over or deleted."""

    def __init__(self, path: Path, *, keep_open: bool = True) -> None:
        self.path = path
        self._descriptor: int | None = None
        with self._opened() as descriptor:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
                raise ModelError(f"cannot read {path}: it is {kind}")
            if keep_open:
                self._descriptor = os.dup(descriptor)
                weakref.finalize(self, os.close, self._descriptor)
        self.size, self._version = status.st_size, _version(status)

    def read(self, offset: int, length: int) -> bytes:
        if self._descriptor is None:
            with self._opened() as descriptor:
                return self._read(descriptor, offset, length)
        return self._read(self._descriptor, offset, length)

    def _read(self, descriptor: int, offset: int, length: int) -> bytes:
        try:
            data = os.pread(descriptor, length, offset)
            while len(data) < length and (more := os.pread(descriptor, length - len(data), offset + len(data))):
                data += more  # one call reads at most 2 GB
            if len(data) == length and _version(os.fstat(descriptor)) == self._version:
                return data
        except OSError as error:
            raise self._unreadable(error) from None
        raise ModelError(f"{self.path} was overwritten after it was loaded, and its weights are gone; load it again")

    @contextmanager
    def _opened(self) -> Iterator[int]:
        try:
            descriptor = os.open(self.path, _FLAGS)
            try:
                yield descriptor
            finally:
                os.close(descriptor)
        except OSError as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: OSError) -> ModelError:
        return ModelError(f"cannot read {self.path}: {error.strerror}")


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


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
