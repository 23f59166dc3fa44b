"""Completion of a line drawing with gaps into a filled silhouette.

Stroke endpoints are paired at minimum total cost. The cost of a bridge is its length, plus a
penalty for deviating from the directions of the strokes that it connects. An endpoint may instead
connect to a stroke in front of it, or remain unconnected at a cost that grows with the length of
its stroke, so that short marks do not divert the outline. Bridges start only at endpoints, which
keeps concavities open. Any remaining gap is closed by a rolling-ball pass around the outside.
Several parameter sets are tried, and the result whose outline was drawn most completely is used.
"""

import cv2
import numpy as np

from podoba_core.vision import masks
from podoba_core.vision.arrays import Array
from podoba_core.vision.filters import build_square_kernel
from podoba_core.vision.shape.contour import to_xy
from podoba_core.vision.sketch.strokes import (
    StrokeEndpoints,
    count_neighbor_runs,
    find_pixel_positions,
    skeletonize_mask,
)

MAX_ENDPOINTS = 120
# A drawing whose typical stroke is shorter than this is treated as dotted.
MAX_DOT_LENGTH_PIXELS = 9
# The length of stroke over which the direction of an endpoint is estimated.
DIRECTION_RADIUS_PIXELS = 12
# Each set holds the minimum length of a main stroke, relative to the typical stroke length, and the
# cost of an unconnected endpoint per pixel of its stroke.
BRIDGE_PARAMETER_SETS = ((0.0, 2.0), (0.2, 6.0), (0.5, 3.0))
BALL_RADII_PIXELS = (4, 9, 18, 36)
MAX_FILLED_POCKETS = 3
# A drawing with more endpoints at the image border depicts a scene, not an object.
MAX_BORDER_ENDPOINTS = 2
MIN_COMPONENT_AREA_FRACTION = 0.15  # of the area that the largest component encloses
MIN_ENCLOSING_STROKE_FRACTION = 0.45


def _sample_mask(mask: Array, positions: Array) -> Array:
    """Return the values of `mask` at complex pixel `positions`."""
    return np.asarray(mask[positions.imag.astype(int), positions.real.astype(int)])


def _compute_bridge_costs(bridges: Array, *directions: Array) -> Array:
    """Return the length of each complex bridge vector plus its deviation from unit `directions`."""
    lengths = np.abs(bridges)
    deviations = sum(lengths - (bridges * direction.conj()).real for direction in directions)
    return np.asarray(lengths + deviations)


def _detect_crossings(skeleton: Array, starts: Array, bridges: Array) -> Array:
    """Return whether each straight bridge crosses the skeleton, other than near its own ends."""
    fractions = np.linspace(0.15, 0.85, 48, dtype=np.float32)
    samples = starts[..., None] + bridges[..., None] * fractions
    rows, columns = np.rint(samples.imag).astype(int), np.rint(samples.real).astype(int)
    is_on_stroke = masks.dilate_mask(skeleton, 1)[rows, columns]
    end_distances = np.abs(bridges)[..., None] * np.minimum(fractions, 1 - fractions)
    return np.asarray((is_on_stroke & (end_distances > 4)).any(-1))


def _match_endpoints(costs: Array) -> Array:
    """Return the (n,) partner indices of a minimum-cost matching for symmetric (n, n) `costs`.

    The diagonal holds the cost of leaving an endpoint unmatched, which makes it its own partner.
    """
    from scipy.optimize import LinearConstraint, milp
    from scipy.sparse import coo_array

    unmatched_costs = costs.diagonal()
    gains = unmatched_costs[:, None] + unmatched_costs - costs
    first, second = np.nonzero(np.triu(gains > 0, 1))
    partners = np.arange(len(costs))
    if len(first):
        pair_indices = np.tile(np.arange(len(first)), 2)
        incidence = coo_array(
            (np.ones(len(pair_indices)), (np.append(first, second), pair_indices))
        )
        solution = milp(
            -gains[first, second], integrality=1, constraints=LinearConstraint(incidence, ub=1)
        )
        is_selected = solution.x > 0.5
        first, second = first[is_selected], second[is_selected]
        partners[first], partners[second] = second, first
    return partners


def _build_bezier_curve(
    start: complex, start_direction: complex, end: complex, end_direction: complex
) -> Array:
    """Return points of a cubic Bézier curve that leaves each endpoint in its direction."""
    handle_length, t = abs(end - start) / 4, np.linspace(0, 1, 16)
    start_control = start + handle_length * start_direction
    end_control = end + handle_length * end_direction
    control_terms = 3 * (1 - t) * start_control + 3 * t * end_control
    return np.asarray((1 - t) ** 3 * start + t * (1 - t) * control_terms + t**3 * end)


