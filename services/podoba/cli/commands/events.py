"""Commands for watches, webhooks, retries and backups."""

from typing import Annotated

import typer

from podoba.cli.options import (
    ExtraDescriptorsOption,
    LabelsFromFoldersOption,
    ProfileOption,
    WhereOption,
)
from podoba.cli.registration import command
from podoba.cli.target import CommandTarget

NameArgument = Annotated[str, typer.Argument(metavar="NAME")]
DeleteOption = Annotated[bool, typer.Option("--delete", help="Delete it.")]


@command("watch")
def manage_watch(
    target: CommandTarget,
    name: NameArgument,
    paths: Annotated[list[str] | None, typer.Argument(metavar="[PATH]...")] = None,
    every: Annotated[float, typer.Option(help="Seconds between rescans.")] = 300,
    profile: ProfileOption = None,
    descriptors: ExtraDescriptorsOption = None,
    labels_from_folders: LabelsFromFoldersOption = False,
    delete: DeleteOption = False,
) -> None:
    """Have the server follow folders or s3:// prefixes."""
    if bool(paths) == delete:
        raise typer.BadParameter("exactly one of PATH and --delete is required")
    if delete:
        target.reject_options(
            "--every", "--profile", "--with", "--labels-from-folders", reason="with --delete"
        )
    with target.open_collection(create=not delete) as collection:
        if not paths:
            collection.delete_watch(name)
            target.output.print_result({"deleted": name}, f"Deleted the watch {name}")
            return
        collection.save_watch(
            name,
            paths,
            every=every,
            profile=profile,
            descriptors=descriptors or [],
            labels_from_folders=labels_from_folders,
        )
    target.output.print_result(
        {"watch": name}, f"Saved the watch {name}; it works while a server runs"
    )


@command("webhook")
def manage_webhook(
    target: CommandTarget,
    name: NameArgument,
    address: Annotated[str | None, typer.Argument(metavar="[URL]")] = None,
    events: Annotated[
        str,
        typer.Option(
            metavar="EVENT,...",
            help="image.indexed, .failed, .duplicate, .labelled; job.finished. [default: all]",
        ),
    ] = "",
    delete: DeleteOption = False,
) -> None:
    """Send a collection's events to a URL. Prints the signing secret."""
    if bool(address) == delete:
        raise typer.BadParameter("exactly one of URL and --delete is required")
    if delete:
        target.reject_options("--events", reason="with --delete")
    with target.open_collection() as collection:
        if not address:
            collection.delete_webhook(name)
            target.output.print_result({"deleted": name}, f"Deleted the webhook {name}")
            return
        webhook = collection.save_webhook(name, address, events=events)
    target.output.print_result(webhook, webhook.secret)


@command("retry")
def retry_failed_images(target: CommandTarget, where: WhereOption = None) -> None:
    """Extract failed and quarantined images again."""
    with target.open_collection() as collection, target.output.show_progress() as progress:
        job = collection.retry(where, progress=progress)
    target.output.print_job(job)


@command("backup")
def create_backup(
    target: CommandTarget, file: Annotated[str, typer.Argument(metavar="FILE")]
) -> None:
    """Write every collection, with its uploads, to a new tar file."""
    target.reject_options("--collection", reason="to backup, which saves every collection")
    with target.open_collection() as collection:
        collection_names = collection.backup(file)
    target.output.print_result(
        {"file": file, "collections": collection_names},
        f"Saved {', '.join(collection_names) or 'no collection'}",
    )


@command("restore")
def restore_backup(
    target: CommandTarget, file: Annotated[str, typer.Argument(metavar="FILE")]
) -> None:
    """Add a backup's collections to a library or a cluster."""
    target.reject_options(
        "--collection", reason="to restore, which loads every collection under its saved name"
    )
    with target.open_collection(create=True) as collection:
        collection_names = collection.restore(file)
    target.output.print_result(
        {"collections": collection_names},
        f"Restored {', '.join(collection_names) or 'no collection'}",
    )
