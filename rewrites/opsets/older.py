"""Today's operators under the names and meanings that they had before. These rules run at the older opset."""

from fir.ops import Value, op, signature
from fir.rewriting import Match, P, attribute, many, optional, others, rule, value
from rewrites.opsets.newer import GRID_MODES

x, roi, scales, sizes = map(value, ("x", "roi", "scales", "sizes"))
mode, rounding, coordinates = map(attribute, ("mode", "rounding", "coordinates"))
operands, attrs = many("operands"), others("attrs")

_RESIZE_MODES_SINCE = 11


@rule(P.ScatterElements(operands, attrs, reduction="none"))
def downgrade_scatter(m: Match) -> Value:
    """ScatterElements without a reduction is Scatter."""
    return op.Scatter(*m[operands], m[attrs])


@rule(P.RoiAlign(operands, attrs, coordinate_transformation_mode="output_half_pixel"))
def downgrade_roi_align(m: Match) -> Value:
    """RoiAlign that does not shift its regions is the RoiAlign of opset 10."""
    return op("RoiAlign-10")(*m[operands], m[attrs])


@rule(P.GridSample(operands, attrs, mode=mode))
def downgrade_grid_sample(m: Match) -> Value | None:
    """GridSample of images is the GridSample of opset 16, with `bilinear` for `linear` and `bicubic` for `cubic`."""
    old_mode = next((old for old, new in GRID_MODES.items() if new == m[mode]), m[mode])
    return op("GridSample-16")(*m[operands], m[attrs], mode=old_mode) if m.root.rank == 4 else None


@rule(
    P.Resize(
        x,
        optional(roi),
        optional(scales),
        optional(sizes),
        mode=mode,
        nearest_mode=rounding,
        coordinate_transformation_mode=coordinates,
        cubic_coeff_a=attribute("coefficient"),
    )
)
def downgrade_resize(m: Match) -> Value | None:
    """An asymmetric Resize, or one that repeats pixels, is the Resize of opset 10, and before that Upsample."""
    if m.opset >= _RESIZE_MODES_SINCE or (factors := _factors(m)) is None:
        return None
    enlarges = min(factors) >= 1
    how = m[coordinates], m[rounding]
    if m[mode] == "nearest":
        centred = how[0] in ("half_pixel", "pytorch_half_pixel") and how[1].startswith("round")
        repeats = centred and all(factor >= 1 and factor.is_integer() for factor in factors)
        fits = repeats or (how == ("asymmetric", "floor") and enlarges)
        fits = fits or (how == ("asymmetric", "ceil") and max(factors) <= 1)
    else:
        fits = m[mode] == "linear" and how[0] == "asymmetric"
    if signature("Resize", m.opset):
        return op("Resize-10")(m[x], factors, mode=m[mode]) if fits else None
    return op.Upsample(m[x], factors, mode=m[mode]) if fits and enlarges else None


def _factors(m: Match) -> list[float] | None:
    """The scales, if they are constant or follow exactly from the sizes."""
    if (given := m.get(scales)) and given.fact.size != 0:
        return given.tensor.array.tolist() if given.tensor else None
    if not m[x].shape or not m.root.shape:
        return None
    whole = range(1, 65)
    found = [
        next((float(factor) for factor in whole if old * factor == new), None)
        for old, new in zip(m[x].shape or (), m.root.shape, strict=True)
    ]
    return None if None in found else [factor for factor in found if factor]
