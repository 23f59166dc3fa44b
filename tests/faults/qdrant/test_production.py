"""Two gateways and three indexing processes share the Qdrant server at PODOBA_QDRANT_URL."""

import pytest

from podoba import Client
from tests.support.background_import import BackgroundImport
from tests.support.images import build_noise_image, encode_image
from tests.support.qdrant import build_qdrant_settings, requires_qdrant_url

pytestmark = requires_qdrant_url


@pytest.fixture(scope="module")
def qdrant_settings():
    return build_qdrant_settings()


def test_import_completes_after_indexing_process_is_killed(cluster, rng):
    background_import = BackgroundImport(cluster)
    background_import.wait_for_progress(rng)
    cluster.processes["indexing-bulk"].kill()
    background_import.assert_complete()  # on the two that are left
    cluster.restart_processes()
    assert cluster.client.verify().problems == []


def test_change_through_one_gateway_is_searchable_through_the_other(cluster):
    images = [encode_image(build_noise_image(number)) for number in range(6)]
    with Client(cluster.second_gateway.url) as second_client:
        first, second = cluster.client.collection("shared"), second_client.collection("shared")
        items = [{"image": image, "id": str(number)} for number, image in enumerate(images)]
        first.add_many(items, profile="fast")
        assert second.search(images[0]).hits == first.search(images[0]).hits

        second.update("3", labels="cat", metadata={"price": 7})
        for where in ("label=cat", "metadata.price>5"):
            assert [hit.id for hit in first.search(images[0], where=where).hits] == ["3"]
        first.remove("3")
        assert {hit.id for hit in second.search(images[0]).hits} == set("01245")
