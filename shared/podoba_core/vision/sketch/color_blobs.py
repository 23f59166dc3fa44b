"""The `color-blobs` descriptor: a coarse color layout that matches painted sketches to photos.

The signature is a 14 x 14 grid stretched over the image. Each cell holds L, a, b and its coverage:
the fraction of the cell that is painted, which is 1 in a photo. Chroma is compressed before colors
are compared, so that a muted green is close to a saturated one. Each painted cell, together with
its neighbors, is matched within a radius of a few cells. Unpainted cells cost nothing, so the
distance is asymmetric.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_squared_distances, normalize_rows
from podoba_core.vision.resize import resize_image

GRID_SIZE = 14
SEARCH_RADIUS_CELLS = 3
TRANSLATION_COST_PER_CELL = 0.025
# The standard deviation of a Gaussian group of cells that are translated together.
NEIGHBORHOOD_SIGMA_CELLS = 5.0
# For comparison, L is divided by `LIGHTNESS_SCALE`, and a chroma c is mapped to
# MAX_COMPRESSED_CHROMA * c / (c + CHROMA_MIDPOINT).
LIGHTNESS_SCALE = 25.0
CHROMA_MIDPOINT = 25.0
MAX_COMPRESSED_CHROMA = 1.7
POOLING_GRID_SIZE = 6
# Twelve chromatic colors and three grays: see `_build_palette`.
PALETTE_SIZE = 15
# The affine map from L, a, b and coverage to the range of a byte.
_BYTE_SCALES = np.array([2.55, 1, 1, 255], np.float32)
_BYTE_OFFSETS = np.array([0, 128, 128, 0], np.float32)


def extract_color_blobs_signature(rgb: Array, painted_mask: Array | None = None) -> Array:
    """Return the signature of an (H, W, 3) uint8 image, ignoring pixels outside `painted_mask`."""
    if painted_mask is None:
        coverage = np.ones(rgb.shape[:2], np.float32)
    else:
        coverage = painted_mask.astype(np.float32)
    premultiplied = np.dstack([rgb_to_lab(rgb) * coverage[..., None], coverage])
    cells = resize_image(premultiplied, GRID_SIZE, GRID_SIZE)
    cells[..., :3] /= np.maximum(cells[..., 3:], 1e-3)
    return np.asarray(np.rint(cells * _BYTE_SCALES + _BYTE_OFFSETS).clip(0, 255).ravel())


def _decode_signatures(signatures: Array) -> tuple[Array, Array]:
    """Return the (n, cells, 3) colors in the comparison space, and the (n, cells) coverage."""
    encoded = signatures.reshape(len(signatures), -1, 4).astype(np.float32)
    cells = (encoded - _BYTE_OFFSETS) / _BYTE_SCALES
    lightness = cells[..., :1] / LIGHTNESS_SCALE
    chroma = np.hypot(cells[..., 1:2], cells[..., 2:3])
    compressed_ab = cells[..., 1:3] * MAX_COMPRESSED_CHROMA / (chroma + CHROMA_MIDPOINT)
    return np.dstack([lightness, compressed_ab]), cells[..., 3]


def _build_gaussian_windows(centers: Array, sigma: float) -> Array:
    """Return (k * k, cells) Gaussian weights, with (k,) `centers` along both grid axes."""
    axis_weights = np.exp(-0.5 * np.square((np.arange(GRID_SIZE) - centers[:, None]) / sigma))
    return np.kron(axis_weights, axis_weights).astype(np.float32)


def _compute_query_distances(colors: Array, coverage: Array, candidate_colors: Array) -> Array:
    """Return the (n,) distances from one decoded query to (3, cells, n) candidate colors."""
    painted_cells = np.flatnonzero(coverage)
    colors, weights = colors[painted_cells], coverage[painted_cells]
    # A small blob is intentional, so rare colors get more weight than their area.
    color_frequencies = np.exp(-4 * compute_squared_distances(colors, colors)) @ weights
    weights = weights / color_frequencies**0.75
    windows = _build_gaussian_windows(np.linspace(1, GRID_SIZE - 2, 4), NEIGHBORHOOD_SIGMA_CELLS)
    group_weights = windows[:, painted_cells]
    group_weights *= weights / weights.sum() / group_weights.sum(0)
    min_costs = np.full((len(group_weights), candidate_colors.shape[2]), np.inf, np.float32)
    search_size = 2 * SEARCH_RADIUS_CELLS + 1
    for i, j in np.ndindex(search_size, search_size):
        shift = np.array([[i], [j]]) - SEARCH_RADIUS_CELLS
        shift_length = np.hypot(*shift)[0]
        if shift_length > SEARCH_RADIUS_CELLS + 0.2:
            continue
        rows, columns = (np.divmod(painted_cells, GRID_SIZE) + shift).clip(0, GRID_SIZE - 1)
        squared_distances = np.square(
            candidate_colors[:, rows * GRID_SIZE + columns] - colors.T[..., None]
        ).sum(0)
        shift_cost = np.float32(TRANSLATION_COST_PER_CELL * shift_length)
        costs = group_weights @ (squared_distances / (1 + squared_distances) + shift_cost)
        np.minimum(min_costs, costs, out=min_costs)
    return np.asarray(min_costs.sum(0))


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) costs of finding each query's painted colors in each candidate."""
    candidate_colors = np.ascontiguousarray(_decode_signatures(candidates)[0].T)
    return np.array(
        [
            _compute_query_distances(colors, coverage, candidate_colors)
            for colors, coverage in zip(*_decode_signatures(queries), strict=True)
        ]
    )


