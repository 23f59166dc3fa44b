"""Zernike moments of a silhouette.

Khotanzad and Hong, "Invariant image recognition by Zernike moments", IEEE PAMI 12, 1990.

The paper scales a shape to a fixed area, at which a thin shape would extend beyond the unit disk.
Here the radius of the disk is twice the RMS radius of the shape, or larger if necessary to contain
it. The square roots of the magnitudes are compared, so that the few large ones do not dominate.
"""

from functools import cache
from math import comb

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Embedding
from podoba_core.vision.distance.vectors import compute_euclidean_distances
from podoba_core.vision.shape.moments import (
    MASK_SIZE_PIXELS,
    compute_centroid,
    compute_complex_moments,
    compute_covariance,
)
from podoba_core.vision.shape.silhouette import build_shape_descriptor, build_shape_extractor
from podoba_core.vision.shape.silhouette_geometry import Silhouette

MAX_ORDER = 12
DISTANCE_SCALE = 0.64


def list_zernike_indices(max_order: int) -> list[tuple[int, int]]:
    """Return the (order n, repetition m) pairs up to `max_order`.

    Orders 0 and 1 are omitted, because they are the same for all centered shapes.
    """
    return [(n, m) for n in range(2, max_order + 1) for m in range(n % 2, n + 1, 2)]


@cache
def _build_polynomials(max_order: int) -> Array:
    """Return at [k, p, q] the coefficient of z^p conj(z)^q in the k-th conjugate polynomial."""
    indices = list_zernike_indices(max_order)
    polynomials = np.zeros((len(indices), max_order + 1, max_order + 1))
    for coefficients, (n, m) in zip(polynomials, indices, strict=True):
        p, q = (n - m) // 2, (n + m) // 2
        for s in range(p + 1):
            coefficients[p - s, q - s] = (-1) ** s * comb(n - s, s) * comb(n - 2 * s, p - s)
    return polynomials


def compute_zernike_moments(mask: Array, max_order: int) -> Array:
    """Return the complex mean of each polynomial over an (H, W) uint8 mask.

    The moments are in the order of `list_zernike_indices`.
    """
    center = compute_centroid(mask)
    # The pixel farthest from the center is the first or the last one of its row.
    rows = np.flatnonzero(mask.any(1))
    end_columns = np.stack([mask[rows].argmax(1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(1)])
    max_distance = np.abs(end_columns + 1j * rows - center).max()
    rms_radius = np.trace(compute_covariance(mask)) ** 0.5
    moments = compute_complex_moments(mask, center, max(max_distance, 2 * rms_radius), max_order)
    return np.tensordot(_build_polynomials(max_order), moments)


def extract_zernike_signature(silhouette: Silhouette) -> Array:
    """Return the square roots of the magnitudes of the Zernike moments."""
    moments = compute_zernike_moments(silhouette.render_mask(MASK_SIZE_PIXELS), MAX_ORDER)
    return np.asarray(np.sqrt(np.abs(moments)))


SIGNATURE_SIZE = len(list_zernike_indices(MAX_ORDER))
ZERNIKE = build_shape_descriptor(
    name="zernike",
    version=1,
    summary="Magnitudes of the region's Zernike moments",
    size=SIGNATURE_SIZE,
    extract=build_shape_extractor(extract_zernike_signature),
    compute_distances=compute_euclidean_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "euclidean", DISTANCE_SCALE),
)
