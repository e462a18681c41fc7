"""Which axis of an input holds its channels, and how two layouts relate."""

import re
from typing import NamedTuple

from fir.ir import Graph, OutPort, Shape, UsageError
from fir.ops import Placed, Value, operators_of
from fir.ops.schema import split_name
from rewrites.common.layouts import compose, perm_of
from rewrites.interface.faults import lowered

_CHANNELS_SECOND = frozenset({"Conv", "ConvInteger", "ConvTranspose", "QLinearConv", "BatchNormalization"})
_KEEP_AXES = frozenset({
    "Identity", "Cast", "Pad", "Slice", "Resize", "Upsample", "Concat", "QuantizeLinear", "DequantizeLinear",
    "DynamicQuantizeLinear",
})  # fmt: skip
_COLOURS, _IMAGE_RANK = 3, 3
_USUAL_ORDER = "NDHW"


class Layout(NamedTuple):
    """A letter for each axis, as the caller has them and, if stated, as the model does."""

    caller: str
    model: str

    @staticmethod
    def parse(text: str) -> "Layout":
        found = re.fullmatch(r"([A-Z]+)(?:->([A-Z]+))?", text.upper())
        caller, model = found.groups("") if found else ("", "")
        if not caller or len(set(caller)) < len(caller) or sorted(model or caller) != sorted(caller):
            raise UsageError(f"{text!r} is not a layout such as NHWC, or 'NHWC->NCHW' (in quotes) with the model's own")
        if not model and "C" not in caller:
            raise UsageError(f"the layout {caller} has no C, so state the model's own too: '{caller}->...'")
        return Layout(caller, model)

    def order(self, channels: int | None) -> tuple[int, ...]:
        """For each axis of the model, the caller's. Unless stated, the model has N, D, H and W in that order."""
        letters = list(self.model)
        if not letters:
            letters = [letter for letter in self.caller if letter != "C"]
            if set(letters) <= set(_USUAL_ORDER):
                letters.sort(key=_USUAL_ORDER.index)
            letters.insert(channels or 0, "C")
        return tuple(map(self.caller.index, letters))


def channel_axis(graph: Graph, name: str, shape: Shape, count: int | None) -> int:
    """The axis that convolutions take for channels, or else the only one that fits `count` channels."""
    seen = _convolved_axes(lowered(graph), name, len(shape))
    has_batch = len(shape) > _IMAGE_RANK
    inner = range(1 if has_batch else 0, len(shape))
    candidates = [seen, [axis for axis in inner if shape[axis] == (count or _COLOURS)]]
    if count is None and has_batch:
        candidates.append([axis for axis in (1, len(shape) - 1) if isinstance(shape[axis], int)])
    found = next(filter(None, candidates), [])
    if len(found) != 1:
        raise UsageError(
            f"cannot tell which axis of the input {name!r}, {list(shape)}, holds {count or 'the'} channels; state the"
            f" caller's layout and the model's, as in --layout '{name}:NHWC->NCHW'"
        )
    return found[0]


def _convolved_axes(graph: Graph, name: str, rank: int) -> list[int]:
    operators, found = operators_of(graph), set[int]()
    start = Placed(graph, OutPort(graph.inputs[graph.input_names.index(name)]))
    origins: dict[Value, tuple[int, ...]] = {start: tuple(range(rank))}  # for each axis of a value, the input's
    stack: list[Value] = [start]
    while stack:
        axes = origins[value := stack.pop()]
        for user in value.consumers:
            kind, is_data = split_name(user.op)[1], user.operand(0) == value
            if kind in _CHANNELS_SECOND and is_data:
                found.update(axes[1:2])
            elif user.rank == rank and user not in origins:
                if kind == "Transpose":
                    origins[user] = compose(axes, perm_of(user) or ())
                elif operators[user.op].elementwise or (kind in _KEEP_AXES and (is_data or kind == "Concat")):
                    origins[user] = axes
                if user in origins:
                    stack.append(user)
    return sorted(found)
