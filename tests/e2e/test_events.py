"""Buckets, URLs, the stream, watches and webhooks, behind `podoba serve` and on a cluster."""

import itertools
import json
import tempfile
import uuid
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote_plus

import httpx
import pytest
from standardwebhooks import Webhook

from podoba import Client, Library, errors
from podoba.gateway.caller import LIBRARY_OWNER
from podoba_core.contracts.api.events import Watch
from tests.support.images import (
    SCENE_NAMES,
    build_noise_image,
    build_scene_view,
    encode_image,
    write_image,
)
from tests.support.processes import PodobaServer, run_cli_json, wait_until
from tests.support.servers import FAULTY_PODOBA_COMMAND, Cluster, RedisServer, StubHttpServer

OBJECT_CREATED, OBJECT_REMOVED = "ObjectCreated:Put", "s3:ObjectRemoved:Delete"
NO_CONTENT_RESPONSE = (204, {}, b"")


@pytest.fixture(scope="module", params=["embedded", "cluster"])
def deployment(request, tmp_path_factory, s3):
    """A gateway with a scheduler. `web_server` is its only allowed host for URLs and webhooks."""
    directory, web_server = tmp_path_factory.mktemp("events"), StubHttpServer()
    stream_server = RedisServer(tmp_path_factory.mktemp("stream"))
    settings = s3.build_settings() | {
        "roots": f"s3://photos/allowed,s3://absent,{tmp_path_factory.getbasetemp()}",
        "fetch_hosts": web_server.host,
        "webhook_hosts": web_server.host,
        "stream": "images",
        "stream_url": stream_server.url,
        "max_image_bytes": 100_000,
        "max_backlog": 10,
        "lease_seconds": 4,
    }
    if request.param == "embedded":
        server = PodobaServer(
            "serve", directory, program=FAULTY_PODOBA_COMMAND, FAULTS=directory, **settings
        )
        scheduler, close = server, server.kill
    else:
        cluster = Cluster(directory, blob_url=s3.create_blob_url("events"), **settings)
        server, scheduler, close = cluster.gateway, cluster.processes["scheduler"], cluster.close
    yield SimpleNamespace(
        server=server,
        scheduler=scheduler,
        web_server=web_server,
        redis=stream_server.client,
        pause_file=directory / "hold",  # extraction blocks while it exists
    )
    close()
    stream_server.kill()
    for log_path in directory.glob("*.log"):
        assert "secret" not in log_path.read_text()
        assert "UnsupportedFieldAttributeWarning" not in log_path.read_text()
        assert "Traceback" not in log_path.read_text()


@pytest.fixture
def client(deployment):
    """A client of a new collection."""
    with Client(deployment.server.url, uuid.uuid4().hex) as client:
        client.index(profile="fast")
        yield client
        client.drop()


@pytest.fixture
def http(deployment, client):
    with httpx.Client(base_url=f"{deployment.server.url}/v1/collections/{client.name}/") as http:
        yield http


@pytest.fixture
def cli_options(deployment, client):
    return ["--url", deployment.server.url, "--collection", client.name]


