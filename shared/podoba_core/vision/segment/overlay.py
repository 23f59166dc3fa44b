"""Rendering of region boundaries and numbers over an image."""

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.filters import apply_gaussian_blur

FONT, FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.4
DARK_COLOR, LIGHT_COLOR = (20, 20, 24), (255, 255, 255)
BADGE_RADIUS_PIXELS = 9
# Each region is blended with its mean color, so that it appears as one unit.
MEAN_COLOR_OPACITY = 0.35
# Color, blur sigma, gain and maximum opacity. A light line in a dark halo is visible on any image.
BOUNDARY_LAYERS = ((DARK_COLOR, 1.3, 3.5, 0.7), (LIGHT_COLOR, 0.6, 1.4, 1.0))


def draw_segmentation_overlay(rgb: Array, labels: Array) -> Array:
    """Return a copy of an (H, W, 3) uint8 image with the regions of (H, W) `labels` drawn on it.

    Each region shows the number `label + 1`, unless it is too narrow to contain it.
    """
    areas = np.bincount(labels.ravel())
    color_sums = [np.bincount(labels.ravel(), channel) for channel in rgb.reshape(-1, 3).T]
    mean_colors = np.stack(color_sums, 1) / np.maximum(areas, 1)[:, None]
    blended = rgb + MEAN_COLOR_OPACITY * (mean_colors[labels] - rgb)
    boundary = np.zeros(labels.shape, np.float32)
    boundary[:-1] = labels[:-1] != labels[1:]
    boundary[:, :-1] = np.maximum(boundary[:, :-1], labels[:, :-1] != labels[:, 1:])
    for color, sigma, gain, max_opacity in BOUNDARY_LAYERS:
        opacity = np.minimum(gain * apply_gaussian_blur(boundary, sigma), max_opacity)
        blended += opacity[..., None] * (np.array(color) - blended)
    overlay: Array = np.ascontiguousarray(np.rint(blended), np.uint8)
    for label in np.flatnonzero(areas >= np.pi * BADGE_RADIUS_PIXELS**2):
        _draw_badge(overlay, labels == label, str(label + 1))
    return overlay


def _draw_badge(image: Array, region_mask: Array, text: str) -> None:
    """Draw `text` in a circle at the point farthest from the region's boundary, if it fits."""
    padded_mask = np.pad(region_mask, 1).astype(np.uint8)
    distances = cv2.distanceTransform(padded_mask, cv2.DIST_L2, 5)[1:-1, 1:-1]
    (text_width, text_height), _ = cv2.getTextSize(text, FONT, FONT_SCALE, 1)
    radius = max(BADGE_RADIUS_PIXELS, text_width // 2 + 2)
    if distances.max() <= radius:
        return
    innermost_points = np.argwhere(distances == distances.max())
    y, x = innermost_points[len(innermost_points) // 2].tolist()
    cv2.circle(image, (x, y), radius, DARK_COLOR, cv2.FILLED, cv2.LINE_AA)
    cv2.circle(image, (x, y), radius, LIGHT_COLOR, 1, cv2.LINE_AA)
    text_origin = (x - text_width // 2, y + text_height // 2)
    cv2.putText(image, text, text_origin, FONT, FONT_SCALE, LIGHT_COLOR, 1, cv2.LINE_AA)
