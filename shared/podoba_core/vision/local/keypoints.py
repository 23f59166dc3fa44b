"""SIFT keypoint detection, and estimation of the affine transform between two keypoint sets.

Lowe, "Distinctive image features from scale-invariant keypoints", IJCV 60, 2004, with the RootSIFT
normalization of Arandjelovic and Zisserman, "Three things everyone should know to improve object
retrieval", CVPR 2012. Mirroring only permutes the elements of a SIFT descriptor, so a mirrored
image needs no second detection.
"""

import struct
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.distance.vectors import normalize_rows
from podoba_core.vision.resize import resize_image

KEYPOINTS_VERSION = 1
DETECTION_PIXEL_COUNT = 14_000  # SIFT upscales each side by two before detection
MIN_DETECTION_SIDE = 8  # pixels
MAX_KEYPOINTS = 256
RATIO_TEST_THRESHOLD = 0.85
INLIER_TOLERANCE_PIXELS = 2.0  # at detection size
MIN_INLIERS = 5
EARLY_EXIT_INLIERS = 40  # with this many inliers, the mirrored match is not attempted
MAX_ANISOTROPY = 2.5  # ratio of the singular values of an accepted transform

_MAX_COORDINATE = 65535  # coordinates are stored as uint16 fractions of the image size
_HEADER = struct.Struct("<HH")
_RECORD_DTYPE = np.dtype([("point", "<u2", 2), ("pose", "<f2", 2), ("nibbles", "u1", 64)])
_MIRROR_PERMUTATION = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


@dataclass(frozen=True, eq=False)
class Keypoints:
    """The keypoints of one image.

    Attributes
    ----------
    image_size
        Width and height in pixels of the image at detection.
    records
        (n,) structured array with 72 bytes per keypoint: its position, its pose and its
        descriptor at four bits per element.
    """

    image_size: tuple[int, int]
    records: Array

    def __len__(self) -> int:
        return len(self.records)

    def pack(self) -> bytes:
        """Serialize the keypoints for storage."""
        return _HEADER.pack(*self.image_size) + self.records.tobytes()

    @classmethod
    def unpack(cls, packed: bytes) -> Keypoints:
        """Deserialize the output of `pack`."""
        records = np.frombuffer(packed, _RECORD_DTYPE, offset=_HEADER.size)
        return cls(_HEADER.unpack_from(packed), records)

    @cached_property
    def points(self) -> Array:
        """The (n, 2) positions, as fractions of the image's width and height."""
        return np.asarray(self.records["point"] / _MAX_COORDINATE)

    @cached_property
    def pixel_positions(self) -> Array:
        """The (n,) positions in pixels, as complex numbers x + iy."""
        return np.asarray(self.points @ [self.image_size[0], 1j * self.image_size[1]])

    @cached_property
    def poses(self) -> Array:
        """The (n,) complex poses, whose modulus is the diameter and argument the orientation."""
        return np.asarray(self.records["pose"] @ np.array([1, 1j]))

    @cached_property
    def descriptors(self) -> Array:
        """The (n, 128) float32 RootSIFT descriptors, of unit length."""
        nibbles = self.records["nibbles"]
        return normalize_rows(np.hstack([nibbles >> 4, nibbles & 15]).astype(np.float32))

    def get_features(self, mirrored: bool) -> tuple[Array, Array, Array]:
        """Return the descriptors, pixel positions and poses.

        If `mirrored`, they are reflected about the left border of the image.
        """
        if not mirrored:
            return self.descriptors, self.pixel_positions, self.poses
        descriptors = self.descriptors[:, _MIRROR_PERMUTATION]
        return descriptors, -self.pixel_positions.conj(), -self.poses.conj()


@dataclass(frozen=True, eq=False)
class KeypointMatch:
    """An affine transform from image a to image b, with the keypoints that support it.

    Attributes
    ----------
    matrix
        (2, 3) transform. Coordinates are fractions of each image's width and height.
    points_a, points_b
        (n, 2) positions of the inliers in each image, in the same coordinates.
    """

    matrix: Array
    points_a: Array
    points_b: Array

    @property
    def distance(self) -> float:
        """A value near 0 for many inliers, and near 1 for as few as unrelated images can have."""
        return 8 / (8 + len(self.points_a) - MIN_INLIERS + 1)


def detect_keypoints(rgb: Array) -> Keypoints:
    """Detect the strongest SIFT keypoints in an (H, W, 3) uint8 image."""
    height, width = rgb.shape[:2]
    scale = min(2.0, (DETECTION_PIXEL_COUNT / (width * height)) ** 0.5)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    if min(size) < MIN_DETECTION_SIDE:
        return Keypoints(size, np.zeros(0, _RECORD_DTYPE))
    gray = resize_image(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), *size)
    sift = cv2.SIFT.create(MAX_KEYPOINTS, contrastThreshold=0.01)
    keypoints, histograms = sift.detectAndCompute(gray, None)
    records = np.zeros(len(keypoints), _RECORD_DTYPE)
    if keypoints:
        x, y, diameters, degrees = np.array(
            [(*keypoint.pt, keypoint.size, keypoint.angle) for keypoint in keypoints]
        ).T
        # SIFT's upscaling has already shifted the points by a quarter of a pixel.
        records["point"] = np.clip((np.c_[x, y] + 0.25) / size, 0, 1) * _MAX_COORDINATE
        angles = np.radians(degrees)
        records["pose"] = np.c_[diameters * np.cos(angles), diameters * np.sin(angles)]
        root_sift = np.sqrt(histograms / np.maximum(histograms.sum(1, keepdims=True), 1))
        nibbles = np.minimum(np.rint(root_sift * 60), 15).astype(np.uint8)
        records["nibbles"] = nibbles[:, :64] << 4 | nibbles[:, 64:]
    return Keypoints(size, records)


