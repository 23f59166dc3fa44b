"""Detection and deletion of the blobs and indexes that the catalog does not refer to.

That the catalog lacks something does not prove it unused: the catalog may be an older copy, or
the store shared with another deployment. So a repair deletes only what can be regenerated. The
rest needs `delete_unknown`, and the blobs of a collection that the catalog lacks are never deleted.
"""

import time
from collections.abc import Iterator
from functools import partial

from podoba_core.contracts.api.verification import IntegrityProblem, VerificationPage, Verify
from podoba_core.contracts.base import EmptyMessage
from podoba_core.contracts.documents.records import BLOB_KINDS, build_original_key, list_blob_keys
from podoba_core.contracts.rpc import indexing, verification
from podoba_core.contracts.rpc.verification import Inventory
from podoba_core.runtime.blobs import STAGING_DIRECTORY, BlobStore
from podoba_core.runtime.bus import Bus
from podoba_core.runtime.disk import PARTIAL_SUFFIX

PAGE_TIME_LIMIT_SECONDS = 1
# A partial file that was not written to for this long has no writer any more.
PARTIAL_BLOB_TIMEOUT_SECONDS = 900
# How long another process may take between a change of an index and that of its row.
RECHECK_DELAY_SECONDS = 2
DELETION_TIMEOUT_SECONDS = 120
_UNKNOWN_REMEDY = (
    "if the catalog is up to date and no other deployment shares the store, "
    "run `podoba verify --repair --delete-unknown`"
)
_WRONG_CATALOG_REMEDY = (
    "check PODOBA_DATABASE_URL and the catalog's backups; if nothing needs this, delete it by hand"
)


def _list_orphan_blobs(
    bus: Bus, blobs: BlobStore, collection_name: str, directory: str
) -> Iterator[tuple[str, str]]:
    """Yield the key and the generation of each orphan. Files of other names are not Podoba's."""
    for entries in blobs.list_pages(directory):
        generations = {}
        for blob_key in (entry["path"] for entry in entries):
            generation = blob_key.split("/")[-1].removesuffix(".jpg")
            if blob_key in list_blob_keys(collection_name, [generation]):
                generations[blob_key] = generation
        request = verification.GenerationsRequest(
            collection=collection_name, generations=[*generations.values()]
        )
        unreferenced_generations = set(
            bus.call(verification.FIND_UNREFERENCED, request, "bulk").generations
        )
        for blob_key, generation in sorted(generations.items()):
            # A deletion that ended after the listing has left neither the blob nor its task.
            if generation in unreferenced_generations and blobs.get_size(blob_key) is not None:
                yield blob_key, generation


def check_collection_orphans(
    bus: Bus, blobs: BlobStore, request: Verify, collection_name: str, cursor: str | None
) -> VerificationPage:
    """Check the blob directories after `cursor`, for about `PAGE_TIME_LIMIT_SECONDS`."""
    deadline, last_directory = time.monotonic() + PAGE_TIME_LIMIT_SECONDS, None
    orphans: list[tuple[str, str]] = []
    directories = [
        path for kind in BLOB_KINDS for path in blobs.list_directories(f"{kind}/{collection_name}")
    ]
    for directory in sorted(path for path in directories if path > (cursor or "")):
        orphans += _list_orphan_blobs(bus, blobs, collection_name, directory)
        if time.monotonic() > deadline:
            last_directory = directory
            break
    if not orphans or collection_name in _fetch_inventory(bus).unmigrated_names:
        return VerificationPage(cursor=last_directory)
    first_page = bus.call(
        indexing.FIND_RECORDS, indexing.FindRequest(collection=collection_name, limit=1), "bulk"
    )
    problems = []
    for blob_key, generation in orphans:
        problem = IntegrityProblem(
            kind="orphan_blob", collection=collection_name, detail=f"{blob_key} belongs to no image"
        )
        if not first_page.records:
            problem = problem.replace_remedy(f"the collection is empty; {_WRONG_CATALOG_REMEDY}")
        elif not request.delete_unknown and blobs.get_size(
            build_original_key(collection_name, generation)
        ):
            problem = problem.replace_remedy(_UNKNOWN_REMEDY)
        elif request.repair:
            blobs.delete([blob_key])
            problem = problem.mark_repaired()
        problems.append(problem)
    return VerificationPage(problems=problems, cursor=last_directory)


