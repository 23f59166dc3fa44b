"""The `podoba` command, run as a subprocess."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from PIL import Image

from podoba import Client, Library
from tests.support.images import build_noise_image, encode_image, load_photo, write_image
from tests.support.processes import (
    PODOBA_COMMAND,
    PodobaServer,
    Process,
    build_environment,
    run_cli,
    run_cli_json,
    wait_until,
)

# Indexes one file, and prints the number of added images and the peak memory in kilobytes.
PEAK_MEMORY_SCRIPT = """
import sys
import podoba

library = podoba.Library(sys.argv[1])
print(library.index(sys.argv[2], profile="fast").added)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.fixture(params=["embedded", "cluster"])
def target_options(request, tmp_path):
    """The options that select a new library, or a new collection on the cluster."""
    if request.param == "embedded":
        return ["--library", tmp_path / "library"]
    collection_name = tmp_path.name.replace("_", "-")
    server_url = request.getfixturevalue("cluster_server").url
    return ["--url", server_url, "--collection", collection_name]


def test_image_lifecycle_commands_print_json_results(target_options, scene_directory, tmp_path):
    def run_command(*arguments):
        return run_cli_json(*arguments, *target_options)

    empty_file = write_image(tmp_path / "empty.jpg", b"")
    (job,) = run_command("index", scene_directory, empty_file)
    assert (job["added"], job["unchanged"]) == (12, 0)
    failures = [(failure["source"], failure["error"]) for failure in job["failed"]]
    assert failures == [(str(empty_file), "the file is empty")]

    queries = [str(scene_directory / "coffee/0.jpg"), str(scene_directory / "rocket/1.jpg")]
    results = run_command("search", *queries, "--limit", 3, "--explain")
    assert [result["query"] for result in results] == queries
    assert [result["hits"][0]["source"] for result in results] == queries
    assert [stage["op"] for stage in results[0]["stages"]] == ["retrieve", "rerank"]

    run_command("add", queries[0], "--id", "mine", "--metadata", '{"sku": 7}')
    assert run_command("update", "mine", "--label", "cup")[0]["labels"] == ["cup"]
    assert [image["id"] for image in run_command("list", "--where", "metadata.sku=7")] == ["mine"]
    (image,) = run_command("show", "mine", "--thumbnail", tmp_path / "thumbnail.jpg")
    assert image["metadata"] == {"sku": 7}
    assert Image.open(tmp_path / "thumbnail.jpg").format == "JPEG"

    assert run_command("remove", "mine", scene_directory / "rocket", queries[0]) == [{"removed": 5}]
    (status,) = run_command("status")
    assert (status["images"], status["failed"]) == (8, 1)


def test_eval_scores_plan_and_descriptor_without_creating_library(
    target_options, scene_directory, tmp_path
):
    results = run_cli_json(
        "eval", scene_directory, "--plan", "fast", "--using", "dinov2", "-k", 2, *target_options
    )
    metrics = [
        (result["plan"], result["map"], result["precision_at"], result["ns"]) for result in results
    ]
    assert metrics == [("fast", 1, {"2": 1}, 3), ("dinov2", 1, {"2": 1}, 3)]
    assert not (tmp_path / "library").exists()


def test_compare_identical_images_gives_zero_without_creating_library(
    target_options, scene_directory, tmp_path
):
    path = scene_directory / "coffee/0.jpg"
    (comparison,) = run_cli_json("compare", path, path, "--using", "gist", *target_options)
    assert comparison["descriptors"] == {"gist": {"distance": 0, "relative": 0}}
    assert not (tmp_path / "library").exists()


def test_methods_lists_descriptors_and_plans_without_creating_library(target_options, tmp_path):
    method_names = {method["name"] for method in run_cli_json("methods", *target_options)}
    expected = {"gist", "fuzzy-lab", "fuzzy-lab-mean", "bic", "dinov2", "manifold", "standard"}
    assert method_names >= expected
    assert not (tmp_path / "library").exists()


