"""Deformable object matching with a star model, in which each part depends only on the center.

After Fergus, Perona and Zisserman, "A sparse object category model for efficient learning and
exhaustive recognition", CVPR 2005, with two differences. The model is not learned: its parts are
the keypoints of the query. And the reference point is not a landmark part but the center of the
parts, for which each matched part votes, as in the generalized Hough transform. A vote uses the
part's own rotation and scale, so the model tolerates deformations under which a single affine
transform would lose most of its inliers.
"""

import numpy as np

from podoba_core.contracts.base import Box
from podoba_core.vision.arrays import Array
from podoba_core.vision.local.keypoints import (
    INLIER_TOLERANCE_PIXELS,
    Keypoints,
    find_mutual_neighbors,
)

MAX_PARTS = 96
MAX_HYPOTHESES = 24
MIN_PARTS = 3
# A part has full weight if its nearest-to-second-nearest distance ratio is at most this.
FULL_WEIGHT_RATIO = 0.6
STRETCH_TOLERANCE = 0.3  # position error, as a fraction of the part's distance from the center
POSE_TOLERANCE = 0.4  # radians of rotation, or the logarithm of scale
# Support is measured in parts. The reference part always fits its own hypothesis, and unrelated
# photos rarely contribute a second one.
CHANCE_SUPPORT, HALF_DISTANCE_SUPPORT = 2.0, 4.0


def _match_parts(
    query_descriptors: Array, candidate_descriptors: Array
) -> tuple[Array, Array, Array]:
    """Return query indices, candidate indices and weights in 0..1, most distinctive pair first."""
    query_indices, candidate_indices, nearest_distances, second_distances = find_mutual_neighbors(
        query_descriptors, candidate_descriptors
    )
    # The offset keeps duplicate descriptors, whose two distances are zero, from being distinctive.
    ratios = np.sqrt((nearest_distances + 1e-3) / (second_distances + 1e-3))
    best_pairs = np.argsort(ratios, kind="stable")[:MAX_PARTS]
    weights = np.minimum((1 - ratios[best_pairs]) / (1 - FULL_WEIGHT_RATIO), 1)
    return query_indices[best_pairs], candidate_indices[best_pairs], weights


def _score_parts(
    offsets: Array, targets: Array, part_poses: Array, centers: Array, model_poses: Array
) -> Array:
    """Return (k, n) scores in 0..1 of how well each of n parts fits each of k hypotheses.

    All arguments are complex. A pose is a factor that scales and rotates.

    Parameters
    ----------
    offsets : (n,) or (k, n) array
        Position of each part in the query, relative to the model's center.
    targets : (n,) array
        Position of each part in the candidate.
    part_poses : (n,) array
        Pose of each part in the candidate, relative to the query.
    centers, model_poses : (k,) arrays
        Position and pose of the model in the candidate, under each hypothesis.
    """
    # The mean of the model's and the part's pose applies if the deformation is uniform.
    expected_offsets = offsets * (model_poses[:, None] + part_poses) / 2
    position_errors = np.abs(targets - centers[:, None] - expected_offsets) / (
        INLIER_TOLERANCE_PIXELS + STRETCH_TOLERANCE * np.abs(expected_offsets)
    )
    squared_pose_errors = (
        np.abs(part_poses - model_poses[:, None]) ** 2
        / np.abs(part_poses * model_poses[:, None])
        / POSE_TOLERANCE**2
    )
    return np.asarray(np.exp(-(position_errors**2 + squared_pose_errors) / 2))


def _fit_star_model(query: Keypoints, candidate: Keypoints, mirrored: bool) -> tuple[float, Array]:
    """Return the best fit's support, and the query's (4,) complex corners in candidate pixels."""
    descriptors, positions, poses = query.get_features(mirrored)
    query_indices, candidate_indices, weights = _match_parts(descriptors, candidate.descriptors)
    # SIFT may report several orientations at one position. They are not independent evidence.
    unique_pairs = np.sort(np.unique(positions[query_indices], return_index=True)[1])
    query_indices, candidate_indices = query_indices[unique_pairs], candidate_indices[unique_pairs]
    weights = weights[unique_pairs]
    positions, targets = positions[query_indices], candidate.pixel_positions[candidate_indices]
    part_poses = candidate.poses[candidate_indices] / poses[query_indices]

    # Each hypothesis is centered on its own part, since a distant center would magnify the error
    # in that part's pose.
    hypotheses = slice(MAX_HYPOTHESES)
    hypothesis_scores = weights * _score_parts(
        positions - positions[hypotheses, None],
        targets,
        part_poses,
        targets[hypotheses],
        part_poses[hypotheses],
    )
    vote_weights = hypothesis_scores[hypothesis_scores.sum(1).argmax()] + 1e-9
    vote_weights /= vote_weights.sum()
    query_center, mean_pose = vote_weights @ positions, vote_weights @ part_poses
    offsets = positions - query_center
    center = vote_weights @ (targets - offsets * (mean_pose + part_poses) / 2)
    support = weights @ _score_parts(offsets, targets, part_poses, center[None], mean_pose[None])[0]

    width, height = query.image_size
    top_right, bottom_left = -width if mirrored else width, height * 1j
    corners = np.array([0, top_right, bottom_left, top_right + bottom_left])
    # Positions determine the pose more accurately than the parts' own poses, whose mean therefore
    # only regularizes this least-squares fit.
    regularization = INLIER_TOLERANCE_PIXELS**2
    fitted_pose = (vote_weights @ (offsets.conj() * targets) + regularization * mean_pose) / (
        vote_weights @ np.abs(offsets) ** 2 + regularization
    )
    return float(support), vote_weights @ targets + fitted_pose * (corners - query_center)


def match_star_model(query: Keypoints, candidate: Keypoints) -> tuple[float, Box | None]:
    """Match `query`, mirrored or not, as a deformable object in `candidate`.

    Returns
    -------
    distance : float
        From 0 for a strong match to 1 for a match that is no better than chance.
    box : Box or None
        The query's bounding box in the candidate, or None if there is no match.
    """
    if min(len(query), len(candidate)) < MIN_PARTS:
        return 1.0, None
    fits = (_fit_star_model(query, candidate, mirrored) for mirrored in (False, True))
    support, corners = max(fits, key=lambda fit: fit[0])
    if support <= CHANCE_SUPPORT:
        return 1.0, None
    relative_corners = np.clip(np.c_[corners.real, corners.imag] / candidate.image_size, 0, 1)
    left, top, right, bottom = map(float, np.r_[relative_corners.min(0), relative_corners.max(0)])
    distance = HALF_DISTANCE_SUPPORT / (HALF_DISTANCE_SUPPORT + support - CHANCE_SUPPORT)
    return distance, (left, top, right, bottom)