def find_mutual_neighbors(a: Array, b: Array) -> tuple[Array, Array, Array, Array]:
    """Find the k pairs of unit-length rows of `a` and `b` that are each other's nearest neighbor.

    Returns
    -------
    indices_a, indices_b : (k,) arrays
        The row indices of the pairs.
    nearest_distances, second_distances : (k,) arrays
        The cosine distance, which is half the squared Euclidean distance, from each row of `a`
        to the nearest and to the second nearest row of `b`.
    """
    similarities = a @ b.T
    indices_a, indices_b = np.arange(len(a)), similarities.argmax(1)
    best_similarities = similarities[indices_a, indices_b]
    is_mutual = best_similarities >= similarities.max(0)[indices_b]
    similarities[indices_a, indices_b] = -1
    return (
        indices_a[is_mutual],
        indices_b[is_mutual],
        1 - best_similarities[is_mutual],
        1 - similarities.max(1)[is_mutual],
    )


def _find_distinctive_pairs(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the row indices of the mutual nearest descriptors that pass Lowe's ratio test."""
    indices_a, indices_b, nearest_distances, second_distances = find_mutual_neighbors(a, b)
    is_distinctive = nearest_distances < RATIO_TEST_THRESHOLD**2 * second_distances
    return indices_a[is_distinctive], indices_b[is_distinctive]


def _find_largest_consensus(source: Array, target: Array, relative_poses: Array) -> Array:
    """Return the (n,) bool mask of the pairs that support the best similarity transform.

    All arguments are (n,) complex. The rotation and scale of one pair form a hypothesis that
    predicts the target positions of the others. At most 32 hypotheses are tested.
    """
    hypotheses = slice(None, None, 1 + len(source) // 32)
    target_offsets = target - target[hypotheses, None]
    hypothesis_poses = relative_poses[hypotheses, None]
    errors = np.abs(target_offsets - hypothesis_poses * (source - source[hypotheses, None]))
    position_agrees = errors < INLIER_TOLERANCE_PIXELS + 0.3 * np.abs(target_offsets)
    pose_agrees = np.abs(relative_poses / hypothesis_poses - 1) < 0.5
    is_supporter = position_agrees & pose_agrees
    return np.asarray(is_supporter[is_supporter.sum(1).argmax()])


def _estimate_affine_match(
    a: Keypoints, b: Keypoints, mirrored: bool, min_inliers: int
) -> KeypointMatch | None:
    """Return the match of the given handedness, or None if it is weak or implausible."""
    descriptors, positions, poses = a.get_features(mirrored)
    indices_a, indices_b = _find_distinctive_pairs(descriptors, b.descriptors)
    if len(indices_a) < min_inliers:
        return None
    positions, poses = positions[indices_a], poses[indices_a]
    consensus = _find_largest_consensus(
        positions, b.pixel_positions[indices_b], b.poses[indices_b] / poses
    )
    if consensus.sum() < min_inliers:
        return None
    # SIFT may report several orientations at one position. They are not independent evidence.
    _, unique_indices = np.unique(positions[consensus], return_index=True)
    if len(unique_indices) < min_inliers:
        return None
    points_a = a.points[indices_a[consensus][unique_indices]]
    points_b = b.points[indices_b[consensus][unique_indices]]
    matrix, inliers = cv2.estimateAffine2D(
        points_a,
        points_b * b.image_size,
        ransacReprojThreshold=INLIER_TOLERANCE_PIXELS,
        maxIters=200,
    )
    if matrix is None or inliers.sum() < min_inliers or not np.isfinite(matrix).all():
        return None
    linear_part = matrix[:, :2] / a.image_size
    max_scale, min_scale = np.linalg.svd(linear_part, compute_uv=False)
    if max_scale >= MAX_ANISOTROPY * min_scale or (np.linalg.det(linear_part) < 0) != mirrored:
        return None
    is_inlier = inliers.ravel() > 0
    normalized_matrix = matrix / np.array(b.image_size)[:, None]
    return KeypointMatch(normalized_matrix, points_a[is_inlier], points_b[is_inlier])


def match_keypoints(a: Keypoints, b: Keypoints) -> KeypointMatch | None:
    """Return the affine match with the most inliers, mirrored or not, or None if there is none."""
    if min(len(a), len(b)) < MIN_INLIERS:
        return None
    direct_match = _estimate_affine_match(a, b, mirrored=False, min_inliers=MIN_INLIERS)
    if direct_match and len(direct_match.points_a) >= EARLY_EXIT_INLIERS:
        return direct_match
    min_inliers = len(direct_match.points_a) + 1 if direct_match else MIN_INLIERS
    return _estimate_affine_match(a, b, mirrored=True, min_inliers=min_inliers) or direct_match
