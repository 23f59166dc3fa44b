"""Clustering of duplicate links, and the geometry that it uses."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from podoba_core.contracts.documents.links import Link
from podoba_core.vision.duplicates.clustering import build_clusters, find_connected_components
from podoba_core.vision.duplicates.geometry import (
    build_relation,
    compute_polygon_area,
    intersect_polygons,
    to_homogeneous_matrix,
    transform_polygon,
)


def build_link(a, b, distance=0.1, shift=0, level="copy"):
    """Return a link in which `b` shows the view of `a`, moved right by `shift` of its width."""
    return Link(a=a, b=b, level=level, distance=distance, matrix=(1, 0, -shift, 0, 1, 0))


def collect_nodes(links):
    return {node for link in links for node in (link.a, link.b)}


def compute_groups(links, is_verified=True):
    """Return each cluster as a string of its one-letter nodes, all in sorted order."""
    clusters = build_clusters(collect_nodes(links), links, is_verified)
    return sorted("".join(sorted(cluster.transforms)) for cluster in clusters)


def test_copies_linked_only_to_their_original_form_one_cluster():
    links = [build_link("a", "b"), build_link("a", "c"), build_link("a", "d", shift=0.3)]
    assert compute_groups(links) == ["abcd"]


def test_camera_pan_is_split_into_clusters_with_common_area():
    links = [build_link(a, b, 0.01, shift=0.3) for a, b in pairwise("abcdefghij")]
    assert max(map(len, compute_groups(links))) == 3


def test_chain_of_distant_links_is_split_at_max_path_length():
    links = [build_link(a, b, 0.9) for a, b in pairwise("abcdefghijklmnop")]
    assert max(map(len, compute_groups(links))) == 3


def test_collage_does_not_merge_its_two_photos():
    links = [
        Link(a="c", b="l", level="copy", matrix=(2, 0, 0, 0, 1, 0)),
        Link(a="c", b="r", level="copy", matrix=(2, 0, -1, 0, 1, 0)),
    ]
    assert not any({"l", "r"} <= set(group) for group in compute_groups(links))


# The clusters "ab" and "cd", and the nodes "x" and "y", which are about equally near to both.
CLUSTER_LINKS = [build_link("a", "b", 0.01), build_link("c", "d", 0.01)]
AMBIGUOUS_X_LINKS = [build_link("b", "x", 0.5), build_link("c", "x", 0.52)]
AMBIGUOUS_Y_LINKS = [build_link("b", "y", 0.52), build_link("c", "y", 0.5)]


def test_node_equally_near_to_two_clusters_joins_neither():
    links = [*CLUSTER_LINKS, *AMBIGUOUS_X_LINKS, *AMBIGUOUS_Y_LINKS]
    assert compute_groups(links, is_verified=False) == ["ab", "cd", "x", "y"]


def test_node_clearly_nearer_to_one_cluster_joins_it():
    links = [*CLUSTER_LINKS, build_link("b", "x", 0.2), *AMBIGUOUS_Y_LINKS]
    assert "x" in compute_groups(links, is_verified=False)[0]


def test_node_equally_near_to_two_linked_clusters_merges_with_both():
    links = [*CLUSTER_LINKS, *AMBIGUOUS_X_LINKS, *AMBIGUOUS_Y_LINKS, build_link("a", "d", 0.9)]
    assert compute_groups(links, is_verified=False) == ["abcdxy"]


LINK_LISTS = st.lists(
    st.builds(
        lambda nodes, **options: build_link(*sorted(nodes), **options),
        st.sets(st.sampled_from("abcdefgh"), min_size=2, max_size=2),
        distance=st.sampled_from([0, 0.1, 0.5, 0.55, 1]),
        shift=st.sampled_from([0, 0.3, -0.5]),
        level=st.sampled_from(["copy", "similar"]),
    ),
    max_size=14,
    unique_by=lambda link: (link.a, link.b),
)


@given(LINK_LISTS, st.randoms(use_true_random=False))
def test_clusters_are_order_independent_partition_nested_by_level(links, rng):
    groups = compute_groups(links)
    assert compute_groups(rng.sample(links, len(links))) == groups
    nodes = "".join(groups)
    assert sorted(nodes) == sorted(collect_nodes(links))
    representatives = find_connected_components(nodes, ((link.a, link.b) for link in links))
    assert all(len({representatives[node] for node in group}) == 1 for group in groups)
    for copy_group in compute_groups([link for link in links if link.level == "copy"]):
        assert any(set(copy_group) <= set(group) for group in groups)


@pytest.mark.parametrize(
    ("matrix", "size", "expected_text"),
    [
        ((1, 0, 0, 0, 1, 0), (400, 200), "same frame"),
        ((1, 0, 0, 0, 1, 0), (100, 50), "scale 0.25"),
        ((-1, 0, 1, 0, 1, 0), (400, 200), "mirror"),
        ((0.5, 0, 0.2, 0, 0.5, 0.1), (200, 100), "crop to 25%"),
        # After a clockwise rotation, the top left corner is the base image's bottom left.
        ((0, 1, 0, -1, 0, 1), (200, 400), "turn 90 degrees"),
        ((1, 0, 0, 0, -1, 1), (400, 200), "mirror, turn 180 degrees"),
        ((1, 0, 0, 0, 1, 0), (800, 100), "stretch"),
    ],
)
def test_build_relation_describes_transform(matrix, size, expected_text):
    transform = to_homogeneous_matrix(np.array(matrix, float))
    assert str(build_relation(transform, (400, 200), size)) == expected_text


@given(st.integers(0, 10**6))
def test_intersection_of_nearly_coincident_polygons_keeps_area(seed):
    rng = np.random.default_rng(seed)
    intersection = transform_polygon(np.eye(3))
    for _ in range(12):
        noise = np.vstack([rng.normal(0, 10.0 ** rng.integers(-9, -3), (2, 3)), [0, 0, 0]])
        winding = rng.choice([1, -1])
        polygon = transform_polygon(np.eye(3) + noise)[::winding]
        intersection = intersect_polygons(polygon, intersection)
    assert compute_polygon_area(intersection) == pytest.approx(1, abs=0.01)
    quadrant = intersect_polygons(intersection, intersection + np.float32(0.5))
    assert compute_polygon_area(quadrant) == pytest.approx(0.25, abs=0.01)
