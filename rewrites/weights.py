"""Constant scales and shifts fold into the weights and biases of the layer before or after them."""

import numpy as np

from fir.ir import DType, Graph
from fir.ops import Value, op
from fir.rewriting import Match, P, either, many, once, optional, others, rewrite, rule, scalar, value, weight
from rewrites import linear
from rewrites.common.affine import Affine, affine_of, fits_as_factor, step_pattern
from rewrites.common.layers import NORMALIZATIONS, PRODUCTS, Layer, layer_of, scaled_matrices
from rewrites.common.movers import MOVERS, carried, replayed, run_ending_in
from rewrites.common.operands import is_dequantized

x, w, a, b, c, product = value("x"), value("w"), value("a"), value("b"), value("c"), value("product")
rest, attrs, k = many("rest"), others("attrs"), scalar("k")
_LAYER = either(
    once(P(*PRODUCTS, *NORMALIZATIONS)(x, w, rest, attrs)),
    once(P.Add(once(P.MatMul(x, weight("matrix"))), weight("bias"))),
)
_MOVED = once(P(*MOVERS)(x, ...))
_TWO_STEPS = step_pattern(step_pattern(x, "a", single_use=True), "b", single_use=True)
_MOST_READERS = 8


@rule(step_pattern(_LAYER, "k"), stage=1, exact=False)
def fold_linear_backward(m: Match) -> Value | None:
    """Conv(x, w, b) * k + c is Conv(x, w * k, b * k + c); likewise ConvTranspose, Gemm, MatMul and normalizations."""
    step = affine_of(m.root) if m.root.op != "Add" or not _reads_matmul(m.root) else None
    return _into_source(step, m) if step else None


@rule(step_pattern(_MOVED, "k"), stage=2, exact=False)
def fold_linear_backward_across_reshapes(m: Match) -> Value | None:
    """Transpose(Reshape(Conv(x, w))) * k is Transpose(Reshape(Conv(x, w * k))), if the channels stay one axis."""
    start, movers = run_ending_in(next((each for each in m.root.operands if each and each.tensor is None), m.root))
    layer = layer_of(start) if start.uses == 1 else None
    if not layer or layer.weight.uses > 1:  # runtimes apply attention's scale for free: it is worth no second weight
        return None
    moved = carried(step, movers, start, forward=False) if (step := affine_of(m.root)) else None
    return replayed(movers, folded) if moved and (folded := _into_source(moved, m)) else None


def _reads_matmul(node: Value) -> bool:
    return any(each and each.op == "MatMul" for each in node.operands)


def _into_source(step: Affine, m: Match) -> Value | None:
    if step.source.op == "MatMul" and step.shift is not None and m.root.op != "BatchNormalization":
        return None  # the shift would stay a node of its own
    return layer.followed_by(step, m.spare_bytes) if (layer := layer_of(step.source)) else None


@rule(P(*PRODUCTS)(step_pattern(x, "k"), weight("weights"), rest, attrs), stage=2, exact=False)
def fold_linear_forward(m: Match) -> dict[Value, Value] | None:
    """Conv(x * k + c, w, b) is Conv(x, w * k, b + w · c) in every reader, where c folds only if nothing is padded."""
    data = m.root.operand(0)
    if not data or data.uses > _MOST_READERS or any(each.op not in PRODUCTS for each in data.consumers):
        return None
    step, folded = affine_of(data), dict[Value, Value]()
    for reader in data.consumers:
        layer = layer_of(reader)
        if not step or not layer or layer.data != data or not (new := _into_reader(step, layer, m)):
            return None
        folded[reader] = new
    return folded


@rule(P("Conv", "ConvTranspose")(_TWO_STEPS, weight("weights"), rest, attrs), stage=2, exact=False)
def fold_scale_past_shift(m: Match) -> Value | None:
    """Conv(x * k + c, w) is Conv(x + c / k, w * k), where padding keeps c out of the bias."""
    layer = layer_of(m.root)
    outer = affine_of(layer.data) if layer else None
    inner = affine_of(outer.source) if outer else None
    both = inner.then(outer) if inner and outer else None
    if not layer or not both or both.scale is None or both.shift is None or not both.scale.all():
        return None
    with np.errstate(over="ignore"):
        shifted = Affine(both.source, None, np.asarray(both.shift / both.scale))
    if not fits_as_factor(shifted.shift, both.source.dtype) or is_dequantized(both.source):
        return None
    return layer.preceded_by(Affine(shifted.written(), both.scale), m.spare_bytes)


