"""Backup and restore of a library as one tar stream, which is independent of its stores.

The archive's members are, in order:

1. `podoba.json`, which has the format version;
2. for each collection, its settings and then its batches of records, each preceded by the blobs
   that it refers to;
3. `sha256`, the checksum of all other members' names and contents.
"""

import hashlib
import json
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import BinaryIO, get_args

from podoba_core.contracts.base import EmptyMessage, Message
from podoba_core.contracts.documents.records import (
    FORMAT_VERSION,
    Collection,
    Record,
    build_original_key,
    build_thumbnail_key,
    describe_format_error,
)
from podoba_core.contracts.errors import Conflict, Invalid, NotFound, OutsideRoots
from podoba_core.contracts.filters import match_value
from podoba_core.contracts.rpc import extraction, indexing
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.media.paths import is_url
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus
from podoba_core.vision import registry

HEADER_MEMBER_NAME = "podoba.json"
CHECKSUM_MEMBER_NAME = "sha256"
EXPORT_BATCH_SIZE = 128
RESTORE_TIMEOUT_SECONDS = 600
_BLOB_KEY_PATTERN = re.compile(r"(originals|thumbnails)/(?P<collection>[\w-]+)/\w\w/\w+(\.jpg)?")

# A member's name and content.
type ArchiveMember = tuple[str, bytes]


class _Header(Message):
    format: int


def _list_versions(image: indexing.StoredImage) -> list[indexing.StoredVersion]:
    return [image, *image.replacements]


def _list_generations(images: list[indexing.StoredImage]) -> list[str]:
    return [version.record.generation for image in images for version in _list_versions(image)]


def _read_blobs(
    blobs: BlobStore, collection_name: str, image: indexing.StoredImage
) -> tuple[list[ArchiveMember], bool]:
    """Return the blobs of all the image's versions, and whether any is missing."""
    blob_keys, members = [], []
    for record in (version.record for version in _list_versions(image)):
        if record.extracted_keys:
            blob_keys.append(build_thumbnail_key(collection_name, record.generation))
        if record.is_upload:
            blob_keys.append(build_original_key(collection_name, record.generation))
    for blob_key in blob_keys:
        with suppress(NotFound):
            members.append((blob_key, blobs.get(blob_key)))
    return members, len(members) < len(blob_keys)


def _export_part(
    bus: Bus, blobs: BlobStore, collection_name: str, part: indexing.ExportPart
) -> Iterator[ArchiveMember]:
    """Yield the batches of one part of a collection, each preceded by its images' blobs."""
    request = indexing.ExportRequest(collection=collection_name, part=part, limit=EXPORT_BATCH_SIZE)
    while True:
        batch = bus.call(indexing.EXPORT_BATCH, request, "bulk")
        pending_images, exported_images = list(batch.images), []
        while pending_images:
            image = pending_images.pop()
            members, has_missing_blobs = _read_blobs(blobs, collection_name, image)
            if has_missing_blobs:  # the image may have been replaced or deleted concurrently
                image_request = indexing.ExportRequest(
                    collection=collection_name, clauses=[match_value("id", image.record.id)]
                )
                current_images = bus.call(indexing.EXPORT_BATCH, image_request, "bulk").images
                if _list_generations(current_images) != _list_generations([image]):
                    pending_images += current_images
                    continue
            yield from members
            exported_images.append(image)
        exported_batch = batch.model_copy(update={"images": exported_images, "cursor": None})
        member_name = f"{part}/{collection_name}/{request.cursor or 'first'}.json"
        yield member_name, exported_batch.model_dump_json().encode()
        if batch.cursor is None:
            return
        request = request.model_copy(update={"cursor": batch.cursor})


def _export_members(
    bus: Bus, blobs: BlobStore, collections: list[Collection]
) -> Iterator[ArchiveMember]:
    """Yield all members except the checksum."""
    yield HEADER_MEMBER_NAME, json.dumps({"format": FORMAT_VERSION}).encode()
    for collection in collections:
        settings = collection.model_dump_json(exclude_unset=True).encode()
        yield f"collections/{collection.name}.json", settings
        for part in get_args(indexing.ExportPart):
            yield from _export_part(bus, blobs, collection.name, part)


