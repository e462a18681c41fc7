"""`fir optimize`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import fir
import rewrites
from fir.cli import checking, interface, preprocessing, selection, target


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
    checking.configure(parser)
    group = parser.add_argument_group("output")
    group.add_argument("--fp16", action="store_true", help="halve the weights and compute in float16 where it is safe")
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
    if args.fp16:
        after = rewrites.to_float16(after)
    fir.save(after, args.output, external_data=args.external_data)
    print(sum(before.op_counts.values()), "->", sum(after.op_counts.values()), "nodes")
    return 0
