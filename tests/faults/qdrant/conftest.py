"""A deployment as in production, on the Qdrant settings that each test module provides."""

import uuid

import pytest

from tests.support.processes import PODOBA_COMMAND
from tests.support.servers import Cluster


@pytest.fixture(scope="module")
def cluster(qdrant_settings, tmp_path_factory, s3, postgres):
    """PostgreSQL, Redis, an S3 store, two gateways and three indexing processes."""
    cluster = Cluster(
        tmp_path_factory.mktemp("production"),
        PODOBA_COMMAND,
        with_light_services=False,
        database_url=postgres.create_database(),
        blob_url=s3.create_blob_url(f"production-{uuid.uuid4().hex[:8]}"),
        threads=2,
        **qdrant_settings,
        **s3.build_settings(),
    )
    try:
        cluster.add_worker("indexing-bulk-2", "--services", "indexing", "--lane", "bulk")
        cluster.second_gateway = cluster.add_gateway("gateway-2")
        cluster.wait_until_ready()
        yield cluster
    finally:
        cluster.close()