def test_table_escapes_markup_and_control_characters_in_file_names(tmp_path):
    path = write_image(tmp_path / "photos/[red]a\x1b[2J:smile:.jpg", load_photo())
    library_directory = tmp_path / "library"
    summary = run_cli("index", path.parent, "--profile", "fast", library=library_directory).stdout
    assert "1 added" in summary
    table = run_cli("search", path, "--explain", library=library_directory).stdout
    assert r"[red]a\x1b[2J:smile:.jpg" in table
    assert "\x1b" not in table


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["search", "a.jpg"], "no library at"),
        (["index", "/no/such/folder"], "no file or folder /no/such/folder"),
        (["index", ".", "--with", "gits"], "unknown descriptor 'gits'"),
        (["serve", "--host", "0.0.0.0"], "set PODOBA_API_KEYS"),
        (["worker", "--services", "indexing"], "set PODOBA_BROKER_URL"),
    ],
)
def test_failed_command_prints_one_line_to_stderr(arguments, expected_message, tmp_path):
    result = run_cli(*arguments, "--json", expected_status=1, library=tmp_path / "library")
    assert expected_message in result.stderr
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1


def test_unreachable_gateway_prints_one_line_to_stderr():
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # it does not listen, so connections are refused
        url = f"http://127.0.0.1:{reserved_socket.getsockname()[1]}"
        result = run_cli("status", "--url", url, "--json", expected_status=1)
    assert "no gateway answers" in result.stderr
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1


def test_index_without_network_or_model_works_only_with_fast_profile(scene_directory, tmp_path):
    settings = {
        "library": tmp_path / "library",
        "cache": tmp_path / "cache",
        "model_dir": "",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
    }
    error_message = run_cli("index", scene_directory, expected_status=1, **settings).stderr
    assert "could not be downloaded" in error_message
    assert "--profile fast" in error_message
    assert run_cli_json("index", scene_directory, "--profile", "fast", **settings)[0]["added"] == 12
    assert run_cli_json("search", scene_directory / "coffee/0.jpg", **settings)[0]["plan"] == "fast"


def test_index_after_sigkill_resumes_without_losing_images(tmp_path):
    image_count = 150
    photo_directory, library_directory = tmp_path / "photos", tmp_path / "library"
    for seed in range(image_count):
        write_image(photo_directory / f"{seed}.jpg", build_noise_image(seed))
    indexer = Process(
        [*PODOBA_COMMAND, "index", photo_directory],
        tmp_path / "log",
        build_environment(library=library_directory),
    )
    wait_until((library_directory / "owner.json").exists)
    with Library(library_directory) as library:

        def fetch_ready_ids():
            return {image.id for image in library.images("state=ready")}

        ready_ids = wait_until(lambda: library.collections() and fetch_ready_ids())
        assert library.connection.node is None  # the calls go through the indexer's process
        indexer.kill()
        assert ready_ids <= fetch_ready_ids()  # this process now owns the library
        assert library.status().images < image_count

    start_time = time.monotonic()
    (job,) = run_cli_json("index", photo_directory, library=library_directory, lease_seconds=200)
    assert time.monotonic() - start_time < 100, "it waited for the killed process's leases"
    assert job["unchanged"] >= len(ready_ids)
    assert (job["added"] + job["unchanged"], job["failed"]) == (image_count, [])
    assert run_cli_json("status", library=library_directory)[0]["images"] == image_count


def test_concurrent_index_commands_store_each_image_once(scene_directory, tmp_path):
    environment = build_environment(library=tmp_path / "library")
    command = [*PODOBA_COMMAND, "index", scene_directory, "--profile", "fast", "--json"]
    processes = [
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(3)
    ]
    for process in processes:
        job = json.loads(process.communicate()[0])
        assert job["added"] + job["unchanged"] == 12
    assert run_cli_json("status", library=tmp_path / "library")[0]["images"] == 12


