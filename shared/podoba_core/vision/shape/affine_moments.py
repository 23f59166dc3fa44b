"""Affine moment invariants of a silhouette.

Flusser and Suk, "Pattern recognition by affine moment invariants", Pattern Recognition 26, 1993.

The first signature value is their first invariant. Their next three use third-order moments, which
vanish for any shape that is symmetric under a 180-degree rotation. The remaining values are
therefore obtained by normalization: once the covariance is the identity, affine copies differ only
by a rotation or a reflection, and moment magnitudes are invariant to both. The third-order
magnitudes determine the paper's third and fourth invariants. The moments are computed in the
Zernike basis, in which higher orders are not redundant with lower ones.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Embedding
from podoba_core.vision.distance.vectors import compute_euclidean_distances
from podoba_core.vision.shape.contour import to_xy
from podoba_core.vision.shape.moments import MASK_SIZE_PIXELS, compute_covariance
from podoba_core.vision.shape.silhouette import (
    POSE_AND_NOISE_INVARIANCES,
    build_shape_descriptor,
    build_shape_extractor,
)
from podoba_core.vision.shape.silhouette_geometry import Silhouette
from podoba_core.vision.shape.zernike import compute_zernike_moments, list_zernike_indices

MAX_ORDER = 14
SIGNATURE_SIZE = len(list_zernike_indices(MAX_ORDER))
FIRST_INVARIANT_WEIGHT = 0.2
DISTANCE_SCALE = 0.57


def compute_first_invariant(mask: Array) -> float:
    """Return (μ20 μ02 - μ11²) / μ00⁴ of an (H, W) mask. An ellipse has the minimum, 1 / 16π²."""
    return float(np.linalg.det(compute_covariance(mask)) / np.count_nonzero(mask) ** 2)


def render_whitened_mask(silhouette: Silhouette) -> Array:
    """Render the silhouette as a mask after scaling it to equal variance in all directions."""
    variances, axes = np.linalg.eigh(compute_covariance(silhouette.render_mask(MASK_SIZE_PIXELS)))
    whitening = axes / np.sqrt(variances) @ [1, 1j]
    whitened = Silhouette([to_xy(contour) @ whitening for contour in silhouette.contours])
    return whitened.render_mask(MASK_SIZE_PIXELS)


def extract_affine_moments_signature(silhouette: Silhouette) -> Array:
    """Return the log of the first invariant, then the square roots of the moment magnitudes."""
    mask = render_whitened_mask(silhouette)
    # The moment (2, 2) is zero after whitening.
    zero_moment_index = list_zernike_indices(MAX_ORDER).index((2, 2))
    moments = np.delete(compute_zernike_moments(mask, MAX_ORDER), zero_moment_index)
    log_invariant = np.log(16 * np.pi**2 * compute_first_invariant(mask))
    return np.append(FIRST_INVARIANT_WEIGHT * log_invariant, np.sqrt(np.abs(moments)))


AFFINE_MOMENTS = build_shape_descriptor(
    name="affine-moments",
    version=1,
    summary="Moments of the region that no stretch or shear changes",
    size=SIGNATURE_SIZE,
    extract=build_shape_extractor(extract_affine_moments_signature),
    compute_distances=compute_euclidean_distances,
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(SIGNATURE_SIZE, "euclidean", DISTANCE_SCALE),
    invariant_to=(*POSE_AND_NOISE_INVARIANCES, "shear"),
)
