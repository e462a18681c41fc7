"""Calls functions in a second process. Some models crash ONNX Runtime or never end, and a check must outlive them."""

import atexit
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from fir.ir import Error

T = TypeVar("T")
_MOST_BYTES = 3 << 30  # a size read from a feed can be any number


class CrashError(Error):
    """The process died, or was stopped for taking too long."""


class Sandbox:
    """One process, started on first use and again after a crash. Functions, arguments and results are pickled."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._lock = seconds, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.close)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        request = pickle.dumps((function, arguments, self._seconds))
        with self._lock:
            process = self._process = self._process or _start()
            assert process.stdin and process.stdout
            try:
                process.stdin.write(request)
                process.stdin.flush()
                result, error = pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                status = process.wait()
                self.close()
                raise CrashError(f"it crashed or ran for over {self._seconds} s (exit status {status})") from None
            except BaseException:  # the answer that is under way would be taken for the next one's
                self.close()
                raise
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()


def _start() -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-c", f"import {__name__} as sandbox; sandbox.serve()"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    )


def serve() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever the function prints is no answer
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, arguments, seconds = pickle.load(sys.stdin.buffer)
        _die_after(seconds)
        answer: tuple[Any, Exception | None]
        try:
            answer = function(*arguments), None
        except Exception as error:
            answer = None, error if isinstance(error, Error) else RuntimeError(f"{type(error).__name__}: {error}")
        _die_after(0)
        answers.write(pickle.dumps(answer))
        answers.flush()


def _die_after(seconds: float) -> None:
    """0 is never. Where the system counts processor time, a busy machine is not taken for an endless loop."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, seconds)
    elif seconds:
        faulthandler.dump_traceback_later(10 * seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()
