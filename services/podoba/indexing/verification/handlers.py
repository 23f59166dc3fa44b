"""RPC handlers for `podoba verify`. Each call does a bounded amount of work."""

from functools import partial

from podoba.indexing.storage import Storage
from podoba.indexing.verification import catalog_checks, index_checks, inventory
from podoba.indexing.verification.sqlite_check import SqliteCheck
from podoba_core.contracts.rpc import verification
from podoba_core.runtime.bus import Handler, bind_handler


def build_verification_handlers(storage: Storage) -> list[Handler]:
    """Return the handlers of the operations in `contracts.rpc.verification`."""
    return [
        bind_handler(verification.CHECK_CATALOG, SqliteCheck(storage.database).poll_result),
        bind_handler(verification.CHECK_COUNTS, partial(catalog_checks.check_counts, storage)),
        bind_handler(verification.CHECK_IMAGES, partial(catalog_checks.check_images, storage)),
        bind_handler(verification.CHECK_INDEX, partial(index_checks.check_index, storage)),
        bind_handler(
            verification.CONTINUE_REBUILD, partial(index_checks.continue_rebuild, storage)
        ),
        bind_handler(
            verification.CHECK_POINTS, partial(index_checks.check_surplus_points, storage)
        ),
        bind_handler(
            verification.FIND_COLLECTION, partial(inventory.find_next_collection, storage)
        ),
        bind_handler(
            verification.FIND_UNREFERENCED,
            partial(inventory.find_unreferenced_generations, storage),
        ),
        bind_handler(verification.GET_INVENTORY, lambda _: inventory.get_inventory(storage)),
        bind_handler(
            verification.DELETE_ORPHAN_INDEX, partial(inventory.delete_orphan_index, storage)
        ),
    ]
