"""The options of `fir optimize` that look into the run itself: `--verify` and `--why`."""

import shlex
from argparse import ArgumentParser, Namespace

from fir.cli.progress import working
from fir.cli.terminal import tell
from fir.ir import Graph, to_text
from fir.ir.places import find_node
from fir.rewriting import Pipeline, Step, Trace

_LONGEST_SHOWN = 12  # operations


def configure(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("checking")
    group.add_argument(
        "--verify", action="store_true", help="run each rewrite and the whole model; on a mismatch, write no output"
    )
    group.add_argument(
        "--why",
        nargs=2,
        action="append",
        default=[],
        metavar=("RULE", "NODE"),
        help="tell why a rule left a node alone",
    )


def prepare(args: Namespace, pipeline: Pipeline) -> None:
    """What is bound to fail does so now, not after the run."""
    for rule, _ in args.why:
        pipeline[rule]  # an unknown name raises
    if args.verify:
        from fir.verify.runtime import onnxruntime

        onnxruntime()


def passed(args: Namespace, pipeline: Pipeline, before: Graph, after: Graph, trace: Trace | None) -> bool:
    """Answers the options for a run of the pipeline, and tells whether its result may be saved."""
    steps = trace.steps if trace else []
    for rule, name in args.why:
        tell(_answer(pipeline, rule, name, before, after, steps))
    return not args.verify or _verified(args, before, after, steps)


def _verified(args: Namespace, before: Graph, after: Graph, steps: list[Step]) -> bool:
    from fir.verify import audit

    with working("verifying"):
        result = audit(before, after, steps)
    if (mismatch := result.mismatch) is None:
        tell(f"verified: {result}")
        return True
    tell(f"fir: verification failed: {result}")
    if all(sum(side.op_counts.values()) <= _LONGEST_SHOWN for side in (mismatch.before, mismatch.after)):
        tell(f"before:\n{to_text(mismatch.before)}\nafter:\n{to_text(mismatch.after)}")
    mismatch.save(folder := args.output.with_name(f"{args.output.name}.mismatch"))
    again = ["fir", "verify", f"{folder}/before.onnx", f"{folder}/after.onnx", "--feed", f"{folder}/feed.npz"]
    if mismatch.exact:
        again.append("--exact")
    tell(f"{args.output} was not written. To see the mismatch again:\n  {shlex.join(again)}")
    return False


def _answer(pipeline: Pipeline, rule: str, name: str, before: Graph, after: Graph, steps: list[Step]) -> str:
    from fir.verify.why import why_not

    if any(step.name == rule and _touches(step, name) for step in steps):
        return f"{rule} did rewrite {name!r}"
    off = "" if rule in pipeline.enabled else " (it was turned off)"
    if find_node(after, name):
        graph, when = after, ""
    elif last := next((step for step in reversed(steps) if find_node(step.before, name)), None):
        graph, when = last.before, f" before {last.name} removed it"
    else:
        graph, when = before, ""
    reason = why_not(pipeline[rule], graph, name)
    if reason is None:
        return f"{rule} matches {name!r}{when}{off}"
    return f"{rule} does not match {name!r}{when}{off}: {reason}"


def _touches(step: Step, name: str) -> bool:
    nodes = (step.before.nodes[key] for key in step.matched)
    return any(name == node.name or name in node.labels for node in nodes)
