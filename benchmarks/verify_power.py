"""How many real faults `fir verify` finds without feeds, and whether it raises false alarms.

    python -m benchmarks.verify_power peers TRAPS CACHE    the peers' results on the traps (NAME.onnxtxt, NAME.json)
    python -m benchmarks.verify_power epsilons MODEL       a model against itself without its layer-norm epsilons
    python -m benchmarks.verify_power alarms FOLDER...     fir's own results on traps, or on NAME/model.onnx
    python -m benchmarks.verify_power audits FOLDER...     the same, as `fir optimize --verify` checks them
    python -m benchmarks.verify_power blame MODEL          `fir optimize --verify` with a rule that drops epsilons

`peers` needs onnxsim, onnxslim, onnxscript and onnxoptimizer, and keeps their results in CACHE.
"""

import json
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

import fir
import fir.cli
import fir.verify
import rewrites
from fir.rewriting import P, Trace, rule, scalar, value
from fir.verify.closeness import difference
from fir.verify.runtime import RunError, onnxruntime, run

x, k = value("x"), scalar("k")


@rule(P.Sqrt(P.Add(x, k)), exact=False)
def drop_epsilon(m):
    """Unsound on purpose: Sqrt(x + tiny) is Sqrt(x)."""
    return fir.op.Sqrt(m[x]) if 0 < m[k] < 1e-4 else None


def peer_optimizers():
    import onnx_ir
    import onnxoptimizer
    import onnxscript.optimizer
    import onnxsim
    import onnxslim

    def with_onnxscript(source, target):
        onnxscript.optimizer.optimize(model := onnx_ir.load(source))
        onnx_ir.save(model, target)

    def with_runtime(source, target):
        options = onnxruntime().SessionOptions()
        options.optimized_model_filepath = target
        options.graph_optimization_level = onnxruntime().GraphOptimizationLevel.ORT_ENABLE_BASIC
        onnxruntime().InferenceSession(source, options)

    return {
        "onnxsim": lambda source, target: onnx.save(onnxsim.simplify(source)[0], target),
        "onnxslim": onnxslim.slim,
        "onnxscript": with_onnxscript,
        "onnxoptimizer": lambda source, target: onnx.save(onnxoptimizer.optimize(onnx.load(source)), target),
        "ort-basic": with_runtime,
    }


def run_peers(traps, cache):
    optimizers = peer_optimizers()
    for trap in sorted(traps.glob("*.onnxtxt")):
        (folder := cache / trap.stem).mkdir(parents=True)
        onnx.save(onnx.parser.parse_model(trap.read_text()), folder / "original")
        for name, optimize in optimizers.items():
            paths = str(folder / "original"), str(folder / f"{name}.onnx")
            child = multiprocessing.get_context("fork").Process(target=optimize, args=paths)  # a peer may crash
            child.start()
            child.join()


def judged_by_feeds(trap, original, result):
    """The verdict from the feeds that were written to expose the trap."""

    def wrong(want, got):
        if want.dtype.kind != "f":
            return want != got
        return ~np.isclose(got, want, *((1e-2, 1e-3) if want.dtype == np.float16 else (1e-4, 1e-5)), equal_nan=True)

    feeds = [
        {name: np.array(each["values"], each["dtype"]).reshape(each["shape"]) for name, each in feed.items()}
        for feed in json.loads(trap.with_suffix(".json").read_text())["feeds"]
    ]
    try:
        onnx.checker.check_model(result)
        differs = any(difference(run(original, feed), run(result, feed), wrong) for feed in feeds)
    except (RunError, onnx.checker.ValidationError):
        return "invalid"
    return "wrong" if differs else "right on its feeds"


def peers(traps, cache):
    if not cache.exists():
        run_peers(traps, cache)
    seen, flagged = Counter(), Counter()
    for result in sorted(cache.glob("*/*.onnx")):
        original = result.with_name("original")
        truth = judged_by_feeds(traps / f"{result.parent.name}.onnxtxt", original, result)
        try:
            found = fir.verify.compare(original, result).mismatch
        except fir.Error as error:
            print(f"{result.parent.name} {result.stem}: {truth}; error: {error}")
            found = None
        seen[truth] += 1
        flagged[truth] += bool(found)
        if bool(found) == (truth == "right on its feeds"):
            print(f"{result.parent.name} {result.stem}: {truth}; {found or 'not flagged'}")
    for truth, count in sorted(seen.items()):
        print(f"{truth}: {flagged[truth]} of {count} flagged")


def epsilons(model):
    graph = fir.load(model)
    faulty = drop_epsilon(graph)
    print(f"{graph.op_counts['Add'] - faulty.op_counts['Add']} epsilons deleted")
    print(fir.verify.compare(graph, faulty))


def alarms(*folders, steps=False):
    outcomes = Counter()
    for folder in folders:
        for path in sorted([*folder.glob("model.onnx"), *folder.glob("*/model.onnx"), *folder.glob("*.onnxtxt")]):
            graph, start = fir.load(path), time.process_time()
            try:
                better = rewrites.optimize(graph, observer=(trace := Trace()))
                result = fir.verify.audit(graph, better, trace.steps) if steps else fir.verify.compare(graph, better)
            except fir.Error as error:
                outcomes["errors"] += 1
                print(f"{path.relative_to(folder.parent)}: error: {error}")
                continue
            outcomes["alarms" if result.mismatch else "quiet"] += 1
            print(f"{path.relative_to(folder.parent)} ({time.process_time() - start:.1f} CPU-s): {result}", flush=True)
    print(dict(outcomes))


def audits(*folders):
    alarms(*folders, steps=True)


def blame(model):
    with tempfile.TemporaryDirectory() as folder:
        status = fir.cli.main(["optimize", str(model), "-o", f"{folder}/out.onnx", "--verify", "--plugin", __file__])
        print(f"exit status {status}; files: {sorted(file.name for file in Path(folder).rglob('*'))}")


if __name__ == "__main__":
    commands = {each.__name__: each for each in (peers, epsilons, alarms, audits, blame)}
    if len(sys.argv) < 3 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*map(Path, sys.argv[2:]))