def _fetch_inventory(bus: Bus) -> Inventory:
    return bus.call(verification.GET_INVENTORY, EmptyMessage(), "bulk")


def _check_partial_blobs(blobs: BlobStore, repair: bool) -> Iterator[IntegrityProblem]:
    """Yield a problem for each file of an interrupted write. With `repair`, delete the file."""
    expired_before = time.time() - PARTIAL_BLOB_TIMEOUT_SECONDS
    for entry in [entry for page in blobs.list_pages(STAGING_DIRECTORY) for entry in page]:
        blob_key = entry["path"]
        if (
            blob_key.endswith(PARTIAL_SUFFIX)
            and entry["last_modified"].timestamp() < expired_before
        ):
            detail = f"{blob_key} is left from an interrupted write"
            problem = IntegrityProblem(kind="partial_blob", detail=detail)
            if repair:
                blobs.delete([blob_key])
            yield problem.mark_repaired() if repair else problem


def _list_unknown_directories(blobs: BlobStore, inventory: Inventory) -> set[str]:
    """Return the non-empty blob directories of collections that the catalog lacks."""
    known_names = {*inventory.collection_names, *inventory.unmigrated_names}
    return {
        directory
        for kind in BLOB_KINDS
        for directory in blobs.list_directories(kind)
        if directory.split("/")[-1] not in known_names and next(blobs.list_pages(directory), None)
    }


def _check_orphan_index(
    bus: Bus, request: Verify, inventory: Inventory, index_name: str
) -> IntegrityProblem:
    """Return the index's problem. A repair deletes the index if that is safe."""
    problem = IntegrityProblem(
        kind="orphan_index", detail=f"the vector index {index_name} belongs to no collection"
    )
    if not inventory.collection_names:
        return problem.replace_remedy(f"the catalog is empty; {_WRONG_CATALOG_REMEDY}")
    if inventory.is_store_shared and not request.delete_unknown:
        return problem.replace_remedy(_UNKNOWN_REMEDY)
    if not request.repair:
        return problem
    deletion = verification.IndexName(name=index_name)
    bus.call(verification.DELETE_ORPHAN_INDEX, deletion, "bulk", DELETION_TIMEOUT_SECONDS)
    return problem.mark_repaired()


def check_library_orphans(bus: Bus, blobs: BlobStore, request: Verify) -> VerificationPage:
    """Check what is stored outside the catalog's collections."""
    inventory = _fetch_inventory(bus)
    index_names = set(inventory.orphan_indexes)
    directories = _list_unknown_directories(blobs, inventory)
    if index_names or directories:  # a collection may be being created, rebuilt or dropped
        time.sleep(RECHECK_DELAY_SECONDS)
        inventory = _fetch_inventory(bus)
        index_names &= set(inventory.orphan_indexes)
        directories &= _list_unknown_directories(blobs, inventory)
    warnings = [
        f"the data of {collection_name} is in format 3, and was not checked"
        for collection_name in inventory.unmigrated_names
        if not collection_name.startswith("_")
    ]
    problems = list(_check_partial_blobs(blobs, request.repair))
    for index_name in sorted(index_names):
        # The prefix "podoba" also lists the indexes of a deployment whose prefix is "podoba_test".
        if inventory.is_store_shared and index_name.split(".")[0] not in inventory.collection_names:
            warnings.append(f"the Qdrant collection {index_name} may be another deployment's")
        else:
            problems.append(_check_orphan_index(bus, request, inventory, index_name))
    build_problem = partial(
        IntegrityProblem, kind="unknown_collection", remedy=_WRONG_CATALOG_REMEDY
    )
    problems += [
        build_problem(detail=f"{directory}/ holds blobs of a collection that the catalog lacks")
        for directory in sorted(directories)
    ]
    return VerificationPage(problems=problems, warnings=warnings)
