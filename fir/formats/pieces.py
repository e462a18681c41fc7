"""A file's contents as a list of pieces, so that a weight is read or computed only while it is being written."""

import errno
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import accumulate
from typing import BinaryIO, TypeAlias

from fir.ir import Tensor
from fir.ir.tensor import Recipe

Piece: TypeAlias = bytes | Tensor

_ONE_AT_A_TIME = 32 << 20  # bytes: two computed weights of this size are never in memory together
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def size_of(piece: Piece) -> int:
    return len(piece) if isinstance(piece, bytes) else piece.nbytes


def write_pieces(pieces: Sequence[Piece], *targets: BinaryIO) -> None:
    """Fills empty files alike. Two threads share the work, so that computing a weight overlaps with writing another."""
    *offsets, total = accumulate(map(size_of, pieces), initial=0)
    for target in targets:
        _reserve(target, total)
    jobs = iter(list(zip(pieces, offsets, strict=True)))
    failures: list[BaseException] = []
    large = threading.Lock()

    def work() -> None:
        try:
            for piece, offset in jobs:
                with large if isinstance(piece, Recipe) and piece.nbytes > _ONE_AT_A_TIME else nullcontext():
                    for chunk in [piece] if isinstance(piece, bytes) else piece.chunks():
                        if failures:
                            return
                        for target in targets:
                            _write_at(target, chunk, offset)
                        offset += len(chunk)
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


def _reserve(target: BinaryIO, size: int) -> None:
    """Room that is set aside is quicker to write, and a full disk shows at once."""
    if sys.platform == "linux" and size:
        try:
            os.posix_fallocate(target.fileno(), 0, size)
        except OSError as error:
            if error.errno in _NO_ROOM:  # else the file system cannot reserve room
                raise


def _write_at(target: BinaryIO, data: bytes | memoryview, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(target.fileno(), memoryview(data)[done:], offset + done)
