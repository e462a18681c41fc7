"""`fir show`."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from shutil import get_terminal_size
from typing import Any

import fir
from fir.cli.flags import add_json_flag
from fir.cli.progress import working
from fir.cli.terminal import print_json, say, table, tell
from fir.formats.tensorflow import is_tensorflow
from fir.formats.views.overview import in_units, operations, overview
from fir.ir import Error, Graph, UsageError
from fir.ir.places import around, locate

_LONGEST_VALUE = 100  # characters of metadata


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="an ONNX model or a frozen TensorFlow graph")
    nodes = parser.add_mutually_exclusive_group()
    nodes.add_argument("--graph", action="store_true", help="also print every node, with its inferred types")
    nodes.add_argument("--node", metavar="NAME", help="print just this node, or this tensor's node, and its neighbours")
    parser.add_argument(
        "--depth", type=int, default=2, metavar="N", help="how far --node looks up and down (default: %(default)s)"
    )
    add_json_flag(parser)


def run(args: Namespace) -> int:
    if args.depth < 0:
        raise UsageError("--depth cannot be negative")
    with working("loading"):
        graph = fir.load(args.model, merge_constants=args.node is None)
        graph = _with_types(graph) if is_tensorflow(graph) else graph
    facts = {"path": str(args.model), "file_bytes": args.model.stat().st_size, **overview(graph)}
    place = None if args.node is None else locate(graph, args.node)
    part, keys = (place.graph, around(place, args.depth)) if place else (graph, None)
    listed = args.graph or place
    if args.json:
        print_json({**facts, "graph": operations(part, keys)} if listed else facts)
        return 0
    say([f"around {place.node.describe()}:"] if place else _overview(facts))
    if listed:  # behind a pipe a whole graph keeps one line per node, for grep
        width = get_terminal_size().columns if place or sys.stdout.isatty() else None
        print(f"\n{fir.to_text(part, only=keys, width=width)}")
    return 0


def _with_types(graph: Graph) -> Graph:
    """TensorFlow's operators have no inference of their own, so each tensor gets the type of its ONNX namesake."""
    from rewrites import PIPELINE

    try:
        lowered = PIPELINE.only("tensorflow", "remove_dead_code")(graph)
    except Error as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        tell(f"note: types are not inferred, as the graph cannot be converted: {cause}")
        return graph
    types = {name: part.fact(port).type for part in lowered.walk() for name, port in part.names.items()}
    draft = graph.draft()
    for key, node in graph.operations():
        facts = tuple(types.get(node.label(index), fact) for index, fact in enumerate(node.facts))
        draft.put(key, node._replace(facts=facts))
    return draft.snapshot()


def _overview(facts: dict[str, Any]) -> Iterator[str]:
    opsets = ", ".join(f"{domain} {version}" for domain, version in facts["opsets"].items())
    dtypes = ", ".join(f"{dtype} {in_units(size)}" for dtype, size in facts["weight_bytes_by_dtype"].items())
    about = [
        ("format", f"ONNX ({opsets})" if facts["format"] == "onnx" else "TensorFlow GraphDef"),
        *((name, _shortened(text)) for name, text in facts["metadata"].items()),
        ("nodes", facts["nodes"]),
        ("weights", in_units(facts["weight_bytes"]) + (f" ({dtypes})" if dtypes else "")),
        ("model file", in_units(facts["file_bytes"])),
    ]
    interface = [
        (side, each["name"], each["type"], "has a default" if each.get("has_default") else "")
        for side in ("input", "output")
        for each in facts[f"{side}s"]
    ]
    yield from (*table(about), "", *table(interface), "")
    yield from table(Counter(facts["operators"]).most_common(), ("operator", "count"), numbers=1)


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
