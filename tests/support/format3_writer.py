"""Writes tests/data/format3-interrupted.tar.xz: the data of a process that was killed at work.

Run this file, with the archive's path as its argument, in the environment of commit 074940e.
The archive has `embedded`, a library whose last writes are only in the write-ahead logs, and
`server`, the same steps on qdrant-client's local mode. Each has an `expected.json`.
"""

import io
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image
from podoba.app import wiring
from podoba.indexing.store.server import ServerStore
from podoba_core.contracts.images import NewImage
from podoba_core.contracts.jobs import Extraction, Job, Scan
from podoba_core.contracts.labels import Labeller
from podoba_core.contracts.operation import WORK
from podoba_core.contracts.records import Collection, JobRecord
from qdrant_client import QdrantClient

from podoba import Library
from podoba.indexing.catalog import Catalog
from podoba_core.contracts import chores, indexing
from podoba_core.contracts.api import Upload
from podoba_core.contracts.base import Nothing
from podoba_core.runtime.local_bus import LocalBus

WEBHOOK_HOST = "127.0.0.1:1"
SCANNED_DIRECTORY = "file:///proc/self/cwd/photos"  # valid wherever the archive is unpacked


def encode_noise(seed):
    cells = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(cells).resize((48, 48), Image.Resampling.BICUBIC).save(buffer, "JPEG")
    return buffer.getvalue()


class Writer:
    def __init__(self, directory):
        self.library = Library(directory, webhook_hosts=[WEBHOOK_HOST], threads=1)
        self.library.collections()
        self.gateway = self.library.connection.node.gateway
        self.call = self.gateway.bus.call
        self.job_ids = {}

    def create_collection(self, name, image_count):
        collection = self.library.collection(name)
        images = [{"image": encode_noise(n), "id": f"{name}-{n}"} for n in range(image_count)]
        self.job_ids[f"{name} import"] = (name, collection.add_many(images, profile="fast").id)
        return collection

    def upload(self, job_name, name, contents, descriptors=()):
        uploads = [
            Upload(image_id, partial(io.BytesIO, content), NewImage(id=image_id))
            for image_id, content in contents.items()
        ]
        job = self.gateway.upload(name, uploads, Extraction(descriptors=descriptors))
        self.job_ids[job_name] = (name, job.id)

    @contextmanager
    def restrict_claims(self, name):
        with patch.object(Catalog, "all", lambda catalog: [catalog.get(name)]):
            yield

    def extract(self, name, limit):
        """Run the first stage for the collection's next `limit` images."""

        def call(operation, request, *arguments):
            if operation == indexing.CLAIM:
                request = request.model_copy(update={"limit": limit})
            return self.call(operation, request, *arguments)

        with self.restrict_claims(name), patch.object(self.gateway.bus, "call", call):
            self.gateway.bus.run(WORK["extraction"], Nothing())

    def claim(self, name, operation, request):
        with self.restrict_claims(name):
            return self.call(operation, request)

    def write_finished_work(self):
        labels = self.create_collection("labels", 8)
        labels.update("labels-0", labels=["cat"], metadata={"flags": [True, False], "unset": 1})
        labels.update("labels-0", metadata={"unset": None})
        labels.update("labels-1", labels=["dog"])
        labels.save_template("first", like="labels-0", unlike="labels-1")
        labels.duplicates()
        labels.mark(labels.start_session(id="labels-0"), like="labels-2", unlike="labels-3")
        labels.save_watch("inbox", "../photos", every=3600, profile="fast")
        self.call(
            indexing.RELOCATE, indexing.Relocate(collection="labels", job="", missing=["labels-7"])
        )
        labels.relabel()
        redo = self.create_collection("redo", 7)
        redo.update("redo-0", labels=["cat"])
        redo.relabel()
        for name, image_count in (("backfill", 5), ("uploads", 1), ("stages", 1), ("scan", 1)):
            self.create_collection(name, image_count)

    def write_uploads(self):
        """Events are in the outbox, flagged on a job, and flagged on two images."""
        events = ["image.indexed", "image.failed", "job.finished"]
        self.library.collection("uploads").save_webhook(
            "hook", f"http://{WEBHOOK_HOST}/", events=events
        )
        self.upload("announced", "uploads", {"collected": encode_noise(20)})
        self.extract("uploads", 1)
        self.call(indexing.DUE, Nothing())
        self.gateway.job(*self.job_ids["announced"])
        self.upload(
            "open",
            "uploads",
            {"ready": encode_noise(21), "broken": b"broken"}
            | {"leased": encode_noise(22), "queued": encode_noise(23)},
        )
        self.extract("uploads", 2)
        self.claim("uploads", indexing.CLAIM, indexing.Claim(limit=1))

    def write_backfills(self):
        """Of five images one is backfilled, one failed, one is queued, and two are not yet."""
        self.upload("backfill", "backfill", {"backfill-0": encode_noise(0)}, ["color-layout"])
        self.extract("backfill", 1)
        (record,) = self.claim("backfill", indexing.CLAIM, indexing.Claim(limit=1)).records
        failure = indexing.Outcome(id=record.id, generation=record.generation, error="unreadable")
        self.call(indexing.COMMIT, indexing.Commit(collection="backfill", outcomes=[failure]))

    def write_redo(self):
        """A new labeller's pass has queued three of six images, and one of those has failed."""
        labeller = Labeller(examples="width>1")
        self.gateway.set_labeller("redo", labeller)
        self.job_ids["relabel"] = ("redo", self.gateway.start_chore("redo", "labels").id)
        batch = self.claim("redo", chores.CLAIM, chores.ClaimChore(chore="labels", limit=1))
        outcomes = [chores.ChoreOutcome(id=batch.records[0].id)]
        fields = {"collection": "redo", "chore": "labels", "holder": batch.holder}
        self.call(chores.COMMIT, chores.CommitChore(outcomes=outcomes, **fields))

    def write_pending_work(self):
        self.write_uploads()
        self.write_backfills()
        self.write_redo()
        self.upload("stages", "stages", {"segmenting": encode_noise(30)}, ["regions"])
        self.extract("stages", 1)
        job = Job(id="1" * 32, collection="scan", state="scanning")
        scan = Scan(paths=[SCANNED_DIRECTORY])
        self.call(indexing.OPEN_JOB, JobRecord(job=job, created=time.time(), scan=scan))
        self.call(indexing.REPORT_SCAN, indexing.ScanReport(id=job.id, holder="killed"))
        self.job_ids["scan"] = ("scan", job.id)
        settings = self.call(indexing.COLLECTION, indexing.In(collection="scan"))
        self.call(indexing.BEGIN_RESTORE, Collection(name="hidden", enabled=settings.enabled))
        parcel = self.call(indexing.EXPORT, indexing.Export(collection="scan"))
        self.call(indexing.LOAD, parcel.model_copy(update={"collection": "hidden"}))

    def describe_contents(self):
        def dump(messages):
            return [message.model_dump(mode="json") for message in messages]

        names = [status.name for status in self.library.collections()]
        labels = self.library.collection("labels")
        return {
            "images": {name: dump(self.library.collection(name).images()) for name in names},
            "sessions": dump(labels.sessions()),
            "watches": labels.status().watches,
            "jobs": self.job_ids,
        }


