"""Morphology, connected components and measurements of (H, W) bool masks."""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.filters import build_square_kernel


def extract_border_pixels(pixels: Array) -> Array:
    """Return the outermost pixels of an (H, W, ...) array, clockwise from the top left."""
    return np.concatenate([pixels[0], pixels[:, -1], pixels[-1, ::-1], pixels[::-1, 0]])


def extract_corner_pixels(pixels: Array) -> Array:
    """Return the four corner pixels of an (H, W, ...) array, clockwise from the top left."""
    return np.asarray(pixels[[0, 0, -1, -1], [0, -1, -1, 0]])


def dilate_mask(mask: Array, radius: int) -> Array:
    """Dilate `mask` by `radius` pixels with a square kernel."""
    return np.asarray(cv2.dilate(mask.astype(np.uint8), build_square_kernel(2 * radius + 1)) > 0)


def erode_mask(mask: Array, radius: int) -> Array:
    """Erode `mask` by `radius` pixels. Pixels beyond the image border count as true."""
    return ~dilate_mask(~mask, radius)


def label_components(mask: Array, connectivity: int = 8) -> tuple[Array, Array]:
    """Label the n connected components of `mask`.

    Returns
    -------
    labels : (H, W) array
        The component of each pixel, from 1 to n; 0 is the background.
    statistics : (n, 5) array
        The left, top, width, height and area of each component, in pixels.
    """
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(
        mask.astype(np.uint8), connectivity=connectivity
    )
    return labels, statistics[1:]


def select_components(labels: Array, is_selected: Array) -> Array:
    """Return the mask of the components for which the (n,) array `is_selected` is true."""
    return np.asarray(np.append(False, is_selected).take(labels))


def find_bounding_slices(mask: Array) -> tuple[slice, slice]:
    """Return the row and column slices of the bounding box of `mask`."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.s_[top : top + height, left : left + width]


def fill_holes(mask: Array) -> Array:
    """Return `mask` with every false region that does not touch the image border set to true."""
    exterior_label = 2
    labels = np.pad(mask.astype(np.uint8), 1)
    cv2.floodFill(labels, None, (0, 0), (exterior_label,))
    return np.asarray(labels[1:-1, 1:-1] != exterior_label)


def compute_distance_transform(mask: Array) -> Array:
    """Return each pixel's distance to the nearest false pixel, as (H, W) float32."""
    return cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)


def merge_nearby_components(mask: Array) -> Array:
    """Dilate `mask` until its four largest components hold 80% of its area, by up to 27 pixels."""
    distances = compute_distance_transform(~mask)
    for radius in (2, 3, 5, 8, 12, 18, 27):
        _, statistics = label_components(distances <= radius)
        areas = np.sort(statistics[:, cv2.CC_STAT_AREA])
        if areas[-4:].sum() >= 0.8 * areas.sum():
            break
    return np.asarray(distances <= radius)


def estimate_line_width(mask: Array) -> float:
    """Estimate the width in pixels of the lines in `mask`, as twice the area over the perimeter."""
    padded = np.pad(mask, 1)
    edge_count = (padded[1:] != padded[:-1]).sum() + (padded[:, 1:] != padded[:, :-1]).sum()
    # Counting axis-aligned pixel edges overestimates an oblique perimeter by 4 / pi on average.
    return float(2 * mask.sum() / max(1, edge_count * np.pi / 4))
