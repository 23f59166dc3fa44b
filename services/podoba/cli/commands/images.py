"""Commands that add, inspect, update and remove images."""

import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from podoba.cli.options import (
    ExtraDescriptorsOption,
    LabelsFromFoldersOption,
    OutputFile,
    ProfileOption,
    WhereOption,
    create_output_file_option,
)
from podoba.cli.queries import resolve_name_filter
from podoba.cli.registration import command
from podoba.cli.target import CommandTarget

if TYPE_CHECKING:
    from podoba.client.collection import Collection
    from podoba_core.contracts.api.images import ImageInfo

MetadataOption = Annotated[
    str | None, typer.Option(metavar="JSON", help='Such as {"sku": "A7"}; null removes a key.')
]
LabelsOption = Annotated[list[str] | None, typer.Option("--label", help="Repeatable.")]


def _parse_metadata(text: str | None) -> Any:
    from podoba_core.contracts.base import parse_json

    return parse_json("--metadata", text)


def _format_labels(image: ImageInfo) -> str:
    """Return an image's labels, followed by its predicted labels, each with a question mark."""
    predicted_labels = [f"{prediction.label}?" for prediction in image.predicted]
    return ", ".join([*image.labels, *predicted_labels])


@command("index")
def index_paths(
    target: CommandTarget,
    paths: Annotated[list[str] | None, typer.Argument(metavar="PATH...")] = None,
    profile: ProfileOption = None,
    descriptors: ExtraDescriptorsOption = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV file with columns file and labels.")
    ] = None,
    labels_from_folders: LabelsFromFoldersOption = False,
    watch: Annotated[bool, typer.Option("--watch", help="Go on, and follow changes.")] = False,
) -> None:
    """Index files, folders or s3:// prefixes in place."""
    from podoba.cli.output import print_to_stderr

    if not paths and (watch or not (descriptors or profile or labels)):
        raise typer.BadParameter("a PATH to index is required")
    if not paths:
        target.reject_options("--labels-from-folders", reason="without a PATH")
    with target.open_collection(create=True) as collection:

        def run_scan(is_rescan: bool) -> None:
            with target.output.show_progress() as progress:
                job = collection.index(
                    paths or [],
                    profile=profile,
                    descriptors=descriptors or [],
                    labels=labels,
                    labels_from_folders=labels_from_folders,
                    progress=progress,
                )
            has_changes = job.added or job.moved or job.removed
            if has_changes or not is_rescan:
                target.output.print_job(job)
            has_images = job.added or job.unchanged or job.moved or job.failed or job.unavailable
            if paths and not (is_rescan or has_images):
                print_to_stderr("No images were found there.")

        run_scan(is_rescan=False)
        if watch and paths:
            import threading

            from podoba_core.media.directory_watcher import watch_for_changes

            for _ in watch_for_changes(paths, str(target.settings.library), threading.Event()):
                run_scan(is_rescan=True)


@command("relocate")
def relocate_directory(
    target: CommandTarget,
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
) -> None:
    """Point the images under the directory OLD at their files under NEW, with their labels."""
    with target.open_collection() as collection, target.output.show_progress() as progress:
        job = collection.relocate(old, new, progress=progress)
    target.output.print_job(job)


@command("add")
def add_image(
    target: CommandTarget,
    image: Annotated[str, typer.Argument(metavar="IMAGE")],
    id: Annotated[
        str | None, typer.Option(help="Your id; an image that has it is replaced.")
    ] = None,
    metadata: MetadataOption = None,
    labels: LabelsOption = None,
    profile: ProfileOption = None,
) -> None:
    """Add a file or URL with your own id and metadata."""
    with target.open_collection(create=True) as collection:
        added_image = collection.add(
            image, id=id, metadata=_parse_metadata(metadata), labels=labels, profile=profile
        )
    target.output.print_result(added_image, added_image.id)


@command("update")
def update_image(
    target: CommandTarget,
    id: Annotated[str, typer.Argument(metavar="ID|PATH")],
    metadata: MetadataOption = None,
    labels: LabelsOption = None,
    no_labels: Annotated[bool, typer.Option("--no-labels", help="Remove all labels.")] = False,
) -> None:
    """Change an image's metadata, or correct its labels."""
    if no_labels:
        target.reject_options("--label", reason="with --no-labels")
    with target.open_collection() as collection:
        image = collection.update(
            collection.id_of(id) or id,
            metadata=_parse_metadata(metadata),
            labels=[] if no_labels else labels,
        )
    target.output.print_result(image, f"Updated {image.id}")


