"""The tables of all descriptors and graph rankers, and functions to look them up."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache

import numpy as np

from podoba_core.contracts.errors import Invalid, Unavailable
from podoba_core.vision.arrays import Array
from podoba_core.vision.color.bic import BIC
from podoba_core.vision.color.descriptors import COLOR_DESCRIPTORS
from podoba_core.vision.color.fuzzy_lab import FUZZY_LAB, FUZZY_LAB_MEAN
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.duplicates.candidates import CANDIDATE_LIMITS, CandidateLimits
from podoba_core.vision.duplicates.fingerprint import FINGERPRINT
from podoba_core.vision.learned.dinov2 import DINOV2, DINOV2_PATCHES
from podoba_core.vision.learned.dinov2_parts import DINOV2_PARTS
from podoba_core.vision.learned.siglip2 import SIGLIP2
from podoba_core.vision.qualities import QUALITIES
from podoba_core.vision.ranking.geodesic import compute_geodesic_distances
from podoba_core.vision.ranking.joint_manifold import compute_joint_manifold_distances
from podoba_core.vision.ranking.manifold import compute_manifold_distances
from podoba_core.vision.segment.descriptors import REGION_DESCRIPTORS
from podoba_core.vision.shape.descriptors import SHAPE_DESCRIPTORS
from podoba_core.vision.sketch.color_blobs import COLOR_BLOBS
from podoba_core.vision.sketch.edges import EDGES
from podoba_core.vision.spatial.descriptors import RELATIONS, SPATIAL_VARIANTS
from podoba_core.vision.summary.descriptors import SUMMARY_DESCRIPTORS
from podoba_core.vision.texture.gist import GIST
from podoba_core.vision.texture.statistical_descriptors import STATISTICAL_TEXTURE_DESCRIPTORS
from podoba_core.vision.texture.transform_descriptors import TRANSFORM_TEXTURE_DESCRIPTORS

# A superseded version stays in this list, before its successor, so that its stored signatures
# remain usable until they have been recomputed.
DESCRIPTORS: list[Descriptor] = [
    BIC,
    DINOV2,
    DINOV2_PARTS,
    DINOV2_PATCHES,
    FINGERPRINT,
    FUZZY_LAB,
    FUZZY_LAB_MEAN,
    GIST,
    QUALITIES,
    *COLOR_DESCRIPTORS,
    *STATISTICAL_TEXTURE_DESCRIPTORS,
    *TRANSFORM_TEXTURE_DESCRIPTORS,
    *SUMMARY_DESCRIPTORS,
    *REGION_DESCRIPTORS,
    RELATIONS,
    *SPATIAL_VARIANTS,
    *SHAPE_DESCRIPTORS,
    EDGES,
    COLOR_BLOBS,
    SIGLIP2,
]

_FAST_PROFILE = ("bic", "fingerprint", "fuzzy-lab", "gist", "palette", "qualities")
# The descriptor names of each profile.
PROFILES = {
    "fast": _FAST_PROFILE,
    "standard": (
        *_FAST_PROFILE,
        "dinov2",
        "dinov2-parts",
        "dinov2-patches",
        "regions",
        "relations",
    ),
}


@dataclass(frozen=True)
class GraphRanker:
    """A re-ranking method that uses the pairwise distances among a query and its candidates.

    Attributes
    ----------
    summary
        One-line description that is shown to users.
    compute_distances
        Takes (k, n, n) calibrated distances by each of k measures, with the query at index 0,
        and the (k,) weights of the measures. Returns each candidate's distance from the query.
    """

    summary: str
    compute_distances: Callable[[Array, Array], Array]


def _wrap_with_weighted_mean(ranker: Callable[[Array], Array]) -> Callable[[Array, Array], Array]:
    """Adapt a ranker of one (n, n) matrix to take the weighted mean of (k, n, n) layers."""
    return lambda layers, weights: ranker(np.tensordot(weights / weights.sum(), layers, 1))


GRAPH_RANKERS = {
    "manifold": GraphRanker(
        "Re-rank by diffusion over the candidates' neighbours",
        _wrap_with_weighted_mean(compute_manifold_distances),
    ),
    "geodesic": GraphRanker(
        "Re-rank by the shortest path from neighbour to neighbour",
        _wrap_with_weighted_mean(compute_geodesic_distances),
    ),
    "joint-manifold": GraphRanker(
        "Re-rank by diffusion over the neighbours that each measure finds for itself",
        compute_joint_manifold_distances,
    ),
}


def get_current_descriptors() -> dict[str, Descriptor]:
    """Return the newest version of each descriptor, by name."""
    return {descriptor.name: descriptor for descriptor in DESCRIPTORS}


def named(name: str) -> Descriptor:
    """Return the newest version of the descriptor `name`, or raise `Invalid`."""
    descriptors = get_current_descriptors()
    if name not in descriptors:
        suggestions = " or ".join(map(repr, get_close_matches(name[:64], descriptors)))
        hint = f"; did you mean {suggestions}?" if suggestions else ""
        raise Invalid(f"unknown descriptor {name!r}{hint}")
    return descriptors[name]


@cache  # called several times per signature of each image
def get_descriptor_by_key(descriptor_key: str, variant_name: str | None = None) -> Descriptor:
    """Return the descriptor stored under `descriptor_key`, or its variant `variant_name`.

    Raises `Unavailable` if this release does not define it.
    """
    for descriptor in DESCRIPTORS:
        expected_name = variant_name or descriptor.stored_name
        if descriptor.key == descriptor_key and descriptor.name == expected_name:
            return descriptor
    raise Unavailable(
        f"descriptor key {descriptor_key} is not defined in this version of Podoba; upgrade it"
    )


def select_duplicate_searches(descriptor_names: Iterable[str]) -> dict[str, CandidateLimits]:
    """Return the best set of duplicate candidate searches that `descriptor_names` supports.

    The result maps each descriptor to search by to its limits. It is empty if the descriptors
    do not suffice for duplicate detection.
    """
    available_names = set(descriptor_names)
    for searches in CANDIDATE_LIMITS.values():
        if searches.keys() <= available_names:
            return searches
    return {}


def collect_required_keys(descriptors: Iterable[Descriptor]) -> set[str]:
    """Return the keys of `descriptors` and, recursively, of those they are derived from."""
    descriptor_keys = set()
    for descriptor in descriptors:
        descriptor_keys.add(descriptor.key)
        if descriptor.derived_from:
            descriptor_keys |= collect_required_keys([descriptor.derived_from])
    return descriptor_keys
