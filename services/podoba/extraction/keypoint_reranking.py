"""The re-ranking stages that score candidates by matching keypoints."""

from contextlib import suppress

import numpy as np

from podoba.extraction.duplicates.comparison_images import ComparisonImageLoader
from podoba_core.contracts.api.plans import KEYPOINTS, STAR_MODEL
from podoba_core.contracts.base import Box
from podoba_core.contracts.errors import NotFound
from podoba_core.contracts.rpc import descriptors
from podoba_core.media.codec import decode_rgb
from podoba_core.pipeline.reranking import build_scores
from podoba_core.pipeline.signatures import fetch_candidate_records
from podoba_core.runtime.bus import Bus
from podoba_core.vision.duplicates.geometry import to_homogeneous_matrix, transform_polygon
from podoba_core.vision.local.keypoints import Keypoints, detect_keypoints, match_keypoints
from podoba_core.vision.local.star_model import match_star_model


def _match_affine(query: Keypoints, candidate: Keypoints) -> tuple[float, Box | None]:
    """Return the distance and the query's box in the candidate, or (1, None) without a match."""
    if (match := match_keypoints(query, candidate)) is None:
        return 1, None
    corners = transform_polygon(to_homogeneous_matrix(match.matrix)).clip(0, 1)
    left, top, right, bottom = np.append(corners.min(0), corners.max(0)).tolist()
    return match.distance, (left, top, right, bottom)


KEYPOINT_MATCHERS = {KEYPOINTS: _match_affine, STAR_MODEL: match_star_model}


def score_keypoint_matches(
    bus: Bus,
    image_loader: ComparisonImageLoader,
    matcher_name: str,
    request: descriptors.MatchImagesRequest,
) -> descriptors.Scores:
    """Score the candidates in `request` with one of `KEYPOINT_MATCHERS`.

    `request.query` is an encoded thumbnail, or the id of a stored image. A candidate that was
    deleted concurrently is skipped.
    """
    records = fetch_candidate_records(bus, request)
    matcher = KEYPOINT_MATCHERS[matcher_name]
    matches = {}
    if records:
        if isinstance(request.query, bytes):
            query_keypoints = detect_keypoints(decode_rgb(request.query))
        else:
            query_keypoints = image_loader.load_keypoints(
                request.collection, records[request.query]
            )
        for image_id in records.keys() & request.ids:
            with suppress(NotFound):
                keypoints = image_loader.load_keypoints(request.collection, records[image_id])
                matches[image_id] = matcher(query_keypoints, keypoints)
    distances = [distance for distance, _ in matches.values()]
    boxes = [box for _, box in matches.values()]
    return build_scores(request.ids, matches, {matcher_name: distances}, boxes)
