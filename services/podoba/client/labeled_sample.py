"""Selection of a directory's labeled images for tuning."""

from pathlib import Path

from podoba.client.tables.label_table import LabelTable, find_images_and_label_table
from podoba_core.contracts import limits
from podoba_core.contracts.api.images import ImageInfo
from podoba_core.contracts.api.jobs import Failure
from podoba_core.contracts.documents.records import generate_image_id
from podoba_core.contracts.errors import Invalid, NotFound
from podoba_core.media.paths import encode_file_uri, format_path
from podoba_core.media.walk import walk_paths
from podoba_core.vision.ranking.forward_selection import sample_balanced_indices


def sample_labeled_images(
    directory: Path, table_path: Path | None
) -> tuple[dict[str, ImageInfo], list[Failure]]:
    """Return a class-balanced sample of images by path, and the files and rows that failed.

    The labels are those of the table at `table_path`, else of the directory's own table, else the
    names of the images' directories.
    """
    if not directory.is_dir():
        raise NotFound(f"there is no folder {format_path(str(directory))}")
    image_directory, table = (
        (directory, LabelTable(table_path))
        if table_path
        else find_images_and_label_table(directory)
    )
    with walk_paths([str(image_directory)]) as walk:
        labels_by_path = {file.path: file.directory_name for file in walk.iterate_newest_first()}
    images = {
        path: ImageInfo(
            id=generate_image_id(encode_file_uri(path)), source=format_path(path), labels=[label]
        )
        for path, label in sorted(labels_by_path.items())
    }
    failures = walk.failures
    if table:
        labels_by_id, unmatched_rows = table.resolve_labels(images.values())
        failures += unmatched_rows
        images = {
            path: image.model_copy(update={"labels": labels_by_id[image.id]})
            for path, image in images.items()
            if labels_by_id.get(image.id)
        }
    if not images:
        cause = f"; {failures[0].source}: {failures[0].error}" if failures else ""
        raise Invalid(f"{format_path(str(image_directory))} holds no labelled images{cause}")
    paths = list(images)
    label_sets = [frozenset(image.labels) for image in images.values()]
    indices = sample_balanced_indices(label_sets, limits.MAX_TUNING_IMAGES)
    return {paths[index]: images[paths[index]] for index in indices}, failures
