"""The options that bake preprocessing into a model."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from typing import Any

import rewrites
from fir.cli.flags import SEVERAL
from fir.cli.settings import items, lone_input, lone_name, settings
from fir.ir import Graph, UsageError
from rewrites.interface.names import spelling_in


def configure(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("input data", "steps that act on the caller's data in this order")
    group.add_argument("--input-type", **SEVERAL, metavar="NAME:uint8", help="the dtype that the caller gives")
    group.add_argument(
        "--layout", **SEVERAL, metavar="NAME:NHWC", help="the caller's layout; 'NHWC->NCHW' also states the model's"
    )
    group.add_argument("--reverse-channels", **SEVERAL, metavar="NAME", help="the caller gives BGR for RGB")
    group.add_argument("--mean", **SEVERAL, metavar="NAME:a,b,c", help="subtract this, in the model's channel order")
    group.add_argument("--scale", **SEVERAL, metavar="NAME:a,b,c", help="divide by this, in the model's channel order")


def input_types(args: Namespace, graph: Graph) -> dict[str, str]:
    """The dtypes that are given for tensors yet to become inputs."""
    lone = lone_name(args.inputs)
    texts = [text for text in args.input_type if lone or ":" in text]
    return settings("--input-type", texts, ":", graph.names, lone) if args.inputs else {}


def apply(args: Namespace, graph: Graph) -> Graph:
    names, lone = graph.input_names, lone_input(graph)
    steps: dict[str, dict[str, Any]] = defaultdict(dict)
    for name in args.reverse_channels:
        steps[spelling_in(name, names) or name]["reverse"] = True
    for flag, keyword, texts in (
        ("--input-type", "dtype", args.input_type),
        ("--layout", "layout", args.layout),
        ("--mean", "mean", args.mean),
        ("--scale", "scale", args.scale),
    ):
        for name, text in settings(flag, texts, ":", names, lone).items():
            steps[name][keyword] = _numbers(flag, text) if keyword in ("mean", "scale") else text
    for name in sorted(steps):
        graph = rewrites.preprocess(graph, name, **steps[name])
    return graph


def _numbers(flag: str, text: str) -> list[float]:
    try:
        return [float(item) for item in items(text) or [""]]
    except ValueError:
        raise UsageError(f"{flag} takes numbers with commas between them, not {text!r}") from None
