"""Resolution of the image names in a table to image ids."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from podoba.client.tables.reader import normalize_nfkc
from podoba_core.contracts.api.images import ImageInfo
from podoba_core.contracts.base import normalize_unicode
from podoba_core.contracts.errors import NotFound


def _normalize_without_extension(path: str) -> str:
    return os.path.splitext(normalize_nfkc(path))[0]


class _PathIndex:
    """The images' sources under one normalization, by file name."""

    def __init__(
        self, normalize_source: Callable[[str], str], normalize_name: Callable[[str], str]
    ) -> None:
        self._normalize_source = normalize_source
        self._normalize_name = normalize_name
        self._entries_by_filename: dict[str, list[tuple[str, str]]] = defaultdict(list)

    def add_image(self, image: ImageInfo) -> None:
        source = self._normalize_source(image.source)
        self._entries_by_filename[os.path.basename(source)].append((source, image.id))

    def find_ids(self, absolute_path: str, path_suffix: str) -> list[str]:
        """Return the ids of the images at `absolute_path`, or else ending in `path_suffix`."""
        filename = self._normalize_name(os.path.basename(absolute_path))
        entries = self._entries_by_filename.get(filename, [])
        path, suffix = self._normalize_name(absolute_path), self._normalize_name(path_suffix)
        if exact_ids := [image_id for source, image_id in entries if source == path]:
            return exact_ids
        return [image_id for source, image_id in entries if f"/{source}".endswith(suffix)]


class ImageNameResolver:
    """Finds the image that a table's cell names by a path or by an id."""

    def __init__(self, images: Iterable[ImageInfo]) -> None:
        self._image_ids: set[str] = set()
        self._indexes = [  # strictest first
            _PathIndex(normalize_unicode, normalize_unicode),
            _PathIndex(normalize_nfkc, normalize_nfkc),
            _PathIndex(_normalize_without_extension, normalize_nfkc),
        ]
        for image in images:
            self._image_ids.add(image.id)
            for index in self._indexes:
                index.add_image(image)

    def _find_ids(self, image_name: str, table_path: Path) -> list[str]:
        path = image_name.replace("\\", "/")
        absolute_path = os.path.join(os.path.realpath(table_path.parent), path)
        with suppress(UnicodeError):  # the locale cannot encode the path
            absolute_path = os.path.realpath(absolute_path)
        for index in self._indexes:
            if image_ids := index.find_ids(absolute_path, "/" + os.path.normpath(path)):
                return image_ids
            if image_name in self._image_ids:  # an id precedes all but the strictest path match
                return [image_name]
        return []

    def resolve_id(self, image_name: str, table_path: Path) -> str:
        """Return the id of the one image that `image_name` names, or raise `NotFound`.

        The name is tried as a path relative to the table, as the suffix of a source, as an id, and
        as a path without its extension, which is how TREC files name documents.
        """
        image_ids = self._find_ids(image_name, table_path)
        if not image_ids:
            raise NotFound("no such image is indexed")
        if len(image_ids) > 1:
            raise NotFound(f"it matches {len(image_ids)} images")
        return image_ids[0]
