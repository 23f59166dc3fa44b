"""Queries for duplicate detection: candidates, near pairs, and components of linked images."""

from collections.abc import Iterable

import sqlalchemy as sa

from podoba.indexing.catalog.collections import get_collection
from podoba.indexing.catalog.filters import build_conditions
from podoba.indexing.catalog.images import (
    READY_CLAUSE,
    ImageRow,
    compute_sort_key,
    format_cursor,
    load_images,
    load_page,
    match_ids,
)
from podoba.indexing.catalog.signatures import load_signatures_by_id
from podoba.indexing.catalog.terms import format_link, get_link_levels
from podoba.indexing.search.neighbors import open_search
from podoba.indexing.storage import Storage
from podoba_core.contracts.api.duplicates import get_levels_up_to
from podoba_core.contracts.errors import NotExtracted
from podoba_core.contracts.filters import match_any, match_value
from podoba_core.contracts.rpc import analyses, indexing
from podoba_core.vision.duplicates.clustering import find_connected_components
from podoba_core.vision.registry import select_duplicate_searches

MAX_IDENTICAL_CANDIDATES = 16
LINKED_PAGE_SIZE = 512
PAIRS_PAGE_SIZE = 128
NEIGHBORS_PER_IMAGE = 8


def find_candidates(
    storage: Storage, request: analyses.FindCandidatesRequest
) -> analyses.DuplicateCandidates:
    """Return the exact copies of an image, and the near images that may be duplicates."""
    collection = storage.get_collection(request.collection)
    active = collection.settings.active
    limits_by_key = {
        active[name]: limits for name, limits in select_duplicate_searches(active).items()
    }
    if not limits_by_key:
        raise NotExtracted(
            f"the collection {collection.name!r} lacks a descriptor that finds copies; "
            f"run `podoba duplicates --collection {collection.name}`"
        )
    other_content = ~match_any("sha256", [request.sha256, *request.excluded_hashes])
    with open_search(storage, collection, [other_content]) as search:
        connection, signatures = search.connection, request.signatures
        if request.id is not None:
            stored = load_signatures_by_id(connection, collection.key, [request.id], limits_by_key)
            signatures = stored[request.id]
        near_ids = {
            image_id
            for descriptor_key, limits in limits_by_key.items()
            if descriptor_key in signatures
            for image_id, distance in search.find_nearest(
                descriptor_key, signatures[descriptor_key], limits.max_count
            ).items()
            if distance <= limits.max_distance
        }
        near_rows = load_images(connection, match_ids(collection.key, near_ids))
        same_content = [match_value("sha256", request.sha256), ~match_value("id", request.id or "")]
        exact_copies = list[ImageRow]()
        if not request.excluded_hashes:
            exact_copies, _ = load_page(
                connection, collection.key, [*same_content, READY_CLAUSE], MAX_IDENTICAL_CANDIDATES
            )
    return analyses.DuplicateCandidates(
        exact_copies=[row.record for row in exact_copies],
        records=sorted((row.record for row in near_rows), key=lambda record: record.id),
        saturation_count=max(limits.max_count for limits in limits_by_key.values()),
    )


def read_linked_images(
    connection: sa.Connection, request: analyses.ListLinkedRequest
) -> indexing.RecordPage:
    """Return a page of whole connected components of linked images.

    Paging bounds the memory. A component belongs to the page that has its first image with a link.
    """
    collection_key = get_collection(connection, request.collection).key
    levels = get_levels_up_to(request.level)

    def load_matching(field: str, values: Iterable[str]) -> list[ImageRow]:
        conditions = build_conditions(
            connection, collection_key, [match_any(field, values), READY_CLAUSE]
        )
        return load_images(connection, *conditions)

    has_link = [match_any("link_levels", levels), READY_CLAUSE]
    frontier, cursor = load_page(
        connection, collection_key, has_link, LINKED_PAGE_SIZE, request.cursor
    )
    rows = {row.key: row for row in frontier}
    visited_hashes: set[str] = set()
    while frontier:
        new_hashes = {str(row.record.sha256) for row in frontier} - visited_hashes
        visited_hashes |= new_hashes
        partner_hashes = {
            link.get_other_hash(str(row.record.sha256))
            for row in frontier
            for link in row.record.links
            if link.level in levels
        }
        link_terms = (format_link(level, sha256) for sha256 in new_hashes for level in levels)
        reached = [
            *load_matching("sha256", new_hashes | (partner_hashes - visited_hashes)),
            *load_matching("linked", link_terms),
        ]
        frontier = [*{row.key: row for row in reached if row.key not in rows}.values()]
        rows |= {row.key: row for row in frontier}

    links = (link for row in rows.values() for link in row.record.links if link.level in levels)
    component_by_hash = find_connected_components(
        visited_hashes, ((link.a, link.b) for link in links)
    )
    earlier_components = {
        component_by_hash[str(row.record.sha256)]
        for row in rows.values()
        if get_link_levels(row.record) & set(levels)
        and format_cursor(compute_sort_key(row.record.id), row.key) < (request.cursor or "")
    }
    records = [
        row.record
        for row in rows.values()
        if component_by_hash[str(row.record.sha256)] not in earlier_components
    ]
    return indexing.RecordPage(records=records, cursor=cursor)


def find_near_pairs(storage: Storage, request: analyses.ListNearPairsRequest) -> analyses.NearPairs:
    """Return the pairs within `request.distance` for one page of the collection's images."""
    collection, descriptor_key = storage.get_collection(request.collection), request.key
    with open_search(storage, collection, []) as search:
        rows, cursor = load_page(
            search.connection, collection.key, [READY_CLAUSE], PAIRS_PAGE_SIZE, request.cursor
        )
        image_ids = (row.record.id for row in rows)
        signatures = load_signatures_by_id(
            search.connection, collection.key, image_ids, [descriptor_key]
        )
        pairs = [
            (image_id, other_id, distance)
            for image_id, by_key in signatures.items()
            for other_id, distance in search.find_nearest(
                descriptor_key, by_key[descriptor_key], NEIGHBORS_PER_IMAGE + 1
            ).items()
            if other_id != image_id and distance <= request.distance
        ]
    return analyses.NearPairs(pairs=pairs, cursor=cursor)
