"""Evaluation of search plans and descriptors on a directory."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from podoba.client.arguments import parse_plan_argument
from podoba.client.base import create_temporary_collection
from podoba.client.collection import Collection
from podoba.client.jobs import ProgressCallback
from podoba.client.tables.judgments import JudgmentFiles
from podoba.client.tables.label_table import find_images_and_label_table
from podoba.evaluation.directory.datasets import index_labeled_images
from podoba.gateway.search.planner import build_descriptor_plan
from podoba_core.contracts.api.evaluation import Evaluation, MergeRule
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.api.methods import Profile
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.errors import Invalid
from podoba_core.media.paths import format_path


def resolve_plans(
    collection: Collection, plan_arguments: Sequence[str]
) -> tuple[dict[str, Plan], list[str]]:
    """Load each plan, given as a file or as the name of a preset or a plan of `collection`.

    Returns
    -------
    plans : dict of str to Plan
        The plans, by argument.
    required_descriptors : list of str
        The names to pass to `Collection.index` as `descriptors`, so that the plans can run.
    """
    methods = collection.methods()
    named_plans = {method.name: method.details for method in methods if method.kind == "plan"}
    descriptor_names = {method.name for method in methods if method.kind == "descriptor"}
    plans = {}
    required_descriptors: list[str] = []
    for argument in plan_arguments:
        plan = parse_plan_argument(argument)
        if isinstance(plan, str) and plan not in named_plans:
            raise Invalid(f"unknown plan {argument!r}; choose from {', '.join(named_plans)}")
        if not isinstance(plan, Plan):
            plan = Plan.parse(named_plans[argument])
        plans[argument] = plan
        for stage in plan.stages:
            required_descriptors += [
                descriptor for descriptor in stage.using if descriptor in descriptor_names
            ]
        if plan.by_kind and argument in named_plans:
            required_descriptors.append(argument)
    return plans, required_descriptors


def evaluate_ranking(
    user_collection: Collection,
    location: Path | str,
    *,
    plans: Sequence[str],
    using: Sequence[str],
    profile: Profile | None,
    k: Sequence[int],
    judgment_paths: Sequence[Path] = (),
    merge: MergeRule = "vote",
    strong: bool = False,
    report_path: Path | None = None,
    progress: ProgressCallback | None = None,
) -> Iterator[Job | Evaluation]:
    """Index images into a temporary collection, and evaluate each plan and descriptor on it.

    Parameters
    ----------
    user_collection : Collection
        Provides the connection and the saved plans. It is not modified.
    location : Path or str
        A directory, or as a string an s3:// prefix.
    plans, using : sequence of str
        The plans and the descriptors to evaluate. If both are empty, the default plan is used.
    k : sequence of int
        The rank cutoffs of the metrics.
    judgment_paths : sequence of Path
        Files of relevance judgments, to use as the ground truth instead of the labels.
    merge, strong
        How the judgments are interpreted; see `Evaluate`.
    report_path : Path, optional
        A new file for an HTML report.

    Yields
    ------
    Job or Evaluation
        The import job, and then one evaluation per plan and descriptor.
    """
    if report_path:
        from podoba.evaluation.report import validate_report_path

        validate_report_path(report_path)
    judgment_files = JudgmentFiles(judgment_paths)
    image_location, label_table = (
        find_images_and_label_table(location) if isinstance(location, Path) else (location, None)
    )
    plans_by_name, required_descriptors = resolve_plans(user_collection, plans)
    # The display name and the keyword arguments of each call to `Collection.evaluate`.
    runs: list[tuple[str | None, dict[str, Any]]] = [
        (plan_name, {"plan": plan}) for plan_name, plan in plans_by_name.items()
    ]
    for descriptor_name in using:
        build_descriptor_plan(descriptor_name)  # rejects an invalid name before the import
        runs.append((descriptor_name, {"using": descriptor_name}))
    with create_temporary_collection(Collection, user_collection.connection) as collection:
        job = index_labeled_images(
            collection,
            image_location,
            label_table,
            profile=profile or ("fast" if runs else None),
            descriptors=list(dict.fromkeys([*using, *required_descriptors])),
            keep_unlisted=bool(judgment_paths),
            progress=progress,
        )
        ready_images = collection.images({"state": "ready"})
        grades, failures = (
            judgment_files.resolve_grades(ready_images) if judgment_paths else ([], [])
        )
        yield job.model_copy(update={"failed": [*job.failed, *failures]})
        evaluations = []
        for display_name, options in runs or [(None, {})]:
            evaluation = collection.evaluate(
                **options, k=k, judgements=grades, merge=merge, strong=strong, progress=progress
            )
            updates = {"plan": display_name or evaluation.plan, "left_out": failures}
            evaluations.append(evaluation.model_copy(update=updates))
        if report_path:
            collection.report(report_path, evaluations, title=format_path(Path(location).name))
        yield from evaluations