def _label_strokes(skeleton: Array) -> tuple[Array, Array, float]:
    """Return the (H, W) stroke labels, the stroke lengths, and the length-weighted median."""
    labels, stats = masks.label_components(skeleton)
    lengths = stats[:, cv2.CC_STAT_AREA]
    return labels, lengths, float(np.median(lengths.repeat(lengths)))


def _build_bridges(
    main_strokes: Array, endpoints: StrokeEndpoints, unconnected_cost_per_pixel: float
) -> list[Array]:
    """Return complex curves that connect the main strokes, via any short strokes between them."""
    unconnected_costs = np.where(
        _sample_mask(main_strokes, endpoints.positions),
        unconnected_cost_per_pixel * endpoints.stroke_lengths + 2 * DIRECTION_RADIUS_PIXELS,
        endpoints.stroke_lengths / 2,
    )
    selected = np.argsort(-unconnected_costs)[:MAX_ENDPOINTS]
    if not len(selected):
        return []
    positions, directions = endpoints.positions[selected], endpoints.directions[selected]
    unconnected_costs = unconnected_costs[selected]

    bridges = positions - positions[:, None]
    costs = _compute_bridge_costs(bridges, directions[:, None], -directions)
    is_crossing = _detect_crossings(main_strokes, positions[:, None], bridges)
    costs *= np.where(is_crossing | is_crossing.T, 2, 1)

    # An unmatched endpoint may form a junction with a stroke in front of it.
    stroke_offsets = find_pixel_positions(main_strokes) - positions[:, None]
    is_in_front = (stroke_offsets * directions[:, None].conj()).real > 2
    stroke_costs = np.where(
        is_in_front, _compute_bridge_costs(stroke_offsets, directions[:, None]), np.inf
    )
    junction_costs = 2 * stroke_costs.min(1) + DIRECTION_RADIUS_PIXELS
    np.fill_diagonal(costs, np.minimum(junction_costs, unconnected_costs))

    curves = []
    for i, j in enumerate(_match_endpoints(costs)):
        if i < j:
            curves.append(
                _build_bezier_curve(positions[i], directions[i], positions[j], directions[j])
            )
        elif i == j and junction_costs[i] < unconnected_costs[i]:
            junction_offset = stroke_offsets[i, stroke_costs[i].argmin()]
            curves.append(positions[i] + np.array([0, junction_offset]))
    return curves


def _rasterize_curves(shape: tuple[int, ...], curves: list[Array]) -> Array:
    polylines = [np.rint(to_xy(curve)).astype(np.int32) for curve in curves]
    return cv2.polylines(np.zeros(shape, np.uint8), polylines, False, (1,)) > 0