def test_serve_watches_path_and_shares_library_with_other_commands(scene_directory, tmp_path):
    write_image(tmp_path / "photos/a.jpg", build_noise_image(0))
    server = PodobaServer("serve", tmp_path, tmp_path / "photos", "--profile", "fast")
    try:
        with Client(server.url) as client:

            def fetch_filenames():
                return {Path(image.source).name for image in client.images("state=ready")}

            wait_until(lambda: fetch_filenames() == {"a.jpg"})
            write_image(tmp_path / "photos/new/b.jpg", build_noise_image(1))
            (tmp_path / "photos/a.jpg").unlink()
            wait_until(lambda: fetch_filenames() == {"b.jpg"})
        (job,) = run_cli_json("index", scene_directory, library=server.library_directory)
        assert job["added"] == 12
        result = run_cli("serve", "--port", 0, expected_status=1, library=server.library_directory)
        assert "another process holds" in result.stderr
    finally:
        server.stop()
    assert "Traceback" not in server.log_path.read_text()


def test_index_with_watch_adds_new_file(tmp_path):
    write_image(tmp_path / "photos/a.jpg", build_noise_image(0))
    command = [*PODOBA_COMMAND, "index", tmp_path / "photos", "--watch", "--profile", "fast"]
    watcher = Process(
        command, tmp_path / "log", build_environment(library=tmp_path / "photos/library")
    )
    try:
        wait_until(lambda: "1 added, 0 unchanged" in watcher.log_path.read_text())
        write_image(tmp_path / "photos/b.jpg", build_noise_image(1))
        wait_until(lambda: "1 added, 1 unchanged" in watcher.log_path.read_text())
    finally:
        watcher.stop()


def test_up_restarts_killed_worker_and_stops_all_workers_on_exit(tmp_path):
    path = write_image(tmp_path / "a.jpg", load_photo())
    server = PodobaServer("up", tmp_path)
    try:
        next(child for child in server.list_children() if "indexing" in child.cmdline()).kill()
        wait_until(lambda: "starting it again" in server.log_path.read_text())
        server.wait_for_endpoint("readyz")
        (job,) = run_cli_json("index", path, "--profile", "fast", library=server.library_directory)
        assert job["added"] == 1
        children = server.list_children()
    finally:
        server.stop()
    assert not [child for child in children if child.is_running()]
    (result,) = run_cli_json("search", path, library=server.library_directory)
    assert result["hits"][0]["score"] == 1


def test_index_of_panorama_uses_bounded_memory(tmp_path):
    panorama = load_photo().resize((30_000, 5_000), Image.Resampling.NEAREST)
    path = write_image(tmp_path / "wide.jpg", encode_image(panorama))
    command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, tmp_path / "library", path]
    added_count, peak_kilobytes = map(int, subprocess.check_output(command).split())
    assert added_count == 1
    assert peak_kilobytes < 400_000  # the decoded pixels alone would take 600,000


def test_server_killed_during_index_optimization_keeps_search_results(tmp_path):
    with Library(tmp_path / "library") as library:
        items = ({"image": build_noise_image(seed), "id": str(seed)} for seed in range(110))
        library.add_many(items, profile="fast")
        expected_hits = library.search(id="7", limit=200).hits
    (index_directory,) = tmp_path.glob("library/index/default.*")
    server = PodobaServer("serve", tmp_path, optimize_after=100)
    try:
        wait_until((index_directory / "shard-1").exists)
        server.kill()
        server.start()
        wait_until(lambda: not (index_directory / "shard-0").exists())
        with Client(server.url) as client:
            assert client.search(id="7", limit=200).hits == expected_hits
        metrics_text = httpx.get(f"{server.url}/metrics").text
        assert 'podoba_optimizations_total{outcome="done"} 1' in metrics_text
    finally:
        server.stop()
