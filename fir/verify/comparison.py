"""Whether two models compute the same."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, get_args

from fir.formats import load
from fir.ir import DEFAULT, Fact, Graph, UnsupportedError, UsageError, unknown_name
from fir.verify.feeds import fitted, read_feed
from fir.verify.mismatch import Mismatch
from fir.verify.pair import Demand, Pair, Runner
from fir.verify.randomness import seeded_alike
from fir.verify.runtime import CANNOT_RUN, Feed, RunError, Runnable, onnxruntime
from fir.verify.scatter import CLOSE
from fir.verify.search import Search, Trial
from fir.verify.segments import Segments
from fir.verify.sizes import Sizes


class Comparison(NamedTuple):
    """What `compare` found."""

    mismatch: Mismatch | None
    feeds: int = 0  # how many ran
    tensors: int = 0  # how many that the models compute differently were compared by themselves, and agreed
    largest_gap: float = 0.0  # in an output, relative to its peak, of those put down to rounding
    reused_names: tuple[str, ...] = ()  # names that stand for different values, with no effect on the outputs
    sizes: tuple[Sizes, ...] = ()  # the dynamic sizes of the feeds that were made up

    @property
    def agree(self) -> bool:
        return self.mismatch is None

    def __bool__(self) -> bool:
        return self.agree

    def __str__(self) -> str:
        if self.mismatch:
            return f"the models differ: {self.mismatch}"
        text = f"the models agree on {counted(self.feeds, 'feed')}"
        if self.tensors:
            text += f" and at {counted(self.tensors, 'rewritten tensor')}"
        if self.largest_gap > CLOSE:
            text += f"; outputs differ by up to {self.largest_gap:.1e} of their peak, as rounding alone makes them do"
        elif self.largest_gap:
            text += f"; outputs differ by at most {self.largest_gap:.1e} of their peak"
        if self.reused_names:
            text += f"; other values go by {counted(len(self.reused_names), 'name')}, such as {self.reused_names[0]!r}"
        return text


def compare(
    a: Runnable, b: Runnable, feeds: Iterable[Feed | str | os.PathLike[str]] = (), *, demand: Demand = "values"
) -> Comparison:
    """Runs two graphs, models or files on the given feeds (or .npz files), and on made-up ones.

    It is an error if the first runs on none. The `demand` is that the "values" agree up to rounding, that all "bits"
    do, or that just the values do which are "finite" in the first model.
    """
    if demand not in get_args(Demand):
        raise unknown_name("demand", demand, get_args(Demand))
    if isinstance(feeds, Mapping | str | os.PathLike):
        raise UsageError("feeds are given as a list, even if there is just one")
    onnxruntime()
    before, after = (each if isinstance(each, Graph) else load(each) for each in (a, b))
    given = [fitted(each if isinstance(each, Mapping) else read_feed(each), before) for each in feeds]
    if reason := next(_interface_differences(before, after), None):
        return Comparison(Mismatch(None, reason, before, after, {}))
    before, after = seeded_alike(before, after)
    pair = Pair(Runner(before, _as_given(a)), Runner(after, _as_given(b)), demand, is_whole=True)
    return _judged(pair, given, demand)


def _judged(pair: Pair, given: list[Feed], demand: Demand) -> Comparison:
    """First by the outputs, feed by feed, and then piece by piece."""
    before, after = pair.before.graph, pair.after.graph
    ran: list[Feed] = []
    sizes: list[Sizes] = []
    for feed, outputs, used in _trials(pair, given):
        ran.append(feed)
        if len(ran) > len(given) and used not in sizes:
            sizes.append(used)
        if mismatch := pair.mismatch(feed, outputs, defer=True):
            located = Segments(before, after, [feed], demand).run()
            return Comparison(located.fault or located.doubt or mismatch, len(ran), sizes=tuple(sizes))
    gap = pair.largest_gap
    pieces = Segments(before, after, ran, demand).run()
    # Outputs that are close show that a difference further up is harmless.
    mismatch = pieces.fault or (pieces.doubt if gap > CLOSE else None)
    for feed in () if pieces.covers_all else pair.undecided:
        mismatch = mismatch or pair.mismatch(feed, pair.before(feed))
    reused = () if mismatch else tuple(claim.name for claim in pieces.refuted)
    return Comparison(mismatch, len(ran), len(pieces.agreeing), gap, reused, tuple(sizes))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _as_given(model: Runnable) -> Runnable | None:
    """The runtime reads the user's own file where it can, so that the verdict does not rest on fir's reader."""
    return None if isinstance(model, str | os.PathLike) and not os.fspath(model).endswith(".onnx") else model


def _trials(pair: Pair, given: list[Feed]) -> Iterator[Trial]:
    try:
        pair.before.load()
    except CANNOT_RUN as error:
        raise RunError(f"ONNX Runtime cannot load the first model: {error}") from None
    for number, feed in enumerate(given, 1):
        try:
            yield Trial(feed, pair.before(feed), {})
        except RunError as error:
            raise UsageError(f"the first model does not run on feed {number}: {error}") from None
    search, any_ran = Search(pair), bool(given)
    try:
        for trial in search:
            any_ran = True
            yield trial
    except UnsupportedError:
        if not any_ran:
            raise
    if not any_ran:
        raise RunError(f"no input ran, so nothing was compared; give a feed. The first model said: {search.refusal}")


def _interface_differences(a: Graph, b: Graph) -> Iterator[str]:
    for kind, theirs, ours in (("input", a.input_names, b.input_names), ("output", a.output_names, b.output_names)):
        yield from (f"the second model lacks the {kind} {name!r}" for name in theirs if name not in ours)
        yield from (f"the second model has an extra {kind} {name!r}" for name in ours if name not in theirs)
        if theirs != ours:
            yield f"the {kind}s are in another order: {list(theirs)} became {list(ours)}"
    for was, now in ((a.nodes[i], b.nodes[j]) for i, j in zip(a.inputs, b.inputs, strict=True)):
        if _outline(was.facts[0]) != _outline(now.facts[0]):
            yield f"the input {was.name!r} was {was.facts[0]} and is now {now.facts[0]}"
        if DEFAULT in was.notes and DEFAULT not in now.notes:
            yield f"the input {was.name!r} has lost its default"


def _outline(fact: Fact) -> Fact:
    """A type, apart from what its dynamic sizes are called."""
    return fact.map_sizes(lambda size: size if isinstance(size, int) else None)