def write_and_die(directory):
    directory.mkdir()
    os.chdir(directory)
    client = QdrantClient(":memory:")
    if directory.name == "server":
        wiring.open_store = lambda _: ServerStore(client)
    wiring.Node.start_background_work = lambda _: None
    writer = Writer(directory / "library")
    writer.write_finished_work()
    time.sleep(1)
    LocalBus.send = lambda *_: None  # no worker is woken from here on
    with (
        patch("podoba.indexing.store.edge.EdgeStore.window", 3),
        patch.object(ServerStore, "window", 3),
    ):
        writer.write_pending_work()
    Path("expected.json").write_text(json.dumps(writer.describe_contents()))
    writer.library.backup("backup.tar")
    if directory.name == "server":
        payloads = {
            name: {point.id: point.payload for point in client.scroll(name, limit=1000)[0]}
            for name in (collection.name for collection in client.get_collections().collections)
        }
        Path("payloads.json").write_text(json.dumps(payloads))
        Path("backup.tar").unlink()
    os.kill(os.getpid(), signal.SIGKILL)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "photos").mkdir()
        for seed in (40, 41):
            (root / f"photos/{seed}.jpg").write_bytes(encode_noise(seed))
        for name in ("embedded", "server"):
            process = multiprocessing.Process(target=write_and_die, args=[root / name])
            process.start()
            process.join()
            assert process.exitcode == -signal.SIGKILL
        options = ["--owner=0", "--group=0", "--numeric-owner"]
        subprocess.run(["tar", "-cJSf", sys.argv[1], *options, "-C", root, "."], check=True)


if __name__ == "__main__":
    main()
