"""The bag-of-visual-words descriptor: quantized patches, weighted and compared like text.

Zhu, Zhang, Rao and Srihari, "Keyblock: an approach for content-based image retrieval", ACM
Multimedia 2000, with the tf-idf weights and cosine similarity of Sivic and Zisserman, "Video
Google", ICCV 2003. Keyblocks are blocks of raw pixels. Here, each of about 700 grid positions
yields one word from each of four vocabularies:

- `fine` and `coarse`: 3 x 3 cells of gradient orientations, as in SIFT, at two scales. A patch and
  its mirror image map to the same word.
- `colors`: the colors of 2 x 2 cells.
- `stuff`: color, texture and vertical position together, which distinguish sky from water.

Words near the image center have more weight, and all vocabularies have equal weight. Document
frequencies come from the photos that the codebooks were fitted to, so no training is required.
"""

from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab, rgb_to_luma
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.image import Picture
from podoba_core.vision.resize import resize_image
from podoba_core.vision.summary.codebooks import find_nearest_codewords, load_codebook
from podoba_core.vision.summary.region_crop import crop_to_mask

VOCABULARIES = ("fine", "coarse", "colors", "stuff")
MIRROR_INVARIANT_VOCABULARIES = ("fine", "coarse")
WORDS_PER_VOCABULARY = 384
SIGNATURE_SIZE = len(VOCABULARIES) * WORDS_PER_VOCABULARY
TARGET_PIXEL_COUNT = 256 * 192
CELL_SIDE, ORIENTATION_COUNT, CELLS_PER_PATCH_SIDE = 4, 8, 3
# Patches with much weaker gradients, in gray levels per two pixels, are not contrast-normalized.
GRADIENT_FLOORS = {"fine": 25, "coarse": 10}
# The word counts of every image are normalized to this total per vocabulary.
DOCUMENT_LENGTH = 700
DISTANCE_SCALE = 0.67


def compute_orientation_cells(gray: Array) -> Array:
    """Return the (h, w, 8) gradient orientation histograms of a (4h, 4w) float32 image.

    Each gradient magnitude is split between the two nearest orientations and averaged per cell.
    """
    gradient_x = cv2.Sobel(gray, cv2.CV_32F, 1, 0, ksize=1)
    gradient_y = cv2.Sobel(gray, cv2.CV_32F, 0, 1, ksize=1)
    magnitudes, angles = cv2.cartToPolar(gradient_x, gradient_y)
    angles *= ORIENTATION_COUNT / (2 * np.pi)
    lower_bins = angles.astype(np.int32)
    upper_weights = (angles - lower_bins.astype(np.float32)) * magnitudes
    height, width = gray.shape[0] // CELL_SIDE, gray.shape[1] // CELL_SIDE
    bin_count = height * width * ORIENTATION_COUNT
    cell_starts = np.arange(0, bin_count, ORIENTATION_COUNT).reshape(height, width)
    pixel_starts = cell_starts.repeat(CELL_SIDE, 0).repeat(CELL_SIDE, 1)
    bins = (pixel_starts + (lower_bins & (ORIENTATION_COUNT - 1))).ravel()
    lower_sums, upper_sums = (
        np.bincount(bins, weights.ravel(), bin_count).reshape(height, width, -1)
        for weights in (magnitudes - upper_weights, upper_weights)
    )
    return np.asarray((lower_sums + np.roll(upper_sums, 1, 2)) / CELL_SIDE**2, np.float32)


def _extract_windows(cells: Array, side: int, stride: int) -> Array:
    """Return the sliding windows over (h, w, c) `cells`, as (rows, columns, c * side * side)."""
    windows = sliding_window_view(cells, (side, side), (0, 1))[::stride, ::stride]
    return np.asarray(windows.reshape(*windows.shape[:2], -1))


def _extract_gradient_patches(cells: Array, stride: int, gradient_floor: float) -> Array:
    """Return the square roots of the L1-normalized 3 x 3 windows of orientation `cells`."""
    windows = _extract_windows(cells, CELLS_PER_PATCH_SIDE, stride)
    norms = windows.sum(2, keepdims=True) + gradient_floor * CELLS_PER_PATCH_SIDE**2
    return np.asarray(np.sqrt(windows / norms))


