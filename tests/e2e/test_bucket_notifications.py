"""Notifications that SeaweedFS sends to a gateway, and the requests of other senders."""

import json
import uuid
from contextlib import ExitStack, chdir
from types import SimpleNamespace

import botocore.session
import httpx
import pytest

from podoba import Client, errors
from tests.support.images import build_noise_image, encode_image
from tests.support.notifications import build_s3_notification, build_s3_record, wrap_in_sns
from tests.support.processes import PodobaServer, find_free_port, wait_until
from tests.support.servers import S3Server, StubHttpServer, TcpProxy

API_KEY = "key-of-the-notification-tests"
AUTHORIZATION = {"Authorization": f"Bearer {API_KEY}"}
IMAGES = [encode_image(build_noise_image(seed)) for seed in range(3)]
WEBHOOK_SETTINGS = """
[notification.webhook]
enabled = true
endpoint = "http://127.0.0.1:{port}/v1/collections/notified/bucket-events"
bearer_token = "{api_key}"
path_prefixes = ["/buckets/photos", "/buckets/versioned"]
"""


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """A gateway with its blobs in the bucket "photos", and a SeaweedFS that notifies it.

    The bucket "silent" sends no notifications.
    """
    s3_directory, port = tmp_path_factory.mktemp("seaweed"), find_free_port()
    webhook_settings = WEBHOOK_SETTINGS.format(port=port, api_key=API_KEY)
    (s3_directory / "notification.toml").write_text(webhook_settings)
    with ExitStack() as resources:
        with chdir(s3_directory):  # SeaweedFS reads the file from its working directory
            s3 = S3Server(s3_directory)
        resources.callback(s3.kill)
        s3_client = botocore.session.Session().create_client(
            "s3",
            endpoint_url=s3.build_settings()["AWS_ENDPOINT_URL"],
            **{name.lower(): value for name, value in s3.credentials.items()},
        )
        for bucket in ("photos", "versioned", "silent"):
            s3_client.create_bucket(Bucket=bucket)
        s3_proxy = TcpProxy(s3.port)
        server = PodobaServer(
            "serve",
            tmp_path_factory.mktemp("gateway"),
            port=port,
            api_keys=API_KEY,
            roots="s3://photos,s3://versioned,s3://silent",
            blob_url="s3://photos/blobs",
            **s3.build_settings(s3_proxy.port),
        )
        resources.callback(server.kill)
        notified = resources.enter_context(Client(server.url, "notified", api_key=API_KEY))
        notified.index(profile="fast")
        yield SimpleNamespace(server=server, s3=s3_client, s3_proxy=s3_proxy, notified=notified)
    assert "Traceback" not in server.log_path.read_text()
    assert API_KEY not in server.log_path.read_text()


@pytest.fixture
def collection(deployment):
    """A collection that gets no notifications but those that a test posts to its `events_url`."""
    with Client(deployment.server.url, uuid.uuid4().hex, api_key=API_KEY) as client:
        client.index(profile="fast")
        client.events_url = f"{deployment.server.url}/v1/collections/{client.name}/bucket-events"
        yield client
        client.drop()


def get_states(collection):
    return {
        image.source: image.state
        for state in ("ready", "pending", "failed", "missing")
        for image in collection.images(f"state={state}")
    }


def wait_for_hit(collection, image, source):
    """Wait until the image at `source` has the content `image`, and return its hit."""

    def find_hit():
        hits = collection.search(image).hits
        return next((hit for hit in hits if (hit.source, hit.score) == (source, 1)), None)

    return wait_until(find_hit)


def test_seaweedfs_notifies_put_overwrite_and_delete(deployment):
    collection, arguments = deployment.notified, {"Bucket": "photos", "Key": "cats/a b+%41é.jpg"}
    source = f"s3://photos/{arguments['Key']}"
    deployment.s3.put_object(Bucket="photos", Key="dogs/", Body=b"")
    for image in IMAGES[:2]:
        deployment.s3.put_object(**arguments, Body=image)
        wait_for_hit(collection, image, source)
    deployment.s3.delete_object(**arguments)
    wait_until(lambda: get_states(collection)[source] == "missing")
    # SeaweedFS has also announced the directory marker and the thumbnails.
    assert [name for name in get_states(collection) if name.startswith("s3://photos")] == [source]
    assert not any(hit.source == source for hit in collection.search(IMAGES[1]).hits)


