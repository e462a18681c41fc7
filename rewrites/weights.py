"""Constant scales and shifts fold into the weights and biases of the layer before or after them."""

from fir.ir import DType, Graph
from fir.ops import Value, op
from fir.rewriting import Match, P, either, many, once, optional, others, rewrite, rule, scalar, value, weight
from rewrites import linear
from rewrites.affine import affine_of, fits_as_factor, step_pattern
from rewrites.layers import NORMALIZATIONS, PRODUCTS, layer_of
from rewrites.operands import fits_into, is_dequantized, may_fuse

x, w, a, b, c, product = value("x"), value("w"), value("a"), value("b"), value("c"), value("product")
rest, attrs, k = many("rest"), others("attrs"), scalar("k")
_LAYER = either(
    once(P(*PRODUCTS, *NORMALIZATIONS)(x, w, rest, attrs)),
    once(P.Add(once(P.MatMul(x, weight("matrix"))), weight("bias"))),
)
_MOVERS = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten")
_MOST_MOVERS = 4


@rule(step_pattern(_LAYER, "k"), stage=1, exact=False)
def fold_linear_backward(m: Match) -> Value | None:
    """Conv(x, w, b) * k + c is Conv(x, w * k, b * k + c); likewise ConvTranspose, Gemm, MatMul and normalizations."""
    step = affine_of(m.root)
    if step is None or (step.source.op == "MatMul" and step.scale is None):  # that Add is the bias already
        return None
    if step.source.op == "MatMul" and m.root.op != "BatchNormalization" and step.shift is not None:
        return None
    layer = layer_of(step.source)
    return layer.followed_by(step, m.spare_bytes) if layer else None


@rule(P(*PRODUCTS)(step_pattern(x, "k", single_use=True), weight("weights"), rest, attrs), stage=2, exact=False)
def fold_linear_forward(m: Match) -> Value | None:
    """Conv(x * k + c, w, b) is Conv(x, w * k, b + w · c), where c folds only if nothing is padded."""
    layer = layer_of(m.root)
    if layer is None or (step := affine_of(layer.data)) is None:
        return None
    if m.root.op == "MatMul" and step.shift is not None and not _absorbs_bias(m.root, step.source):
        return None
    return layer.preceded_by(step, m.spare_bytes)


def _absorbs_bias(matmul: Value, source: Value) -> bool:
    """Whether moving a shift past a MatMul saves a node in the end."""
    if matmul.rank == 2 or (source.uses == 1 and affine_of(source)):
        return True
    return matmul.uses == 1 and matmul.consumers[0].op == "Add" and affine_of(matmul.consumers[0]) is not None


@rule(P("Mul", "Div")(once(P(*_MOVERS)(x, ...)), k), stage=2, exact=False)
def fold_scale_across_reshapes(m: Match) -> Value | None:
    """Transpose(Reshape(MatMul(x, w) + b)) * k is Transpose(Reshape(MatMul(x, w * k) + b * k)) for a scalar k."""
    movers: list[Value] = []
    found = next((each for each in m.root.operands if each and each.tensor is None), None)
    while found and found.op in _MOVERS and found.uses == 1 and may_fuse(found) and len(movers) < _MOST_MOVERS:
        movers.append(found)
        found = found.operand(0)
    layer = layer_of(found) if found and found.uses == 1 else None
    if not layer or not movers or not fits_into(m.value(k), movers[0]) or (step := affine_of(m.root)) is None:
        return None
    assert step.scale is not None
    result = layer.followed_by(step._replace(scale=step.scale.reshape(())), m.spare_bytes)
    for mover in reversed(movers):
        result = result and op(mover.op)(result, *mover.operands[1:], mover.attrs)
    return result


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


def fuse_linear(graph: Graph) -> Graph:
    """Collapses linear chains and folds them into the layers beside them: all of linear fusing, and nothing else."""
    backward = (fold_linear_backward, scale_into_gemm, fold_scale_across_reshapes)
    return rewrite(graph, (*backward, linear.collapse_linear_chain, fold_linear_forward))
