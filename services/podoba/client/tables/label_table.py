"""Reading of CSV tables that assign labels to image files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from podoba.client.tables.image_resolver import ImageNameResolver
from podoba.client.tables.reader import FILE_COLUMN_ALIASES, normalize_nfkc, read_table
from podoba_core.contracts.api.images import ImageChange, ImageInfo
from podoba_core.contracts.api.jobs import Failure
from podoba_core.contracts.errors import NotFound

LABELS_FILENAME = "labels.csv"
LABEL_COLUMN_ALIASES = ("labels", "label", "class", "category", "tags", "tag")


def _split_labels(cell: str) -> list[str]:
    """Return the labels in a cell. In a number, full-width digits are converted to ASCII."""
    labels = (label.strip() for label in re.split(r"[;|,]", cell))
    return [normalize_nfkc(label) if label.isdecimal() else label for label in labels if label]


class LabelTable:
    """A table with a file column, and a label column that has one of the names in `columns`."""

    def __init__(self, path: Path, columns: Sequence[str] = LABEL_COLUMN_ALIASES) -> None:
        self._path = path
        self._labels_by_name: dict[str, list[str]] = defaultdict(list)
        for _, row in read_table(path, {"file": FILE_COLUMN_ALIASES, "labels": columns}):
            if row["file"]:
                self._labels_by_name[row["file"]] += _split_labels(row["labels"])

    def resolve_labels(
        self, images: Iterable[ImageInfo]
    ) -> tuple[dict[str, list[str]], list[Failure]]:
        """Return the labels by image id, and the names that match none or several of `images`."""
        resolver = ImageNameResolver(images)
        labels_by_id: dict[str, list[str]] = {}
        failures = []
        for image_name, labels in self._labels_by_name.items():
            try:
                image_id = resolver.resolve_id(image_name, self._path)
            except NotFound as error:
                message = f"in the labels' table, but {error}"
                failures.append(Failure(source=image_name, error=message))
            else:
                labels_by_id.setdefault(image_id, []).extend(labels)
        return labels_by_id, failures

    def build_changes(self, images: Iterable[ImageInfo]) -> tuple[list[ImageChange], list[Failure]]:
        """Return changes that add the table's labels to those of `images`, and the failures."""
        images_by_id = {image.id: image for image in images}
        labels_by_id, failures = self.resolve_labels(images_by_id.values())
        changes = [
            ImageChange.parse({"id": image_id, "labels": [*images_by_id[image_id].labels, *labels]})
            for image_id, labels in labels_by_id.items()
        ]
        return changes, failures


def find_images_and_label_table(
    directory: Path,
    table_filename: str = LABELS_FILENAME,
    columns: Sequence[str] = LABEL_COLUMN_ALIASES,
) -> tuple[Path, LabelTable | None]:
    """Return a dataset's image directory, and its label table if it has one.

    With a table, the images are in the subdirectory `images` if that exists.
    """
    table_path, image_directory = directory / table_filename, directory / "images"
    if not table_path.is_file():
        return directory, None
    table = LabelTable(table_path, columns)
    return (image_directory if image_directory.is_dir() else directory), table
