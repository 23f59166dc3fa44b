"""The palette descriptor: an image's main colors, comparable with a textual color query.

A signature holds up to eight colors (R, G, B and pixel fraction), the fractions of the eleven basic
color names, and a flag that marks a text query. For comparison it is converted to two histograms:
one over the names, and one that distributes the colors over a Lab grid. Their square roots are
intersected, so that some of every color scores higher than much of one color.

Between two images, the colors of each must occur in the other. A text query only requires that its
own colors occur in the image, with at least the requested fractions.
"""

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.color import fuzzy_lab, names
from podoba_core.vision.color.clustering import (
    assign_clusters,
    build_color_table,
    compute_cluster_means,
    quantize_colors,
)
from podoba_core.vision.color.pixels import sample_colors
from podoba_core.vision.color.spaces import rgb_to_lab
from podoba_core.vision.descriptor import Descriptor, Embedding

MAX_COLORS = 8
SAMPLE_SIDE = 64
MIN_SEED_DISTANCE = 14.0  # Lab units
MIN_REPORTED_FRACTION = 0.005
LAB_GRID_CENTERS = ((6, 28, 50, 73, 96), (-45, -16, 0, 20, 55), (-50, -18, 0, 22, 60))
LAB_GRID_WEIGHT = 0.6

# The layout of a signature.
_COLOR_TABLE_SLICE = slice(4 * MAX_COLORS)
_NAME_FRACTIONS_SLICE = slice(4 * MAX_COLORS, -1)
_TEXT_QUERY_FLAG_INDEX = -1

_GRID_BIN_COUNT = 5**3
# The square roots of n fractions sum to at most the square root of n.
_MAX_HISTOGRAM_SUM = len(names.BASIC_COLOR_NAMES) ** 0.5 + LAB_GRID_WEIGHT * _GRID_BIN_COUNT**0.5


def build_palette_signature(
    rgb: Array, color_fractions: Array, name_fractions: Array, *, is_text_query: bool = False
) -> Array:
    """Return a (44,) float32 palette signature.

    Parameters
    ----------
    rgb : (k, 3) array
        The colors, in 0..255.
    color_fractions : (k,) array
        The fraction of the image that each color covers.
    name_fractions : (11,) array
        The fraction of the image that has each of `names.BASIC_COLOR_NAMES`.
    is_text_query
        Whether a matching image may also contain other colors.
    """
    table = build_color_table(np.rint(rgb), color_fractions, MAX_COLORS)
    return np.concatenate([table.ravel(), name_fractions, [is_text_query]]).astype(np.float32)


def extract_palette(rgb: Array) -> Array:
    """Return the (44,) palette signature of (n, 3) uint8 pixels."""
    colors, weights = quantize_colors(rgb)
    lab = rgb_to_lab(colors)
    labels = assign_clusters(lab, weights, MAX_COLORS, MIN_SEED_DISTANCE)
    main_colors, color_fractions = compute_cluster_means(labels, colors, weights)
    name_fractions = weights @ names.compute_name_memberships(lab)
    return build_palette_signature(main_colors, color_fractions, name_fractions)


def list_palette_colors(signature: Array) -> list[tuple[str, str, float]]:
    """Return each color's `#rrggbb` code, basic name and fraction, by descending fraction."""
    table = signature[_COLOR_TABLE_SLICE].reshape(-1, 4)
    table = table[table[:, 3] >= min(MIN_REPORTED_FRACTION, table[0, 3])]
    color_names = names.classify_colors(rgb_to_lab(table[:, :3]))
    return [
        (f"#{row[:3].astype(np.uint8).tobytes().hex()}", color_name, round(float(row[3]), 3))
        for row, color_name in zip(table, color_names, strict=True)
    ]


def _compute_sqrt_histograms(signatures: Array) -> Array:
    """Return the (n, 136) square roots of the name and Lab histograms of (n, 44) signatures."""
    tables = signatures[:, _COLOR_TABLE_SLICE].reshape(len(signatures), -1, 4)
    lab, fractions = rgb_to_lab(tables[..., :3]), tables[..., 3:]
    lightness, green_red, blue_yellow = (
        fuzzy_lab.compute_memberships(lab[..., channel], centers)
        for channel, centers in enumerate(LAB_GRID_CENTERS)
    )
    chroma = (green_red[..., None] * blue_yellow[..., None, :]).reshape(*lab.shape[:2], -1)
    lab_histograms = ((lightness * fractions).swapaxes(1, 2) @ chroma).reshape(len(tables), -1)
    name_histograms = signatures[:, _NAME_FRACTIONS_SLICE]
    return np.hstack([np.sqrt(name_histograms), LAB_GRID_WEIGHT * np.sqrt(lab_histograms)])


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return (m, n) distances: one minus the normalized intersection of the histograms.

    The intersection is divided by the query's sum for a text query, and by the larger of the two
    sums for an image query.
    """
    query_histograms = _compute_sqrt_histograms(queries)
    candidate_histograms = _compute_sqrt_histograms(candidates)
    intersections = np.array(
        [np.minimum(candidate_histograms, query).sum(1) for query in query_histograms]
    )
    is_image_query = 1 - queries[:, _TEXT_QUERY_FLAG_INDEX, None]
    normalizers = np.maximum(
        query_histograms.sum(1)[:, None], candidate_histograms.sum(1) * is_image_query
    )
    return np.asarray(np.maximum(1 - intersections / normalizers, 0))


def embed_signatures(signatures: Array) -> Array:
    """Return (n, 137) vectors: the square-root histograms, followed by a slack value.

    The slack gives the vectors of all images the same sum, and is 0 for a text query. The
    Manhattan distance from a text query then ranks images exactly as `compute_distances` does.
    """
    histograms = _compute_sqrt_histograms(signatures)
    is_image = 1 - signatures[:, _TEXT_QUERY_FLAG_INDEX]
    return np.column_stack([histograms, (_MAX_HISTOGRAM_SUM - histograms.sum(1)) * is_image])


def _build_record_fields(signature: Array) -> dict[str, object]:
    return {
        "palette": [
            {"color": hex_code, "name": color_name, "share": fraction}
            for hex_code, color_name, fraction in list_palette_colors(signature)
        ]
    }


PALETTE = Descriptor(
    name="palette",
    version=1,
    family="color",
    summary="The main colours and their shares; what a search by typed colours compares",
    size=4 * MAX_COLORS + len(names.BASIC_COLOR_NAMES) + 1,
    extract=lambda image: extract_palette(sample_colors(image, SAMPLE_SIDE)),
    compute_distances=compute_distances,
    distance_scale=0.49,
    embedding=Embedding(
        len(names.BASIC_COLOR_NAMES) + _GRID_BIN_COUNT + 1, "manhattan", 5.4, embed_signatures
    ),
    build_record_fields=_build_record_fields,
)
