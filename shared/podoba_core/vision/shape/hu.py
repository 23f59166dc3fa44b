"""Hu's seven moment invariants.

Hu, "Visual pattern recognition by moment invariants", IRE Trans. Information Theory 8, 1962.

The paper defines no distance. The usual one compares logarithms, but then an invariant that is zero
for a symmetric shape is pure noise and dominates the others. Roots keep such a value near zero.
"""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances
from podoba_core.vision.shape.moments import MASK_SIZE_PIXELS
from podoba_core.vision.shape.silhouette import build_shape_descriptor, build_shape_extractor
from podoba_core.vision.shape.silhouette_geometry import Silhouette

SIGNATURE_SIZE = 7
DISTANCE_SCALE = 1.12
_FIRST_INVARIANT_WEIGHT = 0.75
# For invariants 2 to 7: the degree as a polynomial in the moments, half the total order of the
# moments in each term, and the weight. The last three are mostly redundant and weigh less.
_POLYNOMIAL_DEGREES = (2, 2, 2, 4, 3, 4)
_HALF_ORDERS = (2, 3, 3, 6, 4, 6)
_WEIGHTS = (1, 1, 1, 0.3, 0.3, 0.3)


def extract_hu_signature(silhouette: Silhouette) -> Array:
    """Return the log of the first invariant, then signed roots of the others normalized by it."""
    invariants = cv2.HuMoments(cv2.moments(silhouette.render_mask(MASK_SIZE_PIXELS))).ravel()
    invariants[6] = abs(invariants[6])  # Mirroring flips its sign.
    normalized = invariants[1:] / invariants[0] ** np.array(_HALF_ORDERS)
    roots = np.sign(normalized) * np.abs(normalized) ** (1 / np.array(_POLYNOMIAL_DEGREES))
    return np.append(_FIRST_INVARIANT_WEIGHT * np.log(invariants[0]), roots * _WEIGHTS)


HU = build_shape_descriptor(
    name="hu",
    version=1,
    summary="Hu's seven moment invariants of the region",
    size=SIGNATURE_SIZE,
    extract=build_shape_extractor(extract_hu_signature),
    compute_distances=compute_manhattan_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "manhattan", DISTANCE_SCALE),
)
