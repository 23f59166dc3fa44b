"""Fit the projection of `dinov2-parts`, and overwrite its file.

Usage: python -m tests.benchmarks.fit_parts DATA_DIRECTORY

Objects are pasted into other photos. The projection keeps the directions in which patch tokens
vary between objects, but not between views of one object on different backgrounds. None of the
training images is used in the `boxes` benchmark.

Boxes are (left, top, right, bottom), as fractions of the image's size.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.linalg import eigh

from podoba.extraction.models.runner import OnnxModelRunner
from podoba_core.runtime.settings import Settings
from podoba_core.vision.image import Picture
from podoba_core.vision.learned import dinov2_parts
from podoba_core.vision.resize import resize_image, resize_to_fit
from tests.benchmarks.common import list_image_files

POOLING_GRID_SIZES = (1, 2, 3)  # an object is pooled whole, in quarters and in ninths
SHRINKAGE = 0.03
MAX_PHOTO_SIDE_PIXELS = 400
COLLAGE_WIDTH, COLLAGE_HEIGHT = 384, 256
OBJECT_SIDE_RANGE_PIXELS = (80, 170)
RECTANGLE_PROBABILITY = 0.4  # the other objects are pasted through an irregular mask
CALTECH_OBJECT_BOX = (0.05, 0.05, 0.95, 0.95)
UKBENCH_OBJECT_BOX = (0.2, 0.15, 0.8, 0.85)


def _load_photo(path):
    return resize_to_fit(np.asarray(Image.open(path).convert("RGB")), MAX_PHOTO_SIDE_PIXELS)


def _generate_random_box(rng, min_side, max_side):
    size = rng.uniform(min_side, max_side, 2)
    corner = rng.uniform(0, 1 - size)
    return tuple(np.r_[corner, corner + size].tolist())


def _generate_cutout_mask(rng, width, height):
    """Return a (height, width) boolean mask of an ellipse with an irregular boundary."""
    noise = resize_image(rng.standard_normal((5, 5), np.float32), width, height)
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    return np.hypot(x, y) + 0.2 * noise < 0.85


def _load_objects(data_directory, rng):
    """Return shuffled (RGB pixels, box) pairs. Those from bsds are random crops."""
    caltech_paths = list_image_files(data_directory / "caltech/train")
    ukbench_paths = list_image_files(data_directory / "ukbench")[::4]
    bsds_paths = list_image_files(data_directory / "bsds") * 3
    objects = [
        *((path, CALTECH_OBJECT_BOX) for path in caltech_paths),
        *((path, UKBENCH_OBJECT_BOX) for path in ukbench_paths),
        *((path, _generate_random_box(rng, 0.3, 0.6)) for path in bsds_paths),
    ]
    shuffled_objects = [objects[index] for index in rng.permutation(len(objects))]
    return [(_load_photo(path), box) for path, box in shuffled_objects]


def _paste_object(collage, half_index, source_rgb, source_box, rng):
    """Paste an object into the left (0) or right (1) half of `collage`, and return its box."""
    crop = Picture(source_rgb).crop(source_box).rgb
    crop = resize_to_fit(crop, rng.integers(*OBJECT_SIDE_RANGE_PIXELS))
    height, width = crop.shape[:2]
    half_width = COLLAGE_WIDTH // 2
    left = half_width * half_index + rng.integers(half_width - width + 1)
    top = rng.integers(COLLAGE_HEIGHT - height + 1)
    right, bottom = left + width, top + height
    mask = _generate_cutout_mask(rng, width, height)
    if rng.random() < RECTANGLE_PROBABILITY:
        mask[:] = True
    np.copyto(collage[top:bottom, left:right], crop, where=mask[..., None])
    return (
        left / COLLAGE_WIDTH,
        top / COLLAGE_HEIGHT,
        right / COLLAGE_WIDTH,
        bottom / COLLAGE_HEIGHT,
    )


def generate_collages(data_directory):
    """Yield photos with two pasted objects, and each object's (source, source box, collage box)."""
    rng = np.random.default_rng(0)
    background_paths = list_image_files(data_directory / "bsds") * 3
    background_paths += list_image_files(data_directory / "ukbench")[1::4]
    objects = _load_objects(data_directory, rng)
    for object_pair in zip(objects[::2], objects[1::2], strict=True):
        background = _load_photo(background_paths[rng.integers(len(background_paths))])
        collage = resize_image(background, COLLAGE_WIDTH, COLLAGE_HEIGHT).copy()
        pasted_objects = []
        for half_index, (source_rgb, source_box) in enumerate(object_pair):
            collage_box = _paste_object(collage, half_index, source_rgb, source_box, rng)
            pasted_objects.append((source_rgb, source_box, collage_box))
        yield collage, pasted_objects


