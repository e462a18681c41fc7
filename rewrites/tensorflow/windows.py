"""Layouts and padding of the operators that slide a window."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from fir.ops import Value, op
from rewrites.tensorflow.idioms import Size, divided, size_of, vector
from rewrites.tensorflow.lowering import require

T = TypeVar("T")


class Layout(NamedTuple):
    """Where a tensor has its channels. The Transposes that this puts around operators cancel in the middle phase."""

    rank: int
    channels_last: bool
    idle: int | None = None  # a spatial axis of size 1 that the ONNX operator does without

    @staticmethod
    def of(data_format: str) -> "Layout":
        require(data_format in ("NHWC", "NCHW", "NDHWC", "NCDHW"), f"ONNX has nothing like the format {data_format}")
        return Layout(len(data_format), data_format.endswith("C"))

    @property
    def onnx_rank(self) -> int:
        return self.rank - (self.idle is not None)

    @property
    def spatial_axes(self) -> range:
        return range(1, self.rank - 1) if self.channels_last else range(2, self.rank)

    def for_window(self, x: Value, kernel: Sequence[int], strides: Sequence[int], pads: Sequence[int]) -> "Layout":
        """TensorFlow slides along one axis by adding a second, which the window neither spans nor pads."""
        added = axes.ints if x.op == "Unsqueeze" and (axes := x.operand(1)) else None
        if added and len(added) == 1 and (axis := added[0] % self.rank) in self.spatial_axes:
            is_idle = kernel[axis] == strides[axis] == 1 and not any(pads[2 * axis : 2 * axis + 2])
            return self._replace(idle=axis) if is_idle else self
        return self

    def to_onnx(self, x: Value) -> Value:
        x = x if self.idle is None else op.Squeeze(x, (self.idle,))
        return op.Transpose(x, (0, self.onnx_rank - 1, *range(1, self.onnx_rank - 1))) if self.channels_last else x

    def from_onnx(self, x: Value) -> Value:
        x = op.Transpose(x, (0, *range(2, self.onnx_rank), 1)) if self.channels_last else x
        return x if self.idle is None else op.Unsqueeze(x, (self.idle,))

    def per_axis(self, spatial: Sequence[T], other: T) -> tuple[T, ...]:
        return (other, *spatial, other) if self.channels_last else (other, other, *spatial)

    def spatial(self, items: Sequence[T]) -> tuple[T, ...]:
        """Of one item per axis, those of the spatial axes."""
        require(len(items) == self.rank, f"{len(items)} numbers are given for {self.rank} axes")
        return tuple(items[axis] for axis in self.spatial_axes if axis != self.idle)

    def steps(self, items: Sequence[int]) -> tuple[int, ...]:
        """The spatial part of strides, dilations or a window's size."""
        items = items or (1,) * self.rank
        require(items[0] == items[-1 if self.channels_last else 1] == 1, "it slides along the batch or the channels")
        require(min(items) > 0, "a stride or a size is not positive")
        return self.spatial(items)

    def pads(self, pairs: Sequence[int]) -> tuple[int, ...]:
        return (*self.spatial(pairs[::2]), *self.spatial(pairs[1::2]))


class Window(NamedTuple):
    """A window along the spatial axes of a channels-first tensor."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]

    @property
    def reach(self) -> tuple[int, ...]:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True))

    @property
    def attributes(self) -> dict[str, Any]:
        dilations = None if self.reach == self.kernel else self.dilations
        return {"kernel_shape": self.kernel, "strides": self.strides, "dilations": dilations}

    def same_padding(self, x: Value) -> dict[str, Any] | None:
        """The attributes that pad as SAME does. None where runtimes get that wrong, and `padded` has to do it."""
        pairs = [
            _same_pads(size_of(x, 2 + i), *each) for i, each in enumerate(zip(self.reach, self.strides, strict=True))
        ]
        if all(pairs):
            return {"pads": tuple(pair[side] for side in (0, 1) for pair in pairs if pair)}
        covers = all(size >= stride for size, stride in zip(self.kernel, self.strides, strict=True))
        return {"auto_pad": "SAME_UPPER"} if covers and self.reach == self.kernel else None

    def padded(self, x: Value, fill: Value | None = None) -> Value:
        """`x` with SAME padding that is computed from its shape."""
        totals: list[Size] = [
            op.Max(reach - 1 - op.Mod(vector([size_of(x, 2 + i) + (stride - 1)]), stride), 0)
            for i, (reach, stride) in enumerate(zip(self.reach, self.strides, strict=True))
        ]
        before = [divided(total, 2) for total in totals]
        return op.Pad(x, vector([0, 0, *before, 0, 0, *(a - b for a, b in zip(totals, before, strict=True))]), fill)


def _same_pads(size: Size, reach: int, stride: int) -> tuple[int, int] | None:
    """The widths in front and behind, if the same ones serve for every size."""
    if isinstance(size, int):
        total = max(0, reach - 1 - (size - 1) % stride)
        return total // 2, total - total // 2
    # Only the width in front places the windows. Behind, the most that any size needs adds no window to another.
    before = (reach - 1) // 2
    return (before, reach - 1 - before) if before == max(0, reach - stride) // 2 else None
