"""The report of a run: one page that needs no other file and no network."""

import os
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from fir.formats.saving import replacing
from fir.formats.views.drawings import Drawings
from fir.formats.views.overview import in_units, operator_changes, totals
from fir.ir import Graph, printable
from fir.ir.places import Place, scopes
from fir.rewriting import Pass, Provenance, Trace

_MOST_ANCESTORS = 400


def write_report(
    path: str | os.PathLike[str],
    before: Graph,
    after: Graph,
    trace: Trace,
    *,
    title: str = "",
    passes: Iterable[Pass] = (),
    notices: Sequence[str] = (),
) -> None:
    """Writes the page, all at once or not at all. `passes`, such as the pipeline, explain the rules."""
    summaries, firings = {each.name: each.summary for each in passes}, Counter(step.name for step in trace.steps)
    names = sorted({*trace.seconds, *firings}, key=lambda name: (-firings[name], -trace.seconds.get(name, 0), name))
    rules = [(name, firings[name], trace.seconds.get(name), summaries.get(name, "")) for name in names]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(in_units=in_units, printable=printable, grouped="{:,}".format)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script, sides = _asset("drawing.js") + _asset("report.js"), (totals(before), totals(after))
    page = environment.from_string(_asset("report.html")).render(
        title=title or before.header.name,
        before=sides[0],
        after=sides[1],
        operators=operator_changes(*sides),
        rules=rules,
        seconds=sum(trace.seconds.values()),
        notices=notices,
        data=_data(after, trace, summaries),
        style=_asset("report.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    with replacing(Path(path)) as file:
        file.write(page.encode())


def _data(result: Graph, trace: Trace, summaries: dict[str, str]) -> dict[str, Any]:
    """What `report.js` reads. It takes each row apart by position."""
    drawings, provenance = Drawings(), Provenance(trace.steps, result)
    steps = [
        [
            drawings.text(step.name),
            int(step.exact),
            drawings.text(" > ".join(attribute for _, attribute in step.path)),
            int(not step.replaced),
            *drawings.rewrite(step),
        ]
        for step in trace.steps
    ]
    nodes = []
    for place in (Place(graph, key, path) for path, graph in scopes(result) for key, _ in graph.operations()):
        origin = provenance.of(place, _MOST_ANCESTORS)
        nodes.append(
            [drawings.node(place.node), [*map(drawings.node, origin.nodes)], origin.steps, int(origin.complete)]
        )
    return {
        "steps": steps,
        "result": nodes,
        "summaries": list(summaries.items()),
        "nodes": list(drawings.nodes),
        "texts": list(drawings.texts),
    }


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")