def _encode_member(member_name: str, content: bytes) -> bytes:
    """Return a tar header and `content`, padded to a whole number of blocks."""
    entry = tarfile.TarInfo(member_name)
    entry.size, entry.mode = len(content), 0o600
    return entry.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE)


def _encode_archive(members: Iterable[ArchiveMember]) -> Iterator[bytes]:
    """Yield a tar archive of `members` and their checksum."""
    checksum = hashlib.sha256()
    for member_name, content in members:
        checksum.update(member_name.encode() + content)
        yield _encode_member(member_name, content)
    yield _encode_member(CHECKSUM_MEMBER_NAME, checksum.hexdigest().encode())
    yield bytes(2 * tarfile.BLOCKSIZE)  # the end-of-archive marker


def stream_backup(bus: Bus, blobs: BlobStore) -> Iterator[bytes]:
    """Return the chunks of a backup of all collections.

    The collections are listed at once, so that an outage is raised before the response starts.
    """
    collections = bus.call(indexing.LIST_COLLECTIONS, EmptyMessage()).collections
    return _encode_archive(_export_members(bus, blobs, collections))


def _read_members(
    stream: BinaryIO, is_selected: Callable[[str], bool] = bool
) -> Iterator[ArchiveMember]:
    """Yield, from the start of `stream`, the members whose name satisfies `is_selected`."""
    stream.seek(0)
    try:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            while entry := archive.next():
                # `TarFile` caches each entry, so its memory would grow with the member count.
                archive.members.clear()  # type: ignore[attr-defined]
                if entry.type != tarfile.REGTYPE or not (file := archive.extractfile(entry)):
                    raise Invalid("the file is not a Podoba backup")
                if is_selected(entry.name):
                    yield entry.name, file.read()
    except tarfile.TarError:
        raise Invalid("the file is not a Podoba backup, or it is truncated") from None


def _parse_format_version(member_name: str, content: bytes) -> int:
    """Return the format version in a backup's first member, if this release can read it."""
    if member_name != HEADER_MEMBER_NAME:
        raise Invalid("the file is not a Podoba backup")
    format_version = _Header.parse(content).format
    if format_error := describe_format_error(format_version):
        raise Invalid(f"the backup {format_error}")
    return format_version


def verify_backup(stream: BinaryIO) -> tuple[int, dict[str, bytes]]:
    """Check the backup's checksum. Return its format version, and the settings by collection."""
    checksum = hashlib.sha256()
    format_version, settings_by_name, ends_with_checksum = 0, {}, False
    for index, (member_name, content) in enumerate(_read_members(stream)):
        if index == 0:
            format_version = _parse_format_version(member_name, content)
        if member_name.startswith("collections/"):
            collection_name = member_name.removeprefix("collections/").removesuffix(".json")
            settings_by_name[collection_name] = content
        ends_with_checksum = (
            member_name == CHECKSUM_MEMBER_NAME and content == checksum.hexdigest().encode()
        )
        checksum.update(member_name.encode(errors="replace") + content)
    if not ends_with_checksum:
        raise Invalid("the backup is damaged or truncated")
    return format_version, settings_by_name


class _MemberParser:
    """Parses a verified backup's members. The indexing service converts those of older formats."""

    def __init__(self, bus: Bus, stream: BinaryIO) -> None:
        self._bus = bus
        self._format_version, self._settings_by_name = verify_backup(stream)

    def _convert_member(
        self, collection_name: str, content: bytes | None
    ) -> indexing.ConvertedMember:
        settings = self._settings_by_name[collection_name]
        request = indexing.BackupMember(settings=settings, content=content)
        return self._bus.call(indexing.CONVERT_BACKUP, request, "bulk", RESTORE_TIMEOUT_SECONDS)

    def parse_collections(self) -> list[Collection]:
        """Return the settings of each collection, in the current format."""
        if self._format_version == FORMAT_VERSION:
            return [Collection.parse(settings) for settings in self._settings_by_name.values()]
        return [self._convert_member(name, None).settings for name in self._settings_by_name]

    def parse_batch(self, member_name: str, content: bytes) -> indexing.ExportBatch:
        """Return the batch in the member PART/COLLECTION/CURSOR.json, in the current format."""
        if self._format_version == FORMAT_VERSION:
            return indexing.ExportBatch.parse(content)
        collection_name = member_name.partition("/")[2].partition("/")[0]
        if collection_name not in self._settings_by_name:
            raise Invalid(f"the backup lacks the settings for its member {member_name[:200]!r}")
        return self._convert_member(collection_name, content).batch


