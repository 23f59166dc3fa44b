"""Global color histogram descriptors.

Swain and Ballard, "Color indexing", IJCV 7(1), 1991. There is one descriptor for each color space
in `QUANTIZERS_BY_SPACE`. They are compared by intersection, which for normalized histograms is half
the Manhattan distance that the embedding uses. The variants compare the histogram of
`DEFAULT_COLOR_SPACE` by other distance functions.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.pixels import compute_bin_fractions, sample_colors
from podoba_core.vision.color.spaces import QUANTIZERS_BY_SPACE
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import (
    compute_chi_squared_distances,
    compute_cosine_distances,
    compute_intersection_distances,
    compute_minkowski_distances,
    compute_symmetric_kl_divergences,
    normalize_rows,
)

SAMPLE_SIDE = 128
DEFAULT_COLOR_SPACE = "hsv"
# A power below one makes many small differences outweigh one large one. The result is not a metric.
MINKOWSKI_POWER = 0.5
# Bins are weighted by HSV value, since the hue and saturation of a dark pixel are mostly noise.
MINKOWSKI_WEIGHTS = np.tile(np.array([0.25, 0.5, 0.75, 1], np.float32), 64)


def compute_color_histogram(rgb: Array, space: str = DEFAULT_COLOR_SPACE) -> Array:
    """Return the fraction of (..., 3) uint8 pixels in each bin of the color space `space`."""
    quantizer = QUANTIZERS_BY_SPACE[space]
    return compute_bin_fractions(quantizer.assign_bins(rgb), quantizer.bin_count)


def _build_descriptor(space: str, display_name: str, distance_scale: float) -> Descriptor:
    size = QUANTIZERS_BY_SPACE[space].bin_count
    return Descriptor(
        name="color-histogram" if space == DEFAULT_COLOR_SPACE else f"color-histogram-{space}",
        version=1,
        family="color",
        summary=f"How much there is of each of {size} colours in {display_name}, wherever it lies",
        size=size,
        extract=lambda image: compute_color_histogram(sample_colors(image, SAMPLE_SIDE), space),
        compute_distances=compute_intersection_distances,
        distance_scale=distance_scale,
        embedding=Embedding(size, "manhattan", 2 * distance_scale),
    )


_DESCRIPTORS_BY_SPACE = {
    space: _build_descriptor(space, display_name, distance_scale)
    for space, display_name, distance_scale in (
        ("rgb", "RGB", 0.71),
        ("hsv", "HSV", 0.83),
        ("lab", "CIE Lab", 0.81),
        ("luv", "CIE LUV", 0.79),
        ("ycbcr", "YCbCr", 0.81),
        ("hmmd", "MPEG-7's HMMD", 0.79),
    )
}
COLOR_HISTOGRAM = _DESCRIPTORS_BY_SPACE[DEFAULT_COLOR_SPACE]

_build_variant = partial(
    replace,
    COLOR_HISTOGRAM,
    variant_of=COLOR_HISTOGRAM.name,
    embedding=None,
    retrieved_by=COLOR_HISTOGRAM.name,
)

HISTOGRAM_DESCRIPTORS: list[Descriptor] = [
    *_DESCRIPTORS_BY_SPACE.values(),
    _build_variant(
        name="color-histogram-chi2",
        summary="The colour histogram by chi-squared, which makes rare colours count for more",
        compute_distances=compute_chi_squared_distances,
        distance_scale=0.75,
    ),
    _build_variant(
        name="color-histogram-cosine",
        summary="The colour histogram by the cosine, where the commonest colours decide",
        compute_distances=lambda queries, candidates: compute_cosine_distances(
            normalize_rows(queries), normalize_rows(candidates)
        ),
        distance_scale=0.9,
    ),
    _build_variant(
        name="color-histogram-kl",
        summary="The colour histogram by the symmetric Kullback-Leibler divergence",
        compute_distances=partial(compute_symmetric_kl_divergences, smoothing=1e-4),
        distance_scale=6.7,
    ),
    _build_variant(
        name="color-histogram-minkowski",
        summary="The colour histogram by a weighted Minkowski distance",
        compute_distances=partial(
            compute_minkowski_distances, power=MINKOWSKI_POWER, weights=MINKOWSKI_WEIGHTS
        ),
        distance_scale=40,
    ),
]
