"""Indexing of an evaluation dataset's images together with their ground-truth labels."""

from collections.abc import Sequence
from pathlib import Path

from podoba.client.collection import Collection
from podoba.client.jobs import ProgressCallback
from podoba.client.tables.label_table import LabelTable
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.api.labels import NO_LABELING
from podoba_core.contracts.api.methods import Profile
from podoba_core.contracts.errors import Invalid


def index_labeled_images(
    collection: Collection,
    image_location: Path | str,
    label_table: LabelTable | None,
    *,
    profile: Profile | None,
    descriptors: Sequence[str],
    keep_unlisted: bool,
    progress: ProgressCallback | None,
) -> Job:
    """Index a directory or an s3:// prefix, and assign the ground-truth labels.

    Without a `label_table`, an image's label is the name of its directory. With one, the images
    that it does not list are removed, unless `keep_unlisted` is true.

    Returns
    -------
    Job
        The import job. Its failures include the table's rows that could not be applied.
    """
    job = collection.index(
        image_location,
        profile=profile,
        descriptors=descriptors,
        labels_from_folders=not label_table,
        progress=progress,
    )
    if label_table is None:
        return job
    collection.save_labeller(method=NO_LABELING)
    changes, failures = label_table.build_changes(collection.images())
    if not any(change.labels for change in changes):
        detail = f"; {failures[0].source} is {failures[0].error}" if failures else ""
        raise Invalid(f"no row of the table gives an image a label or a group{detail}")
    collection.change(changes, imported=True)
    if not keep_unlisted:
        listed_ids = {change.id for change in changes}
        collection.remove({image.id for image in collection.images()} - listed_ids)
    return job.model_copy(update={"failed": [*job.failed, *failures]})
