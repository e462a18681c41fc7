"""Attention, and the recurrent operators that came before it."""

from typing import Any

from fir.ir import Fact, dims, tensor_fact
from fir.ops.definition import Operator, demand, operator
from fir.ops.elementwise import like_input


@operator("Attention")
def attention(
    q: Fact, k: Fact, v: Fact, mask: Fact | None = None, past: Fact | None = None, *_: Fact | None, **attrs: Any
) -> list[Fact]:
    if q.shape is None or k.shape is None or v.shape is None:
        return [Fact(q.dtype), Fact(k.dtype), Fact(v.dtype), Fact(q.dtype)]
    if packed := len(q.shape) == 3:
        batch, length, heads, groups, new = *q.shape[:2], attrs["q_num_heads"], attrs["kv_num_heads"], k.shape[1]
        key_width, value_width = (dims.floordiv(shape[2], groups) for shape in (k.shape, v.shape))
    else:
        (batch, heads, length), (groups, new, key_width), value_width = q.shape[:3], k.shape[1:], v.shape[3]
    total = new if past is None else None if past.shape is None else new + past.shape[2]
    return [
        Fact(q.dtype, (batch, length, heads * value_width) if packed else (batch, heads, length, value_width)),
        tensor_fact(k.dtype, (batch, groups, total, key_width)),
        tensor_fact(v.dtype, (batch, groups, total, value_width)),
        tensor_fact(q.dtype, (batch, heads, length, total)),
    ]


@operator("RotaryEmbedding")
def rotary_embedding(x: Fact, *_: Fact | None, rotary_embedding_dim: int, num_heads: int = 0, **__: object) -> Fact:
    width = x.shape[-1] if x.shape else None
    head = width // (num_heads if x.rank == 3 and num_heads else 1) if isinstance(width, int) else 0
    demand((rotary_embedding_dim or head) % 2 == 0, "it must turn an even number of elements")
    return like_input(x)


def _recurrent(x: Fact, w: Fact, r: Fact, *_: Fact | None, direction: str, layout: int, **attrs: Any) -> list[Fact]:
    hidden, directions = attrs.get("hidden_size", r.shape and r.shape[-1]), 1 + (direction == "bidirectional")
    first, second, _width = x.shape or (None,) * 3
    steps = (first, second, directions, hidden) if layout else (first, directions, second, hidden)
    state = (first, directions, hidden) if layout else (directions, second, hidden)
    return [tensor_fact(x.dtype or w.dtype, shape) for shape in (steps, state, state)]


RECURRENT = [Operator(name, _recurrent) for name in ("RNN", "GRU", "LSTM")]