def test_image_follows_current_version_in_versioned_bucket(deployment):
    s3, collection = deployment.s3, deployment.notified
    arguments, source = {"Bucket": "versioned", "Key": "a.jpg"}, "s3://versioned/a.jpg"
    s3.put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    version_ids = [s3.put_object(**arguments, Body=image)["VersionId"] for image in IMAGES]
    wait_for_hit(collection, IMAGES[2], source)
    s3.delete_object(**arguments, VersionId=version_ids[0])
    s3.delete_object(**arguments, VersionId=version_ids[2])
    wait_for_hit(collection, IMAGES[1], source)
    marker_id = s3.delete_object(**arguments)["VersionId"]
    wait_until(lambda: get_states(collection)[source] == "missing")
    s3.delete_object(**arguments, VersionId=marker_id)
    wait_for_hit(collection, IMAGES[1], source)
    assert not collection.status().failed


def test_removal_waits_for_unreachable_bucket_and_keeps_existing_object(deployment, collection):
    keys = [f"{collection.name}/{name}.jpg" for name in ("kept", "deleted")]
    for key, image in zip(keys, IMAGES, strict=False):
        deployment.s3.put_object(Bucket="silent", Key=key, Body=image)
    assert collection.index(f"s3://silent/{collection.name}").added == 2
    deployment.s3.delete_object(Bucket="silent", Key=keys[1])
    records = [build_s3_record("ObjectRemoved:Delete", key, "silent") for key in keys]
    deployment.s3_proxy.is_disconnected = True
    try:
        httpx.post(collection.events_url, json={"Records": records}, headers=AUTHORIZATION)
        wait_until(lambda: "cannot be confirmed yet" in deployment.server.log_path.read_text())
        assert (collection.status().images, collection.status().pending) == (2, 2)
    finally:
        deployment.s3_proxy.is_disconnected = False
    wait_until(lambda: not collection.status().pending)
    assert [get_states(collection)[f"s3://silent/{key}"] for key in keys] == ["ready", "missing"]


def test_blob_store_is_excluded_from_scans_watches_and_references(deployment, collection):
    collection.add(IMAGES[0], id="upload")
    listing = deployment.s3.list_objects_v2(Bucket="photos", Prefix="blobs/thumbnails/")
    job = collection.index("s3://photos/blobs")
    assert (job.added, job.failed) == (0, [])
    with pytest.raises(errors.Forbidden, match="PODOBA_BLOB_URL"):
        collection.add(f"s3://photos/{listing['Contents'][0]['Key']}")
    with pytest.raises(errors.Forbidden, match="PODOBA_BLOB_URL"):
        collection.save_watch("blobs", "s3://photos/blobs/thumbnails")


def test_key_outside_roots_is_reported_with_status_200(collection):
    body = build_s3_notification("ObjectCreated:Put", "a.jpg", "private")
    response = httpx.post(collection.events_url, json=body, headers=AUTHORIZATION)
    assert (response.status_code, response.json()["count"]) == (200, 0)
    (failure,) = response.json()["rejected"]
    assert (failure["source"], "PODOBA_ROOTS" in failure["error"]) == ("s3://private/a.jpg", True)


def test_sns_request_authenticates_after_basic_challenge(deployment, collection):
    key = f"{collection.name}/a b.jpg"
    deployment.s3.put_object(Bucket="silent", Key=key, Body=IMAGES[0])
    body = wrap_in_sns(build_s3_notification("ObjectCreated:Put", key, "silent"))
    request = {
        "content": json.dumps(body),
        "headers": {"Content-Type": "text/plain; charset=UTF-8"},
    }
    challenge = httpx.post(collection.events_url, **request)
    assert challenge.status_code == 401
    assert challenge.headers["www-authenticate"] == 'Basic realm="podoba"'
    assert httpx.post(collection.events_url, **request, auth=("sns", "wrong")).status_code == 401
    assert httpx.post(collection.events_url, **request, auth=("sns", API_KEY)).json()["count"] == 1
    wait_for_hit(collection, IMAGES[0], f"s3://silent/{key}")


@pytest.mark.parametrize(
    ("route", "headers"), [("list", {}), ("bucket-events", {"Origin": "https://site.example"})]
)
def test_basic_authentication_is_refused_on_other_routes_and_from_pages(collection, route, headers):
    url = collection.events_url.replace("bucket-events", route)
    response = httpx.post(url, json={}, headers=headers, auth=("sns", API_KEY))
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


def test_sns_subscription_is_logged_and_its_url_is_not_fetched(deployment, collection):
    stub = StubHttpServer()
    body = {
        "Type": "SubscriptionConfirmation",
        "TopicArn": "arn:aws:sns:eu-west-1:000000000000:photos",
        "Token": "0a1b2c",
        "Message": "Visit the SubscribeURL to confirm.",
        "SubscribeURL": f"{stub.url}/confirm",
    }
    assert httpx.post(collection.events_url, json=body, headers=AUTHORIZATION).status_code == 200
    command = f"aws sns confirm-subscription --topic-arn {body['TopicArn']} --token 0a1b2c"
    assert command in deployment.server.log_path.read_text()
    assert stub.requests == []
