"""Each Redis client against a real server with TLS."""

import subprocess
from types import SimpleNamespace

import pytest
import redis
from kombu.exceptions import OperationalError

from podoba import Client, errors
from podoba_core.runtime.celery_bus import CeleryBus, create_redis_client
from tests.support.images import build_noise_image, encode_image
from tests.support.processes import PodobaServer, Process, find_free_port, run_cli, wait_until
from tests.support.servers import find_program


def generate_certificate(directory, name, *extensions, issuer=None):
    command = f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name}"
    command += f" -keyout {name}.key -out {name}.pem"
    command += "".join(f" -addext {extension}" for extension in extensions)
    command += f" -CA {issuer}.pem -CAkey {issuer}.key" if issuer else ""
    arguments = [find_program("openssl"), *command.split()]
    subprocess.run(arguments, cwd=directory, check=True, capture_output=True)


@pytest.fixture(scope="module")
def tls_redis(tmp_path_factory):
    """A Redis whose certificate is valid for 127.0.0.1, and not for localhost."""
    directory, port = tmp_path_factory.mktemp("tls"), find_free_port()
    for name in ("ca", "other-ca"):
        generate_certificate(directory, name, "keyUsage=keyCertSign")
    extensions = "subjectAltName=IP:127.0.0.1", "basicConstraints=CA:false"
    generate_certificate(directory, "server", *extensions, issuer="ca")
    (directory / "redis.conf").write_text(
        f'port 0\ntls-port {port}\nbind 127.0.0.1\nsave ""\nrequirepass secret\ndir {directory}\n'
        "tls-cert-file server.pem\ntls-key-file server.key\n"
        "tls-ca-cert-file ca.pem\ntls-auth-clients optional\n"
    )
    server = Process(
        [find_program("redis-server"), directory / "redis.conf"], directory / "redis.log"
    )

    def build_url(query="ssl_ca_certs={}/ca.pem", host="127.0.0.1", scheme="rediss"):
        return f"{scheme}://:secret@{host}:{port}/0?{query.replace('{}', str(directory))}"

    try:
        with create_redis_client(build_url()) as client:
            wait_until(client.ping, ignored_errors=[redis.ConnectionError])
            yield SimpleNamespace(build_url=build_url, client=client)
    finally:
        server.kill()


def ping_with_redis_client(url):
    with create_redis_client(url) as client:
        return client.ping()


def ping_with_celery(url):
    bus = CeleryBus(url, query_timeout=1)
    with bus.app.connection_for_write() as connection:
        return connection.ensure_connection(max_retries=0).default_channel.client.ping()


for_each_client = pytest.mark.parametrize("ping", [ping_with_redis_client, ping_with_celery])


@for_each_client
@pytest.mark.parametrize(
    "query",
    [
        "ssl_ca_certs={}/ca.pem",
        "ssl_ca_certs={}/ca.pem&ssl_cert_reqs=CERT_REQUIRED",
        "ssl_ca_certs={}/ca.pem&ssl_certfile={}/server.pem&ssl_keyfile={}/server.key",
    ],
)
def test_connect_with_private_ca_succeeds(tls_redis, ping, query):
    assert ping(tls_redis.build_url(query))


@for_each_client
@pytest.mark.parametrize(
    ("url_parts", "expected_message"),
    [
        ({"query": ""}, "certificate verify failed"),
        ({"query": "ssl_ca_certs={}/other-ca.pem"}, "certificate verify failed"),
        ({"host": "localhost"}, "Hostname mismatch"),
    ],
)
def test_connect_with_unverifiable_certificate_fails(tls_redis, ping, url_parts, expected_message):
    with pytest.raises((redis.ConnectionError, OperationalError), match=expected_message):
        ping(tls_redis.build_url(**url_parts))


@pytest.mark.parametrize(
    ("url_parts", "expected_message"),
    [
        ({"query": "ssl_cert_reqs=none"}, "ssl_cert_reqs=none"),
        ({"query": "ssl_cert_reqs=optional"}, "ssl_cert_reqs=optional"),
        ({"query": "ssl_check_hostname=False"}, "ssl_check_hostname=False"),
        ({"query": "ssl_ca_certs={}/missing.pem"}, "missing.pem"),
        ({"query": "ssl_ca_certs={}/redis.conf"}, "not a readable PEM file"),
        ({"scheme": "redis"}, "requires rediss://"),
    ],
)
def test_url_with_invalid_tls_option_is_refused(tls_redis, url_parts, expected_message):
    with pytest.raises(errors.Invalid, match=expected_message) as raised:
        CeleryBus(tls_redis.build_url(**url_parts), query_timeout=1)
    assert "secret" not in str(raised.value)


def test_command_with_untrusted_certificate_reports_cause(tls_redis, tmp_path):
    result = run_cli(
        "status", expected_status=1, broker_url=tls_redis.build_url(""), library=tmp_path
    )
    assert "certificate verify failed" in result.stderr


def test_workers_and_stream_over_tls_index_and_search(tls_redis, tmp_path):
    server = PodobaServer("up", tmp_path, broker_url=tls_redis.build_url(), stream="images")
    try:
        tls_redis.client.xadd(
            "images", {"id": "a", "image": encode_image(build_noise_image(0)), "profile": "fast"}
        )
        with Client(server.url) as client:
            wait_until(lambda: client.get("a").state == "ready", ignored_errors=[errors.NotFound])
            assert client.search(build_noise_image(0)).hits[0].id == "a"
    finally:
        server.stop()
