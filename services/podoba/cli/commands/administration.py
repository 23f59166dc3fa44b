"""Commands that manage collections and plans."""

from typing import TYPE_CHECKING, Annotated

import typer

from podoba.cli.registration import command
from podoba.cli.target import CommandTarget

if TYPE_CHECKING:
    from podoba.cli.output import OutputPrinter
    from podoba_core.contracts.api.jobs import CollectionStatus

_ANALYSIS_DESCRIPTIONS = {
    "copies": "checked for copies",
    "labels": "labelled",
    "templates": "tried against templates",
}


def _build_status_row(status: CollectionStatus) -> tuple[object, ...]:
    backfilling = [f"{descriptor_name} (backfilling)" for descriptor_name in status.backfilling]
    descriptors = ", ".join([*status.descriptors, *backfilling])
    return status.name, status.images, status.pending, status.failed, status.missing, descriptors


def _print_status_details(output: OutputPrinter, status: CollectionStatus) -> None:
    """Print a collection's watches, analyses, webhooks and unavailable directories."""
    from podoba.cli.output import print_to_stderr

    for watch_name, paths in status.watches.items():
        output.print_text(f"Watch {status.name}/{watch_name}: {', '.join(paths)}")
    for analysis_name, pending_count in status.chores.items():
        description = _ANALYSIS_DESCRIPTIONS[analysis_name]
        output.print_text(
            f"In {status.name}, images are {description} on arrival; {pending_count} wait"
        )
    for webhook_name in status.webhooks:
        output.print_text(f"Webhook {status.name}/{webhook_name}")
    for directory in status.unavailable:
        print_to_stderr(f"Unavailable at the last scan: {directory}")


@command("status")
def show_status(target: CommandTarget) -> None:
    """Show what the collections hold."""
    with target.open_collection() as collection:
        if "--collection" in target.explicit_options:
            statuses = [collection.status()]
        else:
            statuses = collection.collections()
    for status in statuses:
        target.output.print_result(status)
    target.output.print_table(
        ("collection", "images", "pending", "failed", "missing", "descriptors"),
        map(_build_status_row, statuses),
    )
    for status in statuses:
        _print_status_details(target.output, status)


@command("plan")
def manage_plan(
    target: CommandTarget,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    save: Annotated[
        str | None, typer.Option(metavar="FILE", help="Store this plan as NAME.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the stored plan.")] = False,
) -> None:
    """Print a plan as JSON, or store your own in the collection."""
    import json

    from podoba_core.contracts.errors import NotFound

    if delete:
        target.reject_options("--save", reason="with --delete")
    with target.open_collection() as collection:
        if delete:
            collection.delete_plan(name)
            target.output.print_result({"deleted": name}, f"Deleted the plan {name}")
            return
        if save:
            collection.save_plan(name, save)
        plans = {method.name: method for method in collection.methods() if method.kind == "plan"}
    if name not in plans:
        raise NotFound(f"there is no plan {name!r}; choose from {', '.join(plans)}")
    definition = {"summary": plans[name].summary, **plans[name].details}
    print(json.dumps(definition, indent=None if target.json else 2))


@command("drop")
def drop_collection(
    target: CommandTarget,
    name: Annotated[str, typer.Argument(metavar="COLLECTION")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Delete a collection and the images that were uploaded to it."""
    if target.collection != name:
        target.reject_options("--collection", reason=f"here: the argument names {name!r}")
    target.collection = name
    with target.open_collection() as collection:
        image_count = collection.status().images
        if not yes:
            typer.confirm(
                f"Delete the collection {name} and its {image_count} images?", abort=True, err=True
            )
        collection.drop()
    target.output.print_result({"dropped": name}, f"Dropped the collection {name}")
