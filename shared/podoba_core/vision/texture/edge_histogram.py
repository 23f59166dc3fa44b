"""The MPEG-7 edge histogram descriptor.

Won, Park and Park, "Efficient use of MPEG-7 edge histogram descriptor", ETRI Journal 24, 2002.
Each of about 1,100 blocks is classified as one of five edge types or as no edge, and the types are
counted on a 4 x 4 grid. The distance is the paper's: L1 over these 80 local bins, the histograms of
13 groups of cells, and the global histogram with a weight of five. The standard quantizes a bin to
three bits; here it is stored in one byte.
"""

from functools import cache

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.vectors import compute_manhattan_distances
from podoba_core.vision.resize import resize_image

GRID_SIDE = 4
TARGET_BLOCK_COUNT = 1100
EDGE_TYPES = ("vertical", "horizontal", "rising", "falling", "undirected")
EDGE_THRESHOLD = 11
SIGNATURE_SIZE = GRID_SIDE * GRID_SIDE * len(EDGE_TYPES)
EXTENDED_SIZE = SIGNATURE_SIZE + 14 * len(EDGE_TYPES)
DISTANCE_SCALE = 14.0
_SQRT_2 = 2**0.5
# One filter per edge type, over the four quadrants of a block in row-major order.
_EDGE_FILTERS = (
    (1, -1, 1, -1),
    (1, 1, -1, -1),
    (_SQRT_2, 0, 0, -_SQRT_2),
    (0, _SQRT_2, -_SQRT_2, 0),
    (2, -2, -2, 2),
)


def compute_edge_histogram(gray: Array) -> Array:
    """Return the (4, 4, 5) fractions of each cell's blocks that have each of `EDGE_TYPES`.

    `gray` is (h, w) uint8.
    """
    block_side = max(2, (gray.size / TARGET_BLOCK_COUNT) ** 0.5)
    # The number of blocks in one grid cell, vertically and horizontally.
    row_count, column_count = (max(1, round(side / block_side / GRID_SIDE)) for side in gray.shape)
    quadrant_means = resize_image(gray, 2 * GRID_SIDE * column_count, 2 * GRID_SIDE * row_count)
    blocks = (
        quadrant_means.astype(np.float32)
        .reshape(GRID_SIDE, row_count, 2, GRID_SIDE, column_count, 2)
        .transpose(2, 5, 0, 3, 1, 4)
    )
    strengths = np.abs(np.array(_EDGE_FILTERS, np.float32) @ blocks.reshape(4, -1))
    edge_types = strengths.argmax(0).reshape(GRID_SIDE * GRID_SIDE, -1)
    bins = edge_types + np.arange(0, SIGNATURE_SIZE, len(EDGE_TYPES))[:, None]
    counts = np.bincount(bins.ravel(), strengths.max(0) >= EDGE_THRESHOLD, SIGNATURE_SIZE)
    return counts.reshape(GRID_SIDE, GRID_SIDE, -1) / (row_count * column_count)


@cache
def _build_pooling_matrix() -> Array:
    """Return the (30, 16) matrix that averages grid cells into the extended histogram's groups.

    The groups are the 16 cells, 4 columns, 4 rows, 4 corners, the center and the whole image.
    """
    cells = np.eye(GRID_SIDE * GRID_SIDE, dtype=np.float32).reshape(GRID_SIDE, GRID_SIDE, -1)
    square_origins = ((0, 0), (0, 2), (2, 0), (2, 2), (1, 1))
    squares = [cells[top : top + 2, left : left + 2].mean((0, 1)) for top, left in square_origins]
    return np.vstack([*cells, cells.mean(0), cells.mean(1), *squares, 5 * cells.mean((0, 1))])


def extend_histograms(signatures: Array) -> Array:
    """Append the semi-global and global histograms to (n, 80) signatures, giving (n, 150)."""
    cell_histograms = signatures.reshape(-1, GRID_SIDE * GRID_SIDE, len(EDGE_TYPES))
    return np.asarray((_build_pooling_matrix() @ cell_histograms).reshape(-1, EXTENDED_SIZE))


EDGE_HISTOGRAM = Descriptor(
    name="edge-histogram",
    version=1,
    family="texture",
    summary="MPEG-7: five kinds of edge, counted on a 4 x 4 grid",
    size=SIGNATURE_SIZE,
    extract=lambda image: compute_edge_histogram(image.texture_gray).ravel(),
    compute_distances=lambda queries, candidates: compute_manhattan_distances(
        extend_histograms(queries), extend_histograms(candidates)
    ),
    distance_scale=DISTANCE_SCALE,
    embedding=Embedding(EXTENDED_SIZE, "manhattan", DISTANCE_SCALE, extend_histograms),
    quantization_step=1 / 255,
)
