"""Reading options of the form NAME:VALUE and NAME=VALUE, where a name may itself hold any character."""

from collections.abc import Collection, Iterable, Sequence

from fir.ir import DEFAULT, Graph, UsageError
from rewrites.interface.names import spelling_in


def settings(flag: str, texts: Iterable[str], separator: str, known: Collection[str], lone: str = "") -> dict[str, str]:
    """Each name with its value. The name is the longest known one that fits, or `lone` if none is given."""
    found: dict[str, str] = {}
    for text in texts:
        splits = [(text[:at], text[at + 1 :]) for at in reversed(range(len(text))) if text[at] == separator]
        if not splits and (not lone or spelling_in(text, known)):
            raise UsageError(f"{flag} takes NAME{separator}VALUE, not {text!r}")
        named = ((real, value) for name, value in splits if (real := spelling_in(name, known)))
        name, value = next(named, splits[0] if splits else (lone, text))
        if name in found:
            raise UsageError(f"{flag} is given twice for {name!r}")
        found[name] = value
    return found


def lone_input(graph: Graph) -> str:
    """The name of the only input that must be fed, if there is just one."""
    return lone_name([graph.nodes[key].name for key in graph.inputs if DEFAULT not in graph.nodes[key].notes])


def lone_name(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else ""


def items(text: str) -> list[str]:
    """The items of `a,b,c` or `[a, b, c]`."""
    inner = text.strip().removeprefix("[").removesuffix("]")
    return [item.strip() for item in inner.split(",")] if inner.strip() else []
