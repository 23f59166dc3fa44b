"""Index policy, strict mode and blocked writes on the server at PODOBA_QDRANT_URL."""

import numpy as np
import pytest
from qdrant_client import QdrantClient, models

from podoba import Library
from podoba.indexing.vector_store import policy, server
from podoba.indexing.vector_store.base import Point, PointCondition, RequestRejected, VectorKind
from podoba.indexing.vector_store.edge import EdgeStore
from podoba_core.contracts.errors import Unavailable
from podoba_core.contracts.rpc import indexing
from podoba_core.runtime.settings import Settings
from tests.support.images import build_noise_image, encode_image
from tests.support.indexing_driver import open_driver
from tests.support.processes import wait_until
from tests.support.qdrant import requires_qdrant_url

pytestmark = requires_qdrant_url

VECTOR_SIZE = 64
GRAPH_VECTOR = VectorKind("graph", VECTOR_SIZE, "cosine")
COARSE_VECTOR = VectorKind("coarse", VECTOR_SIZE, "euclidean", is_coarse=True)
EXACT_VECTOR = VectorKind("exact", VECTOR_SIZE, "manhattan")
KINDS = [GRAPH_VECTOR, COARSE_VECTOR, EXACT_VECTOR]


@pytest.fixture
def store(server_store, monkeypatch):
    monkeypatch.setattr(server, "INFO_TTL_SECONDS", 0)
    monkeypatch.setattr(server, "WRITE_TIMEOUT_SECONDS", 60)
    return server_store


def build_vector(seed):
    vector = np.random.default_rng(seed).normal(size=VECTOR_SIZE)
    return (vector / np.linalg.norm(vector)).tolist()


def build_points(count):
    return [
        Point(
            key,
            {kind.key: build_vector(key) for kind in KINDS},
            {"version": 1, "terms": [key % 5], "width": key},
        )
        for key in range(1, count + 1)
    ]


def apply_policy(store):
    wait_until(lambda: not store.optimize_if_due("i", ["graph"], lambda: ["terms", "width"]))


def get_info(store):
    return store.call(QdrantClient.get_collection, "i")


def enable_strict_mode(store, **limits):
    config = models.StrictModeConfig(enabled=True, **limits)
    store.call(QdrantClient.update_collection, "i", strict_mode_config=config)


def record_calls(monkeypatch, method_name):
    """Return a list that receives the keyword arguments of each call of a client method."""
    calls, method = [], getattr(QdrantClient, method_name)

    def call_and_record(*arguments, **options):
        calls.append(options)
        return method(*arguments, **options)

    monkeypatch.setattr(QdrantClient, method_name, call_and_record)
    return calls


def assert_has_policy(store):
    def get_payload_indexes():
        return {
            field: index.params and index.params.model_dump(exclude_none=True)
            for field, index in get_info(store).payload_schema.items()
        }

    expected = {field: policy.build_payload_index(field) for field in ("terms", "version", "width")}
    wait_until(lambda: get_payload_indexes() == expected)
    params = get_info(store).config.params
    assert (params.write_consistency_factor, params.id_tracker.memory) == (1, "cold")
    assert {
        key: (vector.hnsw_config.m, vector.hnsw_config.payload_m, vector.memory)
        for key, vector in params.vectors.items()
    } == {"graph": (16, 0, "cold"), "coarse": (0, 0, "cold"), "exact": (0, 0, "cold")}


def test_new_index_gets_policy_once(store, monkeypatch):
    store.create_index("i", [COARSE_VECTOR, EXACT_VECTOR])
    store.add_vectors("i", KINDS)
    apply_policy(store)
    assert_has_policy(store)
    datatypes = {
        key: value.datatype for key, value in get_info(store).config.params.vectors.items()
    }
    assert datatypes == {"graph": "turbo8", "coarse": "turbo4", "exact": "float16"}
    calls = [
        record_calls(monkeypatch, name) for name in ("update_collection", "create_payload_index")
    ]
    apply_policy(store)
    assert calls == [[], []]


def test_collection_with_default_settings_gets_policy(store):
    vector = models.VectorParams(size=VECTOR_SIZE, distance="Dot", datatype="float16")
    vectors = {kind.key: vector for kind in KINDS}
    store.call(QdrantClient.create_collection, "i", vectors, write_consistency_factor=2)
    for field, schema in (("terms", "integer"), ("version", "integer"), ("width", "float")):
        store.call(QdrantClient.create_payload_index, "i", field, schema)
    store.write_points("i", build_points(20), [])
    apply_policy(store)
    assert_has_policy(store)
    condition = PointCondition(ranges=[("width", {"lt": 3})])
    assert [*store.find_nearest("i", GRAPH_VECTOR, build_vector(2), [condition], 9)] == [2, 1]


def test_reconciler_of_new_process_applies_policy_to_unused_collection(store, tmp_path):
    settings = Settings(library=tmp_path)
    with open_driver(settings, store):
        (index_name,) = store.list_indexes()
    assert "width" not in store.get_indexed_fields(index_name)
    with open_driver(settings, store) as restarted:
        restarted.call(indexing.RECONCILE)
    wait_until(lambda: "width" in store.get_indexed_fields(index_name))