def mirror_patches(gradient_patches: Array) -> Array:
    """Return (n, 72) `gradient_patches` as they would be in the horizontally mirrored image."""
    cells = gradient_patches.reshape(
        -1, ORIENTATION_COUNT, CELLS_PER_PATCH_SIDE, CELLS_PER_PATCH_SIDE
    )
    mirrored_bins = (ORIENTATION_COUNT // 2 - np.arange(ORIENTATION_COUNT)) % ORIENTATION_COUNT
    return cells[:, mirrored_bins, :, ::-1].reshape(gradient_patches.shape)


def _compute_color_features(rgb: Array) -> Array:
    """Return Lab with halved lightness and square-root chroma, as most pixels have low chroma."""
    lab = rgb_to_lab(rgb)
    lab[..., 0] /= 2
    lab[..., 1:] *= 6 / np.sqrt(np.hypot(lab[..., 1], lab[..., 2]) + 5)[..., None]
    return lab


def extract_patch_features(rgb: Array) -> dict[str, Array]:
    """Return a (rows, columns, features) array per vocabulary for an (H, W, 3) uint8 image."""
    scale = np.sqrt(TARGET_PIXEL_COUNT / (rgb.shape[0] * rgb.shape[1])) / (2 * CELL_SIDE)
    row_count, column_count = (
        max(CELLS_PER_PATCH_SIDE, round(side * scale)) for side in rgb.shape[:2]
    )
    rgb = resize_image(rgb, 2 * CELL_SIDE * column_count, 2 * CELL_SIDE * row_count)
    gray = rgb_to_luma(rgb)
    fine_cells = compute_orientation_cells(gray)
    coarse_cells = compute_orientation_cells(cv2.pyrDown(gray))
    colors = _compute_color_features(resize_image(rgb, 2 * column_count, 2 * row_count))
    # Opposite orientations are merged for the texture features.
    textures = [
        resize_image(cells[..., :4] + cells[..., 4:], column_count, row_count)
        for cells in (fine_cells, coarse_cells)
    ]
    stuff_features = [
        resize_image(colors, column_count, row_count),
        5 * np.sqrt(np.dstack(textures)),
        np.linspace(0, 40, row_count, dtype=np.float32)[:, None].repeat(column_count, 1),  # y
    ]
    return {
        "fine": _extract_gradient_patches(fine_cells, 2, GRADIENT_FLOORS["fine"]),
        "coarse": _extract_gradient_patches(coarse_cells, 1, GRADIENT_FLOORS["coarse"]),
        "colors": _extract_windows(colors, side=2, stride=2),
        "stuff": np.dstack(stuff_features),
    }


@cache
def _load_codewords(vocabulary: str) -> Array:
    """Return the codewords, followed by their mirror images if the vocabulary is invariant."""
    codewords = load_codebook(f"words_{vocabulary}")
    if vocabulary in MIRROR_INVARIANT_VOCABULARIES:
        return np.vstack([codewords, mirror_patches(codewords)])
    return codewords


def _compute_patch_weights(row_count: int, column_count: int, mask: Array | None) -> Array:
    """Return a flat array of center-weighted patch weights that sum to `DOCUMENT_LENGTH`."""
    y, x = np.linspace(-1, 1, row_count)[:, None], np.linspace(-1, 1, column_count)
    weights = np.exp(-0.5 * (y**2 + x**2))
    if mask is not None:
        # The fourth power suppresses patches on the region's border. The lower bound keeps the
        # sum positive for a very thin region.
        coverage = resize_image(mask.astype(np.float32), column_count, row_count)
        weights *= coverage.clip(0.01, 1) ** 4
    return np.asarray(weights.ravel() * (DOCUMENT_LENGTH / weights.sum()))


def count_visual_words(image: Picture) -> Array:
    """Return the (1536,) weighted word counts, concatenated in the order of `VOCABULARIES`."""
    rgb, mask = crop_to_mask(image)
    counts = []
    for vocabulary, features in extract_patch_features(rgb).items():
        row_count, column_count, feature_count = features.shape
        codeword_indices = find_nearest_codewords(
            features.reshape(-1, feature_count), _load_codewords(vocabulary)
        )
        word_indices = codeword_indices % WORDS_PER_VOCABULARY  # merges mirror images
        weights = _compute_patch_weights(row_count, column_count, mask)
        counts.append(np.bincount(word_indices, weights, WORDS_PER_VOCABULARY))
    return np.concatenate(counts)


def compute_tf_idf(log_counts: Array) -> Array:
    """Return unit-length tf-idf vectors for (n, 1536) values of log(1 + count)."""
    weights = (log_counts * load_codebook("words_idf")).reshape(
        len(log_counts), len(VOCABULARIES), WORDS_PER_VOCABULARY
    )
    norms = np.sqrt(len(VOCABULARIES) * np.einsum("nvw,nvw->nv", weights, weights))
    return np.asarray(weights / norms[..., None]).reshape(len(log_counts), SIGNATURE_SIZE)


_EMBEDDING = Embedding(SIGNATURE_SIZE, "cosine", DISTANCE_SCALE, compute_tf_idf)

VISUAL_WORDS = Descriptor(
    name="visual-words",
    version=1,
    family="local",
    summary="Words for patches of gradient and colour, weighted and compared like text",
    size=SIGNATURE_SIZE,
    extract=lambda image: np.log1p(count_visual_words(image)),
    compute_distances=_EMBEDDING.compute_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=_EMBEDDING,
    quantization_step=1 / 32,
)
