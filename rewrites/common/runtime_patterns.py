"""The parts of GELU and layer norm that runtimes fuse as a whole, and that rules must leave in place."""

from fir.ops import Value

_GELU_CORES = ("Erf", "Tanh")
_GELU_DEPTH = 5  # how many nodes may lie between a constant and the core


def belongs_to_fused_pattern(step: Value) -> bool:
    """Whether a Mul, Add, Sub or Div with a constant is part of a GELU or of a layer norm."""
    return _is_in_gelu(step) or is_in_layer_norm(step)


def is_in_layer_norm(step: Value) -> bool:
    """Whether this is the mean, the epsilon, the scale or the bias of a layer norm or an RMS norm."""
    if step.op == "ReduceMean":
        return _is_last_axis_mean(step) and any(each.op in ("Sub", "Add") for each in step.consumers)
    if step.op not in ("Mul", "Add") or len(varying := _varying(step)) != 1:
        return False
    (source,) = varying
    if step.op == "Mul":
        return _is_normalized(source)
    return _is_last_axis_mean(source) or (source.op == "Mul" and is_in_layer_norm(source))


def _varying(value: Value) -> list[Value]:
    return [each for each in value.operands if each and each.tensor is None]


def _is_last_axis_mean(value: Value) -> bool:
    if value.op != "ReduceMean" or not value.attrs["keepdims"] or not (axes := value.operand(1)):
        return False
    return not {-1, (value.rank or 0) - 1}.isdisjoint(axes.ints or ())


def _is_normalized(value: Value) -> bool:
    """Whether this is `x / Sqrt(mean + epsilon)`, perhaps as a product with the reciprocal, and perhaps cast."""
    found = (value.operand(0) if value.op == "Cast" else None) or value
    divisions = [found] if found.op != "Mul" else _varying(found)
    roots = (each.operands[-1] for each in divisions if each.op in ("Div", "Reciprocal"))
    sums = (root.operand(0) for root in roots if root and root.op == "Sqrt")
    return any(each and each.op == "Add" and any(map(_is_last_axis_mean, _varying(each))) for each in sums)


def _is_in_gelu(step: Value) -> bool:
    """GELU is `0.5 * x * (1 + core(k * ...))`, with the product in any order. Its constants are all scalars."""
    varying = _varying(step)
    if len(varying) != 1 or any(each and each.tensor is not None and each.tensor.size != 1 for each in step.operands):
        return False
    if step.op == "Add":
        return _is_gate(step) and any(each.op == "Mul" for each in step.consumers) and _gates_a_value(step)
    if step.op not in ("Mul", "Div"):
        return False
    factor = next(each.tensor for each in step.operands if each and each.tensor is not None)
    if factor.array.item() == 0.5 and step.op == "Mul":
        products = [step, varying[0], *step.consumers[:2]]
        if any(each.op == "Mul" and any(map(_is_gate, _varying(each))) for each in products):
            return _gates_a_value(step) or len(_varying(varying[0])) == 2
    return _leads_to_gate(step)


def _is_gate(value: Value) -> bool:
    return value.op == "Add" and [each.op in _GELU_CORES for each in _varying(value)] == [True]


def _gates_a_value(value: Value) -> bool:
    """Whether this is multiplied by something that is no constant, perhaps after one that is."""
    products = [each for each in value.consumers[:2] if each.op == "Mul"]
    products += [each for product in products for each in product.consumers[:2] if each.op == "Mul"]
    return any(len(_varying(each)) == 2 for each in products)


def _leads_to_gate(value: Value) -> bool:
    """Whether only the core of a GELU reads this. Its input does not count, which the product reads too."""
    for _ in range(_GELU_DEPTH):
        if value.uses != 1:
            return False
        (value,) = value.consumers
        if value.op in _GELU_CORES:
            return any(_is_gate(each) and _gates_a_value(each) for each in value.consumers[:2])
        if value.op not in ("Mul", "Add"):
            return False
    return False
