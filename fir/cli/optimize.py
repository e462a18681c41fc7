"""`fir optimize`. Each group of options, with its logic, has a module of its own."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import fir
from fir.cli import checking, interface, precision, preprocessing, report, selection, summary, target
from fir.cli.flags import add_json_flag
from fir.cli.progress import working
from fir.formats.onnx.files import check_output
from fir.formats.views.overview import totals
from fir.rewriting.trace import Trace, all_of


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "input",
        type=Path,
        metavar="IN",
        help="an ONNX model (.onnx, .onnxtxt) or a frozen TensorFlow graph (.pb, .pbtxt)",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="where to save the result; may be IN"
    )
    for options in (selection, target, interface, preprocessing, precision, checking):
        options.configure(parser)
    group = parser.add_argument_group("output")
    group.add_argument("--external-data", action="store_true", default=None, help="write the weights to OUT.data")
    report.configure(group)
    add_json_flag(group)


def run(args: Namespace) -> int:
    check_output(args.output, args.external_data)
    with summary.collecting() as notices:
        pipeline = selection.pipeline(args)
        with working("loading"):
            loaded = fir.load(args.input, merge_constants=not (args.inputs or args.outputs))
            before = summary.Side(totals(loaded), args.input.stat().st_size)
        pipeline = target.extend(pipeline, loaded, args)
        checking.prepare(args, pipeline)
        report.prepare(args)
        trace = Trace() if args.verify or args.why or args.report or args.origin else None

        with working("optimizing") as progress:
            fitted = interface.apply(args, loaded, preprocessing.input_types(args, loaded))
            fitted = preprocessing.apply(args, fitted)
            optimized = pipeline(fitted, all_of(trace, progress))
            interface.hint(optimized)
        approved = None  # the result, once it has passed every check
        if checking.passed(args, pipeline, fitted, optimized, trace):
            approved = precision.apply(args, optimized)
        result = approved or optimized

        origins = {}
        if args.report or args.origin:  # also after a failed check, which is when they help most
            whole = report.whole_run(trace, loaded, fitted, optimized, result)
            origins = report.origins(args, whole, result)
            if args.report:
                failure = [] if approved else [f"verification failed, so {args.output} was not written"]
                report.write(args, loaded, result, whole, pipeline, [*failure, *notices])
        if approved:
            with working("saving"):
                fir.save(result, args.output, external_data=args.external_data)

    after = summary.Side(totals(result), args.output.stat().st_size if approved else None)
    summary.show(args, before, after, notices, origins)
    return 0 if approved else 1
