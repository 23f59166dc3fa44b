"""A search degrades with a warning when one of its stages cannot run."""

from contextlib import closing

import pytest

from podoba import errors
from podoba_core.contracts.rpc.descriptors import SCORE, ScoreRequest
from podoba_core.runtime.celery_bus import CeleryBus
from podoba_core.runtime.queueing_delay import measure_queueing_delay
from tests.support.background_import import BackgroundImport
from tests.support.faulty_podoba import RERANK_DELAY_SECONDS
from tests.support.processes import wait_until


def test_search_skips_timed_out_or_unavailable_stage_with_warning(cluster):
    background_import = BackgroundImport(cluster, 16)
    background_import.assert_complete()
    retrieve_stage = {"op": "retrieve", "using": {"bic": 1}}
    rerank_stage = {"op": "rerank", "using": {"gist": 1}, "deadline_ms": 500}

    def search_with_stages(*stages):
        return background_import.collection.search(
            id="image-0", plan={"stages": [retrieve_stage, *stages]}
        )

    assert search_with_stages(rerank_stage).warnings == []
    assert search_with_stages(rerank_stage).hits != search_with_stages().hits
    (cluster.directory / "slow-rerank").touch()
    timed_out = search_with_stages(rerank_stage)
    cluster.processes["extraction-query"].kill()
    wait_until(lambda: "no worker serves" in search_with_stages(rerank_stage).warnings[0])
    assert "stage 2 (rerank) was skipped" in timed_out.warnings[0]
    assert timed_out.hits == search_with_stages(rerank_stage).hits == search_with_stages().hits
    with pytest.raises(errors.Unavailable):
        search_with_stages(rerank_stage | {"optional": False})
    for number in range(4):
        background_import.collection.update(f"image-{number}", labels=str(number % 2))
    with pytest.raises(errors.Unavailable):
        background_import.collection.evaluate()


def test_slow_handler_counts_as_service_time_and_not_as_queueing_delay(cluster):
    (cluster.directory / "slow-rerank").touch()
    request = ScoreRequest(collection="absent", ids=["a"], signatures={}, keys={})
    service_times = []
    with (
        closing(CeleryBus(cluster.redis.url, query_timeout=60)) as bus,
        measure_queueing_delay(lambda latency, delay: service_times.append(latency - delay)),
        pytest.raises(errors.NotFound),
    ):
        bus.call(SCORE["extraction"], request)
    assert service_times[0] >= RERANK_DELAY_SECONDS
