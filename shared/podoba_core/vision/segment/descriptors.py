"""The `regions` descriptor, and its variants with other distances between sets of regions.

After SIMPLIcity: Wang, Li and Wiederhold, IEEE TPAMI 23(9), 2001.

Differences from the paper: two regions are compared by color, texture, shape and position together;
the cost saturates smoothly instead of in three steps; and a region's significance grows more slowly
than its area.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.distance.assignment import compute_assignment_distances
from podoba_core.vision.distance.emd import compute_emd
from podoba_core.vision.distance.fuzzy_matching import compute_ufm_distances
from podoba_core.vision.distance.hausdorff import compute_hausdorff_distances
from podoba_core.vision.distance.irm import compute_irm_distances
from podoba_core.vision.distance.sets import compute_squared_member_distances
from podoba_core.vision.distance.wald_wolfowitz import compute_wald_wolfowitz_statistics
from podoba_core.vision.segment.features import compute_presence_mask, extract_region_features
from podoba_core.vision.segment.regions import (
    MAX_REGIONS,
    SIGNATURE_SIZE,
    decode_region_field,
    extract_default_regions,
)

# Takes the query's (a, d) points and (a,) weights, then the candidates' (n, b, d) points and (n, b)
# weights. Returns (n,) distances.
type SetDistance = Callable[[Array, Array, Array, Array], Array]

APPEARANCE_FEATURES = ("color", "texture")
MATCHING_FEATURES = (*APPEARANCE_FEATURES, "shape", "layout")
SIGNIFICANCE_POWER = 2 / 3
# The squared feature distance at which matching two regions costs 0.5.
HALF_COST_SQUARED_DISTANCE = 2.0
# A region is included in the match box if its cost exceeds the lowest cost by at most this.
LOCALIZATION_COST_MARGIN = 0.1
COLOR_SAMPLE_COUNT = 32


def _compute_significance(signatures: Array) -> Array:
    """Compute (n, MAX_REGIONS) region weights that sum to 1 in each image."""
    weights = decode_region_field(signatures, "weight") ** SIGNIFICANCE_POWER
    return np.asarray(weights / weights.sum(1, keepdims=True))


def _compute_costs(query_points: Array, candidate_points: Array) -> Array:
    """Compute the (n, a, b) costs, in 0..1, of matching (a, d) points to (n, b, d) points."""
    costs = compute_squared_member_distances(query_points, candidate_points)
    costs /= costs + HALF_COST_SQUARED_DISTANCE
    return costs


def _compute_set_distances(set_distance: SetDistance, queries: Array, candidates: Array) -> Array:
    """Compute the (m, n) distances between signatures, as weighted sets of regions."""
    candidate_points = extract_region_features(candidates, MATCHING_FEATURES)
    candidate_weights = _compute_significance(candidates)
    query_points = extract_region_features(queries, MATCHING_FEATURES)
    query_weights = _compute_significance(queries)
    distances = []
    for points, weights in zip(query_points, query_weights, strict=True):
        is_present = weights > 0
        distances.append(
            set_distance(
                points[is_present], weights[is_present], candidate_points, candidate_weights
            )
        )
    return np.array(distances)


def _make_cost_based_distance(
    reduce_costs: Callable[[Array, Array, Array], Array],
) -> Callable[[Array, Array], Array]:
    """Return a signature distance, given a function of the costs and both sets' weights."""

    def compute_set_distance(
        query_points: Array, query_weights: Array, candidate_points: Array, candidate_weights: Array
    ) -> Array:
        costs = _compute_costs(query_points, candidate_points)
        return reduce_costs(costs, query_weights, candidate_weights)

    return partial(_compute_set_distances, compute_set_distance)


def _sample_colors(signatures: Array) -> Array:
    """Draw (n, COLOR_SAMPLE_COUNT, 3) Lab colors from the regions, in proportion to their areas."""
    cumulative_areas = decode_region_field(signatures, "weight").cumsum(1)
    quantiles = (np.arange(COLOR_SAMPLE_COUNT) + 0.5) / COLOR_SAMPLE_COUNT
    thresholds = quantiles * cumulative_areas[:, -1:]
    region_indices = (cumulative_areas[:, None] < thresholds[..., None]).sum(2)
    sampled = np.arange(len(signatures))[:, None], region_indices
    means = decode_region_field(signatures, "color")
    # Adding 1 keeps the samples of a uniform region distinct, as the runs test assumes.
    deviations = np.square(decode_region_field(signatures, "texture")[..., -3:]) + 1
    noise = np.random.default_rng(0).standard_normal((COLOR_SAMPLE_COUNT, 3), np.float32)
    return np.asarray(means[sampled] + deviations[sampled] * noise)


