"""A texture descriptor from histograms of the parameters of an image's fractal code.

Pi, Mandal and Basu, "Image retrieval based on histogram of fractal parameters", IEEE Trans.
Multimedia 7, 2005. Each 4 x 4 range block is approximated by its mean plus a scaled copy of a
downscaled, zero-mean 8 x 8 domain block of the same image. The signature holds the joint histogram
of mean and scaling factor, and the joint histogram of collage error and scaling factor.

Since only the histograms are needed, a uniform sample of the range blocks is encoded with a small
pool of domain blocks. The square roots of the histograms are compared.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_euclidean_distances
from podoba_core.vision.resize import resize_image

BLOCK_SIDE = 4
RANGE_BLOCKS_PER_SIDE, DOMAIN_BLOCKS_PER_SIDE = 32, 6
SCALING_FACTORS = (0.25, 0.5, 0.75, 1.0)
MEAN_BIN_COUNT, ERROR_BIN_COUNT = 8, 12
SIGNATURE_SIZE = len(SCALING_FACTORS) * (MEAN_BIN_COUNT + ERROR_BIN_COUNT)
DISTANCE_SCALE = 0.85


def _sample_blocks(gray: Array, max_blocks_per_side: int) -> Array:
    """Return evenly spaced blocks of `gray`, as (n, BLOCK_SIDE, BLOCK_SIDE)."""
    rows, columns = (
        np.linspace(0, side - BLOCK_SIDE, min(max_blocks_per_side, side // BLOCK_SIDE))
        .round()
        .astype(int)
        for side in gray.shape
    )
    windows = sliding_window_view(gray, (BLOCK_SIDE, BLOCK_SIDE))
    return np.asarray(windows[rows[:, None], columns].reshape(-1, BLOCK_SIDE, BLOCK_SIDE))


def compute_fractal_code(gray: Array) -> tuple[Array, Array, Array]:
    """Encode n sampled range blocks of an (h, w) image of at least 8 x 8 pixels.

    Returns
    -------
    means : (n,) array
        The mean gray level of each block.
    scaling_indices : (n,) array
        The index in `SCALING_FACTORS` of each block's best approximation.
    errors : (n,) array
        The root mean square error of that approximation.
    """
    gray = gray.astype(np.float32)
    range_blocks = _sample_blocks(gray, RANGE_BLOCKS_PER_SIDE).reshape(-1, BLOCK_SIDE**2)
    means = range_blocks.mean(1)
    range_blocks = range_blocks - means[:, None]
    half_size_gray = resize_image(gray, gray.shape[1] // 2, gray.shape[0] // 2)
    domain_blocks = _sample_blocks(half_size_gray, DOMAIN_BLOCKS_PER_SIDE)
    domain_blocks = domain_blocks - domain_blocks.mean((1, 2), keepdims=True)
    isometries = [
        np.rot90(blocks, rotation_count, (1, 2))
        for blocks in (domain_blocks, domain_blocks[:, ::-1])
        for rotation_count in range(4)
    ]
    scaling_factors = np.array(SCALING_FACTORS, np.float32)
    codewords = np.multiply.outer(scaling_factors, isometries).reshape(-1, BLOCK_SIDE**2)
    # The codeword c nearest to a block r maximizes r·c - |c|² / 2, which is one matrix product.
    augmented_codewords = np.column_stack([codewords, -np.square(codewords).sum(1) / 2])
    augmented_blocks = np.column_stack([range_blocks, np.ones_like(means)])
    nearest_indices = (augmented_blocks @ augmented_codewords.T).argmax(1)
    errors = np.sqrt(np.square(range_blocks - codewords[nearest_indices]).mean(1))
    return means, nearest_indices * len(SCALING_FACTORS) // len(codewords), errors


def compute_fractal_histograms(gray: Array) -> Array:
    """Return the (20, 4) joint histograms of an (h, w) uint8 image, as fractions of the blocks.

    The rows are 8 bins of the mean and 12 bins of the error. The columns are the scaling factors.
    """
    means, scaling_indices, errors = compute_fractal_code(gray)
    mean_rows = means * (MEAN_BIN_COUNT / 256)
    error_rows = MEAN_BIN_COUNT + np.minimum(2 * np.log2(1 + errors), ERROR_BIN_COUNT - 1)
    bins = np.array([mean_rows, error_rows]).astype(int) * len(SCALING_FACTORS) + scaling_indices
    counts = np.bincount(bins.ravel(), minlength=SIGNATURE_SIZE)
    return counts.reshape(-1, len(SCALING_FACTORS)) / len(means)


FRACTAL = Descriptor(
    name="fractal",
    version=1,
    family="texture",
    summary="How well small blocks are copied from larger ones of the same image",
    size=SIGNATURE_SIZE,
    extract=lambda image: np.sqrt(compute_fractal_histograms(image.texture_gray)).ravel(),
    compute_distances=compute_euclidean_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "euclidean", DISTANCE_SCALE),
)
