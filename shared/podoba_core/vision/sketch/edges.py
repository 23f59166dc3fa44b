"""The `edges` descriptor: positions and orientations of salient edges, for matching line drawings.

The signature is a 36 x 36 grid in which the image is centered with its aspect ratio preserved. Each
cell is one byte: 8 times the edge strength (0 to 31) plus the orientation (0 to 7). Edges are the
local maxima of the gradients of color and texture, attenuated in cluttered regions. The distance is
a directional chamfer distance (Liu, Tuzel, Veeraraghavan and Chellappa, CVPR 2010): see `chamfer`.
"""

import cv2
import numpy as np

from podoba_core.vision import masks
from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import normalize_rows
from podoba_core.vision.filters import apply_gaussian_blur, compute_gradients
from podoba_core.vision.resize import resize_image
from podoba_core.vision.sketch.chamfer import (
    GRID_SIZE,
    MAX_EDGE_STRENGTH,
    ORIENTATION_COUNT,
    compute_chamfer_distances,
)

CELL_SIZE_PIXELS = 4
# Strength is normalized by rank, so that the number of edges does not depend on image contrast.
FULL_STRENGTH_CELL_COUNT = 110
MAX_EDGE_CELLS = 450
MIN_GRADIENT_MAGNITUDE = 0.3  # in Lab units per pixel
# A drawing that spans less than the first fraction of its page is centered and enlarged to the
# second.
MIN_SPAN_FRACTION = 0.72
TARGET_SPAN_FRACTION = 0.8
POOLING_GRID_SIZE = 8


def _resize_to_grid(pixels: Array) -> Array:
    """Resize an image to whole cells, with `GRID_SIZE` cells along its longer side."""
    height, width = pixels.shape[:2]
    scale = GRID_SIZE / max(height, width)
    return resize_image(
        pixels, *(CELL_SIZE_PIXELS * max(1, round(length * scale)) for length in (width, height))
    )


def _average_cells(values: Array) -> Array:
    return resize_image(
        values, values.shape[1] // CELL_SIZE_PIXELS, values.shape[0] // CELL_SIZE_PIXELS
    )


