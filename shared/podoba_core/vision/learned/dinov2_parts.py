"""A descriptor that pools DINOv2's patch tokens into a few parts per image, for search by a box.

The tokens are reduced by a whitening projection that was learned from matching pairs, after
Mikolajczyk and Matas, "Improving descriptors for fast tree matching by optimal linear projection",
ICCV 2007. It attenuates the components that change when an object is moved into another photo.
The parts are k-means clusters of the projected tokens and their positions.

The embedding has one vector per part, and includes colors so that the same object ranks above
others of its category. An object often spans several parts, so the exact distance is that to the
nearest union of parts.

A signature consists of integers in 0..255: the parts' weights, their direction vectors, their color
histograms, the row and column counts of the patch grid, and the part label of each patch.
"""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from podoba_core.contracts.base import Box
from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.image import Picture
from podoba_core.vision.learned.dinov2 import (
    DINOV2_MODEL,
    PATCH_SIDE,
    PATCH_TOKENS_OUTPUT,
    TARGET_PATCH_COUNT,
    compute_patch_grid,
)
from podoba_core.vision.resize import resize_image

# The context that `extract_with_context` needs on each side of a box, as a fraction of its size.
CONTEXT_MARGIN_FRACTION = 0.5

SEEDS_PER_SIDE = 4
PART_COUNT = SEEDS_PER_SIDE**2
PROJECTED_DIMENSIONS = 128
INDEXED_DIMENSIONS = 84
MAX_PATCHES = 272  # exceeds `TARGET_PATCH_COUNT` because the sides of a grid are rounded
POSITION_WEIGHT = 0.5
KMEANS_ITERATIONS = 4
MAX_UNION_PARTS = 4
# A query box is also encoded alone on a canvas, at about the size that objects have in photos.
CANVAS_SIDE = PATCH_SIDE * round(TARGET_PATCH_COUNT**0.5)
CANVAS_FILL_FRACTION = 0.4
# A part adds to the score of a located box if its similarity exceeds this fraction of the best.
MIN_RELATIVE_SIMILARITY = 0.4
# Scales the penalty for the other parts, since a box around a whole object includes background.
BACKGROUND_COST = 0.4

# Lightness has half the weight, since it varies most between photos.
LAB_SCALES = np.array([0.5, 1, 1], np.float32) / 14
PALETTE = LAB_SCALES * np.array(
    [
        (10, 0, 0),  # black
        (50, 0, 0),  # gray
        (90, 0, 0),  # white
        (30, 10, 16),  # brown
        (68, 8, 20),  # tan
        (45, 40, 25),  # red
        (75, 5, 50),  # yellow
        (58, -18, 32),  # green
        (28, -12, 12),  # dark green
        (70, -6, -18),  # light blue
        (32, 4, -24),  # blue
        (55, 28, -10),  # purple
    ],
    np.float32,
)
COLOR_WEIGHT = 0.4  # the color histogram's fraction of an embedding vector's squared norm

# A (385, PROJECTED_DIMENSIONS) array: the projection matrix, then a row of offsets. It is generated
# by tests/benchmarks/fit_parts.py.
PROJECTION_PATH = Path(__file__).with_suffix(".npy")

# The layout of a signature. The first `PART_COUNT` values are the weights.
_DIRECTIONS_SLICE = slice(PART_COUNT, PART_COUNT + PART_COUNT * PROJECTED_DIMENSIONS)
_COLORS_SLICE = slice(_DIRECTIONS_SLICE.stop, _DIRECTIONS_SLICE.stop + PART_COUNT * len(PALETTE))
_GRID_SHAPE_START = _COLORS_SLICE.stop
_PART_LABELS_START = _GRID_SHAPE_START + 2
_SIGNATURE_SIZE = _PART_LABELS_START + MAX_PATCHES
_DIRECTION_ZERO_POINT = 128  # the stored value that represents 0


@cache
def _load_projection() -> Array:
    return np.asarray(np.load(PROJECTION_PATH), np.float32)


def _normalize_vectors(vectors: Array) -> Array:
    """Scale the last axis to unit length. An all-zero vector stays zero."""
    norms = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return np.asarray(vectors / np.maximum(norms, 1e-6)[..., None])