def _find_best_pocket(
    filled: Array, stroke_distances: Array, open_strokes: Array, radius: int
) -> tuple[float, Array]:
    """Find the pocket that is most likely to be the interior of the shape.

    A pocket is a region that a ball cannot reach from outside. Filling the true interior gives open
    strokes an inner side, whereas filling a concavity only hides part of the outline.

    Parameters
    ----------
    filled
        (H, W) bool strokes and the regions that they enclose.
    stroke_distances
        (H, W) distance to `filled`, in pixels.
    open_strokes
        (H, W) bool stroke pixels that have background on both sides.
    radius
        The radius of the ball, in pixels.

    Returns
    -------
    The gain in outline pixels and the mask of the pocket, or 0 and `filled` if no pocket gains.
    """
    blocked_centers = masks.fill_holes(stroke_distances <= radius)
    is_unreachable = masks.compute_distance_transform(blocked_centers) > radius + 1.5
    is_exterior = ~masks.fill_holes(filled | is_unreachable)
    labels, stats = masks.label_components(~filled & ~is_exterior, 4)

    # Find the highest and the lowest region label around each pixel, ignoring `filled`.
    exterior_label = len(stats) + 1
    regions = np.where(is_exterior, exterior_label, labels).astype(np.float32)
    kernel = build_square_kernel(3)
    max_labels = cv2.dilate(regions, kernel).astype(int)
    unfilled_regions = np.where(filled, np.float32(exterior_label), regions)
    min_labels = cv2.erode(unfilled_regions, kernel).astype(int)
    is_separator = open_strokes & (min_labels < max_labels)
    is_opening = is_exterior & (min_labels < exterior_label)

    gained_lengths, hidden_lengths, opening_lengths = (
        np.bincount(adjacent_labels, minlength=exterior_label + 1)[:exterior_label]
        for adjacent_labels in (
            np.append(min_labels[is_separator], max_labels[is_separator]),
            min_labels[filled & ~open_strokes],
            min_labels[is_opening],
        )
    )
    gains = gained_lengths - 0.6 * hidden_lengths - opening_lengths
    best_label = gains.argmax()
    if gains[best_label] <= 0:
        return 0, filled
    pocket = (labels == best_label).astype(np.uint8)
    # Fill the concave arc that the ball leaves in each opening.
    arcs = (is_opening & (min_labels == best_label)).astype(np.uint8)
    for arc in cv2.findContours(arcs, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(pocket, cv2.convexHull(arc), (1,))
    return float(gains[best_label]), pocket > 0


def _fill_strokes(skeleton: Array) -> Array:
    """Fill the enclosed regions, closing the gaps that bridging missed at their narrowest point."""
    filled, min_gain = masks.fill_holes(skeleton), 0.08 * skeleton.sum()
    for _ in range(MAX_FILLED_POCKETS):
        open_strokes = filled & (count_neighbor_runs(~filled) > 1)
        if open_strokes.sum() < min_gain:
            break
        stroke_distances = masks.compute_distance_transform(~filled)
        pockets = (
            _find_best_pocket(filled, stroke_distances, open_strokes, radius)
            for radius in BALL_RADII_PIXELS
        )
        gain, pocket = max(pockets, key=lambda gain_and_pocket: gain_and_pocket[0])
        if gain < min_gain:
            break
        filled = masks.fill_holes(filled | pocket)
    return filled


def _extract_outline(filled: Array) -> Array:
    """Return the boundary pixels of the largest component, without strokes that enclose nothing."""
    labels, stats = masks.label_components(filled)
    largest_component = labels == 1 + stats[:, cv2.CC_STAT_AREA].argmax()
    is_boundary = count_neighbor_runs(~filled) == 1
    is_near_interior = masks.dilate_mask(masks.erode_mask(filled, 1), 2)
    return np.asarray(largest_component & is_boundary & is_near_interior)


def _score_completion(filled: Array, skeleton: Array) -> float:
    """Return the number of drawn outline pixels minus half the number of inferred ones."""
    outline = _extract_outline(filled)
    return float((outline & skeleton).sum() - (outline & ~skeleton).sum() / 2)


def compute_enclosed_mask(ink_mask: Array) -> Array | None:
    """Return the (H, W) bool region that the strokes of an (H, W) bool mask enclose.

    Return None if too few of the strokes enclose anything, or if they depict a scene.
    """
    margin = BALL_RADII_PIXELS[-1] + 4
    canvas = np.pad(ink_mask, margin)
    box = masks.find_bounding_slices(masks.dilate_mask(canvas, margin))
    skeleton = skeletonize_mask(canvas[box])
    stroke_labels, stroke_lengths, typical_length = _label_strokes(skeleton)
    if typical_length < MAX_DOT_LENGTH_PIXELS:
        skeleton = skeletonize_mask(masks.merge_nearby_components(canvas[box]))
        stroke_labels, stroke_lengths, typical_length = _label_strokes(skeleton)
    endpoints = StrokeEndpoints.from_skeleton(skeleton, DIRECTION_RADIUS_PIXELS)
    border_zone = ~masks.erode_mask(np.pad(np.ones_like(ink_mask), margin), 3)[box]
    if _sample_mask(border_zone, endpoints.positions).sum() > MAX_BORDER_ENDPOINTS:
        return None

    bridged_skeletons: list[Array] = []
    for min_length_fraction, unconnected_cost_per_pixel in BRIDGE_PARAMETER_SETS:
        main_strokes = masks.select_components(
            stroke_labels, stroke_lengths >= min_length_fraction * typical_length
        )
        bridges = _build_bridges(main_strokes, endpoints, unconnected_cost_per_pixel)
        bridged = skeleton | _rasterize_curves(skeleton.shape, bridges)
        if not any(np.array_equal(bridged, previous) for previous in bridged_skeletons):
            bridged_skeletons.append(bridged)
    filled, *alternatives = map(_fill_strokes, bridged_skeletons)
    if alternatives:
        filled = max(filled, *alternatives, key=lambda mask: _score_completion(mask, skeleton))

    interior = masks.erode_mask(filled, 1)
    is_near_interior = masks.dilate_mask(interior, 2)
    # Drop bridges that enclose nothing, because they would only attach unrelated marks.
    labels, stats = masks.label_components(canvas[box] | (filled & is_near_interior))
    enclosed_areas = np.bincount(labels[interior], minlength=len(stats) + 1)[1:]
    shape_mask = masks.select_components(
        labels, enclosed_areas > MIN_COMPONENT_AREA_FRACTION * enclosed_areas.max()
    )
    enclosing_strokes = skeleton & shape_mask & is_near_interior
    if enclosing_strokes.sum() < MIN_ENCLOSING_STROKE_FRACTION * skeleton.sum():
        return None
    canvas[box] = masks.fill_holes(shape_mask)
    return canvas[margin:-margin, margin:-margin]