def _pad_to_square(values: Array, size: int) -> Array:
    """Center a 2-D array in a (size, size) array of zeros."""
    padding = size - np.array(values.shape)
    return np.pad(values, np.transpose([padding // 2, padding - padding // 2]))


def _compute_structure_tensor(values: Array) -> Array:
    """Return the (H, W, 3) structure tensor of an image, summed over its channels.

    The components are the trace, and the x and y of the double-angle orientation vector.
    """
    dx, dy = compute_gradients(values)
    channel_weights = np.ones((1, np.atleast_3d(values).shape[2]), np.float32)
    xx, yy, xy = (
        cv2.transform(product, channel_weights) for product in (dx * dx, dy * dy, dx * dy)
    )
    return cv2.merge([xx + yy, xx - yy, 2 * xy])


def _compute_normal_angles(tensor: Array) -> Array:
    """Return the direction perpendicular to the edge at each element, in radians."""
    return np.asarray(np.arctan2(tensor[..., 2], tensor[..., 1]) / 2)


def _encode_cells(strengths: Array, tensor: Array) -> Array:
    """Return the signature for cell strengths from 0 to 1 and the structure tensor of each cell."""
    angles = _compute_normal_angles(tensor)
    orientations = np.rint(angles * ORIENTATION_COUNT / np.pi) % ORIENTATION_COUNT
    levels = np.rint(strengths * MAX_EDGE_STRENGTH)
    codes = np.where(levels > 0, levels * ORIENTATION_COUNT + orientations, 0)
    return _pad_to_square(codes, GRID_SIZE).ravel().astype(np.float32)


def extract_line_signature(skeleton: Array) -> Array:
    """Return the signature of an (H, W) bool mask of one-pixel-wide lines."""
    cropped = skeleton[masks.find_bounding_slices(skeleton)]
    if max(cropped.shape) < MIN_SPAN_FRACTION * max(skeleton.shape):
        skeleton = _pad_to_square(cropped, round(max(cropped.shape) / TARGET_SPAN_FRACTION))
    resized = _resize_to_grid(skeleton.astype(np.float32))
    densities = _average_cells(resized)
    is_edge = densities > 0.2 * np.percentile(densities[densities > 0], 75)
    tensor = _compute_structure_tensor(apply_gaussian_blur(resized, 1))
    return _encode_cells(is_edge, _average_cells(tensor))


def _suppress_non_maxima(magnitudes: Array, normal_angles: Array) -> Array:
    """Return a mask of the pixels whose magnitude is a local maximum across the edge."""
    rows, columns = np.indices(magnitudes.shape, np.float32)
    dx, dy = np.cos(normal_angles), np.sin(normal_angles)
    is_maximum = magnitudes > MIN_GRADIENT_MAGNITUDE
    for sign in (1, -1):
        is_maximum &= magnitudes >= cv2.remap(
            magnitudes, columns + sign * dx, rows + sign * dy, cv2.INTER_LINEAR
        )
    is_maximum[[0, -1]] = is_maximum[:, [0, -1]] = False
    return np.asarray(is_maximum)


def extract_photo_signature(rgb: Array) -> Array:
    """Return the signature of an (H, W, 3) uint8 photo."""
    lab = rgb_to_lab(_resize_to_grid(rgb)) * np.array([1, 2, 2], np.float32)
    smoothed = apply_gaussian_blur(lab, 1.3)
    texture = np.sqrt(apply_gaussian_blur(np.abs(lab - smoothed)[..., 0], 2))
    tensor = apply_gaussian_blur(
        _compute_structure_tensor(smoothed)
        + 4 * _compute_structure_tensor(apply_gaussian_blur(smoothed, 2.2))
        + 400 * _compute_structure_tensor(texture),
        1.5,
    )
    magnitudes = np.sqrt(np.hypot(tensor[..., 1], tensor[..., 2]))
    clutter = cv2.blur(cv2.blur(np.sqrt(tensor[..., 0]), (17, 17)), (17, 17))
    is_edge = _suppress_non_maxima(magnitudes, _compute_normal_angles(tensor))
    salience = is_edge * magnitudes / (MIN_GRADIENT_MAGNITUDE + clutter)
    cell_tensor = _average_cells(tensor * (salience / (np.square(magnitudes) + 1e-6))[..., None])
    cell_saliences = np.hypot(cell_tensor[..., 1], cell_tensor[..., 2])
    sorted_saliences = np.sort(_pad_to_square(cell_saliences, GRID_SIZE), axis=None)
    upper_threshold = sorted_saliences[-1 - FULL_STRENGTH_CELL_COUNT]
    lower_threshold = sorted_saliences[-1 - MAX_EDGE_CELLS]
    strengths = (cell_saliences - lower_threshold) / max(upper_threshold - lower_threshold, 1e-3)
    return _encode_cells(np.clip(strengths, 0, 1), cell_tensor)


def _embed_signatures(signatures: Array) -> Array:
    """Return unit vectors of edge orientation histograms, pooled on an 8 x 8 grid."""
    strengths, orientations = np.divmod(np.arange(256), ORIENTATION_COUNT)
    identity = np.eye(ORIENTATION_COUNT)
    soft_bins = identity + 0.4 * (np.roll(identity, 1, 0) + np.roll(identity, -1, 0))
    weights = np.square(strengths / MAX_EDGE_STRENGTH)[:, None]
    histogram_by_code = (weights * soft_bins[orientations]).astype(np.float32)
    centers = (np.arange(POOLING_GRID_SIZE)[:, None] + 0.5) * GRID_SIZE / POOLING_GRID_SIZE - 0.5
    windows = np.exp(-0.5 * np.square((np.arange(GRID_SIZE) - centers) / 2)).astype(np.float32)
    windows[windows < 1e-12] = 0  # Smaller weights would cause slow denormal products.
    # Pooling one signature at a time keeps the data in the CPU cache.
    pooled_rows = [
        windows @ histogram_by_code.take(codes, 0).reshape(GRID_SIZE, -1)
        for codes in signatures.astype(int)
    ]
    pooled_shape = (-1, POOLING_GRID_SIZE, GRID_SIZE, ORIENTATION_COUNT)
    histograms = np.sqrt(windows @ np.reshape(pooled_rows, pooled_shape) + 1e-6)
    # The component that is common to all orientations is clutter.
    vectors = (histograms - 0.8 * histograms.mean(3, keepdims=True)).reshape(len(signatures), -1)
    return normalize_rows(vectors)


EDGES = Descriptor(
    name="edges",
    version=1,
    family="sketch",
    summary="Where the main contours lie and how they run: what a line drawing finds photos by",
    size=GRID_SIZE * GRID_SIZE,
    extract=lambda image: extract_photo_signature(image.rgb),
    compute_distances=compute_chamfer_distances,
    distance_scale=0.89,
    embedding=Embedding(
        size=POOLING_GRID_SIZE * POOLING_GRID_SIZE * ORIENTATION_COUNT,
        metric="cosine",
        distance_scale=0.76,
        embed=_embed_signatures,
    ),
    quantization_step=1,
    is_variable_length=True,
)
