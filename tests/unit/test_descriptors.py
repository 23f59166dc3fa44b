"""Conformance tests that every descriptor in the registry must pass."""

from functools import cache

import cv2
import numpy as np
import pytest
from PIL import Image

from podoba.extraction.models.runner import OnnxModelRunner
from podoba.gateway.search import planner
from podoba_core.runtime.settings import Settings
from podoba_core.vision import registry
from podoba_core.vision.image import Picture
from podoba_core.vision.shape.descriptors import SHAPE_DESCRIPTORS
from podoba_core.vision.shape.silhouette import pack_silhouette_mask
from tests.support import shapes
from tests.support.images import SCENE_NAMES, build_scene_view, load_photo
from tests.support.signatures import compute_scaled_distance, extract_signatures

MODEL_RUNNER = OnnxModelRunner(Settings(), thread_count=1)
DESCRIPTORS = list(registry.get_current_descriptors().values())
# The names and families whose distance is asymmetric. A query that is a part, an arrangement or a
# sketch need not cover the whole candidate, shape contexts warp only the query, and `contour-views`
# tries only the query's most likely starting points.
ASYMMETRIC_NAMES = ("spatial", "sketch", "shape-context", "contour-views")
# These descriptors ignore the mask, and so describe a region together with its plain background.
WHOLE_IMAGE_NAMES = ("bic", "fingerprint", "fuzzy-lab", "fuzzy-lab-mean", "gist")
# The distance that storage may add, as a fraction of `distance_scale`: about three times the
# measured maximum, and at least 0.0005.
SHAPE_STORAGE_TOLERANCES = {
    "affine-moments": 0.002,
    "anchoring": 0.003,
    "bas": 0.0005,
    "contour-saliences": 0.003,
    "contour-views": 0.0015,
    "css": 0.004,
    "curvature-points": 0.0005,
    "curvature-tokens": 0.002,
    "dce": 0.0005,
    "fourier": 0.0015,
    "hu": 0.0015,
    "idsc": 0.0005,
    "inflection-segments": 0.002,
    "segment-saliences": 0.0015,
    "shape-context": 0.02,
    "shape-stats": 0.002,
    "shape-vector": 0.001,
    "silhouette": 0.0005,
    "tensor-scale-zones": 0.001,
    "warp": 0.002,
    "zernike": 0.0015,
}
MASK_AWARE_DESCRIPTORS = [
    descriptor
    for descriptor in DESCRIPTORS
    if descriptor.family in ("color", "texture", "local")
    and descriptor.name not in WHOLE_IMAGE_NAMES
]


def parametrize_descriptors(descriptors):
    return pytest.mark.parametrize(
        "descriptor", descriptors, ids=lambda descriptor: descriptor.name
    )


@cache
def _build_picture(shape, pixel_bytes):
    rgb = np.frombuffer(pixel_bytes, np.uint8).reshape(shape)
    return Picture(rgb, run_model=MODEL_RUNNER.run_model)


def get_cached_picture(image):
    """Return a read-only `Picture` that all tests share, so that it caches its signatures."""
    rgb = np.asarray(image)
    return _build_picture(rgb.shape, rgb.tobytes())


@cache
def _build_sample_images(is_shape, view_index):
    if is_shape:
        outlines = (
            shapes.build_outline(shape_name)
            if view_index is None
            else shapes.build_deformed_outline(shape_name, view_index)
            for shape_name in shapes.SHAPE_NAMES
        )
        images = [shapes.render_outline(outline) for outline in outlines]
    elif view_index is None:
        images = [load_photo(scene_name) for scene_name in SCENE_NAMES]
    else:
        images = [build_scene_view(scene_name, view_index) for scene_name in SCENE_NAMES]
    return [get_cached_picture(image) for image in images]


def get_sample_images(descriptor, view_index=None):
    """Return dissimilar images that suit `descriptor`; with `view_index`, a variant of each."""
    return _build_sample_images(descriptor.family == "shape", view_index)


def list_distance_measures(descriptor):
    """Return `descriptor` and its embedding, if any. Both have distances and a distance scale."""
    return [descriptor, descriptor.embedding] if descriptor.embedding else [descriptor]


@pytest.fixture(scope="module")
def masked_images():
    """One region on two different backgrounds, followed by a different region."""
    alpha = np.zeros((200, 300), np.uint8)
    cv2.ellipse(alpha, (150, 100), (110, 70), 20, 0, 360, 255, cv2.FILLED)
    cat, cup, rocket = (
        np.asarray(load_photo(scene_name).resize((300, 200))) for scene_name in SCENE_NAMES[1:]
    )
    return [
        Picture(np.where(alpha[..., None], region, background), alpha)
        for region, background in ((cat, cup), (cat, np.zeros_like(cat)), (rocket, cup))
    ]


@pytest.fixture(scope="module")
def degenerate_silhouettes():
    return [
        Picture(np.zeros((0, 0, 3)), signatures=pack_silhouette_mask(mask))
        for mask in shapes.generate_degenerate_masks()
    ]


@parametrize_descriptors(DESCRIPTORS)
def test_plan_for_single_descriptor_passes_validation(descriptor):
    planner.validate_plan(planner.build_descriptor_plan(descriptor.name))


