"""Per-point outline features, which `shape-vector` and `contour-views` are built from.

No single representation is robust to all deformations. A crack changes the outline, but not after
its gaps are closed. Articulation changes Euclidean distances, but not inner distances. An oblique
viewpoint changes everything except the whitened silhouette.

Features are (channels, POINT_COUNT) arrays and are rotation invariant. A context is a shape context
(Belongie, Malik and Puzicha, PAMI 24, 2002) that stores the first angular harmonics of each ring
instead of sectors, which makes it smooth and reduces it to 20 values.
"""

from functools import lru_cache

import numpy as np

from podoba_core.vision import masks
from podoba_core.vision.arrays import Array
from podoba_core.vision.shape.contour import (
    compute_perimeter,
    compute_signed_area,
    compute_tangents,
    smooth_contour,
    trace_contours,
)
from podoba_core.vision.shape.idsc import compute_inner_polar_coordinates
from podoba_core.vision.shape.moments import compute_covariance
from podoba_core.vision.shape.silhouette_geometry import Silhouette

POINT_COUNT = 64
# Features are computed at every second point of an outline with this many samples.
_SAMPLE_COUNT = 2 * POINT_COUNT
_MASK_SIZE_PIXELS = 160
# The radius of the morphological closing, relative to the square root of the area.
_CLOSING_RADIUS_FRACTION = 0.04
# The center radii of the rings of a context, relative to the mean distance.
_RING_RADII = np.geomspace(0.12, 2, 4, dtype=np.float32)
_ARC_HALF_LENGTHS = (1, 2, 4, 8, 16, 24, 32, 48)  # in samples
# Mirroring reverses the order of the points and negates the sine channels of a context.
MIRROR_SIGNS = np.repeat(np.array([1, 1, 1, -1, -1], np.float32), len(_RING_RADII))


def close_silhouette_gaps(silhouette: Silhouette) -> Silhouette:
    """Return the outer contour after a morphological closing with a small disk."""
    mask = Silhouette([silhouette.outer_contour]).render_mask(_MASK_SIZE_PIXELS) > 0
    radius = _CLOSING_RADIUS_FRACTION * np.sqrt(mask.sum())
    dilated = masks.compute_distance_transform(~np.pad(mask, int(radius) + 2)) <= radius
    closed = masks.compute_distance_transform(dilated) > radius
    outer_contour = max(trace_contours(closed), key=compute_signed_area)
    return Silhouette([outer_contour]) if compute_signed_area(outer_contour) > 0 else silhouette


def whiten_silhouette(silhouette: Silhouette) -> Silhouette:
    """Return the outer contour, scaled to equal variance along both principal axes."""
    mask = Silhouette([silhouette.outer_contour]).render_mask(_MASK_SIZE_PIXELS)
    variances, axes = np.linalg.eigh(compute_covariance(mask))
    rotated = silhouette.outer_contour / complex(*axes[:, 1])
    return Silhouette([rotated.real + 1j * rotated.imag * np.sqrt(variances[1] / variances[0])])


def _compute_contexts(points: Array, offsets: Array) -> Array:
    """Return (20, POINT_COUNT) contexts from the complex `offsets` to all `points`.

    `offsets` is (POINT_COUNT, _SAMPLE_COUNT), with one row for every second point.
    """
    distances = np.abs(offsets).astype(np.float32)
    normals = 1j * smooth_contour(points, 1.5, 1)[::2, None]
    directions = (offsets * normals.conj()).astype(np.complex64)
    directions /= np.abs(directions) + np.float32(1e-12)
    log_radii = np.log(np.clip(distances / distances.mean(), _RING_RADII[0], _RING_RADII[-1]))
    ring_spacing = np.log(_RING_RADII[1] / _RING_RADII[0])
    ring_weights = 1 - np.abs(log_radii[:, None] - np.log(_RING_RADII)[:, None]) / ring_spacing
    ring_weights = np.maximum(ring_weights, 0) * (distances > 0)[:, None]
    double_angles = directions * directions
    harmonics = [
        np.ones_like(log_radii),
        directions.real,
        double_angles.real,
        directions.imag,
        double_angles.imag,
    ]
    contexts = ring_weights @ np.stack(harmonics, 2)
    # The outer rings contain most of the points and would otherwise dominate the inner ones.
    contexts /= (contexts[..., :1] + 0.5) ** 0.8
    return np.asarray(contexts.transpose(2, 1, 0).reshape(-1, POINT_COUNT))


def compute_euclidean_contexts(silhouette: Silhouette) -> Array:
    """Return the (20, POINT_COUNT) contexts of the outline, using Euclidean distances."""
    points = silhouette.sample_outline(_SAMPLE_COUNT)
    return _compute_contexts(points, points - points[::2, None])


@lru_cache(maxsize=8)  # The most expensive feature, and several descriptors use it.
def compute_inner_contexts(silhouette: Silhouette) -> Array:
    """Return the (20, POINT_COUNT) contexts of the outline, using inner distances as in `idsc`."""
    points = silhouette.sample_outline(_SAMPLE_COUNT)
    distances, angles = (matrix[::2] for matrix in compute_inner_polar_coordinates(points))
    local_offsets = distances * (np.cos(angles) + 1j * np.sin(angles))
    return _compute_contexts(points, local_offsets * compute_tangents(points)[::2, None])


def compute_arc_features(silhouette: Silhouette) -> Array:
    """Return (17, POINT_COUNT) features of eight arcs centered at each point.

    The rows are the arc heights and the half chords, both divided by half the arc length, and
    finally the distance of the point from the centroid.
    """
    points = silhouette.sample_outline(_SAMPLE_COUNT)
    offsets, centers = np.array(_ARC_HALF_LENGTHS)[:, None], np.arange(0, _SAMPLE_COUNT, 2)
    arc_starts, arc_ends = points[centers - offsets], points[(centers + offsets) % _SAMPLE_COUNT]
    chords = arc_ends - arc_starts
    half_lengths = compute_perimeter(points) * offsets / _SAMPLE_COUNT
    heights = ((points[centers] - arc_starts) * chords.conj()).imag / (np.abs(chords) + 1e-9)
    return np.vstack(
        [heights / half_lengths, np.abs(chords) / 2 / half_lengths, np.abs(points[centers])]
    )
