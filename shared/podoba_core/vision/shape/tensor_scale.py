"""Tensor scale: the largest ellipse centered at each pixel that fits in its homogeneous region.

Saha, "Tensor scale: a local morphometric parameter with applications to computer vision and image
processing", 2003.

Lines through the pixel are traced in both directions to the nearer edge, at distance r. The paper
then takes the principal axes of the endpoints. This module fits 1/r² by least squares instead. For
an ellipse, 1/r² is a constant plus a sinusoid in twice the angle, so the fit is exact and needs no
search, and a line that passes through a gap has little influence.
"""

from typing import NamedTuple

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.filters import compute_local_range


class EllipseMaps(NamedTuple):
    """The parameters of the ellipse at each pixel, as (H, W) float32 arrays.

    Attributes
    ----------
    orientation
        The angle of the major axis, in radians clockwise from horizontal, from 0 to π.
    anisotropy
        √(1 - minor² / major²).
    thickness
        The semi-minor axis, in pixels.
    """

    orientation: Array
    anisotropy: Array
    thickness: Array


def _compute_step_sizes(image: Array) -> Array:
    """Return the (H, W) distance that a ray can advance without skipping an edge, at least 1."""
    is_constant = compute_local_range(image, 3) == 0
    is_constant[[0, -1]] = is_constant[:, [0, -1]] = False
    distances = cv2.distanceTransform(is_constant.astype(np.uint8), cv2.DIST_L2, 5)
    return np.asarray(np.maximum(np.floor(distances), 1))


def compute_tensor_scale(
    image: Array,
    tolerance: float = 0,
    max_radius: float = np.inf,
    mask: Array | None = None,
    line_count: int = 16,
) -> EllipseMaps:
    """Compute the tensor scale ellipse at each pixel.

    Parameters
    ----------
    image
        An (H, W) mask, label map or grayscale image. Every region ends at the image border.
    tolerance
        A region ends at a value that differs from the center pixel by more than this.
    max_radius
        The maximum length of a ray, in pixels.
    mask
        The (H, W) pixels to compute, by default all. The result is zero elsewhere.
    line_count
        The number of line orientations to sample.
    """
    from podoba_core.vision.shape.tensor_scale_kernels import compute_ray_lengths

    image = np.ascontiguousarray(image, np.float32)
    mask = np.ones(image.shape, bool) if mask is None else mask.astype(bool)
    angles = np.arange(line_count) * np.pi / line_count
    centers = np.argwhere(mask).copy()
    max_radius = float(min(max_radius, np.hypot(*image.shape)))
    ray_lengths = compute_ray_lengths(
        image, _compute_step_sizes(image), centers, angles, float(tolerance), max_radius
    )
    inverse_squares = ray_lengths**-2
    mean = inverse_squares.mean(1)
    second_harmonic = inverse_squares @ np.exp(2j * angles) * (2 / line_count)
    inverse_minor_squared = mean + np.abs(second_harmonic)
    inverse_major_squared = np.maximum(mean - np.abs(second_harmonic), max_radius**-2)
    maps = np.zeros((3, *image.shape), np.float32)
    maps[:, mask] = (
        np.angle(-second_harmonic) / 2 % np.pi,
        np.sqrt(1 - (inverse_major_squared / inverse_minor_squared).clip(0, 1)),
        inverse_minor_squared**-0.5,
    )
    return EllipseMaps(*maps)