def _is_record_allowed(bus: Bus, record: Record, roots: list[str]) -> bool:
    """Return whether the record can be restored without exposing a file outside `roots`."""
    if record.extracted_keys or is_url(record.location) or record.is_upload:
        return True  # a backfill uses an original only if it has the stored hash
    with suppress(Invalid, OutsideRoots):
        paths = [record.location, record.sidecar] if record.sidecar else [record.location]
        bus.call(extraction.RESOLVE_PATHS, extraction.ResolvePathsRequest(paths=paths, roots=roots))
        return True
    return False


def _restrict_image(
    bus: Bus, image: indexing.StoredImage, roots: list[str]
) -> indexing.StoredImage:
    """Drop the image's replacements outside `roots`, and mark it as failed if it is outside."""
    replacements = [
        version for version in image.replacements if _is_record_allowed(bus, version.record, roots)
    ]
    changes: dict[str, object] = {"replacements": replacements}
    if not _is_record_allowed(bus, image.record, roots):
        record_changes = {
            "state": "failed",
            "error": "outside this server's roots",
            "location": "",
            "sidecar": None,
            "file_version": "",
        }
        changes |= {"record": image.record.model_copy(update=record_changes), "tasks": []}
    return image.model_copy(update=changes)


def _restrict_batch(
    bus: Bus, batch: indexing.ExportBatch, roots: list[str]
) -> indexing.ExportBatch:
    """Return the batch without anything that would make the server read outside `roots`."""
    images = [_restrict_image(bus, image, roots) for image in batch.images]
    jobs = [job_record.model_copy(update={"roots": roots}) for job_record in batch.jobs]
    return batch.model_copy(update={"images": images, "jobs": jobs})


def _restrict_watches(collection: Collection, roots: list[str]) -> Collection:
    watches = {
        watch_name: watch.model_copy(update={"roots": roots})
        for watch_name, watch in collection.watches.items()
    }
    return collection.model_copy(update={"watches": watches})


def _validate_collections(bus: Bus, collections: dict[str, Collection]) -> None:
    """Raise an error if a collection has an unknown descriptor, or already exists."""
    for collection in collections.values():
        for descriptor_key in collection.enabled:
            registry.get_descriptor_by_key(descriptor_key)
    existing_collections = bus.call(indexing.LIST_COLLECTIONS, EmptyMessage()).collections
    existing_names = {collection.name for collection in existing_collections}
    if conflicting_names := existing_names & collections.keys():
        raise Conflict(
            f"the collection {min(conflicting_names)!r} exists; "
            "restore into another library, or drop it"
        )


def restore_backup(
    bus: Bus, blobs: BlobStore, stream: BinaryIO, roots: list[str] | None
) -> list[str]:
    """Add the backup's collections, and return their names.

    They stay hidden until all of them are complete. Unless `roots` is None, the restored images,
    jobs and watches can make the server read only under `roots`.
    """
    parser = _MemberParser(bus, stream)
    collections = {collection.name: collection for collection in parser.parse_collections()}
    _validate_collections(bus, collections)
    for collection in collections.values():
        if roots is not None:
            collection = _restrict_watches(collection, roots)
        bus.call(indexing.BEGIN_RESTORE, collection, "bulk", RESTORE_TIMEOUT_SECONDS)
    # The jobs are imported first, since they count their images. An older backup has them last.
    job_members = _read_members(stream, lambda name: name.startswith("jobs/"))
    other_members = _read_members(stream, lambda name: not name.startswith("jobs/"))
    for member_name, content in chain(job_members, other_members):
        blob_match = _BLOB_KEY_PATTERN.fullmatch(member_name)
        if blob_match and blob_match["collection"] in collections:
            blobs.put(member_name, content)
        elif member_name.split("/")[0] in get_args(indexing.ExportPart):
            batch = parser.parse_batch(member_name, content)
            if batch.collection in collections:
                if roots is not None:
                    batch = _restrict_batch(bus, batch, roots)
                bus.call(indexing.IMPORT_BATCH, batch, "bulk", RESTORE_TIMEOUT_SECONDS)
    for collection_name in collections:
        bus.call(indexing.END_RESTORE, CollectionRequest(collection=collection_name), "bulk")
    return list(collections)