def extract_patch_tokens(image: Picture) -> Array:
    """Return DINOv2's patch tokens for `image`, as (rows, columns, 384)."""
    tokens = image.get_model_outputs(DINOV2_MODEL)[PATCH_TOKENS_OUTPUT]
    return tokens.reshape(*compute_patch_grid(image.rgb), -1)


def _project_tokens(tokens: Array) -> Array:
    """Whiten (rows, columns, 384) tokens to (rows * columns, PROJECTED_DIMENSIONS) unit vectors."""
    projection = _load_projection()
    matrix, offsets = projection[:-1], projection[-1]
    return _normalize_vectors(tokens.reshape(-1, tokens.shape[2]) @ matrix + offsets)


def _compute_patch_colors(rgb: Array, grid_shape: tuple[int, int]) -> Array:
    """Return each patch's soft histogram over `PALETTE`, as (rows * columns, len(PALETTE))."""
    row_count, column_count = grid_shape
    quadrant_colors = resize_image(rgb, 2 * column_count, 2 * row_count).astype(np.float32) / 255
    lab = cv2.cvtColor(quadrant_colors, cv2.COLOR_RGB2Lab).reshape(-1, 3) * LAB_SCALES
    # A softmax over the negative squared distances, whose constant term is omitted.
    logits = 2 * PALETTE @ lab.T - np.square(PALETTE).sum(1, keepdims=True)
    weights = np.exp(logits - logits.max(0))
    memberships = (weights / weights.sum(0)).T.reshape(row_count, 2, column_count, 2, -1)
    return np.asarray(memberships.mean((1, 3)).reshape(row_count * column_count, -1))


def _compute_axis_weights(patch_count: int, start: float, end: float) -> Array:
    """Return each patch's overlap with `start`..`end` along one axis, weighted by a Gaussian."""
    edges = np.linspace(0, 1, patch_count + 1)
    center_offsets = (edges[1:] + edges[:-1] - start - end) / max(end - start, 1 / patch_count)
    overlaps = np.diff(edges.clip(start, end)) + 1e-9  # a box may have zero area
    return np.asarray(overlaps * np.exp(-np.square(center_offsets)), np.float32)


def compute_box_weights(grid_shape: tuple[int, ...], box: Box) -> Array:
    """Return (rows * columns,) patch weights that sum to one and peak at the center of `box`."""
    left, top, right, bottom = box
    row_weights = _compute_axis_weights(grid_shape[0], top, bottom)
    column_weights = _compute_axis_weights(grid_shape[1], left, right)
    weights = np.outer(row_weights, column_weights).ravel()
    return np.asarray(weights / weights.sum())


def center_on_canvas(image: Picture, box: Box) -> tuple[Picture, Box]:
    """Return a gray square image with the content of `box` at its center, and the box there."""
    crop = image.crop(box).rgb
    size = np.array(crop.shape[1::-1])
    scale = CANVAS_SIDE * min(CANVAS_FILL_FRACTION / size.prod() ** 0.5, 1 / size.max())
    width, height = np.maximum(np.rint(size * scale), 1).astype(int).tolist()
    x, y = (CANVAS_SIDE - width) // 2, (CANVAS_SIDE - height) // 2
    canvas = np.full((CANVAS_SIDE, CANVAS_SIDE, 3), 128, np.uint8)
    canvas[y : y + height, x : x + width] = resize_image(crop, width, height)
    left, top, right, bottom = (edge / CANVAS_SIDE for edge in (x, y, x + width, y + height))
    return Picture(canvas, run_model=image.run_model), (left, top, right, bottom)


def _build_membership_matrix(part_labels: Array) -> Array:
    """Return the (PART_COUNT, patches) float32 one-hot encoding of `part_labels`."""
    return np.asarray(part_labels == np.arange(PART_COUNT)[:, None], np.float32)


