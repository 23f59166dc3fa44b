"""Numba kernel for `tensor_scale`. Import this module lazily, because Numba is slow to import."""

import numpy as np
from numba import njit

from podoba_core.vision.arrays import Array


@njit(cache=True, nogil=True)
def compute_ray_lengths(
    image: Array,
    step_sizes: Array,
    centers: Array,
    angles: Array,
    tolerance: float,
    max_radius: float,
) -> Array:
    """Return the (n, k) distances to the nearer edge along k lines through each of n pixels.

    Parameters
    ----------
    image
        (H, W) float32.
    step_sizes
        (H, W) distance that a ray can advance from each pixel without skipping an edge.
    centers
        (n, 2) rows and columns.
    angles
        (k,) line orientations in radians.
    tolerance
        An edge is the image border, or a value that differs from the center by more than this.
    max_radius
        The maximum distance, in pixels.
    """
    height, width = image.shape
    ray_lengths = np.empty((len(centers), len(angles)), np.float32)
    for angle_index in range(len(angles)):
        dy, dx = np.sin(angles[angle_index]), np.cos(angles[angle_index])
        for center_index in range(len(centers)):
            row, column = centers[center_index, 0], centers[center_index, 1]
            radius = max_radius
            for sign in (1.0, -1.0):
                distance = step_sizes[row, column]
                while distance - 0.5 < radius:
                    y, x = row + 0.5 + sign * distance * dy, column + 0.5 + sign * distance * dx
                    if not (0 <= y < height and 0 <= x < width) or (
                        abs(image[int(y), int(x)] - image[row, column]) > tolerance
                    ):
                        radius = distance - 0.5
                    else:
                        distance += step_sizes[int(y), int(x)]
            ray_lengths[center_index, angle_index] = radius
    return ray_lengths
