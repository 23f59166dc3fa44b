"""Duplicate detection, labeling, templates and segmentation resume after a kill."""

import uuid

import httpx

from podoba import Library, errors
from tests.support import shapes
from tests.support.background_import import RECOVERY_TIMEOUT_SECONDS
from tests.support.images import (
    SCENE_NAMES,
    build_noise_image,
    build_scene_view,
    encode_image,
    load_photo,
)
from tests.support.processes import wait_until


def kill_while_blocked(cluster, fault, process_name):
    """Wait until `fault` blocks the process, kill it, clear Redis and disable the fault."""
    wait_until((cluster.directory / f"in-{fault}").exists)
    cluster.processes[process_name].kill()
    cluster.redis.client.flushall()
    (cluster.directory / fault).unlink()
    (cluster.directory / f"in-{fault}").unlink()


def test_duplicate_detection_completes_after_kill_and_poison_image(cluster):
    collection = cluster.client.collection(uuid.uuid4().hex)
    pairs = [
        {"image": build_scene_view(name, n), "id": f"{name}{n}"}
        for name in SCENE_NAMES
        for n in (0, 1)
    ]
    collection.add_many(
        [*pairs, {"image": build_noise_image(0), "source": "poison"}], profile="fast"
    )
    for fault in ("hold-check", "poison-check"):
        (cluster.directory / fault).touch()
    job = httpx.post(f"{cluster.gateway.url}/v1/collections/{collection.name}/duplicates").json()
    kill_while_blocked(cluster, "hold-check", "extraction-bulk")
    cluster.restart_processes()
    wait_until(lambda: collection.job(job["id"]).state == "done", RECOVERY_TIMEOUT_SECONDS)
    groups = sorted(
        sorted(member.id for member in group.members) for group in collection.duplicates()
    )
    assert groups == [[f"{name}0", f"{name}1"] for name in SCENE_NAMES]


def test_labeling_after_kill_completes_and_keeps_concurrent_correction(cluster):
    collection = cluster.client.collection(uuid.uuid4().hex)
    examples = [
        {"image": build_scene_view(name, n), "labels": name} for name in SCENE_NAMES for n in (0, 1)
    ]
    collection.add_many(examples, profile="fast")
    (cluster.directory / "hold-labels").touch()
    url = f"{cluster.gateway.url}/v1/collections/{collection.name}/images"
    files = [("file", (name, encode_image(load_photo(name)))) for name in ("chelsea", "rocket")]
    job_id = httpx.post(url, files=files, data={"id": ["cat", "other"]}).json()["id"]
    kill_while_blocked(cluster, "hold-labels", "light-bulk")
    wait_until(
        lambda: "annotation" in (collection.job(job_id).waiting or ""),
        ignored_errors=[errors.Unavailable],
    )
    assert collection.search(id="cat").hits
    (cluster.directory / "hold-labels").touch()
    cluster.restart_processes()
    wait_until((cluster.directory / "in-hold-labels").exists)
    collection.update("other", labels="tower")
    (cluster.directory / "hold-labels").unlink()
    wait_until(lambda: collection.job(job_id).state == "done", RECOVERY_TIMEOUT_SECONDS)
    assert [prediction.label for prediction in collection.get("cat").predicted] == ["chelsea"]
    assert (collection.get("other").labels, collection.get("other").predicted) == (["tower"], [])


def test_feedback_after_kills_continues_through_another_gateway(cluster):
    collection = cluster.client.collection(uuid.uuid4().hex)
    images = [
        {"image": build_scene_view(name, n), "id": f"{name}{n}"}
        for name in SCENE_NAMES
        for n in range(3)
    ]
    collection.add_many(images, profile="fast")
    session = collection.start_session(load_photo("coffee"), like="coffee0", unlike="rocket0")
    (cluster.directory / "hold-templates").touch()
    url = f"{cluster.gateway.url}/v1/collections/{collection.name}"
    httpx.put(f"{url}/templates/cups", json={"session": session.session}).raise_for_status()
    job_id = httpx.post(f"{url}/fitting").json()["id"]
    cluster.processes["light-query"].kill()
    cluster.processes["gateway"].kill()
    kill_while_blocked(cluster, "hold-templates", "light-bulk")
    cluster.restart_processes()
    wait_until(lambda: collection.job(job_id).state == "done", RECOVERY_TIMEOUT_SECONDS)
    assert {image.id for image in collection.images("template=cups")} == {
        f"coffee{n}" for n in range(3)
    }
    with Library(
        cluster.directory / "replica", collection.name, broker_url=cluster.redis.url
    ) as other:
        assert [hit.id for hit in other.session(session).hits] == [hit.id for hit in session.hits]
        other.mark(session, like="coffee1")
    assert collection.session(session).like == ["coffee0", "coffee1"]


def test_segmentation_completes_after_kill_and_replacement_between_stages(cluster):
    collection = cluster.client.collection(uuid.uuid4().hex)
    collection.index(profile="fast", descriptors="relations,hu")
    url = f"{cluster.gateway.url}/v1/collections/{collection.name}/images"
    (cluster.directory / "hold-regions").touch()
    images = {name: load_photo(name) for name in SCENE_NAMES} | {
        "key": shapes.build_shape_image("key")
    }
    files = [("file", (name, encode_image(image))) for name, image in images.items()]
    job_id = httpx.post(url, files=files, data={"id": [*images]}).json()["id"]
    kill_while_blocked(cluster, "hold-regions", "light-bulk")
    wait_until(
        lambda: "segmentation" in (collection.job(job_id).waiting or ""),
        ignored_errors=[errors.Unavailable],
    )
    replacement = encode_image(build_noise_image(0, 200))
    replacement_job_id = httpx.put(f"{url}/coffee", content=replacement).json()["id"]
    cluster.restart_processes()
    wait_until(
        lambda: collection.job(job_id).state == collection.job(replacement_job_id).state == "done",
        RECOVERY_TIMEOUT_SECONDS,
    )
    for name in SCENE_NAMES:
        query = encode_image(build_noise_image(0, 200) if name == "coffee" else load_photo(name))
        for using in ("regions-emd", "relations"):
            assert collection.search(query, using=using).hits[0].id == name
    assert [hit.id for hit in collection.search(images["key"], using="hu").hits] == ["key"]
    cluster.processes["light-query"].kill()
    assert "skipped" in collection.search(id="rocket", plan="regions").warnings[0]
