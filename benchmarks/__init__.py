"""Scripts that measure fir. Run each as `python -m benchmarks.NAME`, so that no runtime reports home."""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules.setdefault("openvino_telemetry", None)  # its import then fails, and OpenVINO does without
