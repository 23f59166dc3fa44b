"""Numba kernels for `shape_context`. Import this module lazily, because Numba is slow to import."""

import numpy as np
from numba import njit

from podoba_core.vision.arrays import Array

RING_COUNT = 5
SECTOR_COUNT = 12


@njit(cache=True, nogil=True, fastmath=True)
def compute_log_polar_histograms(points: Array) -> Array:
    """Return the (RING_COUNT * SECTOR_COUNT, p) histograms of (p,) complex points.

    Each column sums to 1. The rings end at 1/8, 1/4, 1/2 and 1 times the mean distance between
    points, and the last ring is unbounded. The sectors run from the x axis toward the y axis.
    """
    point_count = len(points)
    x, y = np.empty(point_count, np.float32), np.empty(point_count, np.float32)
    for i in range(point_count):
        x[i], y[i] = points[i].real, points[i].imag
    total_distance = np.float32(0)
    for i in range(point_count):
        for j in range(point_count):
            total_distance += np.sqrt((x[j] - x[i]) ** 2 + (y[j] - y[i]) ** 2)
    squared_mean = np.float32((total_distance / (point_count * (point_count - 1))) ** 2)
    squared_radii = (
        squared_mean / np.float32(64),
        squared_mean / np.float32(16),
        squared_mean / np.float32(4),
        squared_mean,
    )
    tan_60 = np.float32(np.sqrt(3))
    histograms = np.zeros((RING_COUNT * SECTOR_COUNT, point_count), np.float32)
    bin_indices = np.empty(point_count, np.uint8)
    point_weight = np.float32(1 / (point_count - 1))
    for i in range(point_count):
        # Bin by comparisons, which are much faster than logarithms and arctangents.
        for j in range(point_count):
            dx, dy = x[j] - x[i], y[j] - y[i]
            squared_distance = dx * dx + dy * dy
            ring = (
                (squared_distance > squared_radii[0])
                + (squared_distance > squared_radii[1])
                + (squared_distance > squared_radii[2])
                + (squared_distance > squared_radii[3])
            )
            # Find the 30-degree sector in the first quadrant, then reflect it.
            sector = (abs(dy) * tan_60 > abs(dx)) + (abs(dy) > abs(dx) * tan_60)
            sector = 5 - sector if dx < 0 else sector
            bin_indices[j] = ring * SECTOR_COUNT + (11 - sector if dy < 0 else sector)
        for j in range(point_count):
            if j != i:
                histograms[bin_indices[j], i] += point_weight
    return histograms


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def compute_chi_squared_costs(first: Array, second: Array) -> Array:
    """Return the (p, q) chi-squared distances, from 0 to 1, of (bins, p) and (bins, q) histograms.

    Each histogram must sum to 1. Half the sum of (g - h)² / (g + h) then equals 1 minus the sum of
    2gh / (g + h), in which empty bins can be skipped.
    """
    costs = np.ones((first.shape[1], second.shape[1]), np.float32)
    for k in range(len(first)):
        for i in range(first.shape[1]):
            g = first[k, i]
            if g > 0:
                for j in range(second.shape[1]):
                    costs[i, j] -= (g + g) * second[k, j] / (g + second[k, j])
    return costs
