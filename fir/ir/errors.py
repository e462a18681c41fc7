"""The errors that fir raises. All derive from `Error`."""

from collections.abc import Iterable


class Error(Exception):
    """The base of every error that fir raises."""


class GraphError(Error):
    """An edit or a query that makes no sense on this graph, or a broken invariant."""


class ModelError(Error):
    """A model or a file that cannot be read or written."""


class UnsupportedError(Error):
    """A valid request that fir, or the target opset, cannot express."""


class UsageError(Error):
    """An option or an argument that is wrong."""


class RuleError(Error):
    """A rule or a pipeline that is wrongly put together."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a misspelt name, with the nearest real ones."""
    import difflib

    names = sorted(set(known) - {""})
    containing = [each for each in names if len(name) > 2 and name.lower() in each.lower()]
    closest = difflib.get_close_matches(name, names, n=3, cutoff=0.4)
    alike = difflib.get_close_matches(name, closest, cutoff=0.8)
    nearest = list(dict.fromkeys([*alike, *sorted(containing, key=len), *closest]))[:3]
    hint = f"; the nearest are {', '.join(map(repr, nearest))}" if nearest else ""
    return UsageError(f"there is no {kind} named {name!r}{hint}")
