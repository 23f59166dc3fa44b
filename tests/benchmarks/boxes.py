"""Benchmark search by a box: retrieval of a small object's class, and of a pasted object."""

import numpy as np

from podoba import Library
from tests.benchmarks.box_queries import (
    list_object_boxes,
    load_classes_by_image,
    write_pasted_object_dataset,
)
from tests.benchmarks.common import print_table
from tests.support.images import compute_box_iou

BOX_PLANS = ("box", "foreground", "windows")
PASTED_OBJECT_HIT_LIMIT = 5
IOU_THRESHOLD = 0.5


def evaluate_class_retrieval(library, msrc_directory):
    """Yield each plan's precision at 10, over all queries and over the held-out classes."""
    classes_by_source = {
        str(path.resolve()): class_names
        for path, class_names in load_classes_by_image(msrc_directory).items()
    }
    queries = list_object_boxes(msrc_directory)
    training_classes = sorted({class_name for _, class_name, _ in queries})[::2]
    is_held_out = np.array([class_name not in training_classes for _, class_name, _ in queries])
    for plan in ("standard", *BOX_PLANS):
        uses_box = plan in BOX_PLANS
        precisions = []
        for path, class_name, box in queries:
            source_filter = {"source": {"ne": str(path.resolve())}}
            hits = library.search(
                path, box=box if uses_box else None, plan=plan, where=source_filter
            ).hits
            precisions.append(
                np.mean([class_name in classes_by_source[hit.source] for hit in hits])
            )
        yield (
            f"`{plan}`" if uses_box else "no box",
            f"{np.mean(precisions):.3f}",
            f"{np.array(precisions)[is_held_out].mean():.3f}",
        )


def is_object_located(library, plan, pasted_object):
    """Return whether a top hit is the target image, with a box that overlaps the pasted object."""
    hits = library.search(
        pasted_object.source_path,
        box=pasted_object.source_box,
        plan=plan,
        limit=PASTED_OBJECT_HIT_LIMIT,
    ).hits
    return any(
        hit.source == str(pasted_object.target_path)
        and hit.box
        and compute_box_iou(hit.box, pasted_object.target_box) > IOU_THRESHOLD
        for hit in hits
    )


def evaluate_pasted_objects(library, pasted_objects):
    """Yield each plan's success rate: overall, held out, for rectangles and for cut-outs."""
    kinds = np.array([pasted_object.kind for pasted_object in pasted_objects])
    for plan in BOX_PLANS:
        is_located = np.array(
            [is_object_located(library, plan, pasted_object) for pasted_object in pasted_objects]
        )
        subsets = (
            is_located,
            is_located[1::2],
            is_located[kinds == "rectangle"],
            is_located[kinds == "cut-out"],
        )
        yield f"`{plan}`", *(f"{subset.mean():.0%}" for subset in subsets)


def main(data_directory, work_directory):
    with Library(work_directory / "library", "msrc") as library:
        library.index(data_directory / "msrc/images")
        rows = evaluate_class_retrieval(library, data_directory / "msrc")
        print_table("A box on msrc", ("", "P@10", "untouched half"), rows)

        pasted_objects = write_pasted_object_dataset(data_directory, work_directory / "targets")
        targets = library.collection("targets")
        targets.index(work_directory / "targets")
        columns = ("", f"all {len(pasted_objects)}", "untouched half", "rectangles", "cut-outs")
        print_table("A pasted object", columns, evaluate_pasted_objects(targets, pasted_objects))
