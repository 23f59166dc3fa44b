"""Edge optimizes a copy of a shard during concurrent writes, and loses none of them."""

import random
import threading

import numpy as np
import pytest

from podoba.indexing.vector_store import edge_files, policy
from podoba.indexing.vector_store.base import Point, PointCondition, VectorKind
from podoba.indexing.vector_store.edge import EdgeStore
from podoba_core.contracts.errors import Unavailable
from tests.support.processes import wait_until

VECTOR_SIZE = 64
SINGLE_VECTOR = VectorKind("v", VECTOR_SIZE, "cosine")
MULTIVECTOR = VectorKind("p", VECTOR_SIZE, "cosine", is_multivector=True)


def build_vector(seed):
    values = np.random.default_rng(seed).normal(size=VECTOR_SIZE)
    return (values / np.linalg.norm(values)).tolist()


class MirroredIndex:
    """An index, and the version that each of its points should have, which seeds its vectors."""

    def __init__(self, library):
        self.library, self.versions, self.write_count = library, {}, 0
        self.store = EdgeStore(library, optimize_after=100)
        self.store.create_index("c", [SINGLE_VECTOR, MULTIVECTOR])

    def write_points(self, keys):
        versions = {key: self.write_count + index for index, key in enumerate(keys)}
        self.write_count += len(keys)
        points = [
            Point(
                key,
                {"v": build_vector(version), "p": [build_vector(version)]},
                {"version": version, "terms": [version % 2]},
            )
            for key, version in versions.items()
        ]
        self.store.write_points("c", points, [])
        self.versions |= versions

    def add_points(self, count=400):
        self.write_points(range(self.write_count + 1, self.write_count + 1 + count))

    def change_randomly(self, rng):
        key, action = rng.choice(sorted(self.versions)), rng.choice(["add", "replace", "delete"])
        if action == "add":
            self.add_points(1)
        elif action == "replace":
            self.write_points([key])
        else:
            self.store.write_points("c", [], [key])
            del self.versions[key]

    def list_shards(self):
        return sorted(path.name for path in self.library.glob("index/c/shard-*"))

    def start_optimizer(self):
        """Return the optimizer's thread, or None if none is due."""
        self.store.optimize_if_due("c", ["v"], lambda: ["terms", "width"])
        return next(
            (thread for thread in threading.enumerate() if thread.name == "optimizer"), None
        )

    def find_keys(self, kind, vector, conditions=(), limit=1, **options):
        return [*self.store.find_nearest("c", kind, vector, conditions, limit, **options)]

    def assert_complete(self):
        assert self.store.list_versions("c", 0, 10_000) == self.versions
        assert self.store.count_points("c") == len(self.versions)
        odd_keys = {key for key, version in self.versions.items() if version % 2}
        assert (
            set(self.find_keys(SINGLE_VECTOR, build_vector(0), [PointCondition(terms=[1])], 10_000))
            == odd_keys
        )
        for key, version in self.versions.items():
            assert self.find_keys(SINGLE_VECTOR, build_vector(version)) == [key]
            assert self.find_keys(MULTIVECTOR, [build_vector(version)]) == [key]

    def reopen(self):
        self.store.close()
        self.store = EdgeStore(self.library, optimize_after=100)


@pytest.fixture
def index(tmp_path):
    mirrored = MirroredIndex(tmp_path)
    mirrored.add_points()
    yield mirrored
    mirrored.store.close()


def test_writes_during_optimization_are_carried_over(index):
    rng = random.Random(1)
    for number in (1, 2, 3):  # the third merges segments
        optimizer, versions_before = index.start_optimizer(), dict(index.versions)
        while optimizer.is_alive():
            index.change_randomly(rng)
            optimizer.join(0.002 * number**2)
        assert index.list_shards() == [f"shard-{number}"]
        assert index.versions != versions_before
        index.assert_complete()
        index.add_points()
    index.reopen()
    index.assert_complete()
    assert index.store.get_indexed_fields("c") == {"terms", "width"}


def test_only_new_points_count_towards_next_optimization(index):
    shard = index.library / "index/c/shard-1"
    index.start_optimizer().join()
    index.add_points(99)
    assert (edge_files.count_unoptimized_points(shard), index.start_optimizer()) == (99, None)


def test_vector_added_after_optimization_is_searched(index):
    index.start_optimizer().join()
    kind = VectorKind("w", VECTOR_SIZE, "cosine")
    index.store.add_vectors("c", [kind])
    index.store.write_points("c", [Point(1, {"w": build_vector(1)}, {"version": 1})], [])
    index.reopen()
    assert index.find_keys(kind, build_vector(1), limit=5) == [1]


def test_other_shard_is_kept_when_current_one_is_missing(index):
    index.reopen()
    (index.library / "index/c/shard-0").rename(index.library / "index/c/shard-1")
    with pytest.raises(Unavailable, match=r"shard-0.* is missing"):
        index.store.count_points("c")
    assert index.list_shards() == ["shard-1"]


@pytest.mark.parametrize("event", ["close", "new vector", "failure"])
def test_optimization_that_ends_early_changes_nothing(index, event, monkeypatch, caplog):
    program = index.library / "optimize.py"
    program.write_text("exit(1)" if event == "failure" else "import time; time.sleep(60)")
    monkeypatch.setattr(edge_files, "__file__", program)
    optimizer = index.start_optimizer()
    if event != "failure":
        wait_until(lambda: len(index.list_shards()) == 2)
    if event == "close":
        index.reopen()
    elif event == "new vector":
        index.store.add_vectors("c", [VectorKind("w", 2, "cosine")])
    optimizer.join()
    assert index.list_shards() == ["shard-0"]
    assert ("could not optimize" in caplog.text) == (event == "failure")
    index.assert_complete()


def test_points_without_vectors_are_optimized_once(tmp_path):
    index = MirroredIndex(tmp_path)
    points = [Point(key, {}, {"version": 1}) for key in range(1, 1501)]
    index.store.write_points("c", points, [])
    index.store.write_points("c", [], range(201, 1501))
    index.start_optimizer().join()
    index.reopen()
    assert index.start_optimizer() is None
    assert (index.list_shards(), index.store.count_points("c")) == (["shard-1"], 200)
    index.store.close()


def test_graph_is_searched_wider_when_nothing_close_is_found(index, monkeypatch):
    index.start_optimizer().join()
    monkeypatch.setattr(policy, "MAX_EXACT_SEARCH_POINTS", 100)
    monkeypatch.setattr(policy, "WIDE_SEARCH_WIDTH", "fails, and so shows that it was used")
    stored, unknown = build_vector(0), build_vector(10_000)
    assert index.find_keys(SINGLE_VECTOR, stored, close_distance=0.1) == [1]
    assert index.find_keys(MULTIVECTOR, [unknown], close_distance=0.1)  # it has no graph
    with pytest.raises(TypeError, match="str"):
        index.find_keys(SINGLE_VECTOR, unknown, close_distance=0.1)