@rule(P(*PRODUCTS)(_MOVED, weight("weights"), rest, attrs), stage=2, exact=False)
def fold_linear_forward_across_reshapes(m: Match) -> Value | None:
    """Conv(Transpose(Reshape(x * k)), w) is Conv(Transpose(Reshape(x)), w * k), if the channels stay one axis."""
    start, movers = run_ending_in(m.root.operand(0) or m.root)
    if start.uses != 1 or not (step := affine_of(start)) or is_dequantized(step.source):
        return None
    moved, layer = carried(step, movers, replayed(movers, step.source), forward=True), layer_of(m.root)
    return _into_reader(moved, layer, m) if moved and layer else None


def _into_reader(step: Affine, layer: Layer, m: Match) -> Value | None:
    if layer.node.op == "MatMul" and step.shift is not None and not _absorbs_bias(layer.node, step.source):
        return None
    return layer.preceded_by(step, m.spare_bytes)


def _absorbs_bias(matmul: Value, source: Value) -> bool:
    """Whether moving a shift past a MatMul saves a node in the end."""
    is_only_reader = (data := matmul.operand(0)) is not None and data.uses == 1
    if matmul.rank == 2 or (is_only_reader and source.uses == 1 and (step := affine_of(source)) and step.shift is None):
        return True
    return matmul.uses == 1 and matmul.consumers[0].op == "Add" and affine_of(matmul.consumers[0]) is not None


@rule(P("Mul", "Div")(once(P.Gemm(a, b, optional(c), attrs).named(product)), k), stage=1, exact=False)
def scale_into_gemm(m: Match) -> Value | None:
    """Gemm(a, b, c) * k is Gemm(a, b, c) with alpha and beta times the scalar k."""
    step = affine_of(m.root)
    if step is None or step.scale is None or step.scale.ndim > 2 or m.root.dtype is not DType.FLOAT32:
        return None
    factors = step.scale.ravel() * [m[attrs]["alpha"], m[attrs]["beta"]]
    # With a factor of 0, runtimes do not read the operand, and would lose its NaNs.
    if not step.scale.item() or not fits_as_factor(factors, DType.FLOAT32) or is_dequantized(m[b]):
        return None
    return op.Gemm(m[a], m[b], m.get(c), m[attrs], alpha=factors[0].item(), beta=factors[1].item())


@rule(P("Mul", "Div")(once(P.MatMul(a, b).named(product)), weight("factor")), stage=2, exact=False)
def scale_into_matrices(m: Match) -> Value | None:
    """(w @ x) * k is (w * k) @ x for a k per row, and (x @ w) * k is x @ (w * k) for a stack of matrices w."""
    left = m[a].tensor is not None
    matrices, data = (m[a], m[b]) if left else (m[b], m[a])
    tensor = matrices.tensor
    if tensor is None or tensor.rank < 3 - left or (data.rank or 0) < 2 or matrices.uses > 1:
        return None
    if not (step := affine_of(m.root)) or step.scale is None or not m.root.dtype.is_float or is_dequantized(data):
        return None
    if (scaled := scaled_matrices(tensor, step.scale, summed=-1 if left else -2)) is None:
        return None
    return op.MatMul(scaled, data) if left else op.MatMul(data, scaled)


def fuse_linear(graph: Graph) -> Graph:
    """Collapses linear chains and folds them into the layers beside them: all of linear fusing, and nothing else."""
    backward = (fold_linear_backward, scale_into_gemm, scale_into_matrices, fold_linear_backward_across_reshapes)
    forward = (fold_linear_forward, fold_scale_past_shift, fold_linear_forward_across_reshapes)
    return rewrite(graph, (*backward, linear.collapse_linear_chain, linear.collapse_integer_chain, *forward))
