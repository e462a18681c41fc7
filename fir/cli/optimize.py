"""`fir optimize`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import fir
from fir.cli import checking, interface, precision, preprocessing, selection, target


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
    selection.configure(parser)
    target.configure(parser)
    interface.configure(parser)
    preprocessing.configure(parser)
    precision.configure(parser)
    checking.configure(parser)
    group = parser.add_argument_group("output")
    group.add_argument("--external-data", action="store_true", default=None, help="write the weights to OUT.data")


def run(args: Namespace) -> int:
    pipeline = selection.pipeline(args)
    before = fir.load(args.input, merge_constants=not (args.inputs or args.outputs))
    pipeline = target.extend(pipeline, before, args)
    start = preprocessing.apply(args, interface.apply(args, before, preprocessing.input_types(args, before)))
    after = pipeline(start, trace := checking.trace(args, pipeline))
    if not checking.passed(args, pipeline, start, after, trace):
        return 1
    interface.hint(after)
    if (final := precision.apply(args, after)) is None:
        return 1
    fir.save(final, args.output, external_data=args.external_data)
    print(sum(before.op_counts.values()), "->", sum(final.op_counts.values()), "nodes")
    return 0
