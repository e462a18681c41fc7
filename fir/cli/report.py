"""The options of `fir optimize` that tell what happened: `--report` and `--origin`."""

import os
from argparse import Namespace, _ArgumentGroup
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fir.cli.flags import SEVERAL
from fir.cli.progress import working
from fir.formats.saving import destination
from fir.formats.views.overview import name_of
from fir.ir import Graph, UsageError
from fir.rewriting import Pipeline, Provenance, Step, Trace


def configure(group: _ArgumentGroup) -> None:
    group.add_argument("--report", type=Path, metavar="OUT.html", help="write a page that shows every rewrite")
    group.add_argument(
        "--origin", **SEVERAL, metavar="NODE", help="tell which original nodes and rules made these nodes of the result"
    )


def prepare(args: Namespace) -> None:
    """What is bound to fail does so now, not after the run."""
    if args.report:
        models = (args.input, args.output, f"{args.input}.data", f"{args.output}.data")
        if os.path.realpath(args.report) in map(os.path.realpath, models):
            raise UsageError(f"the report would overwrite the model {args.report}")
        destination(args.report)


def whole_run(trace: Trace | None, loaded: Graph, fitted: Graph, optimized: Graph, final: Graph) -> Trace:
    """The trace of the pipeline, with a step for the options that act before it and one for those that act after."""
    whole = Trace()
    if trace:
        ends = Step("fit_interface", loaded, fitted), Step("to_float16", optimized, final, exact=False)
        first, last = ([step] if step.before is not step.after else [] for step in ends)
        whole.steps, whole.seconds = [*first, *trace.steps, *last], trace.seconds
    return whole


def origins(args: Namespace, whole: Trace, result: Graph) -> dict[str, Any]:
    provenance = Provenance(whole.steps, result)
    found = {name: provenance.of(name) for name in args.origin}
    return {
        name: {"rules": origin.rules, "nodes": [{"op": node.op, "name": name_of(node)} for node in origin.nodes]}
        for name, origin in found.items()
    }


def write(
    args: Namespace, before: Graph, after: Graph, whole: Trace, pipeline: Pipeline, notices: Sequence[str]
) -> None:
    from fir.formats.views.report import write_report

    with working("writing the report"):
        write_report(args.report, before, after, whole, title=args.input.name, passes=pipeline, notices=notices)
