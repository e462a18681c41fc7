"""Writes api.md from the signatures and docstrings of the public names: `python docs/make_api.py`."""

import inspect
from importlib import import_module
from pathlib import Path

from fir.rewriting import Pass

MODULES = ("fir", "rewrites", "fir.rewriting", "fir.ops", "fir.verify", "fir.testing", "fir.dims")
INTRODUCTION = """# API reference

The public names of each package. All are typed, and `help()` shows the full text. Every error derives from `fir.Error`.
The library prints nothing; it logs through `logging`. `python docs/make_api.py` writes this page.
"""
WITH_METHODS = ("Graph", "Tensor", "Value", "Match", "Pipeline", "Operators")
DATA = {
    "Dim": "A size: an `int`, or a symbolic expression. See `fir.dims`.",
    "op": "`op.Conv(x, w, strides=(2, 2))` makes a new operation. See [The graph](graph.md).",
    "P": "`P.Add(x, y)` makes a pattern. See [Writing rules](writing-rules.md).",
    "PIPELINE": "The default pipeline.",
    "STANDARD": "The standard operators. `STANDARD.including(...)` adds your own.",
    "Replacement": "What a rule may return.",
    "Operand": "What `op` takes as an operand: a value, an array, a number, a list or None.",
    "NEWEST_OPSET": "The newest opset that the installed `onnx` knows.",
    "OLDEST_OPSET": "The oldest opset that rules hold for.",
    "RANK": "The operator for a tensor's rank, which exists only inside a graph.",
    "REDUCE_OPS": "The names of the Reduce operators.",
    "OPERATORS": "The operators that generated graphs use.",
    "dims": "Arithmetic and proofs on symbolic sizes.",
}


def row(name, thing):
    call = "(graph)" if isinstance(thing, Pass) else ""
    if inspect.isfunction(function := inspect.unwrap(thing)):
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
        bare = [
            each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
            for each in parameters
        ]
        call = str(inspect.Signature(bare)).replace("Ellipsis", "…")
    summary = DATA.get(name) or (thing.__doc__ or "").strip().partition("\n")[0]
    return f"| `{name}{call}` | {summary} |".replace("*|", r"*\|")


def table(heading, things):
    return "\n".join(["", heading, "", "| Name | What it is |", "| --- | --- |", *(row(*each) for each in things), ""])


def members(owner):
    found = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
    return [
        (name, each)
        for name, each in found.items()
        if not inspect.ismemberdescriptor(each) and (callable(each) or hasattr(each, "__get__"))
    ]


def page():
    parts, seen = [INTRODUCTION], set()
    for title in MODULES:
        module = import_module(title.replace("fir.dims", "fir.ir.dims"))
        own = (name for name, each in members(module) if getattr(each, "__module__", "") == module.__name__)
        things = [(name, getattr(module, name)) for name in sorted(getattr(module, "__all__", own), key=str.lower)]
        things = [(name, thing) for name, thing in things if id(thing) not in seen]
        seen.update(id(thing) for _, thing in things)
        parts.append(table(f"## `{title}`", things))
        parts += [table(f"### `{name}`", members(thing)) for name, thing in things if name in WITH_METHODS]
    return "".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page())
