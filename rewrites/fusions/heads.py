"""What Attention can do by itself: share keys and values between heads, extend a cache, split and join its heads."""

from fir.ir import dims
from fir.ops import Value, op
from fir.rewriting import Match, P, attribute, many, optional, others, rule, value
from rewrites.common.operands import may_fuse
from rewrites.common.reshaping import RESHAPING_OPS
from rewrites.common.spelled import SWAP_HEADS, join_heads, split_heads
from rewrites.fusions.reading import operands, since

q, k, v, mask, past_k, past_v, new_k, new_v = map(value, ("q", "k", "v", "mask", "past_k", "past_v", "new_k", "new_v"))
rest, attrs = many("rest"), others("attrs")
key_axis, value_axis = (attribute(name).such_that(lambda axis: axis in (2, -2)) for name in ("key_axis", "value_axis"))


@rule(P.Attention(q, k, v, optional(mask), attrs), stage=1, exact=False, fuses=True, when=since(23))
def share_heads_in_attention(m: Match) -> Value | None:
    """Attention repeats each head of its keys and values as often as its queries need."""
    keys, values = _unrepeated(m[k]), _unrepeated(m[v])
    if len(m.node.facts) > 1 or not keys or not values or (keys.shape or ())[:3] != (values.shape or ())[:3]:
        return None
    return op.Attention(m[q], keys, values, m.get(mask), m[attrs])


def _unrepeated(data: Value) -> Value | None:
    """The tensor whose heads are each given to several neighbours in `data`."""
    copies = operands(data)[0] if data.op == "Reshape" else data
    if copies.op not in ("Expand", "Tile") or not may_fuse(data) or not may_fuse(copies):
        return None
    source = operands(copies)[0]
    match data.shape, copies.shape, source.shape:
        case (b, _, n, d), (_, _, _, _), (_, 1, _, _) if copies == data and source.shape == (b, 1, n, d):
            return source
        case (b, _, n, d), (_, h, r, _, _), _ if (copies.shape, source.shape) == ((b, h, r, n, d), (b, h, 1, n, d)):
            return op.Squeeze(source, [2])
    return None


@rule(
    P.Attention(
        q,
        P.Concat(past_k, new_k, axis=key_axis).named(k),
        P.Concat(past_v, new_v, axis=value_axis).named(v),
        optional(mask),
        attrs,
        is_causal=0,
        left_window_size=-1,
        right_window_size=-1,
    ),
    stage=1,
    exact=False,
    when=since(23),
)
def cache_into_attention(m: Match) -> dict[Value, Value] | None:
    """Attention appends its keys and values to the past ones, and returns both as the present ones."""
    queries, keys, values = (m[each].shape or () for each in (q, new_k, new_v))
    if len(m.node.facts) > 1 or not len(queries) == len(keys) == len(values) == 4 or m[k] == m[v]:
        return None
    if keys[2] != values[2] or (keys[2] != queries[2] and dims.low(keys[2]) < 1):  # ONNX Runtime needs new keys
        return None
    result = op.Attention(m[q], m[new_k], m[new_v], m.get(mask), m[past_k], m[past_v], m[attrs], outputs=3)
    return dict(zip((m.root, m[k], m[v]), result.outputs, strict=True))


@rule(P.Attention(q, k, v, rest, attrs), stage=1, exact=False, fuses=True, when=since(23))
def heads_into_attention(m: Match) -> list[Value] | None:
    """Attention of rank 3 splits its operands into heads and joins them again, which saves Reshapes and Transposes."""
    parts = [m[q], m[k], m[v]]
    found = (size for each in parts if each.shape and len(each.shape) == 4 for size in each.shape[1::2])
    if len(sizes := [size for size in found if isinstance(size, int) and size]) < 6:
        return None
    heads, _, shared, _, _, width = sizes
    joined = [joined_heads(each) for each in parts]
    (user, *more) = m.root.consumers or (m.root,)
    rejoins = not more and may_fuse(user) and (_swaps_heads(user) or (heads == 1 and user.op in RESHAPING_OPS))
    if rejoins + sum(each is not None for each in joined) < 3:
        return None
    flat = [
        new or join_heads(old, a * b) for new, old, a, b in zip(joined, parts, sizes[::2], sizes[1::2], strict=True)
    ]
    attributes = m[attrs].set(q_num_heads=heads, kv_num_heads=shared)
    result, *caches = op.Attention(*flat, *m[rest], attributes, outputs=len(m.node.facts)).outputs
    return [split_heads(result, heads, width), *caches]


def joined_heads(data: Value) -> Value | None:
    """[batch, heads, length, width] as [batch, length, heads * width], if that takes no Transpose."""
    if not may_fuse(data) or data.shape is None or len(data.shape) != 4:
        return None
    batch, heads, length, width = data.shape
    if not isinstance(heads, int) or not isinstance(width, int) or not (hidden := heads * width):
        return None
    if _swaps_heads(data):
        return op.Reshape(operands(data)[0], [0, 0, hidden])
    if data.op in RESHAPING_OPS and 1 in (heads, length) and operands(data)[0].shape == (batch, length, hidden):
        return operands(data)[0]
    packed, index = _item_of(data)
    # Queries, keys and values may come from one projection, as [batch, length, 3, heads, width].
    if not packed or packed.op != "Transpose" or packed.attrs.get("perm") != (2, 0, 3, 1, 4) or not may_fuse(packed):
        return None
    if not packed.shape or not isinstance(count := packed.shape[0], int):
        return None
    whole = op.Reshape(operands(packed)[0], [0, 0, count * hidden])
    return op.Slice(whole, [index * hidden], [(index + 1) * hidden], [2])


def _swaps_heads(step: Value) -> bool:
    return step.op == "Transpose" and step.attrs.get("perm") == SWAP_HEADS


def _item_of(data: Value) -> tuple[Value | None, int]:
    """For `whole[index]`, spelled as a Gather or as a part of a Split: the whole and the index."""
    if data.op == "Gather" and data.attrs["axis"] == 0:
        whole, index = operands(data)
        return (whole, index.ints[0]) if index.ints and index.rank == 0 and index.ints[0] >= 0 else (None, 0)
    if data.op in RESHAPING_OPS and (part := operands(data)[0]).op == "Split" and part.attrs["axis"] == 0:
        alike = all(each.shape == (1, *(data.shape or ())) for each in part.outputs)
        return operands(part)[0] if alike else None, part.index
    return None, 0
