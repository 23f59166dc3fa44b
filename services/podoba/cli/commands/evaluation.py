"""The `eval` command, which measures the quality of methods on a directory of images."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from podoba.cli.options import ProfileOption
from podoba.cli.registration import command
from podoba.cli.target import CommandTarget, open_existing_or_temporary_library

if TYPE_CHECKING:
    from podoba.cli.output import OutputPrinter
    from podoba_core.contracts.api.evaluation import Assessment, Evaluation

EvaluationTask = Literal["ranking", "copies", "labels", "words", "segments", "concepts", "feedback"]
_DEFAULT_RANK_CUTOFFS = (10, 20)


def _collect_results(job_and_results: Iterable[Any]) -> list[Any]:
    """Print the failures of the import job, which is the first item, and return the others."""
    from podoba.cli.output import print_skipped_items

    job, *results = job_and_results
    print_skipped_items(job.failed)
    return results


def _print_evaluations(output: OutputPrinter, evaluations: list[Evaluation]) -> None:
    """Print a table with a row for each plan and a column for each metric."""
    rows = []
    for evaluation in evaluations:
        output.print_result(evaluation)
        metrics = (
            evaluation.map,
            *evaluation.precision_at.values(),
            *evaluation.recall_at.values(),
            *evaluation.f1_at.values(),
            evaluation.anmrr,
            evaluation.ns,
            evaluation.bulls_eye,
        )
        cells = [f"{metric:.3f}" for metric in metrics]
        rows.append([evaluation.plan, *cells, evaluation.search_milliseconds])
    first = evaluations[0]
    cutoff_columns = [f"{metric}@{k}" for metric in ("P", "R", "F1") for k in first.precision_at]
    column_names = ("plan", "mAP", *cutoff_columns, "ANMRR", "N-S", "bull's-eye", "ms")
    if first.truth == "labels":
        title = f"{first.images} images in {first.classes} classes"
    else:
        title = f"{first.images} images and {first.queries} queries ({first.truth})"
    output.print_table(column_names, rows, title)


def _print_assessments(output: OutputPrinter, assessments: list[Assessment]) -> None:
    """Print a table with a row for each metric and a column for each method."""
    for assessment in assessments:
        output.print_result(assessment.model_dump(exclude={"figures"}) | assessment.figures)
    metric_names = dict.fromkeys(
        metric_name for assessment in assessments for metric_name in assessment.figures
    )
    rows = []
    for metric_name in metric_names:
        values = [assessment.figures.get(metric_name, "") for assessment in assessments]
        rows.append([metric_name.replace("_", " "), *values])
    output.print_table(
        ("", *(assessment.method for assessment in assessments)),
        rows,
        f"{assessments[0].task}: {assessments[0].images} images scored",
    )


def _infer_default_task(directory: Path, has_descriptors: bool) -> EvaluationTask:
    """Return the task for the ground truth in `directory`. `--using` rules out "segments"."""
    from podoba.evaluation.directory.assessment import infer_task

    if not has_descriptors and (directory / "segments").is_dir():
        return "segments"
    return infer_task(directory) or "ranking"


@command("eval")
def run_evaluation(
    target: CommandTarget,
    folder: Annotated[str, typer.Argument(metavar="FOLDER")],
    task: Annotated[
        EvaluationTask | None, typer.Option(help="[default: by what the folder holds]")
    ] = None,
    plan: Annotated[list[str] | None, typer.Option(metavar="NAME|FILE", help="Repeatable.")] = None,
    using: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DESCRIPTOR,...", help="For --task ranking, each is scored separately."
        ),
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help="For any task but ranking.")
    ] = None,
    profile: ProfileOption = None,
    k: Annotated[list[int] | None, typer.Option("--k", "-k", min=1, help="Depths for P@k.")] = None,
    judgements: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="TREC qrels or CSV, in place of classes; repeatable."),
    ] = None,
    merge: Annotated[
        Literal["and", "or", "vote"] | None,
        typer.Option(help="Relevant by all assessors, any, or most. [default: vote]"),
    ] = None,
    strong: Annotated[
        bool, typer.Option("--strong", help="Partly relevant images do not count.")
    ] = False,
    report: Annotated[
        str | None, typer.Option(metavar="FILE", help="Compare the plans in a new HTML file.")
    ] = None,
    feedback: Annotated[
        bool, typer.Option("--feedback", help="Simulate a user who judges 20 hits a round.")
    ] = False,
    rounds: Annotated[int, typer.Option(min=1, max=10, help="For --feedback.")] = 2,
) -> None:
    """Score search, feedback, duplicates, labels, words, concepts or segmenters on a folder."""
    from podoba.client.arguments import split_names
    from podoba.client.image_inputs import to_absolute_path
    from podoba.evaluation.directory.assessment import assess_directory
    from podoba.evaluation.directory.feedback_simulation import evaluate_feedback
    from podoba.evaluation.directory.ranking import evaluate_ranking
    from podoba.evaluation.directory.segmentation import evaluate_segmenters
    from podoba_core.media.paths import S3_SCHEME

    directory = Path(to_absolute_path(folder))
    if feedback:
        if task not in (None, "feedback"):
            raise typer.BadParameter(f"--feedback conflicts with --task {task}")
        task = "feedback"
    if task == "feedback" and (using or k):
        raise typer.BadParameter("--feedback takes --plan and --method, but not --using or -k")
    has_ranking_options = bool((plan and task != "feedback") or judgements or report)
    if task is None:
        task = "ranking" if has_ranking_options else _infer_default_task(directory, bool(using))
    if (task == "ranking" and method) or (task != "ranking" and has_ranking_options):
        raise typer.BadParameter(
            "--plan, --judgements and --report require --task ranking, and --method requires "
            f"another task; the task is {task}"
        )
    if (merge or strong) and not judgements:
        raise typer.BadParameter("--merge and --strong require --judgements")
    unused_options = {
        "--rounds": task != "feedback",
        "--k": task not in ("ranking", "words"),
        "--using": task == "segments",
        "--profile": task == "segments",
    }
    target.reject_options(
        *(option for option, is_unused in unused_options.items() if is_unused),
        reason=f"to --task {task}",
    )
    with (
        open_existing_or_temporary_library(
            target, prefer_existing=bool(plan) or task == "concepts"
        ) as collection,
        target.output.show_progress() as progress,
    ):
        method_names = split_names(method or [])
        shared_options: dict[str, Any] = {
            "using": split_names(using or []),
            "profile": profile,
            "k": k or list(_DEFAULT_RANK_CUTOFFS),
            "progress": progress,
        }
        if task == "ranking":
            results = _collect_results(
                evaluate_ranking(
                    collection,
                    folder if folder.startswith(S3_SCHEME) else directory,
                    plans=plan or [],
                    judgment_paths=[Path(to_absolute_path(path)) for path in judgements or []],
                    merge=merge or "vote",
                    strong=strong,
                    report_path=Path(to_absolute_path(report)) if report else None,
                    **shared_options,
                )
            )
        elif task == "feedback":
            results = _collect_results(
                evaluate_feedback(
                    collection,
                    directory,
                    plans=plan or [],
                    methods=method_names,
                    profile=profile,
                    rounds=rounds,
                    progress=progress,
                )
            )
        elif task == "segments":
            results = list(evaluate_segmenters(collection, directory, method_names))
        else:
            results = _collect_results(
                assess_directory(
                    collection, directory, task, methods=method_names, **shared_options
                )
            )
    if task == "ranking":
        _print_evaluations(target.output, results)
    else:
        _print_assessments(target.output, results)
