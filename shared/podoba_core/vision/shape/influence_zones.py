"""Influence zones: for each outline point, the pixels that are closer to it than to any other.

The papers that use them grow them from the contour pixels with the image foresting transform
(Falcão, Stolfi and Lotufo, IEEE PAMI 26, 2004). This module computes the same Voronoi cells by
brute force, so that the points can be evenly spaced and need not lie on the pixel grid.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.shape.contour import smooth_contour, to_xy
from podoba_core.vision.shape.silhouette_geometry import Silhouette

POINT_COUNT = 240
# The RMS radius to which the outline is scaled, and the width of the band computed outside it.
OUTLINE_RADIUS_PIXELS = 28
_SUPERSAMPLING_FACTOR = 5
_PIXEL_BATCH_SIZE = 256


@dataclass(frozen=True)
class InfluenceZones:
    """The Voronoi cells of the points of an outline, on a pixel grid.

    Attributes
    ----------
    point_count
        The number of outline points.
    interior_mask
        (H, W) bool, true inside the outline.
    nearest_point_index
        (H, W) index of the nearest outline point, or -1 beyond the outer band.
    nearest_point_distance
        (H, W) distance to that point in pixels, or infinity beyond the outer band.
    """

    point_count: int
    interior_mask: Array
    nearest_point_index: Array
    nearest_point_distance: Array

    def sum_by_zone(self, values: Array) -> Array:
        """Return the (point_count,) sums of real (H, W) `values` over each zone."""
        return np.bincount(
            self.nearest_point_index.ravel() + 1, values.ravel(), self.point_count + 1
        )[1:]

    def compute_saliences(self, band_width: float) -> Array:
        """Return each zone's outer area minus its inner area, within `band_width` pixels."""
        # Pixels that the outline or the edge of the band passes through count fractionally.
        distances = self.nearest_point_distance
        coverage = np.clip(band_width + 0.5 - distances, 0, 1) * np.minimum(2 * distances, 1)
        return self.sum_by_zone(np.where(self.interior_mask, -coverage, coverage))


def compute_influence_zones(outline: Array, band_width: float) -> InfluenceZones:
    """Compute the zones of (n,) complex points, inside and up to `band_width` pixels outside."""
    vertices = to_xy(outline)
    vertices = vertices - vertices.min(0) + band_width + 2
    width, height = np.ceil(vertices.max(0) + band_width + 3).astype(int)
    # `fillPoly` includes the boundary pixels, so supersample to reduce the bias in area.
    canvas = np.zeros((height * _SUPERSAMPLING_FACTOR, width * _SUPERSAMPLING_FACTOR), np.uint8)
    fixed_point_vertices = np.rint(vertices * _SUPERSAMPLING_FACTOR * 16).astype(np.int32)
    cv2.fillPoly(canvas, [fixed_point_vertices], 1, shift=4)
    interior_mask = canvas[::_SUPERSAMPLING_FACTOR, ::_SUPERSAMPLING_FACTOR] > 0

    exterior = (~interior_mask).astype(np.uint8)
    cv2.polylines(exterior, [np.rint(vertices).astype(np.int32)], True, 0)
    rows, columns = np.nonzero(cv2.distanceTransform(exterior, cv2.DIST_L2, 5) < band_width + 2)
    # The product of these two is the squared distance, up to a constant per pixel.
    pixels = np.column_stack([columns, rows, np.ones_like(rows)]).astype(np.float32)
    vertex_terms = np.vstack([-2 * vertices.T, np.square(vertices).sum(1)]).astype(np.float32)
    nearest_indices = np.concatenate(
        [
            (pixels[start : start + _PIXEL_BATCH_SIZE] @ vertex_terms).argmin(1)
            for start in range(0, len(pixels), _PIXEL_BATCH_SIZE)
        ]
    )
    index_map = np.full(interior_mask.shape, -1)
    index_map[rows, columns] = nearest_indices
    distance_map = np.full(interior_mask.shape, np.inf)
    distance_map[rows, columns] = np.hypot(*(pixels[:, :2] - vertices[nearest_indices]).T)
    return InfluenceZones(len(outline), interior_mask, index_map, distance_map)


@lru_cache(maxsize=2)  # Three descriptors use the zones of the same silhouette.
def compute_silhouette_zones(silhouette: Silhouette) -> InfluenceZones:
    """Compute the zones of the outline, scaled to an RMS radius of `OUTLINE_RADIUS_PIXELS`."""
    outline = silhouette.sample_outline(POINT_COUNT) * OUTLINE_RADIUS_PIXELS
    return compute_influence_zones(outline, OUTLINE_RADIUS_PIXELS)


def pool_by_segment(values: Array, sigma: float, segment_count: int) -> Array:
    """Return (segment_count,) complex Gaussian-weighted sums of (n,) values along an outline.

    `sigma` is in segments. Hard segment boundaries would make the sums depend on the start point.
    """
    stride = len(values) // segment_count
    return smooth_contour(values, sigma * stride)[::stride] * stride
