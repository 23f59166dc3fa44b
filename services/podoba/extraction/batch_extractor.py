"""The first indexing stage, which decodes images, stores thumbnails and extracts signatures."""

import io
import time
from contextlib import suppress
from functools import partial

from podoba.extraction.downloads import HostUnavailableError
from podoba.extraction.models.runner import OnnxModelRunner
from podoba.extraction.originals import (
    IncompleteFileError,
    read_original,
    read_original_if_unchanged,
)
from podoba_core.contracts.documents.records import Record, build_thumbnail_key
from podoba_core.contracts.errors import BadImage, NotFound
from podoba_core.contracts.rpc import tasks
from podoba_core.media.codec import decode_image, encode_thumbnail
from podoba_core.pipeline.extraction_worker import run_extraction_batch
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus
from podoba_core.runtime.settings import Settings
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.image import Picture

EXTRACTION_CLAIM = tasks.ClaimRequest(kind="extraction", limit=16)
# Both timeouts are measured from the time when the record was accepted.
INCOMPLETE_FILE_TIMEOUT_SECONDS = 120
HOST_UNAVAILABLE_TIMEOUT_SECONDS = 600
INCOMPLETE_FILE_RETRY_SECONDS = 0.5


class BatchExtractor:
    """Claims extraction tasks, and runs them on the original files."""

    def __init__(self, settings: Settings, bus: Bus, blobs: BlobStore) -> None:
        self._bus = bus
        self._blobs = blobs
        self._settings = settings
        self._model_runner = OnnxModelRunner(settings, thread_count=1)

    def process_task_batch(self) -> bool:
        """Process one batch of tasks, and return whether there was any task to claim."""
        return run_extraction_batch(
            self._bus,
            EXTRACTION_CLAIM,
            self._settings.lease_seconds,
            lambda collection_name, batch: partial(
                self._extract_record, collection_name, batch.previous_versions
            ),
        )

    def _read_previous_thumbnail(
        self, collection_name: str, previous_record: Record | None
    ) -> bytes | None:
        """Return the thumbnail of the version being replaced, or None if there is none."""
        with suppress(NotFound):
            if previous_record:
                return self._blobs.get(
                    build_thumbnail_key(collection_name, previous_record.generation)
                )
        return None

    def _extract_record(
        self,
        collection_name: str,
        previous_versions: dict[str, Record],
        record: Record,
        descriptors: list[Descriptor],
    ) -> tasks.ExtractionResult:
        """Extract `descriptors` for `record`, or return a result that describes the error.

        An empty `file_version` in a failed result makes the next scan retry the file.
        """
        build_result = partial(tasks.ExtractionResult, generation=record.generation)
        thumbnail_key = build_thumbnail_key(collection_name, record.generation)
        try:
            if record.extracted_keys:
                image = self._load_backfill_image(record, thumbnail_key)
                return build_result(
                    signatures=self._model_runner.extract_signatures(image, descriptors)
                )
            previous_record = previous_versions.get(record.generation)
            previous_thumbnail = self._read_previous_thumbnail(collection_name, previous_record)
            known_sha256 = (
                previous_record.sha256 if previous_record and previous_thumbnail else None
            )
            original = read_original(record, self._blobs, self._settings, known_sha256)
            if original.image is None:  # the content equals that of the previous version
                assert previous_record
                assert previous_thumbnail
                self._blobs.put(thumbnail_key, previous_thumbnail)
                return build_result(
                    same_as=previous_record.generation, file_version=original.file_version
                )
            signatures = self._model_runner.extract_signatures(original.image, descriptors)
            self._blobs.put(thumbnail_key, encode_thumbnail(original.image))
            return build_result(
                signatures=signatures,
                properties=original.properties,
                file_version=original.file_version,
            )
        except IncompleteFileError:
            if time.time() - record.accepted_at < INCOMPLETE_FILE_TIMEOUT_SECONDS:
                return build_result(
                    error="a file is still being written", retry_in=INCOMPLETE_FILE_RETRY_SECONDS
                )
            return build_result(error="the file is still being written", file_version="")
        except HostUnavailableError as error:
            if time.time() - record.accepted_at < HOST_UNAVAILABLE_TIMEOUT_SECONDS:
                raise
            return build_result(error=str(error))
        except BadImage as error:  # the content is invalid, so a rescan should not retry it
            return build_result(error=str(error))
        except OSError as error:
            return build_result(error=f"cannot be read: {error.strerror}", file_version="")

    def _load_backfill_image(self, record: Record, thumbnail_key: str) -> Picture:
        """Decode the original if it is unchanged, or else the stored thumbnail."""
        decode_stream = partial(decode_image, limits=self._settings.image_limits)
        original = read_original_if_unchanged(record, self._blobs, self._settings, decode_stream)
        return (original or decode_stream(io.BytesIO(self._blobs.get(thumbnail_key)))).image
