"""Decides whether one rewritten graph keeps the promise for one case."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from onnx import ModelProto

from fir.formats import load, to_onnx
from fir.ir import DEFAULT, Error, Fact, Graph, ModelError, OutPort, check
from fir.ir.facts import contradicts
from fir.testing.feeds import Case, Feed
from fir.testing.nudging import Licence, licence_of_exact
from fir.testing.promise import drops_elements, exemption, overflows_on_the_way, scores_rival_a_mask, skips_a_cast
from fir.testing.rounding import beyond_rounding, structural_difference
from fir.testing.running import CrashedError, run_each
from fir.verify.closeness import exact_difference
from fir.verify.runtime import CANNOT_RUN, Data, RunError

Kind: TypeAlias = Literal["raises", "invalid", "interface", "fails to run", "values"]
Result: TypeAlias = Graph | ModelProto | Exception


class Fault(NamedTuple):
    """A case for which a rewrite is wrong."""

    kind: Kind
    reason: str
    case: Case
    after: Result
    feed: Feed

    @property
    def size(self) -> int:
        return sum(self.case.graph.op_counts.values())

    def __str__(self) -> str:
        lines = [f"{self.kind}: {self.reason}", "", "before:", str(self.case.graph)]
        if not isinstance(self.after, Exception):
            lines += ["", "after:", _text(self.after)]
        feed = (f"  {name} = {_shown(data)}" for name, data in self.feed.items())
        return "\n".join([*lines, "", f"opset {self.case.graph.opset}, feed:", *feed])

    def save(self, folder: Path) -> None:
        """Writes `model.onnx`, `feed.npz` and `report.txt`."""
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "model.onnx").write_bytes(to_onnx(self.case.reference or self.case.graph).SerializeToString())
            np.savez(folder / "feed.npz", allow_pickle=True, **self.feed)
            (folder / "report.txt").write_text(f"{self}\n", encoding="utf-8")
        except OSError as error:
            raise ModelError(f"cannot save the reproducer in {folder}: {error}") from None


def judge(case: Case, after: Result, *, exact: bool) -> Fault | int:
    """The first fault, or else on how many feeds the two agree. Raises `RunError` if the original runs on none."""
    original = case.reference or case.graph
    results = run_each(original, case.feeds)
    ran = [(feed, want) for feed, want in zip(case.feeds, results, strict=True) if isinstance(want, list)]
    if not ran:
        raise RunError(str(results[0]))
    try:
        problem = _static_problem(original, after)
        outputs = [] if problem or isinstance(after, Exception) else run_each(after, [feed for feed, _ in ran])
    except Error as error:
        problem = "invalid", str(error)
    if problem:
        valid = (feed for feed, _ in ran if not exemption(original, feed, exact=True))
        return next((Fault(*problem, case, after, feed) for feed in valid), 0)
    assert not isinstance(after, Exception)
    agreed = 0
    for (feed, want), got in zip(ran, outputs, strict=True):
        if isinstance(got, CrashedError) and len(ran) > 1:  # which feed was it?
            (got,) = run_each(after, [feed])
        if isinstance(got, RunError):
            if not exemption(original, feed, exact=True) and not _reference_misleads(case, feed, want, got):
                return Fault("fails to run", str(got), case, after, feed)
        elif not any(map(exact_difference, want, got)) or not (
            reason := beyond_rounding(original, feed, want, got, _licence(original, after, exact))
        ):
            agreed += 1
        elif not _is_excused(original, after, feed, exact) and not _reference_misleads(case, feed, want, got):
            return Fault("values", reason, case, after, feed)
    return agreed


def _licence(original: Graph, after: Graph | ModelProto, exact: bool) -> Licence:
    return licence_of_exact(original, _graph(after)) if exact else Licence.ALL


def _is_excused(original: Graph, after: Graph | ModelProto, feed: Feed, exact: bool) -> bool:
    if exemption(original, feed, exact=exact):
        return True
    both = original, _graph(after)
    try:
        if all(drops_elements(each, feed) for each in both) or any(skips_a_cast(each, feed) for each in both):
            return True
        return not exact and (overflows_on_the_way(*both, feed) or scores_rival_a_mask(*both, feed))
    except RunError:  # the result cannot be looked into, which excuses nothing
        return False


def _reference_misleads(case: Case, feed: Feed, want: list[Data], got: list[Data] | RunError) -> bool:
    """Whether the graph itself parts from its reference, as a Loop without steps does where it declares fewer sizes."""
    if case.reference is None:
        return False
    try:
        (own,) = run_each(case.graph, [feed])
    except CANNOT_RUN:
        return False
    if isinstance(own, RunError):
        return isinstance(got, RunError) and str(own) == str(got)
    return any(map(structural_difference, want, own))


def _static_problem(before: Graph, after: Result) -> tuple[Kind, str] | None:
    if isinstance(after, Exception):
        return "raises", f"{type(after).__name__}: {after}"
    check(graph := _graph(after))
    for side, names in _INTERFACE.items():
        if names(before) != names(graph):
            return "interface", f"the {side} {list(names(before))} became {list(names(graph))}"
    for name, old, new in zip(before.input_names, before.inputs, graph.inputs, strict=True):
        was, now = before.fact(OutPort(old)), graph.fact(OutPort(new))
        if contradicts(was, now) or _fixed_sizes(now) > _fixed_sizes(was):
            return "interface", f"the input {name} was {was}, and is declared {now}"
    return None


def _fixed_sizes(fact: Fact) -> int:
    return sum(isinstance(size, int) for size in fact.shape or ())


_INTERFACE: dict[str, Callable[[Graph], tuple[str, ...]]] = {
    "inputs": lambda graph: graph.input_names,
    "outputs": lambda graph: graph.output_names,
    "inputs with defaults": lambda g: tuple(g.nodes[key].name for key in g.inputs if DEFAULT in g.nodes[key].notes),
}


def _graph(model: Graph | ModelProto) -> Graph:
    return model if isinstance(model, Graph) else load(model)


def _text(model: Graph | ModelProto) -> str:
    try:
        return str(_graph(model))
    except Error as error:
        return f"  ({error})"


def _shown(data: Data) -> str:
    if not isinstance(data, np.ndarray):
        return repr(data)
    return f"{data.dtype}{list(data.shape)} {np.array2string(data.ravel(), 10_000, threshold=24, separator=', ')}"
