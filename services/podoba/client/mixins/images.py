"""The methods of the Python API that read, change and remove stored images."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import Any

from podoba.client.arguments import FilterLike, NamesLike, parse_filter_argument, validate_image_id
from podoba.client.base import BaseCollection
from podoba.client.removal import remove_selections
from podoba_core.contracts import limits
from podoba_core.contracts.api.images import ImageChange, ImageChanges, ImageInfo, Selection
from podoba_core.contracts.endpoints import image_endpoints

CHANGE_BATCH_SIZE = 256


class ImagesMixin(BaseCollection):
    """Reading, changing and removing stored images."""

    def get(self, id: str) -> ImageInfo:
        """Return an image's properties, labels and metadata."""
        return self.connection.call(image_endpoints.get_image, self.name, validate_image_id(id))

    def thumbnail(self, id: str) -> bytes:
        """Return a JPEG of at most 400 x 400 pixels."""
        return self.connection.call(image_endpoints.get_thumbnail, self.name, validate_image_id(id))

    def change(
        self, changes: Iterable[ImageChange | Mapping[str, Any]], imported: bool = False
    ) -> list[ImageInfo]:
        """Apply many updates, and return the changed images.

        `imported` labels do not count as a user's corrections, and do not replace any.
        """
        images = []
        for batch in batched(changes, CHANGE_BATCH_SIZE):
            request = ImageChanges.parse({"changes": batch, "imported": imported})
            images += self.connection.call(image_endpoints.change_images, self.name, request)
        return images

    def update(
        self, id: str, *, metadata: Mapping[str, Any] | None = None, labels: NamesLike | None = None
    ) -> ImageInfo:
        """Set metadata keys, or correct the labels. A metadata value of None removes its key."""
        labels = [labels] if isinstance(labels, str) else labels
        change = ImageChange.parse({"id": id, "metadata": metadata, "labels": labels})
        return self.change([change])[0]

    def remove(
        self,
        ids: NamesLike | None = None,
        *,
        where: FilterLike | None = None,
        dry_run: bool = False,
        force: bool = False,
    ) -> int:
        """Remove images, and return their number. Files indexed in place stay on their disk.

        A `where` that does not fit the stored images raises `Invalid`, unless `force` is set.
        With `dry_run`, nothing is removed, and the result is the number of matching images.
        """
        id_batches: Iterable[Sequence[str] | None] = [None]
        if ids is not None:
            unique_ids = [ids] if isinstance(ids, str) else {str(id): id for id in ids}.values()
            id_batches = batched(unique_ids, limits.MAX_FILTER_VALUES)
        where = parse_filter_argument(where)
        selections = [Selection.parse({"ids": batch, "where": where}) for batch in id_batches]
        return remove_selections(self, selections, dry_run=dry_run, force=force)
