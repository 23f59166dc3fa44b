"""Conversion of format 3 documents, as parsed JSON, to the current models."""

import json
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from podoba.indexing.catalog import outbox
from podoba.indexing.catalog.images import get_example_kind
from podoba.indexing.jobs import build_finished_event
from podoba.indexing.task_handlers.extraction_results import build_extraction_event
from podoba.indexing.tasks import kinds
from podoba_core.contracts.documents.records import Collection, JobRecord, Record
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.tasks import BACKFILL_PRIORITY

type Document = Mapping[str, Any]

FORMAT_VERSION = 3
# What converting a malformed document raises.
DOCUMENT_ERRORS = (ValidationError, ValueError, LookupError, TypeError, AttributeError)

_POINT_ID_NAMESPACE = uuid.UUID("7b0c1f0e-5a53-4d1b-9c55-706f646f6261")
_MAX_ATTEMPTS = 4
# Payloads hold metadata's booleans as these strings. Backups hold them as booleans.
_BOOLEANS = {"\0true": True, "\0false": False}
_RENAMED_FIELDS = {
    "stamp": "file_version",
    "sidecar_stamp": "sidecar_version",
    "accepted": "accepted_at",
    "fits": "template_predictions",
    "judged": "compared_hashes",
}


def _select_fields(document: Document, names: Iterable[str]) -> dict[str, Any]:
    return {name: document[name] for name in names if document.get(name) is not None}


def _decode_booleans(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_decode_booleans, value)]
    return _BOOLEANS.get(value, value) if isinstance(value, str) else value


def _has_failed(image: Document, analysis: str) -> bool:
    attempt_count = image.get(f"{analysis}_tries") or 0
    return image.get(f"{analysis}_due") is None and attempt_count >= _MAX_ATTEMPTS


def _convert_record(image: Document, extracted_keys: Iterable[str]) -> Record:
    fields = _select_fields(image, [*Record.model_fields, *_RENAMED_FIELDS])
    fields = {_RENAMED_FIELDS.get(name, name): value for name, value in fields.items()}
    metadata = image.get("metadata") or {}
    fields["metadata"] = {
        key: _decode_booleans(value) for key, value in _select_fields(metadata, metadata).items()
    }
    fields["extracted_keys"] = sorted(extracted_keys)
    if image.get("example_rank") is not None:
        fields["example_changed_at"] = -image["example_rank"]
    if image.get("turn") is not None:  # the error of an attempt that will be repeated
        fields.pop("error", None)
    is_checked = image.get("copies_due") is None and not _has_failed(image, "copies")
    fields["checked_for_copies"] = is_checked and image["state"] == "ready"
    return Record.model_validate(fields)


class Converter:
    """Converts the documents of the collection whose settings are `old_settings`."""

    def __init__(self, old_settings: Document) -> None:
        # The hashes are computed as before, so an analysis that is up to date does not run again.
        self.settings = Collection.model_validate(
            _select_fields(old_settings, Collection.model_fields)
            | {"input_hashes": old_settings.get("bases", {}), "retired": []}
        )
        self.is_half_restored = bool(old_settings.get("restoring"))
        # For each analysis that is being repeated: the first point id that it has not queued.
        self._redo_cursors: dict[str, str] = old_settings.get("redoing", {})

    def _list_extraction_tasks(self, image: Document, record: Record) -> list[indexing.StoredTask]:
        """Return the image's queued extraction task, if any.

        `transfer.write_batch` adds those of failed images, and the backfills that were not queued.
        """
        stage, priority = image.get("stage") or kinds.EXTRACTION.name, image.get("turn")
        if record.state == "pending" and priority is not None:
            return [indexing.StoredTask(kind=stage, priority=min(priority, BACKFILL_PRIORITY - 1))]
        is_complete = set(self.settings.enabled) <= set(record.extracted_keys)
        if record.state == "ready" and not is_complete and (record.error or priority is not None):
            failed = record.error is not None
            return [indexing.StoredTask(kind=stage, priority=BACKFILL_PRIORITY, failed=failed)]
        return []

    def _list_analysis_tasks(self, image: Document, record: Record) -> list[indexing.StoredTask]:
        """Return the image's due and failed analysis tasks.

        Format 3 marks an image as due even for the analyses that do not apply to it.
        """
        tasks, point_id = [], uuid.uuid5(_POINT_ID_NAMESPACE, record.id).hex
        is_unlabeled = get_example_kind(record) not in kinds.list_example_kinds(self.settings)
        for kind in kinds.ANALYSES if record.state == "ready" else ():
            if self.settings.input_hashes.get(kind.name) and (kind != kinds.LABELS or is_unlabeled):
                due_at, cursor = image.get(f"{kind.name}_due"), self._redo_cursors.get(kind.name)
                if due_at is not None or (cursor is not None and point_id >= cursor):
                    priority = int(min(due_at or 0, 0) * 1e6)  # negative: the newest image first
                    tasks.append(indexing.StoredTask(kind=kind.name, priority=priority))
                elif _has_failed(image, kind.name):
                    tasks.append(indexing.StoredTask(kind=kind.name, priority=0, failed=True))
        return tasks

    def _convert_image(self, image: Document, signatures: Document) -> indexing.StoredImage:
        # A signature that is not in `done` may belong to an earlier generation.
        keys = set(self.settings.enabled) & set(image.get("done") or ())
        signatures = {key: signatures[key] for key in sorted(keys) if signatures.get(key)}
        record = _convert_record(image, signatures)
        return indexing.StoredImage(
            record=record,
            signatures=signatures,
            tasks=[
                *self._list_extraction_tasks(image, record),
                *self._list_analysis_tasks(image, record),
            ],
            job_ids=image.get("jobs") or [],
        )

    def convert_batch(self, batch: Document) -> indexing.ExportBatch:
        """Convert a batch in the form of a backup's member. `announce` flags become deliveries."""
        images, job_records, events = [], [], []
        for image in batch.get("images", ()):
            images.append(self._convert_image(image["record"], image["signatures"]))
            if image["record"].get("announce") and images[-1].record.state in ("ready", "failed"):
                events.append(build_extraction_event(images[-1].record))
        for job in batch.get("jobs", ()):
            job_records.append(
                JobRecord.model_validate(_select_fields(job, JobRecord.model_fields))
            )
            if job.get("announce"):
                events.append(build_finished_event(job_records[-1].job))
        return indexing.ExportBatch(
            collection=self.settings.name,
            images=images,
            jobs=job_records,
            deliveries=[
                *batch.get("deliveries", ()),
                *outbox.build_deliveries(self.settings, events),
            ],
            sessions=batch.get("sessions", []),
            templates=batch.get("templates", {}),
        )


def convert_backup_member(request: indexing.BackupMember) -> indexing.ConvertedMember:
    """Convert a format 3 backup's settings and one member, or raise `Invalid`."""
    try:
        converter = Converter(json.loads(request.settings))
        batch = converter.convert_batch(json.loads(request.content or "{}"))
    except DOCUMENT_ERRORS as error:
        raise Invalid(f"the backup has a malformed member: {summarize_error(error)}") from None
    return indexing.ConvertedMember(settings=converter.settings, batch=batch)


def summarize_error(error: Exception) -> str:
    """Return one line without the document's values, which can be secrets."""
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        return f"{error.title}.{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    return f"the field {error} is missing" if isinstance(error, KeyError) else str(error)
