"""Comparing models by running them in ONNX Runtime, and finding the rewrite that broke one."""

from fir.verify.comparison import Comparison, compare
from fir.verify.pair import Mismatch
from fir.verify.runtime import RunError

__all__ = ["Comparison", "Mismatch", "RunError", "compare"]
