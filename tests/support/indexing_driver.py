"""Calls the indexing service's handlers directly, in the roles of the gateway and the workers."""

import hashlib
import time
import uuid
from contextlib import contextmanager

import numpy as np

from podoba.indexing.catalog import schema
from podoba.indexing.service import IndexingService
from podoba.indexing.storage_factory import open_storage
from podoba_core.contracts.api.images import Listing
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.documents.records import BLOB_SCHEME, JobRecord, build_original_key
from podoba_core.contracts.filters import build_clauses, match_value
from podoba_core.contracts.rpc import indexing, tasks
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.local_bus import LocalBus
from podoba_core.vision.color.bic import BIC

COLLECTION_NAME = "c"


def parse_filter(where):
    """Return the clauses of a user's `where` filter."""
    return build_clauses(Listing.parse({"where": where}).where)


def build_job(**fields):
    """Return the record of a new running job."""
    job = Job(id=uuid.uuid4().hex, collection=COLLECTION_NAME, state="running")
    return JobRecord(job=job, created=time.time(), **fields)


def build_item(image_id, **fields):
    """Return an item that refers to an object in a bucket."""
    defaults = {
        "source": image_id,
        "location": f"s3://bucket/{image_id}",
        "generation": uuid.uuid4().hex,
        "priority": tasks.get_arrival_priority(),
    }
    return indexing.IngestItem(id=image_id, **defaults | fields)


class IndexingDriver:
    """A synchronous client of an indexing service with one collection.

    An image's signature repeats one number, its `level`, so a search shows which version it has.
    """

    def __init__(self, settings, storage):
        self.storage, self.blobs = storage, storage.blobs
        self.service = IndexingService(settings, storage)
        self.bus = LocalBus(0)
        self.bus.register_handlers(self.service.build_handlers())
        self.call(indexing.ENABLE_DESCRIPTORS, keys=[BIC.key])

    def call(self, operation, **fields):
        """Call `operation` with a request made of `fields`, and return the response."""
        if "collection" in operation.request.model_fields:
            fields = {"collection": COLLECTION_NAME} | fields
        return self.bus.call(operation, operation.request(**fields))

    def ingest_items(self, *items):
        """Ingest items, or image ids for default items, and return their job."""
        items = [build_item(item) if isinstance(item, str) else item for item in items]
        return self.call(indexing.INGEST, job=build_job(), items=items)

    def store_upload(self, image_id, content, **fields):
        """Reserve and write an upload's blob, and return its item."""
        generation = uuid.uuid4().hex
        self.call(indexing.RESERVE, generations=[generation], max_backlog=10**6)
        self.blobs.put(key := build_original_key(COLLECTION_NAME, generation), content)
        sha256 = hashlib.sha256(content).hexdigest()
        return build_item(
            image_id, generation=generation, location=BLOB_SCHEME + key, sha256=sha256, **fields
        )

    def claim_batch(self, limit=1000, kind="extraction", **fields):
        return self.call(tasks.CLAIM, kind=kind, limit=limit, **fields)

    def expire_leases(self):
        is_leased = schema.tasks.c.lease_owner.is_not(None)
        statement = schema.tasks.update().where(is_leased).values(available_at=time.time() - 1)
        self.storage.database.write(lambda connection: connection.execute(statement))

    def commit_extraction(self, batch, level=1, descriptors=(BIC,), **fields):
        """Commit signatures for the batch, or the result that `fields` describe."""
        signatures = {
            descriptor.key: descriptor.pack(np.full(descriptor.size, level))
            for descriptor in descriptors
        }
        fields = fields or {"signatures": signatures}
        results = [
            tasks.ExtractionResult(generation=record.generation, **fields)
            for record in batch.records
        ]
        self.call(
            tasks.COMMIT_EXTRACTION,
            kind="extraction",
            lease_owner=batch.lease_owner,
            results=results,
        )

    def commit_analysis(self, kind, batch, **fields):
        results = [tasks.AnalysisResult(id=record.id, **fields) for record in batch.records]
        self.call(tasks.COMMIT_ANALYSIS, kind=kind, lease_owner=batch.lease_owner, results=results)

    def add_images(self, *items):
        """Ingest and extract items, and return their job."""
        job = self.ingest_items(*items)
        self.commit_extraction(self.claim_batch())
        return job

    def change_image(self, image_id, **fields):
        self.call(indexing.CHANGE_IMAGES, changes=[{"id": image_id, **fields}])

    def delete_image(self, image_id):
        return self.call(indexing.DELETE_IMAGES, clauses=[match_value("id", image_id)]).count

    def get_job(self, job):
        return self.call(indexing.GET_JOB, id=job.id)

    def get_records(self, where=None):
        page = self.call(indexing.FIND_RECORDS, clauses=parse_filter(where))
        return {record.id: record for record in page.records}

    def get_states(self):
        return {image_id: record.state for image_id, record in self.get_records().items()}

    def search_levels(self, where=None, limit=1000):
        """Return the level of each hit by image id."""
        query = {BIC.key: BIC.pack(np.zeros(BIC.size))}
        hits = self.call(
            indexing.RETRIEVE, signatures=query, clauses=parse_filter(where), limit=limit
        )
        levels = (distance / BIC.size for distance in hits.distances[BIC.key])
        return dict(zip(hits.ids, levels, strict=True))

    def read_originals(self):
        """Return the sorted contents of all uploaded originals."""
        keys = (entry["path"] for page in self.blobs.list_pages("originals") for entry in page)
        return sorted(map(self.blobs.get, keys))


@contextmanager
def open_driver(settings, store):
    with open_storage(settings, BlobStore(settings), store) as storage:
        yield IndexingDriver(settings, storage)
