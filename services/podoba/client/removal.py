"""Removal of images by several requests."""

from collections.abc import Sequence

from podoba.client.base import BaseCollection
from podoba_core.contracts.api.images import Selection
from podoba_core.contracts.endpoints import image_endpoints


def remove_selections(
    collection: BaseCollection, selections: Sequence[Selection], *, dry_run: bool, force: bool
) -> int:
    """Remove the disjoint `selections`, or none if the gateway rejects the filter of any.

    Return the number of removed images or, with `dry_run`, of matching images.
    """

    def send_request(selection: Selection, dry_run: bool, force: bool) -> int:
        request = selection.model_copy(update={"dry_run": dry_run, "force": force})
        endpoint = image_endpoints.delete_images
        return collection.connection.call(endpoint, collection.name, request).count

    filtered_selections = [selection for selection in selections if selection.where]
    if filtered_selections and len(selections) > 1 and not (dry_run or force):
        for selection in filtered_selections:
            send_request(selection, dry_run=True, force=False)
        force = True  # an earlier request may remove the last image that has a filtered key
    return sum(send_request(selection, dry_run, force) for selection in selections)
