"""A descriptor of simple global shape properties, like those of the QBIC system.

Flickner et al., "Query by image and video content: the QBIC system", IEEE Computer 28, 1995.

A stored silhouette has no absolute size, so lengths are relative to the diameter of its minimum
enclosing circle. Solidity is added, because the other properties cannot distinguish a deep
concavity from a rough boundary.
"""

from typing import NamedTuple

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances
from podoba_core.vision.shape import contour
from podoba_core.vision.shape.moments import MASK_SIZE_PIXELS, compute_covariance
from podoba_core.vision.shape.silhouette import build_shape_descriptor, build_shape_extractor
from podoba_core.vision.shape.silhouette_geometry import Silhouette

SIGNATURE_SIZE = 7
DISTANCE_SCALE = 2.3


class ShapeProperties(NamedTuple):
    """Global properties of a silhouette, with the enclosing circle's diameter as the unit length.

    Attributes
    ----------
    area
        The area, excluding holes.
    perimeter
        The total length of the contours of all components and holes.
    circularity
        4π area / perimeter², which is 1 for a disk.
    eccentricity
        The eccentricity of the ellipse with the same second moments.
    orientation
        The angle of that ellipse's major axis, in radians clockwise from horizontal, within ±π/2.
    solidity
        The area divided by the area of the convex hull.
    """

    area: float
    perimeter: float
    circularity: float
    eccentricity: float
    orientation: float
    solidity: float


def compute_shape_properties(silhouette: Silhouette) -> ShapeProperties:
    """Compute the global properties over all components and holes of a silhouette."""
    vertices = contour.to_xy(np.concatenate(silhouette.contours)).astype(np.float32)
    diameter = 2 * cv2.minEnclosingCircle(vertices)[1]
    perimeter = sum(map(contour.compute_perimeter, silhouette.contours))
    # The two contours of a very thin ring may cross, which would give it no area.
    area = max(sum(map(contour.compute_signed_area, silhouette.contours)), perimeter / 4)
    (xx, xy), (_, yy) = compute_covariance(silhouette.render_mask(MASK_SIZE_PIXELS))
    # The argument is twice the orientation, and the magnitude is 0 for an isotropic shape.
    anisotropy = complex(xx - yy, 2 * xy) / (xx + yy)
    return ShapeProperties(
        area=area / diameter**2,
        perimeter=perimeter / diameter,
        circularity=4 * np.pi * area / perimeter**2,
        eccentricity=(2 * abs(anisotropy) / (1 + abs(anisotropy))) ** 0.5,
        orientation=float(np.angle(anisotropy) / 2),
        solidity=area / max(cv2.contourArea(cv2.convexHull(vertices)), area),
    )


def extract_shape_stats_signature(silhouette: Silhouette) -> Array:
    """Return (7,) properties, transformed and weighted so that their differences are comparable."""
    properties = compute_shape_properties(silhouette)
    log_measures = np.log([properties.area, properties.perimeter, properties.circularity])
    squared_eccentricity = properties.eccentricity**2
    aspect_ratio = (1 - squared_eccentricity) ** 0.5
    # The angle is doubled because an axis is undirected. Its weight is 0 for an isotropic shape.
    axis_weight = 0.3 * squared_eccentricity / (2 - squared_eccentricity)
    axis = axis_weight * np.exp(2j * properties.orientation)
    weighted_logs = log_measures * [0.5, 1, 0.5]
    return np.array(
        [*weighted_logs, 2 * aspect_ratio, axis.real, axis.imag, 3 * properties.solidity]
    )


SHAPE_STATS = build_shape_descriptor(
    name="shape-stats",
    version=1,
    summary="Area, perimeter, circularity, eccentricity, orientation and solidity",
    size=SIGNATURE_SIZE,
    extract=build_shape_extractor(extract_shape_stats_signature),
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
    invariant_to=("shift", "scale", "start", "noise"),
)
