"""The wheel contains every source file, and runs without the checkout."""

import subprocess
import sys
import zipfile

import httpx
import pytest
from hatchling.builders.wheel import WheelBuilder

from podoba import Client
from tests.support.images import load_photo
from tests.support.processes import PodobaServer, wait_until
from tests.support.servers import REPOSITORY_ROOT

# Runs Podoba from the directory in the first argument. It removes the editable install from
# `sys.path`, which would otherwise supply any file that the wheel lacks.
RUN_FROM_WHEEL_SCRIPT = """
import sys
other_paths = [path for path in sys.path if not path.endswith(("services", "shared"))]
sys.path = [sys.argv.pop(1), *other_paths]
from podoba.cli.main import main
main()
"""


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("wheel")
    builder = WheelBuilder(str(REPOSITORY_ROOT))
    (path,) = builder.build(directory=str(output_directory), versions=["standard"])
    return path


def test_wheel_contains_every_tracked_source_file(wheel_path):
    with zipfile.ZipFile(wheel_path) as archive:
        packaged_paths = {path for path in archive.namelist() if ".dist-info/" not in path}
    tracked_paths = subprocess.check_output(
        ["git", "ls-files", "services", "shared"], cwd=REPOSITORY_ROOT, text=True
    ).splitlines()
    assert {path.split("/", 1)[1] for path in tracked_paths} <= packaged_paths


def test_extracted_wheel_indexes_searches_and_serves_page(wheel_path, tmp_path, scene_directory):
    with zipfile.ZipFile(wheel_path) as archive:
        archive.extractall(tmp_path / "site")
    program = [sys.executable, "-P", "-c", RUN_FROM_WHEEL_SCRIPT, tmp_path / "site"]
    server = PodobaServer("serve", tmp_path, scene_directory, "--profile", "fast", program=program)
    try:
        with Client(server.url) as client:
            wait_until(lambda: client.status().images == 12)
            assert "chelsea" in client.search(load_photo()).hits[0].source
        assert "<title>" in httpx.get(server.url).text
    finally:
        server.stop()
