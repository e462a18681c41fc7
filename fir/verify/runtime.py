"""Runs a model in ONNX Runtime as it is written: no optimizer, no telemetry, no log."""

import ctypes
import os
import re
import threading
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto

from fir.formats import save, to_onnx
from fir.ir import DType, Error, Graph, Tensor, UnsupportedError, UsageError
from fir.ir.tensor import InMemory

Data: TypeAlias = Any  # an array; a list of them for a sequence; None for an empty optional
Feed: TypeAlias = Mapping[str, Data]
Runnable: TypeAlias = Graph | ModelProto | str | os.PathLike[str]

_LARGEST_IN_MEMORY = 16 << 20  # bytes of weights; more go by way of a file, which the runtime maps
_FATAL_ONLY = 4
_BEYOND_NUMPY = re.compile(r"tensor\((bfloat16|float[468]e.*|u?int[24])\)")


class RunError(Error):
    """ONNX Runtime refused a model, or a feed."""


CANNOT_RUN = (RunError, UnsupportedError)  # the second: the graph cannot be written at its opset


@cache
def onnxruntime() -> Any:
    """The onnxruntime module, or an error that says how to get it."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime as module
    except ImportError as error:
        raise UsageError(f"running a model needs onnxruntime ({error}): pip install 'fir-ir[verify]'") from None
    module.set_default_logger_severity(_FATAL_ONLY)
    return module


class Session:
    """A loaded model. Loading and running raise `RunError`."""

    def __init__(self, model: Runnable) -> None:
        if isinstance(model, Graph) and model.weight_bytes > _LARGEST_IN_MEMORY:
            self._folder = TemporaryDirectory(prefix="fir-", ignore_cleanup_errors=True)
            save(model, path := Path(self._folder.name, "model.onnx"), external_data=True)
            model = path
        model = to_onnx(model) if isinstance(model, Graph) else model
        source = model.SerializeToString() if isinstance(model, ModelProto) else os.fspath(model)
        try:
            self._session = onnxruntime().InferenceSession(
                source, _options(), providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # its exceptions share no other base
            raise RunError(_reason(error)) from None
        self.output_names: tuple[str, ...] = tuple(each.name for each in self._session.get_outputs())
        self._beyond_numpy = any(_BEYOND_NUMPY.match(each.type) for each in self._session.get_outputs())

    def run(self, feed: Feed, *, seconds: float | None = None) -> list[Data]:
        """The outputs, in order. With `seconds`, a run that takes longer, such as an endless Loop, is an error."""
        options = onnxruntime().RunOptions()
        timer = threading.Timer(seconds, setattr, (options, "terminate", True)) if seconds else None
        if timer:
            timer.start()
        try:
            if not self._beyond_numpy:
                return list(self._session.run(None, {name: _given(data) for name, data in feed.items()}, options))
            values = {name: _ort_value(data) for name, data in feed.items() if data is not None}
            return [_array(each) for each in self._session.run_with_ort_values(None, values, options)]
        except Exception as error:
            raise RunError(f"it ran for over {seconds} s" if options.terminate else _reason(error)) from None
        finally:
            if timer:
                timer.cancel()


def run(model: Runnable, feed: Feed) -> list[Data]:
    """The outputs of a graph, a model or a file, in order."""
    return Session(model).run(feed)


def survives_empty(*graphs: Graph) -> bool:
    """False if an empty tensor may make the runtime end the whole process, or if that is not known."""
    return not any(op in ("LSTM", "GRU", "Einsum") or "::" in op for graph in graphs for op in graph.op_counts)


@cache
def _options() -> Any:
    runtime = onnxruntime()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _FATAL_ONLY
    # One thread spares each session a pool, and makes sums independent of the machine's load.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.add_session_config_entry("session.disable_prepacking", "1")
    return options


def _given(data: Data) -> Any:
    if not isinstance(data, np.ndarray | np.generic):
        return data
    return _ort_value(data) if DType.of(data.dtype) >= DType.BFLOAT16 else np.asarray(data)


def _ort_value(data: Data) -> Any:
    array, values = np.asarray(data, order="C"), onnxruntime().OrtValue
    if (dtype := DType.of(array.dtype)) < DType.BFLOAT16:
        return values.ortvalue_from_numpy(array)
    value, raw = values.ortvalue_from_shape_and_type(array.shape, int(dtype)), b"".join(Tensor.of(array).chunks())
    if raw:
        ctypes.memmove(value.data_ptr(), raw, len(raw))
    return value


def _array(value: Any) -> Data:
    if not value.has_value():
        return None
    if (dtype := DType.of(value.element_type())) < DType.BFLOAT16:
        return value.numpy().copy()
    size = value.tensor_size_in_bytes()
    return InMemory(dtype, tuple(value.shape()), ctypes.string_at(value.data_ptr(), size) if size else b"").array


def _reason(error: Exception) -> str:
    """The runtime's message, without its status code and the places in its own source."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
    return " ".join(re.sub(r"\S+\.(?:cc|h):\d+ (?:[^(\n]*\(.*?\)(?: const)?(?: \[with .*?\])? )?", "", text).split())