def _build_palette() -> Array:
    """Return (PALETTE_SIZE, 3) reference colors: six hues at two lightnesses, and three grays."""
    hues = 0.45 * MAX_COMPRESSED_CHROMA * np.exp(2j * np.pi * np.arange(6) / 6 + 0.3j)
    chromatic = [
        (lightness / LIGHTNESS_SCALE, hue.real, hue.imag) for lightness in (30, 70) for hue in hues
    ]
    grays = [(lightness / LIGHTNESS_SCALE, 0, 0) for lightness in (10, 50, 90)]
    return np.array(chromatic + grays, np.float32)


def _embed_signatures(signatures: Array) -> Array:
    """Return unit vectors of the similarity to each palette color, pooled on a 6 x 6 grid.

    All fully painted pooling regions have the same norm, so that a candidate's colors in the
    query's unpainted regions do not affect the cosine distance.
    """
    colors, coverage = _decode_signatures(signatures)
    similarities = np.exp(-compute_squared_distances(colors.reshape(-1, 3), _build_palette()))
    centers = (np.arange(POOLING_GRID_SIZE) + 0.5) * GRID_SIZE / POOLING_GRID_SIZE - 0.5
    windows = _build_gaussian_windows(centers, 1.0)
    pooled = np.sqrt(windows @ (similarities.reshape(*coverage.shape, -1) * coverage[..., None]))
    pooled -= 0.5 * pooled.mean(2, keepdims=True)
    target_norms = np.sqrt(coverage @ windows.T / windows.sum(1))
    pooled *= (target_norms / (np.linalg.norm(pooled, axis=2) + 1e-9))[..., None]
    return normalize_rows(pooled.reshape(len(signatures), -1))


COLOR_BLOBS = Descriptor(
    name="color-blobs",
    version=1,
    family="sketch",
    summary="Which colours lie where: what a sketch in blobs of colour finds photos by",
    size=GRID_SIZE * GRID_SIZE * 4,
    extract=lambda image: extract_color_blobs_signature(image.small_rgb),
    compute_distances=compute_distances,
    distance_scale=0.58,
    embedding=Embedding(
        size=POOLING_GRID_SIZE * POOLING_GRID_SIZE * PALETTE_SIZE,
        metric="cosine",
        distance_scale=0.37,
        embed=_embed_signatures,
    ),
    quantization_step=1,
)
