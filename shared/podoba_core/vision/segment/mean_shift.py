"""Mean shift segmentation in the joint space of position and L*u*v* color.

Comaniciu and Meer, "Mean shift: A robust approach toward feature space analysis", PAMI 24, 2002,
with a flat kernel. Each pixel converges to a mode of the density, and adjacent pixels with close
modes form a region. As in the authors' EDISON, adjacent regions of similar color are then merged,
and so are small regions.
"""

import numpy as np
from numba import njit

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_luv
from podoba_core.vision.resize import resize_to_fit
from podoba_core.vision.segment.region_graph import RegionGraph, merge_similar_regions
from podoba_core.vision.segment.watershed import finalize_labels

WORKING_SIDE_PIXELS = 128
SPATIAL_BANDWIDTH = 5  # pixels
COLOR_BANDWIDTH = 8.0  # L*u*v* units
MAX_ITERATIONS = 10
MIN_SQUARED_SHIFT = 0.1  # A smaller step counts as convergence.
MERGE_THRESHOLD = 12.0
MIN_REGION_FRACTION = 0.015


@njit(cache=True, nogil=True)
def _find_modes(luv: Array, radius: int, color_bandwidth: float) -> Array:
    """Return the (H, W, 3) color of the mode to which each pixel converges."""
    height, width, _ = luv.shape
    modes = np.empty_like(luv)
    mode, sums = np.empty(5), np.empty(5)  # L, u, v, row, column
    for pixel in range(height * width):
        row, column = divmod(pixel, width)
        mode[3], mode[4] = row, column
        for channel in range(3):
            mode[channel] = luv[row, column, channel]
        for _ in range(MAX_ITERATIONS):
            sums[:] = count = 0
            top, left = round(mode[3]) - radius, round(mode[4]) - radius
            for y in range(max(top, 0), min(top + 2 * radius + 1, height)):
                for x in range(max(left, 0), min(left + 2 * radius + 1, width)):
                    squared_distance = 0.0
                    for channel in range(3):
                        squared_distance += (luv[y, x, channel] - mode[channel]) ** 2
                    if squared_distance <= color_bandwidth**2:
                        count += 1
                        sums[3] += y
                        sums[4] += x
                        for channel in range(3):
                            sums[channel] += luv[y, x, channel]
            if count == 0:
                break
            squared_shift = 0.0
            for axis in range(5):
                squared_shift += (sums[axis] / count - mode[axis]) ** 2
                mode[axis] = sums[axis] / count
            if squared_shift < MIN_SQUARED_SHIFT:
                break
        for channel in range(3):
            modes[row, column, channel] = mode[channel]
    return modes


def segment_mean_shift(rgb: Array) -> Array:
    """Segment an (H, W, 3) uint8 image, and return (H, W) labels 0..n-1."""
    luv = rgb_to_luv(resize_to_fit(rgb, WORKING_SIDE_PIXELS))
    modes = _find_modes(luv, SPATIAL_BANDWIDTH, COLOR_BANDWIDTH)
    height, width = modes.shape[:2]
    graph = RegionGraph.from_labels(np.arange(height * width).reshape(height, width), modes)
    graph = graph.merge_pairs(graph.compute_feature_distances() < COLOR_BANDWIDTH / 4)
    basins = graph.label_to_region.reshape(height, width)
    labels = merge_similar_regions(basins, modes, MERGE_THRESHOLD, MIN_REGION_FRACTION)
    return finalize_labels(labels, rgb)
