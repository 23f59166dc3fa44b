"""Tests for outline features and the descriptors built from them, including anchoring."""

import cv2
import numpy as np
import pytest

from podoba_core.vision.distance.anchoring import embed_by_anchors, select_anchors
from podoba_core.vision.distance.vectors import (
    compute_euclidean_distances,
    compute_manhattan_distances,
)
from podoba_core.vision.shape import anchoring, contour_views, outline_features, vector
from podoba_core.vision.shape.contour import compute_perimeter
from podoba_core.vision.shape.silhouette_geometry import Silhouette
from tests.benchmarks.synthetic_shapes import generate_synthetic_shape
from tests.support import shapes


def build_disk_mask(hole_radius=0):
    canvas = cv2.circle(np.zeros((200, 200), np.uint8), (100, 100), 90, 1, -1)
    if hole_radius:
        cv2.circle(canvas, (100, 100), hole_radius, 0, -1)
    return canvas > 0


def compute_perimeter_after_closing(mask):
    closed = outline_features.close_silhouette_gaps(Silhouette.from_mask(mask))
    return compute_perimeter(closed.sample_outline(128))


@pytest.fixture(scope="module")
def synthetic_silhouettes():
    return [generate_synthetic_shape(class_index) for class_index in range(11)]


def test_closing_fills_crack_but_keeps_wide_concavity():
    cracked, notched = build_disk_mask(), build_disk_mask()
    cracked[98:102, 60:] = notched[70:130, 60:] = False
    disk_perimeter = compute_perimeter_after_closing(build_disk_mask())
    assert compute_perimeter_after_closing(cracked) == pytest.approx(disk_perimeter, rel=0.03)
    assert compute_perimeter_after_closing(notched) > 1.4 * disk_perimeter


def test_whitening_maps_ellipse_to_circle():
    circle = np.exp(2j * np.pi * np.arange(200) / 200)
    ellipse = (circle.real + 0.3j * circle.imag) * np.exp(0.7j)
    whitened = outline_features.whiten_silhouette(shapes.trace_silhouette(ellipse))
    assert np.abs(whitened.sample_outline(64)) == pytest.approx(1, abs=0.04)


def test_arc_features_of_circle_match_closed_form():
    features = outline_features.compute_arc_features(Silhouette.from_mask(build_disk_mask()))
    # The height and the half chord of a unit semicircle are 1, and half its length is π / 2.
    assert features.mean(1)[[6, 14, 16]] == pytest.approx([-2 / np.pi, 2 / np.pi, 1], abs=0.01)


def test_shape_vector_weighs_holes_and_components_less_than_outline():
    disk_with_square = build_disk_mask()
    disk_with_square[:20, :20] = True
    masks = [
        build_disk_mask(),
        build_disk_mask(hole_radius=60),
        build_disk_mask(hole_radius=64),
        shapes.rasterize_outline(shapes.build_outline("hand")),
        disk_with_square,
    ]
    signatures = np.array(
        [vector.extract_shape_vector_signature(Silhouette.from_mask(mask)) for mask in masks]
    )
    distances = compute_euclidean_distances(signatures, signatures)
    _, disk_to_ring, _, disk_to_hand, disk_to_disk_with_square = distances[0]
    ring_to_ring = distances[1, 2]
    assert 3 * ring_to_ring < disk_to_ring < disk_to_hand / 2
    assert disk_to_disk_with_square > ring_to_ring


def test_shape_vector_distance_is_rms_of_layer_distances(synthetic_silhouettes):
    signatures = np.array(list(map(vector.extract_shape_vector_signature, synthetic_silhouettes)))
    combined = np.sqrt(np.square(vector.compute_layer_distances(signatures)).mean(0))
    assert combined == pytest.approx(compute_euclidean_distances(signatures, signatures), abs=1e-3)


def test_contour_views_distance_is_mean_of_layer_distances(synthetic_silhouettes):
    signatures = np.array(
        list(map(contour_views.extract_contour_views_signature, synthetic_silhouettes))
    )
    combined = contour_views.compute_layer_distances(signatures).mean(0)
    expected = contour_views.compute_distances(signatures, signatures)
    assert combined == pytest.approx(expected, rel=0.05, abs=0.01)


def test_anchor_embedding_holds_scaled_distances_to_farthest_points():
    points = np.array([[0.0], [1], [4], [10]])
    anchors = select_anchors(points, 3, compute_manhattan_distances)
    assert anchors.ravel().tolist() == [0, 10, 4]
    (embedding,) = embed_by_anchors(points[1:2], anchors, compute_manhattan_distances)
    assert embedding * 3**0.5 == pytest.approx([1, 9, 3])


def test_anchor_embedding_distance_is_lower_bound_of_metric():
    points = np.random.default_rng(0).normal(size=(60, 5))
    anchors = select_anchors(points, 8, compute_manhattan_distances)
    embeddings = embed_by_anchors(points, anchors, compute_manhattan_distances)
    lower_bounds = compute_euclidean_distances(embeddings, embeddings)
    assert (lower_bounds <= compute_manhattan_distances(points, points) + 0.01).all()


def test_stored_anchors_match_current_signatures():
    # The first anchor is synthetic shape 0. If this fails, run tests/benchmarks/fit_shapes.py.
    distances = anchoring.extract_anchoring_signature(generate_synthetic_shape(0))
    assert distances[0] < 0.1 * np.median(distances)
