"""The color correlogram descriptor, whose embedding is its diagonal, the autocorrelogram.

Huang, Kumar, Mitra, Zhu and Zabih, "Spatial color indexing and applications", IJCV 35(3), 1999.
An entry is the probability that a pixel at offset k from a pixel of color i has color j. The
distance is the paper's relative distance, the sum of |a - b| / (1 + a + b).

Differences from the paper: the image is sampled to a fixed size, so that k is a fraction of its
side; of the 8 k pixels at offset k, only the eight on the axes and diagonals are counted; and the
row of a rare color is attenuated, since a few pixels give an unreliable probability estimate.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.pixels import sample_pixels
from podoba_core.vision.color.spaces import HmmdQuantizer
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.image import Picture

SAMPLE_SIDE = 128
PIXEL_OFFSETS = (1, 3, 5, 7)
QUANTIZER = HmmdQuantizer(((0, 1, 4), (12, 4, 3), (60, 8, 2)))
COLOR_COUNT = 32
# The row of a color that covers this fraction of the pixels is attenuated by half.
RARE_COLOR_FRACTION = 0.02


def compute_correlogram(
    color_indices: Array,
    color_count: int,
    pixel_offsets: tuple[int, ...],
    rare_color_fraction: float = 0,
) -> Array:
    """Return the (len(pixel_offsets), color_count, color_count) co-occurrence probabilities.

    `color_indices` is (h, w), with the value `color_count` for pixels outside the region.
    """
    pair_counts = []
    row_starts = color_indices * (color_count + 1)
    for k in pixel_offsets:
        pair_codes = [
            row_starts[:, :-k] + color_indices[:, k:],
            row_starts[:-k] + color_indices[k:],
            row_starts[:-k, :-k] + color_indices[k:, k:],
            row_starts[:-k, k:] + color_indices[k:, :-k],
        ]
        counts = np.bincount(
            np.concatenate(pair_codes, axis=None), minlength=(color_count + 1) ** 2
        )
        directed_counts = counts.reshape(color_count + 1, -1)[:color_count, :color_count]
        pair_counts.append(directed_counts + directed_counts.T)
    row_totals = np.sum(pair_counts, axis=2, keepdims=True)
    attenuation = rare_color_fraction * row_totals.sum(1, keepdims=True)
    return np.asarray(pair_counts / np.maximum(row_totals + attenuation, 1))


def _extract_signature(image: Picture) -> Array:
    rgb, mask = sample_pixels(image, SAMPLE_SIDE)
    color_indices = np.where(mask, QUANTIZER.assign_bins(rgb), COLOR_COUNT)
    correlogram = compute_correlogram(
        color_indices, COLOR_COUNT, PIXEL_OFFSETS, RARE_COLOR_FRACTION
    )
    # Round to the storage precision. Summed over this many entries, the rounding errors would put
    # an image at a noticeable distance from its stored signature.
    return np.asarray(np.rint(correlogram.ravel() * 255) / 255)


def compute_relative_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) sums of |a - b| / (1 + a + b) over the entries of two signatures."""
    return np.array(
        [(np.abs(candidates - query) / (candidates + (query + 1))).sum(1) for query in queries]
    )


def compute_autocorrelograms(signatures: Array) -> Array:
    """Return the square roots of the correlograms' diagonals, as (n, offsets * colors).

    Differences between square roots are closer to relative differences.
    """
    tables = signatures.reshape(len(signatures), len(PIXEL_OFFSETS), COLOR_COUNT, COLOR_COUNT)
    return np.asarray(np.sqrt(tables.diagonal(axis1=2, axis2=3))).reshape(len(tables), -1)


CORRELOGRAM = Descriptor(
    name="correlogram",
    version=1,
    family="color",
    summary="Which colours lie near which, at several distances; indexed by the autocorrelogram",
    size=len(PIXEL_OFFSETS) * COLOR_COUNT**2,
    extract=_extract_signature,
    compute_distances=compute_relative_distances,
    distance_scale=37,
    embedding=Embedding(
        len(PIXEL_OFFSETS) * COLOR_COUNT, "manhattan", 24, compute_autocorrelograms
    ),
    quantization_step=1 / 255,
)