def _assign_parts(tokens: Array, grid_shape: tuple[int, int]) -> Array:
    """Return the (rows * columns,) part labels, by k-means initialized with a regular grid."""
    positions = np.indices(grid_shape).reshape(2, -1).T
    points = np.hstack(
        [tokens, positions * (POSITION_WEIGHT / TARGET_PATCH_COUNT**0.5)], dtype=np.float32
    )
    part_labels: Array = (positions * SEEDS_PER_SIDE // grid_shape) @ [SEEDS_PER_SIDE, 1]
    for _ in range(KMEANS_ITERATIONS):
        memberships = _build_membership_matrix(part_labels)
        centers = memberships @ points / np.maximum(memberships.sum(1, keepdims=True), 1)
        part_labels = (np.square(centers).sum(1) - 2 * points @ centers.T).argmin(1)
    return part_labels


def _build_signature(token_sums: Array, color_sums: Array) -> Array:
    """Return the signature of parts given as one row each. The patch labels are left zero."""
    signature = np.zeros(_SIGNATURE_SIZE, np.float32)
    signature[: len(token_sums)] = np.ceil(np.linalg.norm(token_sums, axis=1)).clip(max=255)
    max_magnitudes = np.maximum(np.abs(token_sums).max(1, keepdims=True), 1e-6)
    directions = np.rint(token_sums / max_magnitudes * 127).ravel()
    signature[_DIRECTIONS_SLICE][: directions.size] = _DIRECTION_ZERO_POINT + directions
    # The cosine of the square roots of two histograms is their Hellinger affinity.
    colors = np.rint(255 * _normalize_vectors(np.sqrt(color_sums))).ravel()
    signature[_COLORS_SLICE][: colors.size] = colors
    return signature


def _extract_signature(image: Picture) -> Array:
    grid_shape = compute_patch_grid(image.rgb)
    tokens = _project_tokens(extract_patch_tokens(image))
    patch_colors = _compute_patch_colors(image.small_rgb, grid_shape)
    part_labels = _assign_parts(tokens, grid_shape)
    memberships = _build_membership_matrix(part_labels)
    signature = _build_signature(memberships @ tokens, memberships @ patch_colors)
    signature[_GRID_SHAPE_START:_PART_LABELS_START] = grid_shape
    signature[_PART_LABELS_START:][: len(part_labels)] = part_labels
    return signature


def _extract_box_signature(image: Picture, box: Box) -> Array:
    """Return a signature with one part, pooled from `box` in its context and on a plain canvas.

    Both are used because the context helps to identify an object, but can also be misleading.
    """
    pooled_token = sum(
        compute_box_weights(compute_patch_grid(view.rgb), view_box)
        @ _project_tokens(extract_patch_tokens(view))
        for view, view_box in ((image, box), center_on_canvas(image, box))
    )
    crop = image.crop(box).small_rgb
    grid_shape = compute_patch_grid(crop)
    # The weights are squared, since background in the corners affects colors more than tokens.
    color_weights = compute_box_weights(grid_shape, (0, 0, 1, 1)) ** 2
    colors = color_weights @ _compute_patch_colors(crop, grid_shape)
    return _build_signature(np.atleast_2d(pooled_token), colors[None])


def _decode_directions(signatures: Array, dimension_count: int = PROJECTED_DIMENSIONS) -> Array:
    """Return (n, PART_COUNT, dimension_count) unit vectors, which are zero for absent parts."""
    codes = signatures[:, _DIRECTIONS_SLICE].reshape(-1, PART_COUNT, PROJECTED_DIMENSIONS)
    is_present = signatures[:, :PART_COUNT, None] > 0
    return _normalize_vectors((codes[..., :dimension_count] - _DIRECTION_ZERO_POINT) * is_present)


def _embed_signatures(signatures: Array) -> Array:
    """Return one unit vector per part: its truncated direction, then its color histogram."""
    colors = _normalize_vectors(signatures[:, _COLORS_SLICE].reshape(-1, PART_COUNT, len(PALETTE)))
    directions = _decode_directions(signatures, INDEXED_DIMENSIONS)
    return np.concatenate([directions * (1 - COLOR_WEIGHT) ** 0.5, colors * COLOR_WEIGHT**0.5], 2)


def _decode_query_parts(query: Array) -> Array:
    """Return the (k, PROJECTED_DIMENSIONS) directions of the parts present in one signature."""
    return np.asarray(_decode_directions(query[None])[0, query[:PART_COUNT] > 0])


def _compute_best_union_cosines(dot_products: Array, gram_matrices: Array) -> Array:
    """Return the (n, k) highest cosines of k query vectors with a greedy union of parts.

    A union is the sum of its parts' vectors. The sums are never formed, since their dot products
    and norms follow from the arguments.

    Parameters
    ----------
    dot_products : (n, k, PART_COUNT) array
        The dot products of the query's unit vectors with each candidate's parts.
    gram_matrices : (n, PART_COUNT, PART_COUNT) array
        The dot products among each candidate's parts.
    """
    candidate_indices, query_indices = np.ogrid[: len(dot_products), : dot_products.shape[1]]
    # For each part, the dot product and the squared norm that the union would have with it added.
    trial_products = dot_products
    trial_norms = np.broadcast_to(np.einsum("nii->ni", gram_matrices)[:, None], dot_products.shape)
    union_norms = np.zeros((*dot_products.shape[:2], 1), np.float32)  # also squared
    is_available = trial_norms > 0
    best_cosines = np.full(dot_products.shape[:2], -1, np.float32)
    for _ in range(MAX_UNION_PARTS):
        cosines = np.where(
            is_available, trial_products / np.sqrt(np.maximum(trial_norms, 1e-6)), -1
        )
        best_parts = cosines.argmax(2)
        selection = candidate_indices, query_indices, best_parts
        best_cosines = np.maximum(best_cosines, cosines[selection])
        is_available[selection] = False
        new_union_norms = trial_norms[selection][..., None]
        cross_terms = 2 * gram_matrices[candidate_indices, best_parts]
        trial_products = trial_products + dot_products[selection][..., None]
        trial_norms = trial_norms + new_union_norms - union_norms + cross_terms
        union_norms = new_union_norms
    return best_cosines


def _compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) mean cosine distances from each query part to its best union of parts."""
    part_vectors = _decode_directions(candidates) * candidates[:, :PART_COUNT, None]
    transposed_vectors = part_vectors.swapaxes(1, 2)
    gram_matrices = part_vectors @ transposed_vectors
    mean_cosines = []
    for query in queries:
        dot_products = _decode_query_parts(query) @ transposed_vectors
        mean_cosines.append(_compute_best_union_cosines(dot_products, gram_matrices).mean(1))
    return np.asarray(np.maximum(1 - np.array(mean_cosines), 0))


@cache
def _enumerate_intervals(cell_count: int) -> tuple[Array, Array]:
    """Return all intervals of cells, as (k, cell_count) indicators and (k, 2) bounds in 0..1."""
    bounds = np.transpose(np.triu_indices(cell_count + 1, 1))
    cell_indices = np.arange(cell_count)
    indicators = (bounds[:, :1] <= cell_indices) & (cell_indices < bounds[:, 1:])
    return indicators.astype(np.float32), bounds / cell_count


def _find_max_sum_box(scores: Array) -> Array:
    """Return the (4,) box with the highest sum in a (rows, columns) grid of `scores`."""
    row_indicators, row_bounds = _enumerate_intervals(scores.shape[0])
    column_indicators, column_bounds = _enumerate_intervals(scores.shape[1])
    box_sums = row_indicators @ (scores @ column_indicators.T)
    row_interval, column_interval = divmod(int(box_sums.argmax()), len(column_indicators))
    (top, bottom), (left, right) = row_bounds[row_interval], column_bounds[column_interval]
    return np.array([left, top, right, bottom])


def _locate_matches(query: Array, candidates: Array) -> Array:
    """Return, per candidate, the (4,) box that best covers the parts similar to `query`."""
    similarities = (_decode_directions(candidates) @ _decode_query_parts(query).T).max(2)
    scores = similarities - MIN_RELATIVE_SIMILARITY * similarities.max(1, keepdims=True)
    scores[scores < 0] *= BACKGROUND_COST
    boxes = np.zeros((len(candidates), 4))
    layouts = candidates[:, _GRID_SHAPE_START:].astype(int)
    for box, part_scores, layout in zip(boxes, scores, layouts, strict=True):
        row_count, column_count = layout[:2].tolist()
        part_labels = layout[2 : 2 + row_count * column_count]
        box[:] = _find_max_sum_box(part_scores[part_labels].reshape(row_count, column_count))
    return boxes


DINOV2_PARTS = Descriptor(
    name="dinov2-parts",
    version=1,
    family="learned",
    summary="The things in the image, each with its place: DINOv2's patches, pooled into parts",
    size=_SIGNATURE_SIZE,
    extract=_extract_signature,
    compute_distances=_compute_distances,
    distance_scale=0.85,
    embedding=Embedding(
        INDEXED_DIMENSIONS + len(PALETTE), "cosine", 0.6, _embed_signatures, is_multivector=True
    ),
    model=DINOV2_MODEL,
    quantization_step=1,
    extract_with_context=_extract_box_signature,
    locate_matches=_locate_matches,
)
