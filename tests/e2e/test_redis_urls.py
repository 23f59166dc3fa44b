"""Workers and clients on a Unix socket and behind Redis Sentinel, and invalid Redis URLs."""

import tempfile
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import redis

from podoba import errors
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.rpc import indexing
from podoba_core.runtime.celery_bus import CeleryBus
from podoba_core.runtime.redis_connection import create_redis_client
from tests.support.processes import (
    PODOBA_COMMAND,
    Process,
    build_environment,
    find_free_port,
    wait_until,
)
from tests.support.servers import find_program

pytestmark = pytest.mark.server

PASSWORD, QUOTED_PASSWORD = "se@cr;et,/", "se%40cr;et,%2F"


@pytest.fixture
def start_process(tmp_path):
    """A function that starts a process, which is killed after the test."""
    with ExitStack() as resources:

        def start(name, command, env=None):
            process = Process(command, tmp_path / f"{name}.log", env, cwd=tmp_path)
            resources.callback(process.kill)
            return process

        yield start


@pytest.fixture
def start_redis(tmp_path, start_process):
    """A function that starts a Redis with the given configuration, and waits for `url`."""

    def start(name, config, url, *options):
        config_path = tmp_path / f"{name}.conf"
        config_path.write_text(f"bind 127.0.0.1\n{config}")
        process = start_process(name, [find_program("redis-server"), config_path, *options])
        client = redis.Redis.from_url(url)
        wait_until(client.ping, ignored_errors=[redis.ConnectionError])
        return SimpleNamespace(process=process, client=client)

    return start


@pytest.fixture
def connect_worker(tmp_path, start_process):
    """A function that starts an indexing worker on a URL, and returns a bus on the same URL."""

    def connect(url):
        env = build_environment(broker_url=url, library=tmp_path / "library")
        start_process("worker", [*PODOBA_COMMAND, "worker", "--services", "indexing"], env)
        return CeleryBus(url, query_timeout=5)

    return connect


def wait_for_reply(bus):
    return wait_until(
        lambda: bus.call(indexing.LIST_COLLECTIONS, EmptyMessage()),
        ignored_errors=[errors.Unavailable],
    )


def test_worker_on_unix_socket_answers_in_selected_database(start_redis, connect_worker):
    with tempfile.TemporaryDirectory() as directory:  # a socket's path has at most 104 bytes
        url = f"unix://:{QUOTED_PASSWORD}@{directory}/a%20b.sock?db=2"
        config = f'port 0\nsave ""\nunixsocket "{directory}/a b.sock"\nrequirepass "{PASSWORD}"\n'
        server = start_redis("redis", config, url)
        assert wait_for_reply(connect_worker(url)).collections == []
        assert server.client.info("keyspace").keys() == {"db2"}


def test_worker_behind_sentinel_answers_after_failover(start_redis, connect_worker):
    primary_port, replica_port, sentinel_port, stopped_port = (find_free_port() for _ in range(4))
    config = (
        f'save ""\nrequirepass "{PASSWORD}"\nmasterauth "{PASSWORD}"\nrepl-diskless-sync-delay 0\n'
    )
    primary, replica = (
        start_redis(port, f"{config}port {port}\n", f"redis://:{QUOTED_PASSWORD}@127.0.0.1:{port}")
        for port in (primary_port, replica_port)
    )
    replica.client.replicaof("127.0.0.1", primary_port)
    wait_until(lambda: replica.client.info()["master_link_status"] == "up")
    sentinel_config = (
        f"port {sentinel_port}\nrequirepass other\n"
        f"sentinel monitor podoba 127.0.0.1 {primary_port} 1\n"
        f'sentinel auth-pass podoba "{PASSWORD}"\nsentinel down-after-milliseconds podoba 1000\n'
        "sentinel failover-timeout podoba 5000\n"
    )
    sentinel_url = f"redis://:other@127.0.0.1:{sentinel_port}"
    start_redis("sentinel", sentinel_config, sentinel_url, "--sentinel")
    bus = connect_worker(
        f"sentinel://:{QUOTED_PASSWORD}@127.0.0.1:{stopped_port},127.0.0.1:{sentinel_port}/3"
        "?master_name=podoba&sentinel_password=other"
    )
    wait_for_reply(bus)
    primary.process.kill()
    assert wait_for_reply(bus).collections == []
    assert replica.client.info()["role"] == "master"
    assert replica.client.info("keyspace").keys() == {"db3"}


@pytest.mark.parametrize(
    "url",
    [
        "redis://:secret@127.0.0.1",
        "unix://:secret@/redis.sock",
        "sentinel://:secret@127.0.0.1:1,127.0.0.1:2?master_name=a&sentinel_password=secret",
    ],
)
def test_url_that_celery_logs_has_no_password(url):
    assert "secret" not in CeleryBus(url, query_timeout=1).app.connection().as_uri()


@pytest.mark.parametrize("connect", [create_redis_client, lambda url: CeleryBus(url, 1)])
@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("amqp://:secret@127.0.0.1", "must start with redis://"),
        ("127.0.0.1:6379", "must start with redis://"),
        ("redis://:secret/a@127.0.0.1", "must have the form redis://"),
        ("redis://:secret@127.0.0.1/zero", "must have the form redis://"),
        ("unix://:secret@relative/redis.sock", "must have the form unix://"),
        ("unix://:secret@/redis.sock?virtual_host=1", "must have the form unix://"),
        ("sentinel://:secret@127.0.0.1", "master_name=NAME"),
        ("sentinel://:secret@127.0.0.1,?master_name=a", "must have the form sentinel://"),
        ("sentinel://127.0.0.1:1;sentinel://127.0.0.1:2?master_name=a", "must have the form"),
        ("sentinel://:secret@127.0.0.1?master_name=a&ssl_ca_certs=a", "requires rediss://"),
    ],
)
def test_invalid_url_is_refused_without_password(connect, url, cause):
    with pytest.raises(errors.Invalid, match=cause) as refusal:
        connect(url)
    assert "secret" not in str(refusal.value)