@parametrize_descriptors(DESCRIPTORS)
def test_repeated_extraction_returns_same_signature(descriptor):
    image = get_sample_images(descriptor)[1]
    uncached_signatures = MODEL_RUNNER.extract_signatures(Picture(image.rgb), [descriptor])
    assert uncached_signatures[descriptor.key] == descriptor.extract_packed(image)


@parametrize_descriptors(DESCRIPTORS)
def test_distance_from_image_to_itself_is_zero(descriptor):
    image = get_sample_images(descriptor)[1]
    assert compute_scaled_distance(descriptor, image, image) < 1e-3


@parametrize_descriptors(DESCRIPTORS)
def test_packing_changes_signature_within_tolerance(descriptor):
    images = get_sample_images(descriptor)
    if descriptor.family == "shape":
        tolerance = SHAPE_STORAGE_TOLERANCES[descriptor.name]
    else:
        tolerance, images = 0.02, images[1:2]
    for image in images:
        exact_signatures = descriptor.extract(image)[None].astype(np.float32)
        stored_signatures = extract_signatures(descriptor, image)
        distances = descriptor.compute_distances(exact_signatures, stored_signatures)
        assert distances[0, 0] < tolerance * descriptor.distance_scale


@parametrize_descriptors(DESCRIPTORS)
def test_distance_matrix_matches_single_pairs_and_is_symmetric(descriptor):
    signatures = extract_signatures(descriptor, *get_sample_images(descriptor))
    expected = [
        [
            descriptor.compute_distances(query[None], candidate[None])[0, 0]
            for candidate in signatures
        ]
        for query in signatures
    ]
    distances = descriptor.compute_distances(signatures, signatures)
    tolerance = 3e-3 * descriptor.distance_scale
    assert distances == pytest.approx(np.array(expected), abs=tolerance)
    is_asymmetric = descriptor.name in ASYMMETRIC_NAMES or descriptor.family in ASYMMETRIC_NAMES
    if not is_asymmetric and not descriptor.extract_with_context:
        assert distances == pytest.approx(distances.T, abs=tolerance)


@parametrize_descriptors(DESCRIPTORS)
def test_distances_rank_same_subject_first_and_match_distance_scale(descriptor):
    queries = extract_signatures(descriptor, *get_sample_images(descriptor, view_index=0))
    candidates = extract_signatures(descriptor, *get_sample_images(descriptor, view_index=1))
    is_unrelated = ~np.eye(len(candidates), dtype=bool)
    for measure in list_distance_measures(descriptor):
        distances = measure.compute_distances(queries, candidates) / measure.distance_scale
        assert distances.argmin(1).tolist() == list(range(len(candidates)))
        assert 0.5 < np.median(distances[is_unrelated]) < 1.5


@parametrize_descriptors(DESCRIPTORS)
@pytest.mark.parametrize("size", [(1, 1), (2, 400), (400, 3), (64, 64)])
@pytest.mark.parametrize("color", ["black", "white", "red"])
def test_extract_from_uniform_image_returns_finite_distinct_signature(descriptor, size, color):
    uniform_image = get_cached_picture(Image.new("RGB", size, color))
    signatures = extract_signatures(descriptor, uniform_image, get_sample_images(descriptor)[1])
    assert np.isfinite(signatures).all()
    if descriptor.empty_reason:
        is_empty = [descriptor.is_empty(descriptor.pack(signature)) for signature in signatures]
        assert is_empty == [True, False]
    else:
        assert descriptor.compute_distances(signatures[:1], signatures[1:])[0, 0] > 0


@parametrize_descriptors(MASK_AWARE_DESCRIPTORS)
def test_distance_with_mask_depends_on_region_not_background(descriptor, masked_images):
    signatures = extract_signatures(descriptor, *masked_images)
    distances = descriptor.compute_distances(signatures[:1], signatures[1:])[0]
    other_background_distance, other_region_distance = distances
    assert other_background_distance < 0.1 * other_region_distance


@pytest.mark.parametrize(
    ("descriptor_name", "transformation"),
    [
        (descriptor.name, transformation)
        for descriptor in DESCRIPTORS
        for transformation in descriptor.invariant_to
    ],
)
def test_signature_is_invariant_to_declared_transformation(descriptor_name, transformation):
    shapes.assert_invariant(registry.named(descriptor_name), transformation)


@parametrize_descriptors(SHAPE_DESCRIPTORS)
def test_distances_between_degenerate_silhouettes_are_finite(descriptor, degenerate_silhouettes):
    signatures = extract_signatures(descriptor, *degenerate_silhouettes)
    assert signatures.any(1).all()
    for measure in list_distance_measures(descriptor):
        distances = measure.compute_distances(signatures, signatures) / measure.distance_scale
        assert np.isfinite(distances).all()
        assert np.abs(distances.diagonal()).max() < 0.1


def test_unpack_decodes_every_finite_float16_exactly():
    descriptor = registry.named("fingerprint")
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    signatures = np.resize(values[np.isfinite(values)], (600, descriptor.size))
    packed_signatures = [signature.tobytes() for signature in signatures]
    assert np.array_equal(descriptor.unpack(packed_signatures), signatures)
