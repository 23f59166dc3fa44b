"""The input and output types of a relevance feedback method, and weight helpers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor

# For each descriptor, (images, size) unpacked signatures.
type Features = Mapping[Descriptor, Array]

# With this many irrelevant images, their total weight is half of its limit, since the mean of a few
# is mostly noise.
_IRRELEVANT_PSEUDOCOUNT = 4


@dataclass(frozen=True, eq=False)
class Judgments:
    """The n images that a user has judged.

    Attributes
    ----------
    features : Features
        The (n, size) signatures for each descriptor.
    is_relevant : (n,) bool array
        The judgment of each image.
    weights : mapping
        The initial weight of each descriptor.
    has_query : bool
        Whether row 0 is the query image.
    """

    features: Features
    is_relevant: Array
    weights: Mapping[Descriptor, float]
    has_query: bool = False

    @property
    def normalized_weights(self) -> dict[Descriptor, float]:
        """The result of `normalize_weights` for `weights`."""
        return normalize_weights(self.weights)

    def compute_signed_weights(self, negative_weight: float) -> Array:
        """Return (n,) image weights for `compute_rocchio_signature`.

        Those of the relevant images sum to 1. The sum for the irrelevant images approaches
        `-negative_weight` as their number grows.
        """
        relevant_count, irrelevant_count = self.is_relevant.sum(), (~self.is_relevant).sum()
        return np.where(
            self.is_relevant,
            1 / max(relevant_count, 1),
            -negative_weight / (irrelevant_count + _IRRELEVANT_PSEUDOCOUNT),
        )


class RetrievalProbe(NamedTuple):
    """A (size,) signature, and the number of its neighbors to retrieve as candidates."""

    descriptor: Descriptor
    signature: Array
    neighbor_count: int


@dataclass(frozen=True, eq=False)
class FeedbackRanking:
    """The result of ranking n candidates.

    Attributes
    ----------
    distances : (n,) array
        Lower is more relevant; about 1 for an unrelated image.
    informativeness : (n,) array
        How useful a judgment of each candidate would be.
    weights : dict
        The normalized weight of each descriptor in `distances`, by name.
    """

    distances: Array
    informativeness: Array
    weights: dict[str, float]


@dataclass(frozen=True)
class FeedbackMethod:
    """A relevance feedback algorithm.

    Attributes
    ----------
    summary : str
        The description that `podoba methods` shows.
    build_probes : callable
        Maps the judgments to the queries that retrieve the candidates.
    rank_candidates : callable
        Takes the judgments, the features of n candidates, and their (n,) distances in the initial
        ranking, which are NaN for a candidate that was not in it.
    """

    summary: str
    build_probes: Callable[[Judgments], list[RetrievalProbe]]
    rank_candidates: Callable[[Judgments, Features, Array], FeedbackRanking]


def normalize_weights(weights: Mapping[Descriptor, float]) -> dict[Descriptor, float]:
    """Scale `weights` to sum to 1, sorted by name so that every process rounds identically."""
    total = sum(weights.values())
    descriptors = sorted(weights, key=lambda descriptor: descriptor.name)
    return {descriptor: float(weights[descriptor] / total) for descriptor in descriptors}


def normalize_weights_by_name(weights: Mapping[Descriptor, float]) -> dict[str, float]:
    """Return the normalized weights, keyed by descriptor name."""
    return {descriptor.name: weight for descriptor, weight in normalize_weights(weights).items()}


def compute_nonempty_mask(descriptor: Descriptor, signatures: Array) -> Array:
    """Return an (n,) bool mask that is False for each empty signature.

    A signature of all zeros is empty only if its descriptor has an `empty_reason`.
    """
    return (
        np.asarray(signatures.any(1)) if descriptor.empty_reason else np.ones(len(signatures), bool)
    )
