"""Image moments of a silhouette mask, including its holes and all of its components."""

from functools import cache

import cv2
import numpy as np

from podoba_core.vision.arrays import Array

# The size at which a silhouette is rendered. Unlike polygon moments, pixel moments give a thin line
# a nonzero area.
MASK_SIZE_PIXELS = 256


def compute_centroid(mask: Array) -> complex:
    """Return the centroid of an (H, W) uint8 mask as x + iy."""
    moments = cv2.moments(mask)
    return complex(moments["m10"], moments["m01"]) / moments["m00"]


def compute_covariance(mask: Array) -> Array:
    """Return the (2, 2) covariance of x and y over an (H, W) uint8 mask.

    Pixels are treated as unit squares, so the matrix is never singular.
    """
    moments = cv2.moments(mask)
    central_moments = [[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]
    return np.asarray(np.array(central_moments) / moments["m00"] + np.eye(2) / 12)


@cache
def _build_expansion_matrix(order: int) -> Array:
    """Return at [q, k] the coefficient of x^(order - k) y^k in z^(order - q) conj(z)^q."""
    rows = [np.poly([-1j] * (order - q) + [1j] * q) for q in range(order + 1)]
    return np.array(rows).reshape(order + 1, order + 1)


def compute_complex_moments(mask: Array, center: complex, radius: float, max_order: int) -> Array:
    """Return a square array with the mean of z^p conj(z)^q at [p, q], for p + q <= `max_order`.

    z ranges over the pixels of the (H, W) mask, relative to `center` and in units of `radius`.
    """
    y_powers, x_powers = (
        np.vander((np.arange(size) - origin) / radius, max_order + 1, increasing=True)
        for size, origin in zip(mask.shape, (center.imag, center.real), strict=True)
    )
    geometric_moments = y_powers.T @ mask.astype(float) @ x_powers
    moments = np.zeros(geometric_moments.shape, complex)
    for order in range(max_order + 1):
        q = np.arange(order + 1)
        moments[order - q, q] = _build_expansion_matrix(order) @ geometric_moments[q, order - q]
    return np.asarray(moments / geometric_moments[0, 0])