@pytest.fixture
def outside_directory():
    """A directory that is not under the deployment's roots."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def encode_noise(seed):
    return encode_image(build_noise_image(seed))


def list_ready_filenames(client):
    return sorted(image.source.rsplit("/", 1)[-1] for image in client.images("state=ready"))


def test_prefix_scan_tracks_added_changed_and_removed_objects(client, cli_options, s3):
    bucket, prefix = s3.open_bucket("photos"), f"allowed/{client.name}"
    filenames = ["a.jpg", "b c+é&.JPG"]
    for seed, filename in enumerate([*filenames, "clip.mp4", "notes.txt", ".hidden/c.jpg"]):
        bucket.put(f"{prefix}/cats/{filename}", encode_noise(seed))
    bucket.put(f"{prefix}/cut.jpg", b"no")
    bucket.put(f"{prefix}-other/z.jpg", encode_noise(7))

    def scan_prefix():
        """Return the counts of added, unchanged and removed images."""
        location = f"s3://photos/{prefix}/"
        (job,) = run_cli_json("index", location, "--labels-from-folders", *cli_options)
        assert (len(job["failed"]), job["unsupported"]) == (1, 1)
        return job["added"], job["unchanged"], job["removed"]

    assert scan_prefix() == (2, 0, 0)
    assert scan_prefix() == (0, 2, 0)
    assert list_ready_filenames(client) == filenames
    bucket.put(f"{prefix}/cats/a.jpg", encode_noise(9))
    bucket.delete(f"{prefix}/cats/{filenames[1]}")
    assert scan_prefix() == (1, 0, 1)
    (hit,) = client.search(encode_noise(9)).hits
    assert (hit.source, hit.score, hit.labels) == (f"s3://photos/{prefix}/cats/a.jpg", 1, ["cats"])


def test_scan_of_missing_bucket_or_prefix_reports_failure(client, s3):
    s3.open_bucket("photos").put("created", b"")
    assert client.index("s3://absent").failed[0].error == "s3://absent does not exist"
    assert "no object" in client.index("s3://photos/allowed/typo").failed[0].error


def test_scan_of_prefix_outside_roots_raises(client):
    for location in ("photos", "photos/allowed-not", "photos/allowed/../x", "events"):
        with pytest.raises(errors.OutsideRoots):
            client.index(f"s3://{location}")


def build_bucket_event(event_name, object_key, sequencer=None, second=0):
    object_fields = {"key": quote_plus(object_key, "/"), "size": 1}
    if sequencer:
        object_fields["sequencer"] = sequencer
    return {
        "eventName": event_name,
        "eventTime": f"2030-01-01T00:00:0{second}Z",
        "s3": {"bucket": {"name": "photos"}, "object": object_fields},
    }


@pytest.mark.parametrize("ordered_by", ["sequencer", "time"])
def test_reordered_and_repeated_bucket_events_apply_latest_state(client, http, s3, ordered_by):
    histories = {
        "kept": [OBJECT_CREATED, OBJECT_REMOVED, OBJECT_CREATED],
        "deleted": [OBJECT_CREATED, OBJECT_CREATED, OBJECT_REMOVED],
    }
    orderings = {
        "sequencer": [{"sequencer": sequencer} for sequencer in ("FF", "0100", "A00")],
        "time": [{"second": second} for second in range(3)],
    }[ordered_by]

    def post_events(events):  # retried while the backlog is full
        wait_until(lambda: http.post("bucket-events", json={"Records": events}).is_success)

    for stem, history in histories.items():
        for seed, order in enumerate(itertools.permutations(range(3))):
            object_key = f"allowed/{client.name}/{stem} {seed}+.jpg"
            if stem == "kept":
                s3.open_bucket("photos").put(object_key, encode_noise(seed))
            events = [build_bucket_event(history[i], object_key, **orderings[i]) for i in order]
            post_events(events)
            post_events(events[:1])
    wait_until(lambda: not client.status().pending)
    assert list_ready_filenames(client) == [f"kept {seed}+.jpg" for seed in range(6)]
    assert client.status().missing == 6


def test_bucket_event_outside_roots_is_rejected_without_blocking_others(client, http, s3):
    object_keys = ["private/a.jpg", f"allowed/{client.name}/b.jpg"]
    for object_key in object_keys:
        s3.open_bucket("photos").put(object_key, encode_noise(0))
    events = [build_bucket_event(OBJECT_CREATED, object_key) for object_key in object_keys]
    (failure,) = http.post("bucket-events", json={"Records": events}).json()["rejected"]
    assert failure["source"] == "s3://photos/private/a.jpg"
    wait_until(lambda: not client.status().pending)
    assert list_ready_filenames(client) == ["b.jpg"]


def test_add_by_url_follows_allowed_redirects_and_reports_failures(client, deployment):
    web_server, forbidden_server = deployment.web_server, StubHttpServer()
    image_response = (200, {}, encode_noise(1))
    forbidden_server.responses["/a.jpg"] = [image_response]
    web_server.responses |= {
        "/flaky.jpg": [(503, {}, b""), image_response],
        "/moved": [(302, {"Location": "/flaky.jpg"}, b"")],
        "/external": [(302, {"Location": f"{forbidden_server.url}/a.jpg"}, b"")],
        "/loop": [(302, {"Location": "/loop"}, b"")],
        "/huge": [(200, {}, bytes(200_000))],
    }
    expected_errors = {
        "external": "PODOBA_FETCH_HOSTS",
        "loop": "redirects",
        "huge": "limit is 100,000",
        "missing": "404",
    }
    paths = ["moved?token=secret", *expected_errors]
    job = client.add_many([f"{web_server.url}/{path}" for path in paths])
    errors_by_path = {failure.source.rsplit("/", 1)[1]: failure.error for failure in job.failed}
    assert errors_by_path.keys() == expected_errors.keys()
    for path, expected_error in expected_errors.items():
        assert expected_error in errors_by_path[path]
    assert client.search(encode_noise(1)).hits[0].source == f"{web_server.url}/moved"
    assert forbidden_server.requests == []


def test_add_by_url_of_other_host_is_forbidden(client, deployment):
    forbidden_server = StubHttpServer()
    for userinfo in ("", f"{deployment.web_server.host}@"):
        with pytest.raises(errors.Forbidden, match="PODOBA_FETCH_HOSTS"):
            client.add(f"http://{userinfo}{forbidden_server.host}/a.jpg")
    assert forbidden_server.requests == []


def test_retry_of_failed_url_fetches_it_again(client, deployment):
    url = f"{deployment.web_server.url}/late"
    assert len(client.add_many([url]).failed) == 1
    deployment.web_server.responses["/late"] = [(200, {}, encode_noise(1))]
    assert client.retry(f"source={url}").added == 1


def count_unacknowledged_entries(redis):
    (group,) = redis.xinfo_groups("images")
    return group["pending"] + group["lag"]


def test_stream_applies_entries_in_order_and_rejects_invalid_ones(
    client, deployment, tmp_path, outside_directory
):
    redis = deployment.redis

    def add_entry(**fields):
        return redis.xadd("images", {"collection": client.name, **fields})

    add_entry(image=encode_noise(0), id="a", metadata='{"sku": 1}')
    add_entry(image=encode_noise(1), id="b")
    invalid_entry_ids = [
        add_entry(image=b"x", metadata="{"),
        add_entry(location=str(write_image(outside_directory / "a.jpg", build_noise_image(4)))),
        add_entry(op="move"),
        add_entry(),
        add_entry(op="delete", id="a", where="metadata.sku=2"),
    ]
    add_entry(location=str(write_image(tmp_path / "c.jpg", build_noise_image(2))), labels='["x"]')
    add_entry(op="delete", id="b")
    add_entry(image=encode_noise(3), id="a")
    wait_until(lambda: list_ready_filenames(client) == ["a", "c.jpg"])
    wait_until(lambda: not count_unacknowledged_entries(redis))
    wait_until(lambda: not client.status().pending)  # until then, "a" has its first version
    assert list_ready_filenames(client) == ["a", "c.jpg"]
    hit = client.search(encode_noise(3)).hits[0]
    assert (hit.id, hit.score, hit.metadata) == ("a", 1, {"sku": 1})
    assert [fields[b"entry"] for _, fields in redis.xrange("images:rejected")] == invalid_entry_ids


def test_stream_loses_no_entry_when_scheduler_is_killed(client, deployment):
    redis, entry_count = deployment.redis, 45  # more than the backlog's limit
    deployment.pause_file.touch()
    for seed in range(entry_count):
        redis.xadd("images", {"collection": client.name, "image": encode_noise(seed)})
    wait_until(
        lambda: client.status().pending >= 10 and redis.xpending("images", "podoba")["pending"]
    )
    assert client.status().pending + count_unacknowledged_entries(redis) >= entry_count
    deployment.scheduler.kill()
    deployment.pause_file.unlink()
    deployment.scheduler.start()
    wait_until(
        lambda: not count_unacknowledged_entries(redis) and not client.status().pending,
        ignored_errors=[errors.Unavailable],
    )
    assert client.status().images == entry_count


def test_upload_to_full_backlog_returns_429_and_backfill_is_not_counted(client, http, deployment):
    client.add_many([build_noise_image(seed) for seed in range(12)])
    deployment.pause_file.touch()
    try:
        backfill_job = http.post("scans", json={"descriptors": ["fuzzy-lab-mean"]}).json()
        responses = [http.put(f"images/{seed}", content=encode_noise(seed)) for seed in range(11)]
    finally:
        deployment.pause_file.unlink()
    assert backfill_job["pending"] == 12
    assert [response.status_code for response in responses] == [202] * 10 + [429]
    assert int(responses[-1].headers["retry-after"]) > 0
    # The client retries after a 429.
    assert client.add_many([build_noise_image(seed) for seed in range(40)]).added == 40


def test_job_events_stream_progress_and_then_done(http, cli_options, deployment):
    deployment.pause_file.touch()
    job = http.put("images/a", content=encode_noise(0)).json()
    with http.stream("GET", f"jobs/{job['id']}/events", timeout=30) as response:
        lines = response.iter_lines()
        first_type, first_data = next(lines), next(lines).removeprefix("data:")
        deployment.pause_file.unlink()
        *_, last_type, last_data = (line.removeprefix("data:") for line in lines if line)
    assert response.headers["content-type"].startswith("text/event-stream")
    assert (first_type, json.loads(first_data)["pending"]) == ("event: progress", 1)
    assert (last_type, json.loads(last_data)["added"]) == ("event: done", 1)
    assert run_cli_json("job", job["id"], "--wait", *cli_options)[0]["state"] == "done"


def test_stored_watches_index_new_files_and_objects(client, cli_options, s3, tmp_path):
    bucket, prefix = s3.open_bucket("photos"), f"allowed/{client.name}"
    write_image(tmp_path / "a.jpg", build_noise_image(0))
    bucket.put(f"{prefix}/b.jpg", encode_noise(1))
    client.save_watch("disk", tmp_path)  # its interval is five minutes, so it relies on events
    run_cli_json("watch", "bucket", f"s3://photos/{prefix}", "--every", 1, *cli_options)
    wait_until(lambda: list_ready_filenames(client) == ["a.jpg", "b.jpg"])
    write_image(tmp_path / "c.jpg", build_noise_image(2))
    bucket.put(f"{prefix}/d.jpg", encode_noise(3))
    wait_until(lambda: list_ready_filenames(client) == ["a.jpg", "b.jpg", "c.jpg", "d.jpg"])
    client.delete_watch("bucket")
    assert client.status().watches == {"disk": [str(tmp_path)]}


def test_save_watch_outside_roots_raises(client, outside_directory):
    with pytest.raises(errors.OutsideRoots):
        client.save_watch("outside", outside_directory)


def list_delivered_events(web_server, path, secret):
    """Return the distinct events accepted at `path`, each checked by the reference verifier."""
    events_by_id = {
        headers["webhook-id"]: Webhook(secret).verify(body, headers)
        for request_path, headers, body, status in web_server.requests
        if request_path.startswith(path) and status == 204
    }
    return sorted(events_by_id.values(), key=lambda event: event["type"])


def test_webhook_delivery_survives_failing_receiver_and_killed_scheduler(
    client, cli_options, deployment
):
    web_server, path, gateway_url = deployment.web_server, f"/{client.name}", deployment.server.url
    web_server.responses[path] = [(500, {}, b"")]
    url = f"{web_server.url}{path}?token=secret"
    secret = run_cli_json("webhook", "shop", url, *cli_options)[0]["secret"]
    job = client.add_many(
        [{"image": build_noise_image(0), "id": "good"}, {"image": b"no", "id": "bad"}]
    )
    wait_until(lambda: any(request[0].startswith(path) for request in web_server.requests))
    deployment.scheduler.kill()
    web_server.responses[path] = [NO_CONTENT_RESPONSE]
    deployment.scheduler.start()
    wait_until(lambda: len(list_delivered_events(web_server, path, secret)) >= 3)
    events = list_delivered_events(web_server, path, secret)
    expected = [("image.failed", "bad"), ("image.indexed", "good"), ("job.finished", job.id)]
    assert [(event["type"], event["data"]["id"]) for event in events] == expected
    deployment.server.wait_for_endpoint("readyz")
    wait_until(lambda: "podoba_outbox_events 0.0" in httpx.get(f"{gateway_url}/metrics").text)
    assert secret not in httpx.get(f"{gateway_url}/v1/collections/{client.name}").text


def test_save_webhook_of_other_host_is_forbidden(client):
    with pytest.raises(errors.Forbidden, match="PODOBA_WEBHOOK_HOSTS"):
        client.save_webhook("other", StubHttpServer().url)


def test_added_copy_sends_duplicate_and_label_events(client, deployment):
    web_server, path = deployment.web_server, f"/{client.name}"
    web_server.responses[path] = [NO_CONTENT_RESPONSE]
    client.add_many(
        {"image": build_scene_view(scene, index), "id": f"{scene}{index}", "labels": scene}
        for scene in SCENE_NAMES[:2]
        for index in range(2)
    )
    event_types = "image.duplicate,image.labelled"
    secret = client.save_webhook("events", web_server.url + path, events=event_types).secret
    client.add(build_scene_view("chelsea", 7), id="new")
    wait_until(lambda: len(list_delivered_events(web_server, path, secret)) >= 2)
    wait_until(lambda: not any(client.status().chores.values()))
    events = list_delivered_events(web_server, path, secret)
    duplicate_data, label_data = (event["data"] for event in events)
    assert (duplicate_data["id"], label_data["id"]) == ("new", "new")
    assert label_data["predicted"][0]["label"] == "chelsea"
    assert sorted(image["id"] for image in duplicate_data["duplicates"]) == ["chelsea0", "chelsea1"]


def test_library_close_delivers_pending_webhook_events(tmp_path):
    web_server = StubHttpServer()
    web_server.responses["/hook"] = [NO_CONTENT_RESPONSE]
    with Library(tmp_path, webhook_hosts=[web_server.host]) as library:
        library.index(profile="fast")
        webhook = library.save_webhook("hook", f"{web_server.url}/hook", events="image.indexed")
        library.add_many([build_noise_image(seed) for seed in range(100)])
    events = list_delivered_events(web_server, "/hook", webhook.secret)
    assert [event["type"] for event in events] == ["image.indexed"] * 100


def test_watch_rescan_after_drop_does_not_recreate_collection(library, tmp_path):
    library.index(tmp_path, profile="fast")
    gateway = library.connection.node.gateway
    watch = Watch(paths=[str(tmp_path)])
    stored_watch = gateway.collections.prepare_watch(LIBRARY_OWNER, "default", watch)
    library.drop()
    with pytest.raises(errors.NotFound, match="dropped"):
        gateway.ingestion.rescan_watch("default", stored_watch, is_stored_watch=False)
    assert library.collections() == []
