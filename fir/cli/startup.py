"""What makes a plain `fir optimize` start quickly. It changes the whole process, so only the command may do it."""

import gc
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec


def hurry() -> None:
    gc.disable()  # nothing here makes garbage with cycles, so collecting would only walk the graphs
    _import_onnx_on_demand()


def _import_onnx_on_demand() -> None:
    """`import onnx` loads a whole toolbox, and optimizing mostly needs only the messages and the schemas."""
    spec = find_spec("onnx")
    assert spec and spec.loader
    package, loader = sys.modules.setdefault("onnx", module_from_spec(spec)), spec.loader

    def attribute(name: str) -> object:
        if name.endswith("Proto"):
            setattr(package, name, getattr(import_module("onnx.onnx_pb"), name))
        elif find_spec(f"onnx.{name}"):
            return import_module(f"onnx.{name}")
        else:
            del package.__getattr__
            loader.exec_module(package)
        return getattr(package, name)

    vars(package)["__getattr__"] = attribute