@command("show")
def show_image(
    target: CommandTarget,
    id: Annotated[str, typer.Argument(metavar="ID|PATH")],
    thumbnail: Annotated[
        OutputFile, create_output_file_option("Save its thumbnail as a new file.")
    ] = None,
) -> None:
    """Show what is stored about an image."""
    with target.open_collection() as collection:
        image = collection.get(collection.id_of(id) or id)
        if thumbnail:
            thumbnail.write(collection.thumbnail(image.id))
    target.output.print_result(image)
    palette = ", ".join(
        f"{swatch.color} {swatch.name} {swatch.share:.0%}" for swatch in image.palette
    )
    fields = image.model_dump() | {"palette": palette}
    rows = ((field_name, value) for field_name, value in fields.items() if value)
    target.output.print_table(("field", "value"), rows)


@command("list")
def list_images(
    target: CommandTarget,
    where: WhereOption = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many.")] = None,
) -> None:
    """List images."""
    from podoba.cli.output import print_filter_warnings

    rows = []
    with target.open_collection() as collection, print_filter_warnings():
        for image in islice(collection.images(where), limit):
            target.output.print_result(image)
            if not target.json:
                details = image.error or _format_labels(image)
                rows.append((image.id, image.state, image.source, details))
    rows.sort(key=lambda row: row[2])  # by source
    target.output.print_table(("id", "state", "source", "labels or error"), rows)


def _resolve_disjoint_filters(
    collection: Collection, ids_or_paths: list[str]
) -> list[dict[str, str]]:
    """Return a filter for each id, file or directory that no other of `ids_or_paths` covers."""
    from podoba_core.media.paths import is_under_any

    conditions = dict.fromkeys(
        condition
        for id_or_path in ids_or_paths
        for condition in resolve_name_filter(collection, id_or_path).items()
    )
    directories = [value for field, value in conditions if field == "folder"]
    filters = []
    for field, value in conditions:
        path = collection.get(value).source if field == "id" else value
        other_directories = (
            directory for directory in directories if (field, value) != ("folder", directory)
        )
        is_covered_by_file = field == "id" and ("source", path) in conditions
        if not (is_under_any(path, other_directories) or is_covered_by_file):
            filters.append({field: value})
    return filters


@command("remove")
def remove_images(
    target: CommandTarget,
    names: Annotated[list[str] | None, typer.Argument(metavar="[ID|PATH]...")] = None,
    where: WhereOption = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Do not ask about a filter; required without a terminal.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the matching images, and remove nothing.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Apply a filter on a key or value that no image has.")
    ] = False,
) -> None:
    """Forget images by id, file, folder or filter. Your files stay on their disk."""
    from podoba.client.arguments import parse_filter_argument
    from podoba.client.removal import remove_selections
    from podoba_core.contracts.api.images import Selection

    if not (names or where) or not all(names or []):
        raise typer.BadParameter("a non-empty ID or PATH, or --where, is required")
    if force and not where:
        raise typer.BadParameter("--force does not apply without --where")
    needs_confirmation = where and not (yes or dry_run)
    if needs_confirmation and not (sys.stdin and sys.stdin.isatty()):
        raise typer.BadParameter(
            "without a terminal, --where needs --yes; --dry-run counts the matching images"
        )
    with target.open_collection() as collection:
        filters: list[list[Any]] = [[*(where or [])]]
        if names:
            filters = [
                [name_filter, *(where or [])]
                for name_filter in _resolve_disjoint_filters(collection, names)
            ]
        selections = [
            Selection.parse({"where": parse_filter_argument(conditions)}) for conditions in filters
        ]
        if dry_run or needs_confirmation:
            match_count = remove_selections(collection, selections, dry_run=True, force=force)
            if dry_run:
                target.output.print_result(
                    {"matched": match_count}, f"{match_count} would be removed"
                )
                return
            typer.confirm(f"Remove the {match_count} images that match?", abort=True, err=True)
        removed_count = remove_selections(collection, selections, dry_run=False, force=force)
    target.output.print_result({"removed": removed_count}, f"{removed_count} removed")


@command("job")
def show_job(
    target: CommandTarget,
    id: Annotated[str, typer.Argument(metavar="ID")],
    wait: Annotated[bool, typer.Option("--wait", help="Follow it to its end.")] = False,
) -> None:
    """Show an import's progress and failures."""
    with target.open_collection() as collection, target.output.show_progress() as progress:
        job = collection.wait(id, progress) if wait else collection.job(id)
    target.output.print_job(job)
