"""The indexing service's handlers."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from podoba.indexing import (
    collection_settings,
    image_edits,
    ingestion,
    jobs,
    lifecycle,
    refresh,
    statistics,
    transfer,
)
from podoba.indexing.catalog import collections, examples, leases, outbox, sessions, templates
from podoba.indexing.catalog.collections import IS_ACTIVE, CollectionRow
from podoba.indexing.catalog.schema import collections as collections_table
from podoba.indexing.computations import ComputationQueue
from podoba.indexing.image_writer import ImageWriter
from podoba.indexing.maintenance import Maintenance
from podoba.indexing.relocation import relocate_records, relocate_settings
from podoba.indexing.search import duplicates, neighbors, records, words
from podoba.indexing.storage import Storage
from podoba.indexing.task_handlers import claims
from podoba.indexing.task_handlers.analysis_results import commit_analysis
from podoba.indexing.task_handlers.extraction_results import commit_extraction
from podoba.indexing.task_handlers.object_check_results import commit_object_checks
from podoba.indexing.task_handlers.retry import retry_failed_tasks
from podoba.indexing.tasks import blob_deletion, queue
from podoba.indexing.verification.handlers import build_verification_handlers
from podoba_core.contracts.api.images import Count
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.documents.records import JobRecord, list_blob_keys
from podoba_core.contracts.documents.sessions import SessionRecord
from podoba_core.contracts.errors import NotFound, Unavailable
from podoba_core.contracts.rpc import analyses, feedback_storage, filter_validation, indexing, tasks
from podoba_core.contracts.rpc.operation import CollectionRequest, Operation
from podoba_core.contracts.rpc.relocation import RELOCATE_RECORDS, RELOCATE_SETTINGS
from podoba_core.runtime.bus import Handler, bind_handler
from podoba_core.runtime.settings import Settings

# Deleting an image rewrites up to 20 pages, which SQLite first appends to its log.
FULL_DISK_BATCH_SIZE = 8


def _bind_without_response[Request: Message](
    operation: Operation[Request, EmptyMessage], function: Callable[[Request], object]
) -> Handler:
    """Bind `function` to an operation whose response is empty."""

    def run(request: Request) -> EmptyMessage:
        function(request)
        return EmptyMessage()

    return bind_handler(operation, run)


def _convert_backup_member(request: indexing.BackupMember) -> indexing.ConvertedMember:
    """Convert a member of a format 3 backup. Only such a restore imports the migration code."""
    from podoba.indexing.migrations.format3 import conversion

    return conversion.convert_backup_member(request)


class IndexingService:
    """Binds each indexing operation to its implementation and kind of transaction."""

    def __init__(self, settings: Settings, storage: Storage) -> None:
        self._storage = storage
        self._database = storage.database
        self._lease_seconds = settings.lease_seconds
        self.maintenance = Maintenance(storage, settings.lease_seconds, settings.optimize_after)

    def _wrap_read[Request, Result](
        self, query: Callable[[sa.Connection, Request], Result], snapshot: bool = False
    ) -> Callable[[Request], Result]:
        """Return a function of a request that runs `query` on a read connection."""

        def run(request: Request) -> Result:
            database = self._database
            with database.read_snapshot() if snapshot else database.read() as connection:
                return query(connection, request)

        return run

    def _wrap_write[Request, Result](
        self, transaction: Callable[[sa.Connection, Request], Result]
    ) -> Callable[[Request], Result]:
        """Return a function of a request that runs `transaction` atomically."""
        return lambda request: self._database.write(
            lambda connection: transaction(connection, request)
        )

    def _wrap_image_write[Request: CollectionRequest, Result](
        self, operation: Callable[[ImageWriter, Request], Result]
    ) -> Callable[[Request], Result]:
        """Return a function of a request that runs `operation` with an `ImageWriter`."""
        return lambda request: self._storage.write_images(
            request.collection, lambda writer: operation(writer, request)
        )

    def _wrap_settings_change[Request: CollectionRequest](
        self, change: Callable[[sa.Connection, CollectionRow, Request], None]
    ) -> Callable[[Request], None]:
        """Return a function of a request that runs `change` under the exclusive lock."""

        def transaction(connection: sa.Connection, request: Request) -> None:
            collection = collections.get_collection(connection, request.collection, "exclusive")
            change(connection, collection, request)
            refresh.request_refresh(connection, collection)

        def run(request: Request) -> None:
            self._wrap_write(transaction)(request)
            self._storage.advance_collection(request.collection)

        return run

    def build_handlers(self) -> list[Handler]:
        """Return the handlers of all indexing operations."""
        return [
            *self._list_collection_handlers(),
            *self._list_image_handlers(),
            *self._list_search_handlers(),
            *self._list_task_handlers(),
            *self._list_feedback_handlers(),
            *build_verification_handlers(self._storage),
            *ComputationQueue(self._database, self._lease_seconds).build_handlers(),
        ]

    def _list_collection_handlers(self) -> list[Handler]:
        storage, read, change_settings = self._storage, self._wrap_read, self._wrap_settings_change
        has_watches = collections_table.c.has_watches
        return [
            bind_handler(indexing.CHECK_HEALTH, self._check_health),
            bind_handler(
                indexing.ENABLE_DESCRIPTORS, partial(lifecycle.enable_descriptors, storage)
            ),
            bind_handler(
                indexing.GET_COLLECTION,
                lambda request: storage.get_collection(request.collection).settings,
            ),
            bind_handler(indexing.LIST_COLLECTIONS, lambda _: self._list_collections()),
            bind_handler(
                indexing.LIST_WATCHED_COLLECTIONS, lambda _: self._list_collections(has_watches)
            ),
            bind_handler(indexing.GET_STATUS, read(statistics.get_status, snapshot=True)),
            bind_handler(
                indexing.GET_STATISTICS,
                read(lambda connection, _: statistics.get_statistics(connection), snapshot=True),
            ),
            _bind_without_response(
                indexing.DROP_COLLECTION,
                lambda request: lifecycle.drop_collection(storage, request.collection),
            ),
            _bind_without_response(
                indexing.SET_NAMED_ENTRY, change_settings(collection_settings.set_named_entry)
            ),
            _bind_without_response(
                analyses.SET_LABELER, change_settings(collection_settings.set_labeler)
            ),
            _bind_without_response(
                analyses.ENABLE_DUPLICATE_DETECTION,
                change_settings(collection_settings.enable_duplicate_detection),
            ),
            _bind_without_response(
                feedback_storage.SET_TEMPLATE, change_settings(collection_settings.set_template)
            ),
            _bind_without_response(
                feedback_storage.SET_CONCEPTS, change_settings(collection_settings.set_concepts)
            ),
            bind_handler(indexing.EXPORT_BATCH, read(transfer.export_batch, snapshot=True)),
            bind_handler(indexing.CONVERT_BACKUP, _convert_backup_member),
            _bind_without_response(
                indexing.BEGIN_RESTORE, partial(transfer.begin_restore, storage)
            ),
            _bind_without_response(indexing.IMPORT_BATCH, partial(transfer.import_batch, storage)),
            _bind_without_response(indexing.END_RESTORE, self._end_restore),
        ]

    def _list_image_handlers(self) -> list[Handler]:
        write = self._wrap_image_write
        return [
            _bind_without_response(indexing.RESERVE, self._reserve_uploads),
            bind_handler(indexing.INGEST, self._ingest_items),
            bind_handler(indexing.ACCEPT, write(ingestion.accept_request)),
            _bind_without_response(indexing.MOVE_FILES, write(ingestion.relocate_files)),
            bind_handler(RELOCATE_RECORDS, partial(relocate_records, self._storage)),
            _bind_without_response(
                RELOCATE_SETTINGS, self._wrap_settings_change(relocate_settings)
            ),
            bind_handler(indexing.CHANGE_IMAGES, write(image_edits.change_images)),
            bind_handler(indexing.DELETE_IMAGES, self._delete_images),
            _bind_without_response(
                analyses.APPLY_DECISION,
                write(lambda writer, request: image_edits.store_decision(writer, request.decision)),
            ),
        ]

    def _list_search_handlers(self) -> list[Handler]:
        storage, read = self._storage, self._wrap_read
        return [
            bind_handler(indexing.FIND_RECORDS, read(records.find_records)),
            bind_handler(indexing.FIND_FILES, read(records.find_files)),
            bind_handler(indexing.LIST_LOCATION_HASHES, read(records.list_location_hashes)),
            bind_handler(indexing.SAMPLE_IMAGES, read(records.sample_images)),
            bind_handler(indexing.GET_SIGNATURES, read(records.get_signatures)),
            bind_handler(filter_validation.COUNT_IMAGES, read(records.count_records)),
            bind_handler(filter_validation.GET_METADATA_TYPES, read(records.get_metadata_types)),
            bind_handler(indexing.MATCH_WORDS, read(words.match_words)),
            bind_handler(indexing.RETRIEVE, partial(neighbors.retrieve_neighbors, storage)),
            bind_handler(indexing.GATHER, partial(neighbors.gather_neighbors, storage)),
            bind_handler(analyses.FIND_CANDIDATES, partial(duplicates.find_candidates, storage)),
            bind_handler(analyses.LIST_NEAR_PAIRS, partial(duplicates.find_near_pairs, storage)),
            bind_handler(analyses.LIST_LINKED, read(duplicates.read_linked_images)),
            bind_handler(analyses.LIST_EXAMPLES, read(examples.read_examples)),
            bind_handler(analyses.HASH_TRAINING_SET, read(self._hash_training_set)),
        ]

    def _list_task_handlers(self) -> list[Handler]:
        read, write, seconds = self._wrap_read, self._wrap_write, self._lease_seconds
        return [
            bind_handler(tasks.CLAIM, partial(claims.claim_batch, self._storage, seconds)),
            _bind_without_response(
                tasks.RENEW,
                write(
                    lambda connection, request: queue.renew_lease(
                        connection, request.lease_owner, seconds
                    )
                ),
            ),
            _bind_without_response(tasks.COMMIT_EXTRACTION, self._commit_extraction),
            _bind_without_response(tasks.COMMIT_ANALYSIS, self._commit_analysis),
            _bind_without_response(tasks.COMMIT_OBJECT_CHECKS, self._commit_object_checks),
            bind_handler(indexing.REQUEUE, self._retry_tasks),
            bind_handler(analyses.COUNT_FAILED, read(statistics.count_failed_tasks)),
            bind_handler(indexing.CREATE_JOB, self._create_job),
            bind_handler(indexing.GET_JOB, lambda request: self._get_job(request.id)),
            bind_handler(indexing.REPORT_SCAN, self._report_scan),
            bind_handler(indexing.RECONCILE, lambda _: self.maintenance.reconcile()),
            _bind_without_response(
                indexing.DELETE_EXPIRED, lambda _: self.maintenance.delete_expired()
            ),
            bind_handler(indexing.ACQUIRE_LEADER_LEASE, write(self._acquire_leader_lease)),
            bind_handler(
                indexing.LIST_DUE_DELIVERIES,
                read(lambda connection, _: outbox.list_due_deliveries(connection)),
            ),
            _bind_without_response(
                indexing.ACKNOWLEDGE_DELIVERIES, write(outbox.acknowledge_deliveries)
            ),
        ]

    def _list_feedback_handlers(self) -> list[Handler]:
        return [
            _bind_without_response(
                feedback_storage.CREATE_SESSION, self._wrap_write(sessions.create_session)
            ),
            bind_handler(feedback_storage.CHANGE_SESSION, self._change_session),
            bind_handler(feedback_storage.LIST_SESSIONS, self._wrap_read(sessions.list_sessions)),
            _bind_without_response(
                feedback_storage.END_SESSION, self._wrap_write(sessions.delete_session)
            ),
            bind_handler(feedback_storage.GET_TEMPLATES, self._wrap_read(templates.get_templates)),
        ]

    def _check_health(self, _: EmptyMessage) -> indexing.Health:
        with self._database.read() as connection:
            connection.execute(sa.select(collections_table.c.collection_key).limit(1)).all()
        try:
            self._storage.index.store.check_health()
        except Unavailable as error:
            return indexing.Health(index_error=str(error))
        return indexing.Health()

    def _list_collections(self, *conditions: Any) -> indexing.CollectionList:
        with self._database.read() as connection:
            rows = collections.list_collections(connection, IS_ACTIVE, *conditions)
        return indexing.CollectionList(collections=[row.settings for row in rows])

    def _end_restore(self, request: CollectionRequest) -> None:
        self._wrap_write(transfer.end_restore)(request.collection)
        self._storage.advance_collection(request.collection)

    def _reserve_uploads(self, request: indexing.ReserveRequest) -> None:
        def transaction(connection: sa.Connection) -> None:
            collection = collections.get_collection(connection, request.collection, "shared")
            ingestion.check_backlog(connection, collection, request.max_backlog)
            blob_deletion.reserve_generations(connection, collection.key, request.generations)

        self._storage.index.check_index(self._storage.get_collection(request.collection))
        self._database.write(transaction)

    def _delete_images(self, request: indexing.FindRequest) -> Count:
        if self._database.release_spare_space_if_needed():
            request = request.model_copy(update={"limit": min(request.limit, FULL_DISK_BATCH_SIZE)})
        return Count(count=self._wrap_image_write(image_edits.delete_images)(request))

    def _get_job(self, job_id: str) -> Job:
        return self._wrap_read(jobs.get_job, snapshot=True)(job_id)

    def _create_job(self, record: JobRecord) -> Job:
        # A job could not finish on a damaged index.
        self._storage.index.check_index(self._storage.get_collection(record.job.collection))
        self._wrap_write(partial(jobs.create_job, lease_seconds=self._lease_seconds))(record)
        self._storage.advance_collection(record.job.collection)
        return self._get_job(record.job.id)

    def _ingest_items(self, request: indexing.IngestRequest) -> Job:
        def accept_with_job(writer: ImageWriter) -> None:
            unchanged_count = ingestion.accept_items(writer, request.items, request.job.job.id)
            record = jobs.update_job(request.job, unchanged=unchanged_count)
            jobs.insert_job(writer.connection, writer.collection.key, record)

        self._storage.write_images(request.collection, accept_with_job)
        return self._get_job(request.job.job.id)

    def _retry_tasks(self, request: indexing.RequeueRequest) -> Job:
        def retry_with_job(writer: ImageWriter) -> None:
            connection, collection = writer.connection, writer.collection
            jobs.insert_job(connection, collection.key, request.job)
            retry_failed_tasks(connection, collection, request.clauses, request.job.job.id)

        self._storage.write_images(request.collection, retry_with_job)
        return self._get_job(request.job.job.id)

    def _report_scan(self, report: indexing.ScanReport) -> indexing.ScanLease:
        lease = self._wrap_write(partial(jobs.report_scan, lease_seconds=self._lease_seconds))(
            report
        )
        if lease.record and report.finished:
            self._storage.advance_collection(lease.record.job.collection)
        return lease

    def _commit_extraction(self, request: tasks.CommitExtractionRequest) -> None:
        try:
            self._wrap_image_write(commit_extraction)(request)
        except NotFound:  # the worker may have stored thumbnails after the drop deleted the others
            with suppress(Unavailable), self._database.read() as connection:
                existing = collections.find_collection(connection, request.collection)
                if existing is None or existing.state == "dropping":
                    generations = (result.generation for result in request.results)
                    self._storage.blobs.delete(list_blob_keys(request.collection, generations))

    def _commit_analysis(self, request: tasks.CommitAnalysisRequest) -> None:
        with suppress(NotFound):  # the collection was dropped
            self._wrap_image_write(commit_analysis)(request)

    def _commit_object_checks(self, request: tasks.CommitObjectChecksRequest) -> None:
        with suppress(NotFound):  # the collection was dropped
            self._wrap_image_write(commit_object_checks)(request)

    def _change_session(self, request: feedback_storage.ChangeSessionRequest) -> SessionRecord:
        if request.undo or request.round:
            return self._wrap_write(sessions.change_session)(request)
        return self._wrap_read(sessions.get_session)(request)

    @staticmethod
    def _hash_training_set(
        connection: sa.Connection, request: analyses.LabelerRequest
    ) -> analyses.TrainingSetHash:
        collection = collections.get_collection(connection, request.collection)
        return analyses.TrainingSetHash(
            input_hash=examples.hash_training_set(connection, collection, request.labeler)
        )

    @staticmethod
    def _acquire_leader_lease(
        connection: sa.Connection, request: indexing.LeaderLeaseRequest
    ) -> indexing.LeaderLeaseResponse:
        owner, seconds = request.lease_owner, request.seconds
        return indexing.LeaderLeaseResponse(
            granted=leases.acquire_lease(connection, "scheduler", owner, seconds)
        )
