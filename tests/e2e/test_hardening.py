"""Fuzzing of the HTTP API, the rate limit, and routes that cover the whole library."""

import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from podoba import Client
from tests.support.images import build_noise_image
from tests.support.processes import PodobaServer

ADMIN_KEY, LIMITED_KEY = "admin-0123456789abcdef", "limited-0123456789abcdef"
SCHEMATHESIS_CONFIG = """
[parameters]
"query.wait" = 0

[[operations]]
exclude-method = "DELETE"
parameters = { "path.collection" = "default" }
"""


def test_schemathesis_finds_no_server_error(tmp_path):
    server = PodobaServer("serve", tmp_path, api_keys=ADMIN_KEY, log_level="warning")
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS_CONFIG)
    options = "-c not_a_server_error --seed 1 -n 8 --phases examples,coverage,fuzzing"
    command = [Path(sys.executable).with_name("st"), "run", f"{server.url}/openapi.json"]
    command += ["-H", f"Authorization: Bearer {ADMIN_KEY}", *options.split()]
    try:
        Client(server.url, api_key=ADMIN_KEY).add(build_noise_image(0), id="0", profile="fast")
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    finally:
        server.stop()
    assert result.returncode == 0, result.stdout[-6000:]
    assert "Traceback" not in server.log_path.read_text()


@pytest.fixture(scope="module")
def get_status_code(tmp_path_factory):
    """A function that sends a GET to a server which allows each key 5 requests a second."""
    api_keys = f"{ADMIN_KEY},{LIMITED_KEY}:admin:shop"
    server = PodobaServer("serve", tmp_path_factory.mktemp("rate"), api_keys=api_keys, rate_limit=5)
    with httpx.Client(base_url=server.url) as http:

        def send_request(path, api_key):
            return http.get(path, headers={"Authorization": f"Bearer {api_key}"}).status_code

        yield send_request
    server.stop()


def test_rate_limit_applies_to_each_key_separately(get_status_code):
    assert {get_status_code("/v1/collections", ADMIN_KEY) for _ in range(40)} == {200, 429}
    assert get_status_code("/v1/collections", LIMITED_KEY) == 200


@pytest.mark.parametrize("path", ["/metrics", "/v1/backup"])
def test_library_route_with_limited_key_is_forbidden(get_status_code, path):
    assert get_status_code(path, LIMITED_KEY) == 403


def test_metrics_with_invalid_key_is_unauthorized(get_status_code):
    assert get_status_code("/metrics", "invalid") == 401
