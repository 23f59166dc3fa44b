"""The `tune` command, which learns a search plan from labeled images."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from podoba.cli.registration import command
from podoba.cli.target import CommandTarget

if TYPE_CHECKING:
    from podoba_core.contracts.api.tuning import Tuning


def _format_gain(result: Tuning) -> str:
    """Return a sentence that compares the tuned plan's mAP with the default plan's."""
    change = f"{result.gain:+.3f} ± {result.margin:.3f} mAP against {result.default.name}"
    if result.better:
        return f"A gain: {change}."
    if result.gain < -result.margin:
        return f"A loss: {change}."
    return f"No clear gain: {change}."


def _format_index_command(target: CommandTarget, descriptor_names: Sequence[str]) -> str:
    """Return the shell command that adds descriptors, or a plan's, to the target's collection."""
    arguments = ["podoba", "index", "--with", ",".join(descriptor_names)]
    if target.library:
        arguments += ["--library", str(target.library)]
    if target.url:
        arguments += ["--url", target.url]
    if target.collection != "default":
        arguments += ["--collection", target.collection]
    return shlex.join(arguments)


def _print_tuning_result(target: CommandTarget, result: Tuning) -> None:
    output = target.output
    if output.as_json:
        output.print_result(result)
        return
    output.print_table(
        ("descriptor", "weight"),
        ((descriptor_name, f"{weight:.3f}") for descriptor_name, weight in result.weights.items()),
        f"Chosen from {len(result.candidates)} descriptors, "
        f"on {result.images} images in {result.classes} classes",
    )
    plan_rows = (
        (plan.name, f"{plan.map:.3f}", plan.search_milliseconds)
        for plan in (result.tuned, result.default)
    )
    output.print_table(
        ("plan", "mAP", "ms a search"), plan_rows, f"Cross-validated on {result.queries} queries"
    )
    output.print_text(_format_gain(result))
    plan_name = result.tuned.name
    output.print_text(f"Saved as the plan {plan_name}, for `podoba search --plan {plan_name}`.")
    if not result.better and result.default.name in ("classic", "standard"):
        index_command = _format_index_command(target, [result.default.name])
        output.print_text(
            f"To search by {result.default.name} by default, you need only: {index_command}"
        )
    if result.lacking:
        index_command = _format_index_command(target, result.lacking)
        output.print_text(f"It needs descriptors that the collection lacks: {index_command}")


@command("tune")
def tune_plan(
    target: CommandTarget,
    folder: Annotated[str | None, typer.Argument(metavar="[FOLDER]")] = None,
    name: Annotated[str, typer.Option(metavar="PLAN", help="Save it under this name.")] = "tuned",
    budget: Annotated[
        float | None, typer.Option(metavar="MS", help="The most that a search may take.")
    ] = None,
    using: Annotated[
        list[str] | None,
        typer.Option(metavar="DESCRIPTOR,...", help="[default: colour, texture, the profile's]"),
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table of labels, in place of folders.")
    ] = None,
    profile: Annotated[
        Literal["fast", "standard"] | None,
        typer.Option(help="fast needs no model. [default: the collection's]"),
    ] = None,
) -> None:
    """Learn a plan from a folder of labelled images, or else from the collection's labels."""
    from podoba.cli.output import print_skipped_items, print_to_stderr

    with (
        target.open_collection(create=folder is not None) as collection,
        target.output.show_progress() as progress,
    ):
        result = collection.tune(
            folder,
            name=name,
            budget_ms=budget,
            using=using or [],
            labels=labels,
            profile=profile,
            progress=progress,
        )
    print_skipped_items(result.left_out)
    skipped_names_by_reason = defaultdict(list)
    for descriptor_name, reason in result.skipped.items():
        skipped_names_by_reason[reason].append(descriptor_name)
    for reason, descriptor_names in skipped_names_by_reason.items():
        print_to_stderr(f"Not tried, since {reason}: {', '.join(descriptor_names)}")
    _print_tuning_result(target, result)
