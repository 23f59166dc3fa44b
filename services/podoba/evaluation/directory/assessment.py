"""Evaluation of duplicates, label prediction, text search and concept search on a directory."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from podoba.client.arguments import FilterLike
from podoba.client.base import create_temporary_collection
from podoba.client.collection import Collection
from podoba.client.jobs import ProgressCallback
from podoba.client.mixins.labels import LabelerOptions
from podoba.client.tables.label_table import (
    LABEL_COLUMN_ALIASES,
    LABELS_FILENAME,
    LabelTable,
    find_images_and_label_table,
)
from podoba.client.tables.reader import MissingColumnError, normalize_keyword
from podoba.evaluation.directory.datasets import index_labeled_images
from podoba_core.contracts.api.evaluation import Assess, Assessment, AssessmentTask
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.api.methods import Profile
from podoba_core.contracts.errors import Invalid

# For each task, the file name of its ground-truth table and the accepted names of its label column.
GROUND_TRUTH_TABLES: dict[AssessmentTask, tuple[str, Sequence[str]]] = {
    "copies": ("truth.csv", ("group",)),
    "labels": (LABELS_FILENAME, LABEL_COLUMN_ALIASES),
    "words": (LABELS_FILENAME, LABEL_COLUMN_ALIASES),
    "concepts": (LABELS_FILENAME, LABEL_COLUMN_ALIASES),
}
TRAINING_SPLIT_NAMES = {"train", "training"}
# The `Method.kind` of the methods that a task can compare.
_METHOD_KINDS = {"copies": "grouping", "labels": "labeller"}
# The name that selects zero-shot prediction from the label names, in the "labels" task.
_ZERO_SHOT_METHOD = "words"


def infer_task(directory: Path) -> AssessmentTask | None:
    """Return the first task whose ground-truth table is in `directory`, if any."""
    for task, (filename, _) in GROUND_TRUTH_TABLES.items():
        if (directory / filename).is_file():
            return task
    return None


def _select_training_images(collection: Collection, directory: Path) -> FilterLike:
    """Return a filter for the training split.

    The split is the subdirectory `train` if it exists, or else is given by the label table's
    `split` column, or else is two thirds of each class. In the last two cases, it is recorded in
    the images' metadata.
    """
    if (directory / "train").is_dir():
        return {"folder": str(directory / "train")}
    images = sorted(collection.images(), key=lambda image: (image.labels, image.source))
    training_ids = [image.id for index, image in enumerate(images) if index % 3 != 0]
    if infer_task(directory) == "labels":
        table_path = directory / LABELS_FILENAME
        with suppress(MissingColumnError):
            splits_by_id, _ = LabelTable(table_path, ["split"]).resolve_labels(images)
            training_ids = [
                image_id
                for image_id, split_names in splits_by_id.items()
                if TRAINING_SPLIT_NAMES.intersection(map(normalize_keyword, split_names))
            ]
            if not training_ids:
                raise Invalid(f"no row of {table_path} has 'train' in the column 'split'")
    collection.change({"id": image_id, "metadata": {"split": "train"}} for image_id in training_ids)
    return {"metadata.split": "train"}


def _validate_methods(collection: Collection, task: AssessmentTask, methods: Sequence[str]) -> None:
    """Raise `Invalid` if `task` cannot evaluate one of `methods`."""
    method_kind = _METHOD_KINDS.get(task)
    available_names = [method.name for method in collection.methods() if method.kind == method_kind]
    unknown_names = set(methods) - set(available_names)
    if task == "labels":
        unknown_names.discard(_ZERO_SHOT_METHOD)
    if unknown_names:
        raise Invalid(
            f"unknown method {min(unknown_names)!r} for the task {task!r}; "
            f"choose from {', '.join(available_names) or 'none'}"
        )


def _copy_custom_concepts(source: Collection, destination: Collection) -> None:
    """Copy the user-defined concepts of `source`, if that collection exists."""
    if source.name not in (status.name for status in source.collections()):
        return
    concepts = source.concepts().concepts
    if definitions := {concept.name: concept.definition for concept in concepts if concept.own}:
        destination.save_concepts(definitions)


def _prepare_zero_shot_labeling(
    collection: Collection, training_filter: FilterLike | None
) -> LabelerOptions:
    """Remove the training images, and return options that predict their labels from the names."""
    training_images = list(collection.images(training_filter))
    labels = {label for image in training_images for label in image.labels}
    collection.remove(image.id for image in training_images)
    return LabelerOptions(words=sorted(labels))


def assess_directory(
    user_collection: Collection,
    directory: Path,
    task: AssessmentTask,
    *,
    methods: Sequence[str],
    using: Sequence[str],
    profile: Profile | None,
    k: Sequence[int],
    progress: ProgressCallback | None = None,
) -> Iterator[Job | Assessment]:
    """Index `directory` into a temporary collection, and evaluate each method on it.

    Parameters
    ----------
    user_collection : Collection
        Provides the connection and the user-defined concepts. It is not modified.
    directory : Path
        The images. The ground truth is the task's table, or else the subdirectory names.
    methods : sequence of str
        Grouping methods for "copies", or labelers for "labels". If empty, the default is used.
    using : sequence of str
        The descriptors for "labels".
    k : sequence of int
        The rank cutoffs of the metrics.

    Yields
    ------
    Job or Assessment
        The import job, and then one assessment per method. The metric `seconds` is the duration
        of the assessment, and `index_seconds` that of the import.
    """
    _validate_methods(user_collection, task, methods)
    if using and task != "labels":
        raise Invalid(f"--using does not apply to {task}")
    descriptors = list(using)
    if task == "words" or _ZERO_SHOT_METHOD in methods:
        descriptors.append("text")
    if task == "concepts":
        descriptors.append("relations")
    if task in ("words", "concepts"):
        profile = profile or "fast"
    image_location, label_table = find_images_and_label_table(directory, *GROUND_TRUTH_TABLES[task])
    with create_temporary_collection(Collection, user_collection.connection) as collection:
        start_time = time.perf_counter()
        job = index_labeled_images(
            collection,
            image_location,
            label_table,
            profile=profile,
            descriptors=descriptors,
            keep_unlisted=task == "copies",  # an unlisted image is one that has no duplicate
            progress=progress,
        )
        index_seconds = round(time.perf_counter() - start_time, 1)
        yield job
        if task == "concepts":
            _copy_custom_concepts(user_collection, collection)
        training_filter = None
        if task == "labels":
            training_filter = _select_training_images(collection, directory)
        # The zero-shot method runs last, since it removes the training images.
        ordered_methods = sorted(methods, key=lambda method: method == _ZERO_SHOT_METHOD)
        for method in ordered_methods or [""]:
            start_time = time.perf_counter()
            if task == "labels":
                if method == _ZERO_SHOT_METHOD:
                    options = _prepare_zero_shot_labeling(collection, training_filter)
                else:
                    options = LabelerOptions(method=method, using=using, examples=training_filter)
                result = collection.assess(task, progress=progress, **options)
            else:
                grouping = Assess.parse({"task": task, "method": method or "verified"}).method
                result = collection.assess(task, grouping=grouping, k=k, progress=progress)
            seconds = round(time.perf_counter() - start_time, 1)
            metrics = result.figures | {"seconds": seconds, "index_seconds": index_seconds}
            yield result.model_copy(update={"figures": metrics})
