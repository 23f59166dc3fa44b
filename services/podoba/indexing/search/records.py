"""Handlers that read records and signatures from the catalog, without the vector index."""

from typing import Any

import sqlalchemy as sa

from podoba.indexing.catalog import terms
from podoba.indexing.catalog.collections import count_ready_images, get_collection
from podoba.indexing.catalog.dialects import fetch_rows, is_in
from podoba.indexing.catalog.filters import build_conditions
from podoba.indexing.catalog.images import READY_CLAUSE, count_images, load_page, select_page
from podoba.indexing.catalog.schema import image_terms, images, job_items
from podoba.indexing.catalog.signatures import load_signatures, load_signatures_by_id
from podoba_core.contracts.api.images import Count
from podoba_core.contracts.filters import build_metadata_path
from podoba_core.contracts.rpc import filter_validation, indexing


def find_records(connection: sa.Connection, request: indexing.FindRequest) -> indexing.RecordPage:
    """Return a page of the records that match the request's clauses."""
    collection = get_collection(connection, request.collection)
    clauses = collection.settings.validate_clauses(request.clauses)
    rows, cursor = load_page(connection, collection.key, clauses, request.limit, request.cursor)
    return indexing.RecordPage(records=[row.record for row in rows], cursor=cursor)


def _match_job_items(job_id: str) -> sa.ColumnElement[bool]:
    return sa.exists().where(
        job_items.c.image_key == images.c.image_key, job_items.c.job_id == job_id
    )


def list_location_hashes(
    connection: sa.Connection, request: indexing.ListLocationHashesRequest
) -> indexing.LocationHashPage:
    """Return a page of the location hashes of the images under `request.directories`.

    A hash is None if the scan must read the record. The page is in the order of image keys, which
    is the order of the rows on disk.
    """
    needs_document = _match_job_items(request.job_id)
    if request.labels_from_directories:
        needs_document |= images.c.lacks_directory_label
    image_key = image_terms.c.image_key
    location_hash = sa.case((needs_document, sa.null()), else_=images.c.place_hash)
    query = (
        sa.select(image_key, images.c.image_id, location_hash.label("location_hash"))
        .join_from(image_terms, images)
        .where(image_terms.c.collection_key == get_collection(connection, request.collection).key)
        .where(image_terms.c.field == "folders")
        .order_by(image_key)
    )
    rows: list[Any] = []
    (first_index, last_key), cursor = request.cursor, None
    for index, directory in enumerate(request.directories[first_index:], first_index):
        page = query.where(
            image_terms.c.value == terms.encode_text(directory), image_key > last_key
        )
        page_rows = fetch_rows(connection, page.limit(request.limit - len(rows)))
        rows += page_rows
        if len(rows) == request.limit:
            cursor = index, max(row[0] for row in page_rows)
            break
        last_key = 0
    return indexing.LocationHashPage(
        ids=[row[1] for row in rows], hashes=[row[2] for row in rows], cursor=cursor
    )


def find_files(
    connection: sa.Connection, request: indexing.FindFilesRequest
) -> indexing.IndexedFilePage:
    """Return a page of the matching images' file fields, and which of them are in the job."""
    collection = get_collection(connection, request.collection)
    clauses = collection.settings.validate_clauses(request.clauses)
    rows, cursor = select_page(
        connection,
        [images.c.document, _match_job_items(request.job_id or "")],
        build_conditions(connection, collection.key, clauses, request.limit),
        request.limit,
        request.cursor,
    )
    files = [indexing.IndexedFile.model_validate_json(row[0], extra="ignore") for row in rows]
    ids_in_job = [file.id for file, row in zip(files, rows, strict=True) if row[1]]
    return indexing.IndexedFilePage(files=files, ids_in_job=ids_in_job, cursor=cursor)


def count_records(connection: sa.Connection, request: indexing.FindRequest) -> Count:
    """Return the number of images that match the request's clauses."""
    collection = get_collection(connection, request.collection)
    clauses = collection.settings.validate_clauses(request.clauses)
    return Count(count=count_images(connection, collection.key, clauses))


def sample_images(connection: sa.Connection, request: indexing.FindRequest) -> indexing.ImageSample:
    """Return a uniform sample of the matching searchable images, and their total number."""
    collection_key = get_collection(connection, request.collection).key
    clauses = [READY_CLAUSE, *request.clauses]
    rows, cursor = load_page(connection, collection_key, clauses, request.limit)
    if cursor is None:
        total = len(rows)
    elif request.clauses:
        total = count_images(connection, collection_key, clauses)
    else:
        total = count_ready_images(connection, collection_key)
    return indexing.ImageSample(
        sources={row.record.id: row.record.source for row in rows}, total=total
    )


def get_signatures(
    connection: sa.Connection, request: indexing.SignaturesRequest
) -> indexing.Signatures:
    """Return, by descriptor key, a signature or None for each of `request.ids`."""
    collection = get_collection(connection, request.collection)
    if request.by_generation:
        condition = is_in(images.c.generation, request.ids)
        stored = load_signatures(connection, images.c.generation, condition, request.keys)
    else:
        stored = load_signatures_by_id(connection, collection.key, request.ids, request.keys)
    return indexing.Signatures(
        signatures={key: [stored[image].get(key) for image in request.ids] for key in request.keys}
    )


def get_metadata_types(
    connection: sa.Connection, request: filter_validation.MetadataTypesRequest
) -> filter_validation.MetadataTypes:
    """Return the types of the stored values of each metadata key."""
    collection = get_collection(connection, request.collection)

    def has_type(key: str, prefix: str) -> bool:
        query = sa.select(image_terms.c.image_key).where(
            image_terms.c.collection_key == collection.key,
            image_terms.c.field == terms.encode_text(build_metadata_path(key)),
            image_terms.c.value >= prefix,
            image_terms.c.value < prefix[:-1] + chr(ord(prefix[-1]) + 1),
        )
        return connection.scalar(query.limit(1)) is not None

    types = {
        key: sorted(name for name, prefix in terms.TYPE_PREFIXES.items() if has_type(key, prefix))
        for key in request.keys
    }
    return filter_validation.MetadataTypes.model_validate({"types": types})
