"""Skeletonization of strokes, and detection of their endpoints."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from podoba_core.vision import masks
from podoba_core.vision.arrays import Array

# Encodes a 3 x 3 neighborhood as one byte, with the bits clockwise from the top neighbor.
_NEIGHBOR_BIT_WEIGHTS = np.array([[128, 1, 2], [64, 0, 4], [32, 16, 8]], np.float32)


def _enumerate_neighborhoods() -> Array:
    """Return the (8, 256) value of each neighbor for each neighborhood code."""
    return np.asarray((np.arange(256) >> np.arange(8)[:, None]) & 1)


@cache
def _build_run_count_table() -> Array:
    """Return the (256,) number of 0-to-1 transitions around a pixel, by neighborhood code."""
    neighbors = _enumerate_neighborhoods()
    return np.asarray((neighbors < np.roll(neighbors, -1, axis=0)).sum(0), np.uint8)


@cache
def _build_thinning_tables() -> Array:
    """Return (2, 256) flags: whether each subiteration keeps a pixel, by neighborhood code."""
    neighbors = _enumerate_neighborhoods()
    next_neighbors = np.roll(neighbors, -1, axis=0)
    sides, corners = neighbors[::2], next_neighbors[::2]
    component_counts = ((1 - sides) & (corners | np.roll(sides, -1, axis=0))).sum(0)
    occupied_pairs = neighbors | next_neighbors
    pair_counts = np.minimum(occupied_pairs[::2].sum(0), occupied_pairs[1::2].sum(0))
    is_removable = (component_counts == 1) & (pair_counts >= 2) & (pair_counts <= 3)
    # The two subiterations remove pixels from opposite sides of a stroke.
    tables = []
    for p in (np.roll(neighbors, 4, axis=0), neighbors):
        is_protected = ((p[0] | p[1] | (1 - p[3])) & p[2]) > 0
        tables.append(~is_removable | is_protected)
    return np.array(tables, np.uint8)


def _apply_neighborhood_table(pixels: Array, table: Array) -> Array:
    """Look up the neighborhood code of each pixel of an (H, W) uint8 array of 0 and 1."""
    codes = cv2.filter2D(pixels, -1, _NEIGHBOR_BIT_WEIGHTS, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(cv2.LUT(codes, table))


def skeletonize_mask(mask: Array) -> Array:
    """Thin an (H, W) bool mask to one-pixel-wide lines (Guo and Hall, CACM 32, 1989)."""
    pixels, previous_count = mask.astype(np.uint8), -1
    while (pixel_count := cv2.countNonZero(pixels)) != previous_count:
        previous_count = pixel_count
        for table in _build_thinning_tables():
            pixels &= _apply_neighborhood_table(pixels, table)
    return pixels > 0


def count_neighbor_runs(mask: Array) -> Array:
    """Return the (H, W) number of separate runs of true pixels among each pixel's 8 neighbors."""
    return _apply_neighborhood_table(mask.astype(np.uint8), _build_run_count_table())


def find_pixel_positions(mask: Array) -> Array:
    """Return the (n,) positions x + iy of the true pixels, in row-major order."""
    rows, columns = np.nonzero(mask)
    return np.asarray(columns + 1j * rows)


@dataclass(frozen=True)
class StrokeEndpoints:
    """The endpoints of the strokes in a skeleton.

    Attributes
    ----------
    positions
        (n,) complex pixel positions.
    directions
        (n,) complex unit vectors that point out of the strokes.
    stroke_lengths
        (n,) pixels to the nearest junction, or to the midpoint of a stroke without junctions.
    """

    positions: Array
    directions: Array
    stroke_lengths: Array

    @classmethod
    def from_skeleton(cls, skeleton: Array, direction_radius: float) -> StrokeEndpoints:
        """Find the endpoints in the result of `skeletonize_mask`.

        Each direction is estimated from the stroke within `direction_radius` pixels of its end.
        """
        degrees = count_neighbor_runs(skeleton)
        is_near_junction = masks.dilate_mask(skeleton & (degrees > 2), 1)
        branch_labels, stats = masks.label_components(skeleton & ~is_near_junction)
        is_endpoint = skeleton & (degrees < 2) & (branch_labels > 0)
        # An isolated pixel is both endpoints of its stroke.
        repeat_counts = np.where(degrees[is_endpoint] == 0, 2, 1)
        positions = find_pixel_positions(is_endpoint).repeat(repeat_counts)
        endpoint_labels = branch_labels[is_endpoint].repeat(repeat_counts)
        offsets = positions[:, None] - find_pixel_positions(skeleton)
        is_same_branch = endpoint_labels[:, None] == branch_labels[skeleton]
        directions = (offsets * (is_same_branch & (np.abs(offsets) <= direction_radius))).sum(1)
        branch_lengths = stats[endpoint_labels - 1, cv2.CC_STAT_AREA]
        stroke_lengths = branch_lengths / np.bincount(endpoint_labels)[endpoint_labels]
        return cls(positions, directions / (np.abs(directions) + 1e-9), stroke_lengths)
