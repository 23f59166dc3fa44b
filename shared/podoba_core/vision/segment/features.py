"""Feature vectors of stored regions, scaled so that a distance of about 1 means a different region.

The scales were fitted for IRM on five of the ten Corel classes. Every feature except "position" is
invariant to mirroring the image.
"""

from collections.abc import Callable, Iterable

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.segment.regions import decode_region_field

# Projects the nine stored texture values, whose six wavelet bands are strongly correlated, onto
# the axes along which regions differ.
_TEXTURE_PROJECTION = np.array(
    [
        [1 / 6] * 6 + [0] * 3,  # mean energy
        [2 / 3] * 3 + [-2 / 3] * 3 + [0] * 3,  # fine minus coarse
        [2 / 3, -2 / 3, 0] * 2 + [0] * 3,  # horizontal minus vertical
        [1 / 2, 1 / 2, -1] * 2 + [0] * 3,  # horizontal and vertical minus diagonal
        [0] * 6 + [0.6, 0, 0],  # variation of L
        [0] * 6 + [0, 0.45, 0],  # variation of a
        [0] * 6 + [0, 0, 0.45],  # variation of b
    ],
    np.float32,
)


def _stack_planes(*planes: Array) -> Array:
    """Stack 2-D arrays along a last axis, in the planar memory layout of `decode_region_field`."""
    return np.moveaxis(np.array(planes), 0, 2)


def _extract_texture(signatures: Array) -> Array:
    texture = decode_region_field(signatures, "texture")
    return _stack_planes(*np.tensordot(_TEXTURE_PROJECTION, texture, (1, 2)))


def _extract_color(signatures: Array) -> Array:
    lab = decode_region_field(signatures, "color")
    chroma = np.sqrt(np.square(lab[..., 1]) + np.square(lab[..., 2]))
    # A difference in a or b matters less between saturated colors than between neutral ones.
    scale = 0.375 / np.sqrt(chroma + 10)
    return _stack_planes(lab[..., 0] / 40, lab[..., 1] * scale, lab[..., 2] * scale)


def _extract_shape(signatures: Array) -> Array:
    shape = decode_region_field(signatures, "shape")
    linear_size = np.sqrt(decode_region_field(signatures, "weight"))
    return _stack_planes(0.5 * shape[..., 0], 0.3 * shape[..., 1], 0.5 * linear_size)


def _extract_layout(signatures: Array) -> Array:
    """Return the centroids, with x replaced by the distance from the vertical center line."""
    centroids = decode_region_field(signatures, "centroid")
    centroids[..., 0] = np.abs(centroids[..., 0] - 0.5)
    return centroids


FEATURE_EXTRACTORS: dict[str, Callable[[Array], Array]] = {
    "color": _extract_color,
    "texture": _extract_texture,
    "shape": _extract_shape,
    "layout": _extract_layout,
    "position": lambda signatures: decode_region_field(signatures, "centroid"),
}


def extract_region_features(signatures: Array, feature_names: Iterable[str]) -> Array:
    """Concatenate the named features of (n, size) signatures into an (n, MAX_REGIONS, d) array.

    The rows of absent regions are meaningless; see `compute_presence_mask`.
    """
    return np.concatenate([FEATURE_EXTRACTORS[name](signatures) for name in feature_names], axis=2)


def compute_presence_mask(signatures: Array) -> Array:
    """Return an (n, MAX_REGIONS) boolean mask of the regions that (n, size) signatures contain."""
    return decode_region_field(signatures, "weight") > 0
