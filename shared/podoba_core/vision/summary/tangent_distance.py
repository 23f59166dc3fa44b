"""The multiresolution manifold distance, which compares pixels after the best affine alignment.

Vasconcelos and Lippman, "A multiresolution manifold distance for invariant image similarity",
IEEE Transactions on Multimedia 7(1), 2005. The affine transformations of an image form a manifold.
The tangent distance is the distance to its tangent plane, an approximation that is valid for
motions of about one pixel. Iterating it, from coarse to fine levels, follows the manifold itself.

Differences from the paper: the error is the root mean square instead of a robust estimator; a small
penalty on the transformation prevents matching a uniform image by shrinking the other to a point;
and the distance is the mean of both directions. Pixels that move out of the frame do not affect the
alignment.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor, Embedding
from podoba_core.vision.image import Picture
from podoba_core.vision.resize import resize_image
from podoba_core.vision.summary.region_crop import crop_to_mask

THUMBNAIL_SIDE = 32
PYRAMID_LEVELS = ((8, 3), (16, 3), (32, 1))  # side in pixels, iteration count
BLUR_SIGMA = 0.8  # pixels, at every level
# The penalty for a shift by half the image, relative to the mean squared error of values in 0..1.
REGULARIZATION_WEIGHT = 0.003
# A batch is stacked vertically for `cv2.remap`, which accepts fewer than 2 ** 15 rows.
_CANDIDATE_BATCH_SIZE = 256


def extract_gray_thumbnail(image: Picture) -> Array:
    """Return a flattened 32 x 32 grayscale thumbnail with values in 0..1."""
    rgb, _ = crop_to_mask(image)
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return np.asarray(resize_image(gray, THUMBNAIL_SIDE, THUMBNAIL_SIDE).ravel() / 255)


def _downscale_thumbnails(thumbnails: Array, side: int) -> Array:
    """Resize n flattened thumbnails to (n, side, side) float32."""
    stacked = thumbnails.astype(np.float32).reshape(-1, THUMBNAIL_SIDE)
    return resize_image(stacked, side, side * len(thumbnails)).reshape(-1, side, side)


@dataclass(frozen=True)
class _PyramidLevel:
    """One pyramid level of n images of s x s pixels, prepared for Gauss-Newton alignment.

    A motion is a (2, 3) affine matrix of horizontal and vertical displacement, flattened to six
    parameters.

    Attributes
    ----------
    images : (n, s, s) array
        The blurred images.
    coordinates : (3, s * s) array
        The homogeneous coordinates of the pixels, with x and y in -1..1.
    tangents : (n, 6, s * s) array
        The derivative of each pixel with respect to each motion parameter.
    inverse_hessians : (n, 6, 6) array
        The inverse matrices of the regularized normal equations.
    """

    images: Array
    coordinates: Array
    tangents: Array
    inverse_hessians: Array

    @classmethod
    def from_thumbnails(cls, thumbnails: Array, side: int) -> _PyramidLevel:
        """Build the level of `side` x `side` pixels from n flattened thumbnails."""
        # Without the blur, gradients are underestimated and the updates overshoot.
        pixel_offsets = np.subtract(*np.indices((side, side), np.float32))
        blur_matrix = np.exp(-np.square(pixel_offsets / BLUR_SIGMA) / 2)
        blur_matrix /= blur_matrix.sum(1, keepdims=True)
        images = blur_matrix @ _downscale_thumbnails(thumbnails, side) @ blur_matrix.T
        y, x = (2 * np.indices((side, side), np.float32).reshape(2, -1) + 1) / side - 1
        coordinates = np.array([x, y, np.ones_like(x)])
        gradients = np.stack(np.gradient(images, 2 / side, axis=(2, 1)), 1)
        tangents = (gradients.reshape(-1, 2, 1, side**2) * coordinates).reshape(-1, 6, side**2)
        regularizer = REGULARIZATION_WEIGHT * np.eye(6)
        hessians = tangents @ tangents.transpose(0, 2, 1) / side**2 + regularizer
        return cls(images, coordinates, tangents, np.linalg.inv(hessians).astype(np.float32))

    def compute_residuals(self, moving_images: Array, motions: Array) -> tuple[Array, Array]:
        """Warp `moving_images` by (n, 6, 1) `motions` and subtract them from `self.images`.

        Either of the two may hold a single image, which is broadcast.

        Returns
        -------
        residuals : (n, s * s) array
            The pixel differences.
        weights : (n, s * s) array
            1 for a pixel sampled inside the frame, decreasing to 0 at one pixel outside it.
        """
        side = moving_images.shape[1]
        transforms = (motions.reshape(-1, 2, 3) + np.eye(2, 3, dtype=np.float32)).reshape(-1, 3)
        # Rows alternate between x and y.
        positions = (transforms * (side / 2)) @ self.coordinates + (side - 1) / 2
        clipped_positions = positions.clip(0, side - 1)
        weights = np.maximum(1 - np.abs(positions - clipped_positions), 0)
        map_x, map_y = clipped_positions[::2], clipped_positions[1::2]
        map_y += side * np.arange(len(moving_images), dtype=np.float32)[:, None]
        warped = cv2.remap(moving_images.reshape(-1, side), map_x, map_y, cv2.INTER_LINEAR)
        return self.images.reshape(-1, side**2) - warped, weights[::2] * weights[1::2]


def _build_pyramid(thumbnails: Array) -> list[_PyramidLevel]:
    return [_PyramidLevel.from_thumbnails(thumbnails, side) for side, _ in PYRAMID_LEVELS]


def _compute_alignment_errors(fixed: list[_PyramidLevel], moving: list[_PyramidLevel]) -> Array:
    """Return the (n,) root mean square errors after aligning `moving` to `fixed`.

    One of the pyramids holds n images, and the other a single image.
    """
    pair_count = max(len(fixed[0].images), len(moving[0].images))
    motions = np.zeros((pair_count, 6, 1), np.float32)
    for fixed_level, moving_level, (side, iteration_count) in zip(
        fixed, moving, PYRAMID_LEVELS, strict=True
    ):
        for _ in range(iteration_count):
            residuals, weights = fixed_level.compute_residuals(moving_level.images, motions)
            gradient = fixed_level.tangents @ (residuals * weights)[..., None] / side**2
            motions += fixed_level.inverse_hessians @ (gradient - REGULARIZATION_WEIGHT * motions)
    residuals, _ = fixed[-1].compute_residuals(moving[-1].images, motions)
    aligned_errors = np.square(residuals).mean(1)
    unaligned_errors = np.square(fixed[-1].images - moving[-1].images).mean((1, 2))
    return np.asarray(np.sqrt(np.minimum(aligned_errors, unaligned_errors)))


def compute_distances(queries: Array, candidates: Array) -> Array:
    """Return the (m, n) alignment errors between thumbnails, averaged over both directions."""
    query_pyramids = [_build_pyramid(query[None]) for query in queries]
    batch_distances = []
    for start in range(0, len(candidates), _CANDIDATE_BATCH_SIZE):
        batch = _build_pyramid(candidates[start : start + _CANDIDATE_BATCH_SIZE])
        batch_distances.append(
            [
                (_compute_alignment_errors(query, batch) + _compute_alignment_errors(batch, query))
                / 2
                for query in query_pyramids
            ]
        )
    return np.hstack(batch_distances)


def embed_signatures(thumbnails: Array) -> Array:
    """Return the (n, 64) pixels of the coarsest level, which is least sensitive to motion."""
    return _downscale_thumbnails(thumbnails, 8).reshape(-1, 64) / 8


TANGENT_DISTANCE = Descriptor(
    name="tangent-distance",
    version=1,
    family="texture",
    summary="Grey thumbnails, compared after the best shift, turn, scale and shear",
    size=THUMBNAIL_SIDE * THUMBNAIL_SIDE,
    extract=extract_gray_thumbnail,
    compute_distances=compute_distances,
    distance_scale=0.25,
    embedding=Embedding(64, "euclidean", 0.26, embed_signatures),
    quantization_step=1 / 255,
)