def _compute_wald_wolfowitz_distances(queries: Array, candidates: Array) -> Array:
    """Compute (m, n) distances from the deficit of runs between the images' color samples.

    Many images have no deficit, so the mean absolute difference of the samples breaks ties.
    """
    candidate_samples = _sample_colors(candidates)
    return np.array(
        [
            np.maximum(-compute_wald_wolfowitz_statistics(query_sample, candidate_samples), 0)
            + np.abs(candidate_samples - query_sample).mean((1, 2)) / 50
            for query_sample in _sample_colors(queries)
        ]
    )


def locate_matching_regions(query: Array, candidates: Array) -> Array:
    """Return the (n, 4) bounding boxes of the candidate regions most similar to the query's.

    `query` is (size,) and `candidates` is (n, size). Each query region is matched to its most
    similar region, and matches with a high cost are excluded from the box.
    """
    queries = query[None]
    query_points = extract_region_features(queries, APPEARANCE_FEATURES)
    candidate_points = extract_region_features(candidates, APPEARANCE_FEATURES)
    costs = _compute_costs(query_points[compute_presence_mask(queries)], candidate_points)
    costs = np.where(compute_presence_mask(candidates)[:, None], costs, np.inf)
    match_costs = costs.min(2)
    max_costs = match_costs.min(1, keepdims=True) + LOCALIZATION_COST_MARGIN
    is_included = (match_costs <= max_costs)[..., None]
    image_indices = np.arange(len(candidates))[:, None]
    boxes = decode_region_field(candidates, "box")[image_indices, costs.argmin(2)]
    starts = boxes[..., :2].min(1, where=is_included, initial=1)
    ends = boxes[..., 2:].max(1, where=is_included, initial=0)
    return np.hstack([starts, ends])


def embed_regions(signatures: Array) -> Array:
    """Convert (n, size) signatures to (n, MAX_REGIONS, 10) vectors; zeros for absent regions."""
    # The offset distinguishes a uniform black region from an absent one.
    vectors = extract_region_features(signatures, APPEARANCE_FEATURES) + 0.01
    return np.asarray(vectors * compute_presence_mask(signatures)[..., None])


REGIONS = Descriptor(
    name="regions",
    version=1,
    family="region",
    summary=f"Colour, texture, shape and place of up to {MAX_REGIONS} regions, compared by IRM",
    size=SIGNATURE_SIZE,
    extract=lambda image: extract_default_regions(image.rgb).to_signature(),
    compute_distances=_make_cost_based_distance(compute_irm_distances),
    distance_scale=0.67,
    embedding=Embedding(10, "euclidean", 1.65, embed_regions, is_multivector=True),
    quantization_step=1,
    is_variable_length=True,
    source="thumbnail",
    locate_matches=locate_matching_regions,
)

_build_variant = partial(replace, REGIONS, variant_of=REGIONS.name, embedding=None)

REGION_DESCRIPTORS: list[Descriptor] = [
    REGIONS,
    _build_variant(
        name="regions-emd",
        summary="Regions by the earth mover's distance: the cheapest way to share out their areas",
        compute_distances=_make_cost_based_distance(compute_emd),
        distance_scale=0.66,
        is_jit_compiled=True,
    ),
    _build_variant(
        name="regions-fuzzy",
        summary="Regions as fuzzy sets (UFM), which forgives a poor segmentation",
        compute_distances=partial(_compute_set_distances, compute_ufm_distances),
        distance_scale=0.14,
    ),
    _build_variant(
        name="regions-hausdorff",
        summary="Regions by the Hausdorff distance: the one that matches worst decides",
        compute_distances=_make_cost_based_distance(compute_hausdorff_distances),
        distance_scale=0.79,
    ),
    _build_variant(
        name="regions-irm",
        summary="Regions by SIMPLIcity's integrated matching: the most similar pairs first",
    ),
    _build_variant(
        name="regions-matching",
        summary="Regions paired one to one; those left over count as wholly unlike",
        compute_distances=_make_cost_based_distance(compute_assignment_distances),
        distance_scale=0.65,
    ),
    _build_variant(
        name="wald-wolfowitz",
        summary="A statistical test of whether the regions' colours come from one distribution",
        compute_distances=_compute_wald_wolfowitz_distances,
        distance_scale=5.1,
    ),
]
