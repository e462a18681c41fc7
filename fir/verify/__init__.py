"""Comparing models by running them in ONNX Runtime, and finding the rewrite that broke one."""

from fir.verify.blame import Audit, audit
from fir.verify.comparison import Comparison, compare
from fir.verify.mismatch import Mismatch
from fir.verify.runtime import RunError
from fir.verify.why import why_not

__all__ = ["Audit", "Comparison", "Mismatch", "RunError", "audit", "compare", "why_not"]
