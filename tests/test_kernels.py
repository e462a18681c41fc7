"""Keeps fir's table of ONNX Runtime's kernels true. Run this file as a script to write the table anew."""

import json
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from onnxruntime.capi._pybind_state import get_all_opkernel_def

TABLE = Path(__file__).parents[1] / "fir" / "ops" / "kernels.json"


def installed_kernels():
    table = {}
    for kernel in get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and kernel.domain == "" and kernel.version_range[1] >= 7:
            types = {
                parameter: " ".join(sorted(name[7:-1].lower() for name in names if name.startswith("tensor(")))
                for parameter, names in sorted(kernel.type_constraints.items())
            }
            first, last = kernel.version_range
            table.setdefault(kernel.op_name, []).append([first, min(last, 99), types])
    return {op: sorted(kernels, key=str) for op, kernels in sorted(table.items())}


def typings(table):
    return {
        (op, p, name) for op, rows in table.items() for *_, types in rows for p in types for name in types[p].split()
    }


def test_the_table_claims_no_type_that_the_runtime_lacks():
    assert typings(json.loads(TABLE.read_text())) <= typings(installed_kernels())


if __name__ == "__main__":
    rows = (
        f"{json.dumps(op)}:{json.dumps(kernels, separators=(',', ':'))}" for op, kernels in installed_kernels().items()
    )
    TABLE.write_text("{\n" + ",\n".join(rows) + "\n}\n")