def test_optimized_indexes_rank_like_edge(store, tmp_path, monkeypatch):
    monkeypatch.setattr(policy, "MAX_EXACT_SEARCH_POINTS", 0)  # the server then uses its graph
    edge_store = EdgeStore(tmp_path, optimize_after=100)
    for vector_store in (store, edge_store):
        vector_store.create_index("i", KINDS)
        vector_store.write_points("i", build_points(400), [])
        apply_policy(vector_store)
    apply_policy(edge_store)  # waits for its optimizer
    optimizers = models.OptimizersConfigDiff(indexing_threshold=1)
    store.call(QdrantClient.update_collection, "i", optimizers_config=optimizers)
    wait_until(lambda: (info := get_info(store)).indexed_vectors_count and info.status == "green")

    filters = [[], [PointCondition(terms=[1])], [PointCondition(ranges=[("width", {"gt": 99})])]]
    for seed, conditions in enumerate(filters, start=1000):
        for kind in KINDS:
            search = ("i", kind, build_vector(seed), conditions, 10, 0.1)
            distances, expected = store.find_nearest(*search), edge_store.find_nearest(*search)
            assert list(distances) == list(expected)
            assert distances == pytest.approx(expected, abs=1e-3)
    edge_store.close()


def test_library_on_server_ranks_like_embedded_one(store, library, tmp_path, monkeypatch):
    images = [encode_image(build_noise_image(number)) for number in range(24)]
    items = [
        {"image": image, "id": str(number), "metadata": {"price": number}}
        for number, image in enumerate(images[2:])
    ]
    library.add_many(items, profile="fast")
    monkeypatch.setattr("podoba.indexing.storage_factory.open_vector_store", lambda _: store)
    monkeypatch.setattr(store, "close", lambda: None)  # the fixture drops its indexes first
    with Library(tmp_path) as on_server:
        on_server.add_many(items, profile="fast")
        assert len(store.list_indexes()) == 1
        for options in ({}, {"using": "gist"}, {"using": "bic"}, {"where": "metadata.price>9"}):
            for query in images[:3]:
                assert (
                    on_server.search(query, **options).hits == library.search(query, **options).hits
                )


def test_graph_is_searched_wider_when_nothing_close_is_found(store, monkeypatch):
    store.create_index("i", KINDS)
    store.write_points("i", build_points(20), [])
    apply_policy(store)
    monkeypatch.setattr(policy, "MAX_EXACT_SEARCH_POINTS", 10)
    calls = record_calls(monkeypatch, "query_points")
    for kind, seed in ((GRAPH_VECTOR, 1), (COARSE_VECTOR, 999), (GRAPH_VECTOR, 999)):
        store.find_nearest("i", kind, build_vector(seed), [], 5, close_distance=0.1)
    assert [call["search_params"].hnsw_ef for call in calls] == [128, 128, 128, 4096]
    assert all(call["search_params"].acorn.enable for call in calls)


def test_requests_stay_within_limits_of_strict_mode(store):
    store.create_index("i", KINDS)
    enable_strict_mode(
        store,
        unindexed_filtering_retrieve=False,
        unindexed_filtering_update=False,
        search_allow_exact=False,
        max_query_limit=7,
        upsert_max_batchsize=9,
        search_max_hnsw_ef=64,
        max_payload_index_count=2,
    )
    points = [point._replace(vectors={"exact": build_vector(0)}) for point in build_points(30)]
    store.add_vectors("i", KINDS)
    store.write_points("i", points, [30])
    assert (store.count_points("i"), [*store.list_versions("i", 5, 20)]) == (29, [*range(5, 25)])
    conditions = [PointCondition(terms=[0], negated=True)]
    distances = store.find_nearest("i", EXACT_VECTOR, build_vector(0), conditions, 100)
    assert set(distances) == {key for key in range(30) if key % 5}
    apply_policy(store)
    assert store.get_indexed_fields("i") == {"terms", "version"}


def test_request_over_limit_is_rejected_with_cause(store):
    store.create_index("i", KINDS)
    enable_strict_mode(store, condition_max_size=2)
    with pytest.raises(RequestRejected, match="Condition size limit"):
        store.find_nearest("i", GRAPH_VECTOR, build_vector(0), [PointCondition(terms=[1, 2, 3])], 5)


def test_writes_after_timeout_fail_at_once_until_queue_is_empty(store, monkeypatch):
    def get_info_with_queue(*arguments):
        queue = models.UpdateQueueInfo(length=1)
        return get_collection(*arguments).model_copy(update={"update_queue": queue})

    get_collection = QdrantClient.get_collection
    store.create_index("i", KINDS)
    points = build_points(100)
    with monkeypatch.context() as patch:
        patch.setattr(QdrantClient, "get_collection", get_info_with_queue)
        store.write_points("i", points, [])
        patch.setattr(server, "WRITE_TIMEOUT_SECONDS", 1e-6)
        with pytest.raises(Unavailable, match="did not respond in time"):
            store.write_points("i", points, [])
        with pytest.raises(Unavailable, match="still applying earlier operations"):
            store.write_points("i", [], [1])
    wait_until(lambda: store.write_points("i", [], [1]) is None, ignored_errors=[Unavailable])
    assert get_info(store).update_queue.length == 0
