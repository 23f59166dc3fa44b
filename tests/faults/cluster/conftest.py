"""The cluster that all tests of this package share. `faulty_podoba.py` lists its faults."""

import pytest

from tests.support.servers import Cluster, TcpProxy, create_storage_settings


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def shared_cluster(request, tmp_path_factory, s3, postgres):
    """A cluster whose blob store is behind `blob_store_proxy`, on each database."""
    proxy = TcpProxy(s3.port)
    settings = {"blob_url": s3.create_blob_url("faults"), "roots": tmp_path_factory.getbasetemp()}
    settings |= create_storage_settings(postgres if request.param == "postgresql" else None)
    cluster = Cluster(
        tmp_path_factory.mktemp("faults"),
        lease_seconds=4,
        threads=2,
        **settings,
        **s3.build_settings(proxy.port),
    )
    cluster.blob_store_proxy = proxy
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(shared_cluster):
    """The shared cluster with all processes running, no collection and no fault enabled."""
    shared_cluster.restart_processes()
    for status in shared_cluster.client.collections():  # or every restart would open them all
        shared_cluster.client.collection(status.name).drop()
    yield shared_cluster
    shared_cluster.blob_store_proxy.is_disconnected = False
    for pattern in ("poison*", "hold*", "in-hold*", "slow-rerank", "twice"):
        for path in shared_cluster.directory.glob(pattern):
            path.unlink()
