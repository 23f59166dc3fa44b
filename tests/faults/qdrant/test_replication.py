"""A production cluster on three Qdrant nodes, with two shards of two replicas each."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from podoba import Client, errors
from podoba.indexing.vector_store.server import open_server_store
from podoba_core.runtime.settings import Settings
from tests.support.background_import import BackgroundImport
from tests.support.images import build_noise_image, encode_image
from tests.support.processes import wait_until
from tests.support.qdrant import QdrantCluster, requires_qdrant_binary

pytestmark = [requires_qdrant_binary, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def qdrant(tmp_path_factory):
    qdrant = QdrantCluster(tmp_path_factory.mktemp("qdrant"))
    yield qdrant
    qdrant.close()


@pytest.fixture(scope="module")
def qdrant_settings(qdrant):
    return qdrant.settings


@pytest.fixture(autouse=True)
def _reset_cluster(cluster, qdrant):
    qdrant.restart_nodes()
    for status in cluster.client.collections():
        cluster.client.collection(status.name).drop()


def search_ids(collection, seed, limit):
    query = encode_image(build_noise_image(seed))
    return [hit.id for hit in collection.search(query, using="gist", limit=limit).hits]


def assert_replicas_agree(cluster, qdrant, image_count):
    """Assert that `verify` finds nothing, and that all replicas and all nodes agree."""
    qdrant.restart_nodes()
    assert cluster.client.verify().problems == []
    (name,) = qdrant.nodes[0].list_collections()
    points = []
    for shard_id in (0, 1):
        first, second = (
            node.read_replica(name, shard_id)
            for node in qdrant.nodes
            if shard_id in node.list_local_shards(name)
        )
        assert first == second
        points += first
    assert len(points) == image_count
    for vector_name, vector in points[0]["vector"].items():
        body = {"query": vector, "using": vector_name, "limit": image_count}
        responses = (
            node.request("POST", f"/collections/{name}/points/query", body) for node in qdrant.nodes
        )
        first, *others = (
            {point["id"]: point["score"] for point in response["points"]} for response in responses
        )
        assert others == [first, first]


@contextmanager
def repeat_in_background(action):
    """Call `action(number)` in a loop while the context is open, and raise its first error."""
    is_stopped = threading.Event()

    def run_loop():
        for number in itertools.count():
            action(number)
            if is_stopped.wait(0.3):
                return

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(run_loop)
        try:
            yield
        finally:
            is_stopped.set()
    future.result()


def test_import_completes_while_node_is_down_and_replicas_converge(cluster, qdrant, rng):
    background_import = BackgroundImport(cluster)
    background_import.wait_for_progress(rng)
    rng.choice(qdrant.nodes).kill()
    background_import.assert_complete()
    background_import.collection.remove("image-0")
    background_import.collection.update("image-1", labels="written during the outage")
    with pytest.raises(errors.Unavailable, match="needs every node"):
        cluster.client.verify()
    assert_replicas_agree(cluster, qdrant, 95)


def test_collection_created_while_node_is_down_gets_all_replicas(cluster, qdrant, rng):
    rng.choice(qdrant.nodes).kill()
    background_import = BackgroundImport(cluster, 16)
    background_import.assert_complete()
    assert_replicas_agree(cluster, qdrant, 16)


def test_rolling_restart_fails_no_search_and_loses_no_write(cluster, qdrant):
    background_import = BackgroundImport(cluster, 16)
    background_import.assert_complete()
    search_counts, seeds_by_id = [0], background_import.seeds_by_id

    def search(number):
        assert search_ids(searched, number % 16, 1) == [f"image-{number % 16}"]
        search_counts[0] += 1

    def write(number):
        background_import.upload_images({f"new-{number}": 100 + number})
        background_import.collection.update(f"image-{number % 16}", metadata={"round": number})

    def wait_for_traffic():
        search_count, image_count = search_counts[0], len(seeds_by_id)
        wait_until(
            lambda: search_counts[0] > search_count + 2 and len(seeds_by_id) > image_count + 2
        )

    with Client(cluster.second_gateway.url) as client:
        searched = client.collection(background_import.collection.name)
        with repeat_in_background(search), repeat_in_background(write):
            for node in qdrant.nodes:
                node.kill()
                wait_for_traffic()
                qdrant.restart_nodes()
    background_import.assert_complete()
    assert not any(background_import.rejection_counts.values())
    assert_replicas_agree(cluster, qdrant, len(seeds_by_id))


def test_wiped_qdrant_is_rebuilt_from_catalog_while_serving(cluster, qdrant):
    background_import = BackgroundImport(cluster, 24)
    background_import.assert_complete()
    collection, seeds_by_id = background_import.collection, background_import.seeds_by_id
    expected = search_ids(collection, 0, 24)

    qdrant.wipe_storage()
    with pytest.raises(errors.Unavailable, match="verify --repair"):
        search_ids(collection, 0, 24)
    assert len(list(collection.images())) == 24
    with repeat_in_background(
        lambda number: background_import.upload_images({f"new-{number}": 100 + number})
    ):
        result = cluster.client.verify(repair=True)
    assert ([problem.kind for problem in result.problems], result.remaining) == (
        ["damaged_index"],
        0,
    )
    background_import.assert_complete()
    ranking = search_ids(collection, 0, 1000)
    assert [image_id for image_id in ranking if image_id in expected] == expected
    assert_replicas_agree(cluster, qdrant, len(seeds_by_id))


def test_verify_repairs_replica_that_diverged(cluster, qdrant):
    BackgroundImport(cluster, 16).assert_complete()
    (name,) = qdrant.nodes[0].list_collections()
    node = next(node for node in qdrant.nodes if 0 in node.list_local_shards(name))
    replica_path = f"/collections/{name}/shards/0/snapshots"
    outdated = node.request("POST", replica_path)["name"]
    collection = cluster.client.collection(cluster.client.collections()[0].name)
    point_count = len(node.read_replica(name, 0))
    for number in range(8):
        collection.remove(f"image-{number}")
        collection.update(f"image-{number + 8}", labels="changed")
    node.request("PUT", f"{replica_path}/recover", {"location": outdated, "priority": "no_sync"})

    result = cluster.client.verify(repair=True)
    assert {problem.kind for problem in result.problems} <= {"stale_point", "surplus_point"}
    assert (len(result.problems), result.remaining) == (point_count, 0)
    assert_replicas_agree(cluster, qdrant, 8)


def test_health_check_with_wrong_api_key_names_the_setting(qdrant):
    store = open_server_store(Settings(**qdrant.settings | {"qdrant_api_key": "wrong"}))
    with pytest.raises(errors.Unavailable, match="PODOBA_QDRANT_API_KEY"):
        store.check_health()
