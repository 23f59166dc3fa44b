"""The WBIIS descriptor: the coarsest Daubechies wavelet coefficients of three color components.

Wang, Wiederhold, Firschein and Wei, "Content-based image indexing and searching using Daubechies'
wavelets", International Journal on Digital Libraries 1(4), 1998. The image is resized to 128 x 128
and decomposed four times, which yields an 8 x 8 approximation and three 8 x 8 detail bands. The
distance is a weighted sum of the Euclidean distances of these bands. The paper prefilters by the
standard deviations of the approximations and then by coarser coefficients; here the approximations
are the embedding, which serves that purpose. The weights differ from the paper's.
"""

from functools import cache

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_euclidean_distances
from podoba_core.vision.image import Picture
from podoba_core.vision.region_patches import pad_with_mean
from podoba_core.vision.resize import resize_image
from podoba_core.vision.texture import wavelets

IMAGE_SIDE, LEVEL_COUNT, BAND_SIDE = 128, 4, 8
SIGNATURE_SHAPE = (4, 3, BAND_SIDE * BAND_SIDE)  # bands, components, coefficients
SIGNATURE_SIZE = 4 * 3 * BAND_SIDE * BAND_SIDE
# Converts RGB minus `MID_GRAY` to intensity, red-blue and magenta-green components.
COLOR_TRANSFORM = ((1 / 3, 1 / 3, 1 / 3), (1 / 2, 0, -1 / 2), (1 / 4, -1 / 2, 1 / 4))
MID_GRAY = 128
BAND_WEIGHTS, COMPONENT_WEIGHTS = (1, 0.2, 0.2, 0.2), (1, 2, 4)


@cache
def _build_analysis_matrix() -> Array:
    """Return the (16, 128) unit-gain transform to the last level: low-pass rows, then high-pass."""
    low_pass = np.eye(IMAGE_SIDE, dtype=np.float32)
    for _ in range(LEVEL_COUNT):
        low_pass, high_pass = wavelets.decompose_along_axis(
            low_pass / 2**0.5, wavelets.DAUBECHIES_8, 0
        )
    return np.vstack([low_pass, high_pass])


def extract_coarse_coefficients(image: Picture) -> Array:
    """Return the (768,) coefficients, flattened from `SIGNATURE_SHAPE` and offset into 0..255.

    Pixels outside a mask are replaced by the region's mean color.
    """
    rgb = image.rgb if image.mask is None else pad_with_mean(image.rgb, image.mask)[0]
    centered = resize_image(rgb, IMAGE_SIDE, IMAGE_SIDE).astype(np.float32) - MID_GRAY
    analysis_matrix = _build_analysis_matrix()
    rows = (analysis_matrix @ centered.reshape(IMAGE_SIDE, -1)).reshape(-1, IMAGE_SIDE, 3)
    coefficients = (analysis_matrix @ rows) @ np.transpose(COLOR_TRANSFORM)
    bands = coefficients.reshape(2, BAND_SIDE, 2, BAND_SIDE, 3).transpose(0, 2, 4, 1, 3)
    return np.asarray(np.clip(bands.ravel() + MID_GRAY, 0, 255))


def _compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) weighted sums of the Euclidean distances per band and color component."""
    weights = np.outer(BAND_WEIGHTS, COMPONENT_WEIGHTS).ravel()
    query_bands = np.split(queries, len(weights), 1)
    candidate_bands = np.split(candidates, len(weights), 1)
    distances = map(compute_euclidean_distances, query_bands, candidate_bands, strict=True)
    return np.tensordot(weights, list(distances), 1)


def _embed_signatures(signatures: Array) -> Array:
    """Return the (n, 192) approximation bands, weighted by color component."""
    weights = np.array(COMPONENT_WEIGHTS, np.float32)[:, None]
    approximations = signatures.reshape(-1, *SIGNATURE_SHAPE)[:, 0] * weights
    return np.asarray(approximations.reshape(len(signatures), -1))


WBIIS = Descriptor(
    name="wbiis",
    version=1,
    family="texture",
    summary="Layout of colour and of coarse edges: the lowest Daubechies wavelet coefficients",
    size=SIGNATURE_SIZE,
    extract=extract_coarse_coefficients,
    compute_distances=_compute_distances,
    distance_scale=1630.0,
    embedding=Embedding(3 * BAND_SIDE * BAND_SIDE, "euclidean", 900.0, _embed_signatures),
    quantization_step=1,
)
