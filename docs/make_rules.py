"""Writes rules.md, beside this file, from the passes and rules themselves."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import rewrites
from fir.rewriting import Pass, Rule
from fir.testing import foreign_operators, rules_in

PAGE = Path(__file__).with_name("rules.md")
INTRODUCTION = """\
# Rules

Every pass and rule that fir ships. `python docs/make_rules.py` makes this page from their docstrings, and `fir passes`
prints the order in which they run. [Writing rules](writing-rules.md) tells how to add one.

A rule that is not exact reassociates float arithmetic, and `--exact` leaves it out. A rule of a later stage is tried
only where no rule of an earlier one applies. A pass has no stage: it takes the whole graph at once.

## The pipeline

`--only` and `--skip` take the name of a rule, or of a family."""
OTHERS = """
## Rules that passes apply

These lower TensorFlow graphs and carry out `--opset` and `--without`. They run where the graph or the target calls
for them, so `--only` and `--skip` do not name them."""


def page() -> str:
    pipeline = rewrites.PIPELINE.passes
    names = {(each.function.__module__, each.name) for each in pipeline}
    others = [each for each in rules_in(rewrites) if (each.function.__module__, each.name) not in names]
    return "\n".join(
        [INTRODUCTION, *tables(pipeline, in_pipeline=True), OTHERS, *tables(others, in_pipeline=False), ""]
    )


def tables(passes: Iterable[Pass], *, in_pipeline: bool) -> Iterator[str]:
    families = defaultdict(list)
    for each in passes:
        families[each.family if in_pipeline else each.function.__module__.removeprefix("rewrites.")].append(each)
    for family, members in families.items():
        yield f"\n### {family}\n\n| Name | What it does | Exact |{' Runs |' * in_pipeline}"
        yield "| --- " * (3 + in_pipeline) + "|"
        for each in members:
            when = f"{each.phase}, {f'stage {each.stage}' if isinstance(each, Rule) else 'pass'}"
            cells = [f"`{each.name}`", escaped(summary(each)), "yes" if each.exact else "no"]
            yield f"| {' | '.join(cells + [when + ', off by default' * (not each.default)] * in_pipeline)} |"


def summary(each: Pass) -> str:
    """A lowering that comes from a table has no docstring."""
    operators = foreign_operators(each) if isinstance(each, Rule) else []
    return each.summary or f"Lowers {', '.join(operators)}." * bool(operators)


def escaped(text: str) -> str:
    return "".join(f"\\{character}" if character in "|*<[" else character for character in text)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
