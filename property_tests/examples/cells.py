"""An LSTM cell, the other ways to spell it, and cells that are nearly one."""

import numpy as np

from fir.ir import DType
from fir.ops import op, parameter
from property_tests.examples.deviations import but
from property_tests.examples.tables import far_from

# Items, features and units are equally many, so that an axis that is taken for another still fits.
SIZE = 2
_random = np.random.default_rng(0)


def weights(*shape):
    return _random.normal(0, 0.5, shape).astype(np.float32)


W, R, B = weights(SIZE, 4 * SIZE), weights(SIZE, 4 * SIZE), weights(4 * SIZE)
SQUARE, PEEP = weights(SIZE, SIZE), weights(SIZE)
h, c = (parameter(name, "float32", [None, None]) for name in "hc")
ones = parameter("ones", "int64", ["m"])
outside = parameter("outside", "float32", [SIZE, 4 * SIZE])


def _split(sums):
    return op.Split(sums, [SIZE] * 4, axis=1, outputs=4).outputs


def _sliced(sums, step=1):
    starts = range(0, 4 * SIZE, SIZE) if step == 1 else (0, 1, 4, 5)
    return [op.Slice(sums, [start], [start + SIZE * step], [1], [step]) for start in starts]


def _after_some_columns(sums):
    skipped = op.Slice(ones, [0], [1])
    return op.Split(sums, op.Concat([1], op.Reshape(skipped, [1]), [SIZE] * 4, axis=0), axis=1, outputs=6).outputs[2:]


def _joined(x, h):
    return op.Concat(x, h, axis=1) @ np.vstack([W, R]) + B


def same(value, *_):
    return value


def cell(
    x, h, c, sums=lambda x, h: x @ W + h @ R + B, parts=_split, into=same, out=same, gate=op.Sigmoid, squash=op.Tanh,
    update=lambda i, f, g, c: op.Sigmoid(f) * c + op.Sigmoid(i) * op.Tanh(g), shown=same,
):  # fmt: skip
    """The new h and c. `into` and `out` may add to the sums of the input gate and the output gate."""
    i, f, g, o = parts(sums(x, h))
    new_c = update(into(i, c, x), f, g, c)
    return gate(out(o, new_c, c)) * squash(shown(new_c, c)), new_c


_PEEPHOLES = but(into=lambda i, c, _: i + c * PEEP, out=lambda o, new_c, _: o + PEEP * new_c)
_ACTIVATED_AT_ONCE = but(
    parts=lambda sums: _split(op.Sigmoid(sums)), update=lambda i, f, g, c: f * c + i * g, gate=same
)
CELLS = [
    but(sums=_joined),
    _ACTIVATED_AT_ONCE,
    but(sums=lambda x, h: op.Gemm(h, R.T, op.Gemm(x, W, B, alpha=0.5), transB=1, beta=2.0)),
    but(sums=lambda x, h: x @ W - h @ R * B),
    but(parts=_sliced),
    but(parts=lambda sums: _split(sums)[::-1]),
    but(update=lambda i, f, g, c: op.Relu(g) * op.Sigmoid(i) + c * op.Sigmoid(f + 1.0)),
    but(squash=op.Relu),
    _PEEPHOLES,
]
OTHER_CELLS = [
    *(but(sums=lambda x, h, term=term: term(x) + h @ R) for term in (
        lambda x: op.Gemm(x, W, transA=1), lambda x: x @ outside, lambda x: op.Relu(x) @ W, lambda x: B,
        lambda x: x @ W + outside, lambda x: x @ W + W, lambda x: x @ W / B, lambda x: (x @ W) * (x @ R),
        lambda x: op.Gather(W, op.Cast(op.Greater(x @ PEEP, 0.0), DType.INT64)), lambda x: x @ W[:, :1],
        lambda x: op.Concat(x, x, axis=1) @ np.vstack([W, R]), lambda x: op.Mul(x @ SQUARE[:, :1], W[:1]),
        lambda x: far_from(x @ W, lambda each: each + 0.0),
    )),
    *(but(into=into) for into in (
        lambda i, c, _: i + c @ SQUARE, lambda i, _, x: i + (x * PEEP + 1.0),
        lambda i, *_: i + PEEP[:, None], lambda i, c, x: x * PEEP + h @ SQUARE,
        lambda i, *_: op.Slice(i, [0], [1], [1]), lambda i, _, x: i + x / SQUARE,
        lambda i, *_: op.Slice(i, [0], [1], [0]), lambda i, *_: op.Split(i, [1, 1], axis=0, outputs=2).outputs[1],
        lambda i, *_: op.Slice(i, [-1], [-9], [1], [-1]), lambda i, c, x: i + op.Slice(c * PEEP, [0], [SIZE], [1]),
    )),
    *(but(update=update) for update in (
        lambda i, f, g, c: op.Sigmoid(f) * h + op.Sigmoid(i) * op.Tanh(g),
        lambda i, f, g, c: op.Sigmoid(f) * c - op.Sigmoid(i) * op.Tanh(g),
        lambda i, f, g, c: op.Sigmoid(f) * c + op.Sigmoid(i) * op.Abs(g),
        lambda i, f, g, c: op.Sigmoid(f) * c + op.Sigmoid(i) * op.Tanh(g + c),
        lambda i, f, g, c: op.Tanh(f) * c + op.Sigmoid(i) * op.Tanh(g),
    )),
    but(parts=lambda sums: _sliced(sums, step=2)),
    but(out=lambda o, _, c: o + c * PEEP),
    but(shown=lambda _, c: c),
    but(squash=op.Abs),
    but(features="m", sums=_joined),
    but(features="m", sums=lambda x, h: (_split(_joined(x, h))[0], *_split(x @ W + h @ R)[1:]), parts=same),
    but(features=4 * SIZE, sums=lambda x, h: x * B + h @ R) | _ACTIVATED_AT_ONCE,
    but(starts=(SIZE, parameter("narrow", "float32", [SIZE, "u"]))),
    but(sums=lambda x, h: op.Concat(x, h, axis=1) @ weights(2 * SIZE, 4 * SIZE + 2), parts=_after_some_columns),
]  # fmt: skip
