"""Extraction and comparison of signatures without a library."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from podoba.client.image_inputs import ImageLike, build_upload
from podoba.extraction.models.runner import OnnxModelRunner
from podoba.gateway.query_image import QueryImage
from podoba_core.contracts.api.plans import Filling
from podoba_core.contracts.errors import Invalid
from podoba_core.pipeline.active_descriptors import resolve_descriptor
from podoba_core.runtime.settings import Settings
from podoba_core.vision.arrays import Array
from podoba_core.vision.image import Picture
from podoba_core.vision.region_patches import FILL_METHODS
from podoba_core.vision.segment.foreground import mask_background
from podoba_core.vision.shape.silhouette import pack_silhouette_mask


@cache
def _create_model_runner() -> tuple[Settings, OnnxModelRunner]:
    settings = Settings()
    return settings, OnnxModelRunner(settings, thread_count=1)


def _crop_to_mask(query: QueryImage, mask: Array) -> Picture:
    """Return the region of the image under `mask`, a boolean array of the original's (H, W)."""
    expected_shape = query.file_properties.size[::-1]
    if mask.shape != expected_shape:
        raise Invalid(f"`mask` must have the image's shape, {expected_shape}; got {mask.shape}")
    if not mask.any():
        raise Invalid("`mask` is empty: all its values are zero")
    rgb = query.decoded_image.rgb
    height, width = rgb.shape[:2]
    resized_mask = Picture(rgb, mask * np.uint8(255)).resize_mask(width, height)
    masked_image, box = mask_background(query.decoded_image, resized_mask)
    return replace(masked_image.crop(box), signatures=pack_silhouette_mask(mask))


def describe(
    image: ImageLike, using: str, mask: ArrayLike | None = None, filling: Filling = "projection"
) -> Array:
    """Extract an image's signature, with the precision at which it would be stored.

    Parameters
    ----------
    using
        The descriptor's name.
    mask
        An (H, W) array. Only the region where it is nonzero is described.
    filling
        How the region is converted to a rectangle, for a texture descriptor.
    """
    descriptor = resolve_descriptor(using)
    settings, model_runner = _create_model_runner()
    if filling not in FILL_METHODS:
        raise Invalid(f"unknown filling {filling!r}; choose from {', '.join(FILL_METHODS)}")
    query = QueryImage(build_upload(image), settings.image_limits)
    region = query.decoded_image if mask is None else _crop_to_mask(query, np.asarray(mask) != 0)
    region = replace(region, run_model=model_runner.run_model, filling=filling)
    if descriptor.is_empty(descriptor.extract_packed(region)):
        raise Invalid(f"{query.name} {descriptor.empty_reason}")
    return descriptor.extract_quantized(region)


def _stack_signatures(signatures: ArrayLike, size: int, parameter_name: str) -> Array:
    """Return one signature or a list of them as an (n, size) float32 array."""
    with suppress(TypeError, ValueError):
        rows = np.atleast_2d(np.asarray(signatures, np.float32))
        if rows.shape[1:] == (size,):
            return rows
    raise Invalid(f"`{parameter_name}` must be signatures from `describe`, of {size} values")


def distances(queries: ArrayLike, candidates: ArrayLike, using: str) -> Array:
    """Compute the distances between signatures of the descriptor `using`.

    Parameters
    ----------
    queries, candidates
        One result of `describe`, or a list of m and of n results.

    Returns
    -------
    An (m, n) array, scaled so that unrelated images have a distance of about 1.
    """
    descriptor = resolve_descriptor(using)
    query_rows = _stack_signatures(queries, descriptor.size, "queries")
    candidate_rows = _stack_signatures(candidates, descriptor.size, "candidates")
    raw_distances = descriptor.compute_distances(query_rows, candidate_rows)
    return np.asarray(raw_distances / descriptor.distance_scale)
