"""Evaluation of relevance feedback on a directory, with a simulated user."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from podoba.client.arguments import read_text_file
from podoba.client.base import create_temporary_collection
from podoba.client.collection import Collection
from podoba.client.jobs import ProgressCallback
from podoba.client.tables.label_table import find_images_and_label_table
from podoba.evaluation.directory.datasets import index_labeled_images
from podoba.evaluation.directory.label_maps import read_label_map
from podoba.evaluation.directory.ranking import resolve_plans
from podoba.gateway.search.feedback_ranker import resolve_feedback_method
from podoba_core.contracts.api.evaluation import Assessment
from podoba_core.contracts.api.images import ImageInfo
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.api.methods import Profile


def find_secondary_labels(directory: Path, images: Iterable[ImageInfo]) -> dict[str, list[str]]:
    """Return, by image id, all of an image's labels except the one with the largest area.

    The areas come from `directory`/masks/STEM.png, whose pixel values are zero-based line numbers
    in `directory`/classes.txt.
    """
    class_list = read_text_file(directory / "classes.txt", "list")
    class_names = [line.strip() for line in class_list.splitlines()]
    secondary_labels = {}
    for image in images:
        mask = read_label_map(directory / "masks" / f"{Path(image.source).stem}.png")
        pixel_counts = np.bincount(mask.ravel(), minlength=len(class_names))
        areas = dict(zip(class_names, pixel_counts.tolist(), strict=False))
        largest_first = sorted(image.labels, key=lambda label: -areas.get(label, 0))
        secondary_labels[image.id] = largest_first[1:]
    return secondary_labels


def evaluate_feedback(
    user_collection: Collection,
    directory: Path,
    *,
    plans: Sequence[str],
    methods: Sequence[str],
    profile: Profile | None,
    rounds: int,
    progress: ProgressCallback | None = None,
) -> Iterator[Job | Assessment]:
    """Index `directory` into a temporary collection, and simulate `rounds` rounds of feedback.

    `user_collection` provides the connection and the saved plans. If `plans` or `methods` is
    empty, the default is used. If `directory` has masks, the simulated user searches only for
    each query's secondary labels; see `find_secondary_labels`.

    Yields
    ------
    Job or Assessment
        The import job, and then one assessment per plan and feedback method.
    """
    method_names = [resolve_feedback_method(method) for method in methods]
    method_names = method_names or [resolve_feedback_method(None)]
    plans_by_name, required_descriptors = resolve_plans(user_collection, plans)
    image_location, label_table = find_images_and_label_table(directory)
    with create_temporary_collection(Collection, user_collection.connection) as collection:
        yield index_labeled_images(
            collection,
            image_location,
            label_table,
            profile=profile or ("fast" if plans else None),
            descriptors=required_descriptors,
            keep_unlisted=False,
            progress=progress,
        )
        target_labels = None
        if (directory / "masks").is_dir() and (directory / "classes.txt").is_file():
            target_labels = find_secondary_labels(directory, collection.images("state=ready"))
        for plan_name, plan in plans_by_name.items() or [("", None)]:
            for method in method_names:
                result = collection.assess_feedback(
                    plan=plan, method=method, rounds=rounds, wanted=target_labels, progress=progress
                )
                display_name = f"{plan_name} {method}" if len(plans) > 1 else method
                yield result.model_copy(update={"method": display_name})
