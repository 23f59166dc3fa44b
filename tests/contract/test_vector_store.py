"""The same calls against Qdrant Edge and qdrant-client."""

import pytest

from podoba.indexing.vector_store import edge
from podoba.indexing.vector_store.base import Point, PointCondition, VectorKind

PAYLOAD = {"version": 1, "terms": [2**62 + 1], "width": 5}


@pytest.mark.parametrize(
    ("metric", "distance"), [("cosine", 0.4), ("euclidean", 0.8**0.5), ("manhattan", 1.2)]
)
def test_vector_added_to_live_index_is_searched(store, metric, distance):
    kind = VectorKind("v", 2, metric)
    store.create_index("i", [])
    for _ in range(2):
        store.add_vectors("i", [kind])
    vectors = {1: {"v": [0.6, 0.8]}, 2: {"v": [1.0, 0.0]}, 3: {}}
    store.write_points("i", [Point(key, vectors[key], PAYLOAD) for key in vectors], [])
    distances = store.find_nearest("i", kind, [1.0, 0.0], [], 10)
    assert (list(distances), distances) == ([2, 1], pytest.approx({2: 0, 1: distance}, abs=1e-3))
    for _ in range(2):
        store.remove_vector("i", "v")
    assert store.count_points("i") == 3


def test_write_replaces_and_deletes_whole_points(store):
    kind = VectorKind("v", 2, "cosine")
    store.create_index("i", [kind])
    store.write_points("i", [Point(key, {"v": [1.0, 0.0]}, PAYLOAD) for key in (1, 2, 3)], [])
    store.write_points("i", [Point(1, {}, {"version": 2})], [2, 99])
    assert [*store.find_nearest("i", kind, [1.0, 0.0], [], 10)] == [3]
    assert store.list_versions("i", 0, 10) == {1: 2, 3: 1}
    assert store.list_versions("i", 2, 1) == {3: 1}


def test_versions_are_returned_only_for_existing_keys(store):
    store.create_index("i", [])
    store.write_points("i", [Point(key, {}, {"version": 10 * key}) for key in (1, 2)], [])
    assert store.get_versions("i", [2, 99]) == {2: 20}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (PointCondition(keys=[2, 99]), {2}),
        (PointCondition(keys=[]), set()),
        (PointCondition(keys=[], negated=True), {1, 2}),
        (PointCondition(terms=[2**62 + 1]), {1}),
        (PointCondition(terms=[2**62]), set()),
        (PointCondition(ranges=[("width", {"gt": 4})], negated=True), {2}),
        (PointCondition(terms=[7], ranges=[("width", {"lte": 5})]), {1, 2}),
    ],
)
def test_condition_selects_expected_points(store, condition, expected):
    kind, vectors = VectorKind("v", 2, "cosine"), {"v": [1.0, 0.0]}
    store.create_index("i", [kind])
    points = [Point(1, vectors, PAYLOAD), Point(2, vectors, {"version": 1, "terms": [7]})]
    store.write_points("i", points, [])
    store.optimize_if_due("i", [], lambda: ["width"])  # strict mode filters only on indexed fields
    assert set(store.find_nearest("i", kind, [1.0, 0.0], [condition], 10)) == expected


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_each_query_part_matches_its_nearest_stored_part(store, metric):
    kind = VectorKind("v", 2, metric, is_multivector=True)
    store.create_index("i", [kind])
    parts = {1: [[0.0, 1.0], [1.0, 0.0], [-1.0, 0.0]], 2: [[0.6, 0.8]]}
    store.write_points("i", [Point(key, {"v": parts[key]}, PAYLOAD) for key in parts], [])
    distances = store.find_nearest("i", kind, [[1.0, 0.0], [0.0, 1.0]], [], 2)
    expected = {1: 0, 2: 0.3 if metric == "cosine" else 0.6**0.5}
    assert (list(distances), distances) == (list(expected), pytest.approx(expected, abs=2e-3))
    assert [*store.find_nearest("i", kind, [[0.6, 0.8]], [], 2)] == [2, 1]


def test_drop_is_idempotent(store):
    for name in ("a", "b"):
        store.create_index(name, [])
    for _ in range(2):
        store.drop_index("a")
    assert store.list_indexes() == ["b"]


@pytest.mark.parametrize("store", ["edge"], indirect=True)
@pytest.mark.linux
def test_edge_keeps_only_recently_used_indexes_mapped(store, tmp_path, monkeypatch):
    def list_mapped_indexes():
        with open("/proc/self/maps") as maps:
            paths = [line for line in maps if str(tmp_path) in line]
        return {path.split("/index/")[1].split("/")[0] for path in paths}

    monkeypatch.setattr(edge, "MAX_OPEN_INDEXES", 2)
    for name in "abcd":
        store.create_index(name, [])
        store.write_points(name, [Point(1, {}, PAYLOAD)], [])
    assert store.count_points("a") == 1
    assert list_mapped_indexes() == {"a", "d"}
    monkeypatch.setattr(edge, "IDLE_TIMEOUT_SECONDS", 0)
    store.close_idle_indexes()
    assert list_mapped_indexes() == set()
