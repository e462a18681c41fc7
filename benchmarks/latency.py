"""ONNX Runtime's latency and load time at its default level, original against optimized, interleaved.

Usage: python -m benchmarks.latency FOLDER [--only NAME...] [--runs N] [--loads N] [--threads N] [--operators]
FOLDER holds NAME/model.onnx and NAME/feed*.npz. Each figure is a median; a ratio below 1 favours fir.
"""

import argparse
import statistics
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import onnx
import onnxruntime

import fir
import rewrites
from benchmarks.measuring import print_table


def session(model: Path, threads: int, save_to: Path | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    if save_to:
        options.optimized_model_filepath = str(save_to)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "runtime.data")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def interleaved(actions: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """The median milliseconds of each action. They take turns to go first, after one round to warm up."""
    times: list[list[float]] = [[] for _ in actions]
    for turn in range(rounds + 1):
        for action, taken in list(zip(actions, times, strict=True))[:: 1 if turn % 2 else -1]:
            start = perf_counter()
            action()
            taken.append((perf_counter() - start) * 1000)
    return [statistics.median(taken[1:]) for taken in times]


def timings(models: Sequence[Path], args: argparse.Namespace) -> list[float]:
    feeds = [dict(np.load(path)) for path in sorted(models[0].parent.glob("feed*.npz"))]
    if not feeds:
        raise SystemExit(f"{models[0].parent} has no feed*.npz")

    def run_all(loaded: Any) -> None:
        for feed in feeds:
            loaded.run(None, feed)

    loads = interleaved([partial(session, model, args.threads) for model in models], args.loads)
    runs = interleaved([partial(run_all, session(model, args.threads)) for model in models], args.runs)
    return [figure for before, after in (runs, loads) for figure in (before, after, after / before)]


def operators(models: Sequence[Path], scratch: Path) -> list[object]:
    """How the graphs differ once the runtime has optimized both. Unlike times, this does not depend on the load."""
    counts = []
    for model in models:
        session(model, 1, scratch / "runtime.onnx")
        nodes = onnx.load(scratch / "runtime.onnx", load_external_data=False).graph.node
        counts.append(Counter(node.op_type for node in nodes))
    before, after = counts
    changes = (f"{name} {before[name]}→{after[name]}" for name in sorted(before | after) if before[name] != after[name])
    return [before.total(), after.total(), ", ".join(changes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--runs", type=int, default=20, help="timed runs of all feeds")
    parser.add_argument("--loads", type=int, default=3, help="timed loads")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--operators", action="store_true", help="compare the runtime's own graphs instead of times")
    args = parser.parse_args()
    originals = [args.folder / name / "model.onnx" for name in args.only or ()]
    if not (originals := originals or sorted(args.folder.glob("*/model.onnx"))):
        parser.error(f"{args.folder} holds no NAME/model.onnx")
    timed = ["Run, ms", "with fir", "Ratio", "Load, ms", "with fir", "Ratio"]
    columns = ["Model", *(["Nodes in the runtime", "with fir", "Changes"] if args.operators else timed)]
    rows = []
    for original in originals:
        with tempfile.TemporaryDirectory() as scratch:
            models = original, Path(scratch) / "optimized.onnx"
            fir.save(rewrites.optimize(fir.load(original)), models[1])
            row = operators(models, Path(scratch)) if args.operators else timings(models, args)
        rows.append([original.parent.name, *row])
    print_table(columns, rows, ["", *[".1f", ".1f", ".3f"] * 2])


if __name__ == "__main__":
    main()
