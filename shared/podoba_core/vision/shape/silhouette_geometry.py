"""The `Silhouette` class: the polygon representation from which every shape descriptor starts."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from podoba_core.vision import masks
from podoba_core.vision.arrays import Array
from podoba_core.vision.shape.contour import (
    compute_signed_area,
    resample_contour,
    smooth_contour,
    to_xy,
    trace_contours,
)

MAX_CONTOURS = 32
MAX_VERTICES = 1008
SIGNATURE_SIZE = MAX_CONTOURS + 2 * MAX_VERTICES
# Every mask is resized to this size before tracing, regardless of the size of its image.
TRACE_SIZE_PIXELS = 512
# Relative to the area of the largest component: the minimum area of a stored component or hole, and
# of a component that is included in the outer contour.
MIN_CONTOUR_AREA_FRACTION = 0.002
MIN_JOINED_AREA_FRACTION = 0.02
# The number of points at which the outer contour is smoothed before it is sampled.
DENSE_POINT_COUNT = 1024
_JOINED_CONTOUR_POINT_COUNT = 512


def _rasterize_contours(contours: list[Array], size: int) -> Array:
    """Return a (size, size) uint8 mask of the filled contours, drawn at 1/16 pixel precision."""
    canvas = np.zeros((size, size), np.uint8)
    polygons = [np.rint(to_xy(contour) * 16).astype(np.int32) for contour in contours]
    cv2.fillPoly(canvas, polygons, 1, shift=4)
    return canvas


def _merge_excess_components(mask: Array) -> Array:
    """Merge dots or dashes if there are too many to store as separate contours."""
    _, stats = masks.label_components(mask)
    areas = np.sort(stats[:, cv2.CC_STAT_AREA])
    if areas[-MAX_CONTOURS:].sum() >= 0.8 * areas.sum():
        return mask
    return masks.merge_nearby_components(mask)


def _trace_largest_contours(mask: Array, tolerance: float) -> list[Array]:
    """Return up to `MAX_CONTOURS` contours of significant area, the largest first."""
    contours = sorted(
        trace_contours(mask, tolerance), key=lambda contour: -abs(compute_signed_area(contour))
    )[:MAX_CONTOURS]
    if not contours:
        return []
    min_area = MIN_CONTOUR_AREA_FRACTION * compute_signed_area(contours[0])
    return [contour for contour in contours if abs(compute_signed_area(contour)) > min_area]


def _join_contours(contours: list[Array]) -> Array:
    """Join contours into one by the shortest bridges, each traversed in both directions."""
    joined, *remaining = (
        resample_contour(contour, _JOINED_CONTOUR_POINT_COUNT) for contour in contours
    )
    while remaining:
        distance_matrices = [np.abs(joined[::2, None] - contour[::2]) for contour in remaining]
        nearest_index = int(np.argmin([matrix.min() for matrix in distance_matrices]))
        distances = distance_matrices[nearest_index]
        bridge_start, bridge_end = (
            2 * int(index) for index in divmod(distances.argmin(), distances.shape[1])
        )
        inserted = np.roll(remaining.pop(nearest_index), -bridge_end)
        joined = np.concatenate(
            [joined[: bridge_start + 1], inserted, inserted[:1], joined[bridge_start:]]
        )
    return joined


@dataclass(frozen=True, eq=False)
class Silhouette:
    """A shape, represented by polygons around its connected components and holes.

    Attributes
    ----------
    contours
        Complex contours, the largest first. `from_mask` yields coordinates from 0 to
        `TRACE_SIZE_PIXELS`.
    """

    contours: list[Array]

    @classmethod
    def from_mask(cls, mask: Array) -> Silhouette | None:
        """Trace an (H, W) bool mask. Return None if it is empty."""
        if not mask.any():
            return None
        mask = mask[masks.find_bounding_slices(mask)]
        # Dilate thin lines, which would break when resized or have no area as polygons.
        dilation_radius = (max(mask.shape) + 192) // 256
        line_width = masks.estimate_line_width(mask)
        if line_width < 2 * dilation_radius:
            mask = masks.dilate_mask(np.pad(mask, dilation_radius), dilation_radius)
        padded = np.pad(mask, 1).astype(np.float32)
        scale = TRACE_SIZE_PIXELS / max(padded.shape)
        size = [max(3, round(length * scale)) for length in padded.shape[::-1]]
        # A threshold slightly under 0.5 keeps a one-pixel diagonal line connected.
        resized = cv2.resize(padded, size, interpolation=cv2.INTER_LINEAR) > 0.45
        resized = _merge_excess_components(resized)
        # Larger than the staircase artifacts of the source pixels, but smaller than the line width.
        tolerance = max(0.75, scale / (2 if line_width >= 2 else 4))
        while True:
            contours = _trace_largest_contours(resized, tolerance)
            if sum(map(len, contours)) <= MAX_VERTICES:
                return cls(contours) if contours else None
            tolerance *= 1.5

    def to_signature(self) -> Array:
        """Return `MAX_CONTOURS` vertex counts, then the x and y of all vertices, zero-padded."""
        signature = np.zeros(SIGNATURE_SIZE, np.float32)
        coordinates = to_xy(np.concatenate(self.contours)).ravel()
        signature[: len(self.contours)] = [len(contour) for contour in self.contours]
        signature[MAX_CONTOURS : MAX_CONTOURS + len(coordinates)] = coordinates
        return signature

    @classmethod
    def from_signature(cls, signature: Array) -> Silhouette | None:
        """Decode the result of `to_signature`. Return None for an empty signature."""
        vertex_counts = signature[:MAX_CONTOURS]
        end_indices = vertex_counts[vertex_counts > 0].astype(int).cumsum()
        vertices = signature[MAX_CONTOURS:].astype(float).view(complex)
        return cls(np.split(vertices, end_indices)[:-1]) if len(end_indices) else None

    @cached_property
    def outer_contour(self) -> Array:
        """A single contour around all large components, ignoring holes and anything inside them."""
        min_area = MIN_JOINED_AREA_FRACTION * compute_signed_area(self.contours[0])
        components: list[Array] = []
        for contour in self.contours:
            polygons = (to_xy(component).astype(np.float32) for component in components)
            point = (contour[0].real, contour[0].imag)
            if compute_signed_area(contour) >= min_area and all(
                cv2.pointPolygonTest(polygon, point, False) < 0 for polygon in polygons
            ):
                components.append(contour)
        return components[0] if len(components) == 1 else _join_contours(components)

    def sample_outline(self, point_count: int, sigma: float = 0.002) -> Array:
        """Return evenly spaced points of `outer_contour`, with mean 0 and an RMS radius of 1.

        The contour is first smoothed by `sigma`, a fraction of its length. The samples start at the
        point farthest from the mean, so that they do not depend on the rotation of the shape.
        """
        dense_points = resample_contour(self.outer_contour, DENSE_POINT_COUNT)
        dense_points = smooth_contour(dense_points, sigma * DENSE_POINT_COUNT)
        farthest_index = np.abs(dense_points - dense_points.mean()).argmax()
        points = resample_contour(np.roll(dense_points, -farthest_index), point_count)
        points -= points.mean()
        return np.asarray(points / np.sqrt(np.square(np.abs(points)).mean()))

    def render_mask(self, size: int) -> Array:
        """Return a (size, size) uint8 mask of 0 and 1, centered and with an empty border."""
        vertices = to_xy(np.concatenate(self.contours))
        box_min, box_max = vertices.min(0), vertices.max(0)
        box_center = complex(*(box_min + box_max) / 2)
        scale = (size - 4) / (box_max - box_min).max()
        canvas_center = (size - 1) / 2 * (1 + 1j)
        return _rasterize_contours(
            [(contour - box_center) * scale + canvas_center for contour in self.contours], size
        )
