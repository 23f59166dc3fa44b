"""Fetching of stored signatures and records from the indexing service."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import batched

from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.filters import match_any, match_value
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.descriptors import MatchImagesRequest
from podoba_core.contracts.rpc.operation import Lane
from podoba_core.runtime.bus import Bus
from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor

SIGNATURE_BATCH_SIZE = 1024


def fetch_signatures(
    bus: Bus,
    collection_name: str,
    image_ids: Sequence[str],
    keys: Iterable[str],
    lane: Lane = "query",
    by_generation: bool = False,
) -> dict[str, dict[str, bytes]]:
    """Return packed signatures by image id and descriptor key.

    An image that lacks any of `keys` is omitted, since it can be deleted or replaced at any time.
    With `by_generation`, `image_ids` holds generations.
    """
    request = indexing.SignaturesRequest(
        collection=collection_name, ids=image_ids, keys=sorted(keys), by_generation=by_generation
    )
    columns = bus.call(indexing.GET_SIGNATURES, request, lane).signatures
    rows = zip(*columns.values(), strict=True) if columns else [()] * len(image_ids)
    return {
        image_id: dict(zip(columns, row, strict=True))
        for image_id, row in zip(image_ids, rows, strict=True)
        if all(row)
    }


def fetch_features(
    bus: Bus,
    lane: Lane,
    collection_name: str,
    image_ids: Iterable[str],
    descriptors: Collection[Descriptor],
) -> tuple[list[str], dict[Descriptor, Array]]:
    """Return the `image_ids` that have every descriptor, and an (n, size) array per descriptor."""
    keys = {descriptor.key for descriptor in descriptors}
    signatures_by_id: dict[str, dict[str, bytes]] = {}
    for id_batch in batched(image_ids, SIGNATURE_BATCH_SIZE):
        signatures_by_id |= fetch_signatures(bus, collection_name, id_batch, keys, lane)
    return list(signatures_by_id), unpack_features(signatures_by_id.values(), descriptors)


def unpack_features(
    images: Collection[Mapping[str, bytes]], descriptors: Iterable[Descriptor]
) -> dict[Descriptor, Array]:
    """Convert n images' packed signatures, by key, to an (n, size) array per descriptor."""
    return {
        descriptor: descriptor.unpack([signatures[descriptor.key] for signatures in images])
        for descriptor in descriptors
    }


def fetch_candidate_records(bus: Bus, request: MatchImagesRequest) -> dict[str, Record]:
    """Return the records of the searchable candidates and of a stored query, by id.

    The result is empty if the query is a stored image that is no longer searchable.
    """
    query_ids = [request.query] if isinstance(request.query, str) else []
    clauses = [match_any("id", [*request.ids, *query_ids]), match_value("state", "ready")]
    find_request = indexing.FindRequest(collection=request.collection, clauses=clauses)
    page = bus.call(indexing.FIND_RECORDS, find_request)
    records = {record.id: record for record in page.records}
    return records if records.keys() >= set(query_ids) else {}
