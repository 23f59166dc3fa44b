"""Deletion of images by ids and by filter."""

from podoba.gateway.search.filter_validation import FilterValidator, count_images
from podoba_core.contracts.api.images import Selection
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.filters import Clause, Where, build_clauses, match_any
from podoba_core.contracts.rpc import indexing
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.contracts.validation_errors import MAX_REPORTED_ERRORS
from podoba_core.runtime.bus import Bus

DELETE_BATCH_SIZE = 256


def _validate_filter(bus: Bus, collection_name: str, where: Where, clauses: list[Clause]) -> None:
    """Raise `Invalid` if `where` does not fit the images. `clauses` are the whole selection."""
    validator = FilterValidator(bus, collection_name, where)
    errors = validator.find_metadata_errors()
    if not errors and count_images(bus, collection_name, clauses):
        errors = validator.find_ineffective_exclusions()
    if errors:
        raise Invalid(
            f"{'; '.join(errors[:MAX_REPORTED_ERRORS])}. Nothing was deleted; "
            "correct the filter, or use `force` to apply it as written"
        )


def delete_images(bus: Bus, collection_name: str, selection: Selection) -> int:
    """Return the number of deleted images or, in a dry run, of the images that match."""
    clauses = [] if selection.ids is None else [match_any("id", selection.ids)]
    if selection.where:
        collection = bus.call(
            indexing.GET_COLLECTION, CollectionRequest(collection=collection_name)
        )
        clauses += collection.validate_clauses(build_clauses(selection.where))
        if not selection.force:
            _validate_filter(bus, collection_name, selection.where, clauses)
    if selection.dry_run:
        return count_images(bus, collection_name, clauses)
    request = indexing.FindRequest(
        collection=collection_name, clauses=clauses, limit=DELETE_BATCH_SIZE
    )
    total_count = 0
    while deleted_count := bus.call(indexing.DELETE_IMAGES, request).count:
        total_count += deleted_count
    return total_count