def _crop_with_context(image, box):
    """Return the crop of `box` with a margin around it, and the box's position in that crop."""
    corners = np.reshape(box, (2, 2))
    margins = np.outer([-1, 1], dinov2_parts.CONTEXT_MARGIN_FRACTION * np.ptp(corners, 0))
    top_left, bottom_right = (corners + margins).clip(0, 1)
    corners_in_crop = (corners - top_left) / (bottom_right - top_left)
    return image.crop((*top_left, *bottom_right)), tuple(corners_in_crop.ravel())


def _pool_tokens(image, box, grid_size):
    """Return the (grid_size ** 2, 384) weighted mean token of each cell of a grid over `box`."""
    tokens = dinov2_parts.extract_patch_tokens(image)
    cell_size = np.subtract(box[2:], box[:2]) / grid_size
    corners = [box[:2] + cell_size * cell for cell in np.ndindex(grid_size, grid_size)]
    weights = [
        dinov2_parts.compute_box_weights(tokens.shape, (*corner, *(corner + cell_size)))
        for corner in corners
    ]
    return np.array(weights) @ tokens.reshape(-1, tokens.shape[2])


def extract_pooled_tokens(data_directory, run_model):
    """Return an (objects, views, cells, 384) array for each of `POOLING_GRID_SIZES`.

    An object's views are in the collage, alone on a gray canvas, and in its original context.
    """
    tokens_by_grid_size = {grid_size: [] for grid_size in POOLING_GRID_SIZES}
    for collage_rgb, pasted_objects in generate_collages(data_directory):
        collage = Picture(collage_rgb, run_model=run_model)
        for source_rgb, source_box, collage_box in pasted_objects:
            source = Picture(source_rgb, run_model=run_model)
            views = (
                (collage, collage_box),
                dinov2_parts.center_on_canvas(source, source_box),
                _crop_with_context(source, source_box),
            )
            for grid_size, tokens in tokens_by_grid_size.items():
                tokens.append([_pool_tokens(image, box, grid_size) for image, box in views])
    return [np.array(tokens) for tokens in tokens_by_grid_size.values()]


def fit_projection(token_arrays):
    """Return the (385, PROJECTED_DIMENSIONS) projection for the arrays of `extract_pooled_tokens`.

    Its columns are in decreasing order of discriminative power. Its last row is an offset that
    centers the projected tokens.
    """
    total_covariance = within_covariance = mean = 0
    for tokens in token_arrays:
        vectors = tokens.reshape(-1, tokens.shape[-1])
        differences = (tokens[:, 1:] - tokens[:, :1]).reshape(-1, tokens.shape[-1])
        total_covariance += np.cov(vectors.T) / len(token_arrays)
        within_covariance += differences.T @ differences / len(differences) / len(token_arrays)
        mean += vectors.mean(0) / len(token_arrays)
    mean_variance = within_covariance.diagonal().mean()
    within_covariance += SHRINKAGE * mean_variance * np.eye(len(within_covariance))
    _, eigenvectors = eigh(total_covariance, within_covariance)
    matrix = eigenvectors[:, ::-1][:, : dinov2_parts.PROJECTED_DIMENSIONS]
    return np.vstack([matrix, -mean @ matrix]).astype(np.float16)


def main(data_directory):
    model_runner = OnnxModelRunner(Settings(), thread_count=1)
    token_arrays = extract_pooled_tokens(data_directory, model_runner.run_model)
    np.save(dinov2_parts.PROJECTION_PATH, fit_projection(token_arrays))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
