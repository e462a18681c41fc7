"""The options that change what a model takes and returns."""

import json
import logging
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

import numpy as np

import rewrites
from fir.cli.flags import SEVERAL
from fir.cli.settings import items, lone_input, lone_name, settings
from fir.formats.tensorflow import is_tensorflow
from fir.ir import DType, Fact, Graph, UsageError
from rewrites.interface.names import spelling_in
from rewrites.interface.restating import named_sizes

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("interface")
    group.add_argument("--inputs", **SEVERAL, metavar="NAME", help="cut the model so that these tensors are inputs")
    group.add_argument("--outputs", **SEVERAL, metavar="NAME", help="cut the model so that it returns these tensors")
    group.add_argument(
        "--input-shape", **SEVERAL, metavar="NAME:1,3,H,W",
        help="an input's shape in the model's own layout; a size is a number, a name, ? or a range such as 1..512",
    )  # fmt: skip
    group.add_argument("--dim", **SEVERAL, metavar="NAME=N|LO..HI", help="fix, bound or rename a named size")
    group.add_argument(
        "--freeze", **SEVERAL, metavar="NAME=VALUE", help="replace an input by a scalar, a list or a .npy file"
    )
    group.add_argument("--freeze-defaults", action="store_true", help="make overridable initializers constants")


def apply(args: Namespace, graph: Graph, dtypes: Mapping[str, str]) -> Graph:
    """The graph with the interface that the options ask for. `dtypes` serve new inputs whose own cannot be told."""
    if is_tensorflow(graph) and not args.outputs:
        log.info(
            "the outputs are the graph's ends, %s; --outputs chooses others", ", ".join(map(repr, graph.output_names))
        )
    graph = _cut_and_shaped(args, graph, dtypes)
    if texts := settings("--freeze", args.freeze, "=", graph.input_names):
        graph = rewrites.freeze(graph, {name: _value(graph, name, text) for name, text in texts.items()})
    return rewrites.freeze_defaults(graph) if args.freeze_defaults else graph


def hint(graph: Graph) -> None:
    """Says so if overridable initializers are what keeps an optimized graph from folding further."""
    if names := rewrites.blocking_defaults(graph):
        log.info(
            "overridable initializers block folding (%d, such as %r); --freeze-defaults makes them constants",
            len(names), names[0],
        )  # fmt: skip


def _cut_and_shaped(args: Namespace, graph: Graph, dtypes: Mapping[str, str]) -> Graph:
    if not (args.inputs or args.outputs or args.input_shape or args.dim):
        return graph
    lone = lone_name(args.inputs) if args.inputs else lone_input(graph)
    texts = settings("--input-shape", args.input_shape, ":", graph.names, lone)
    shapes = {name: items(text) for name, text in texts.items()}
    sizes = settings("--dim", args.dim, "=", ())
    if args.outputs:  # first, so that what is cut off has no say in the shapes
        kept = graph.input_names if shapes or sizes or args.inputs else ()
        graph = rewrites.cut(graph, inputs=kept, outputs=args.outputs)
    if args.inputs:
        # What is said of the old inputs goes first, since the types of the new ones follow from it.
        old_shapes = {name: shapes.pop(name) for name in list(shapes) if spelling_in(name, graph.input_names)}
        old_sizes = {name: sizes.pop(name) for name in named_sizes(graph) if name in sizes}
        graph = rewrites.set_input_shapes(graph, old_shapes, old_sizes)
        new = [real for name in args.inputs if (real := spelling_in(name, graph.names))]
        types = {name: _stated_type(dtypes.get(name), shapes.get(name)) for name in new}
        graph = rewrites.cut(graph, inputs=args.inputs, types=types)
    graph = rewrites.set_input_shapes(graph, shapes, sizes)
    # The old inputs that were kept to have their say, and that no output needs, go now.
    return rewrites.cut(graph, outputs=args.outputs) if args.outputs and not args.inputs else graph


def _stated_type(dtype: str | None, shape: list[str] | None) -> Fact:
    return Fact.typed(dtype or DType.UNDEFINED, None if shape is None else [None] * len(shape))


def _value(graph: Graph, name: str, text: str) -> object:
    if text.endswith(".npy"):
        try:
            with open(text, "rb") as file:
                return np.lib.format.read_array(file, allow_pickle=False)
        except (OSError, ValueError, EOFError, MemoryError) as error:
            raise UsageError(f"cannot read the value for {name!r} from {text}: {error}") from None
    if name in graph.names and graph.dtype(graph.names[name]) is DType.STRING and not text.startswith("["):
        return text
    try:
        return json.loads(text) if '"' in text else _numbers(text)
    except (ValueError, RecursionError):
        raise UsageError(
            f"the value {text!r} for {name!r} is not a number, true, false, a list or a .npy file"
        ) from None


def _numbers(text: str) -> object:
    """A number or a nested list, whose outer brackets may be left out."""
    found = json.loads("[" + re.sub(r"[^\s,\[\]]+", lambda word: json.dumps(_number(word[0])), text) + "]")
    if not found:
        raise ValueError
    return found[0] if len(found) == 1 else found


def _number(word: str) -> float:
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    return int(word) if re.fullmatch(r"[-+]?\d+", word) else float(word)
