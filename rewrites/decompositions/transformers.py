"""Attention and RotaryEmbedding. Forms that these rules decline fall to ONNX's own definitions."""

import math

import numpy as np

from fir.ir import DType, dims
from fir.ops import Value, constant, op
from fir.rewriting import Match, P, attribute, optional, others, rule, value
from rewrites.common.spelled import cast, indices_along, join_heads, size_of, split_heads, widened

q, k, v, mask, past_k, past_v = map(value, ("q", "k", "v", "mask", "past_k", "past_v"))
x, cos, sin, positions = map(value, ("x", "cos", "sin", "positions"))
attrs, interleaved, heads, rotated = others("attrs"), *map(attribute, ("interleaved", "heads", "rotated"))


@rule(
    P.Attention(
        q, k, v, *map(optional, (mask, past_k, past_v)), attrs, left_window_size=-1, right_window_size=-1
    ).output(None),
    exact=False,
)
def decompose_attention(m: Match) -> list[Value] | None:
    """Attention is Softmax(q @ k.T * scale + mask) @ v for each head, and 0 in a row that is wholly masked."""
    given, dtype = m[attrs], m[q].dtype
    parts = [_in_heads(m[each], given.get("q_num_heads" if each is q else "kv_num_heads")) for each in (q, k, v)]
    if len(m.node.facts) > 3 or None in parts or not dtype.is_native or not m[v].dtype:
        return None
    (query, count, width), (key, shared, _), (values, _, value_width) = filter(None, parts)
    if m.get(past_k):
        key, values = op.Concat(m[past_k], key, axis=2), op.Concat(m[past_v], values, axis=2)
    scores = query @ op.Transpose(_repeated(key, shared, count), (0, 1, 3, 2)) * given.get("scale", width**-0.5)
    if cap := given["softcap"]:
        scores = op.Tanh(scores / cap) * cap
    if (bias := m.get(mask)) and not bias.dtype:
        return None
    if bias and bias.dtype is DType.BOOL:
        bias = op.Where(bias, *np.array([0, -math.inf], dtype.numpy))
    elif bias:
        bias = cast(bias, dtype)
    if bias and bias.shape and key.shape and dims.less(bias.shape[-1], key.shape[2]):
        return None  # a short mask is padded
    if given["is_causal"]:
        rows = op.Unsqueeze(indices_along(query, 2), [1])
        ahead = op.Greater(indices_along(key, 2), rows + size_of(m[past_k], 2) if m.get(past_k) else rows)
        bias = op.Where(ahead, -math.inf, bias or constant(0, dtype))
    weights = cast(op.Softmax(widened(scores + bias if bias else scores), axis=-1), m[v].dtype)
    result = weights @ _repeated(values, shared, count)
    if bias and m.get(mask):  # ONNX Runtime takes the lowest finite number for minus infinity here
        result = op.Where(op.Greater(op.ReduceMax(bias, [-1]), float(np.finfo(dtype.numpy).min)), result, 0)
    return [join_heads(result, count * value_width) if m[q].rank == 3 else result, key, values][: len(m.node.facts)]


@rule(
    P.RotaryEmbedding(
        x, cos, sin, optional(positions), interleaved=interleaved, num_heads=heads, rotary_embedding_dim=rotated
    ),
    exact=False,
)
def decompose_rotary_embedding(m: Match) -> Value | None:
    """RotaryEmbedding turns each pair (a, b) of a head into (a * cos - b * sin, a * sin + b * cos)."""
    if (parts := _in_heads(m[x], m[heads])) is None:
        return None
    data, count, width = parts
    end = m[rotated] or width
    c, s = (op.Unsqueeze(op.Gather(m[each], m[positions]) if m.get(positions) else m[each], [1]) for each in (cos, sin))
    cuts = [(0, end, 2), (1, end, 2)] if m[interleaved] else [(0, end // 2, 1), (end // 2, end, 1)]
    a, b = (op.Slice(data, [first], [last], [3], [step]) for first, last, step in cuts)
    pieces = [a * c - b * s, a * s + b * c]
    if m[interleaved]:
        pieces = [op.Reshape(op.Concat(*(op.Unsqueeze(each, [4]) for each in pieces), axis=4), [0, 0, 0, end])]
    result = op.Concat(*pieces, *[op.Slice(data, [end], [width], [3])] * (end < width), axis=3)
    return join_heads(result, count * width) if m[x].rank == 3 else result


def _in_heads(data: Value, count: int | None) -> tuple[Value, int, int] | None:
    """The data as [batch, heads, length, width], with the number of heads and their width if those are fixed."""
    match data.shape:
        case (_, int(found), _, int(width)) if found and width:
            return data, found, width
        case (_, _, int(hidden)) if count and hidden:
            return split_heads(data, count, hidden // count), count, hidden // count
    return None


def _repeated(data: Value, count: int, wanted: int) -> Value:
    """The data with each of its `count` heads given to as many neighbouring query heads as it takes."""
    return data if count == wanted else op.Gather(data, np.arange(count).repeat(wanted // count), axis=1)
