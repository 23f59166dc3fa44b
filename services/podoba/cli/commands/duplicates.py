"""Commands that find duplicates and record decisions about them."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from podoba.cli.options import OutputFile, ProfileOption, create_output_file_option
from podoba.cli.queries import resolve_name_filter, run_queries
from podoba.cli.registration import command
from podoba.cli.target import CommandTarget

if TYPE_CHECKING:
    from podoba.cli.output import OutputPrinter
    from podoba.client.collection import Collection
    from podoba_core.contracts.api.duplicates import Group, Member

DuplicateLevel = Literal["exact", "copy", "similar"]
LevelOption = Annotated[
    DuplicateLevel,
    typer.Option(help="exact: the same pixels; copy: also edited; similar: also bursts."),
]


def _build_member_row(first_cell: str, member: Member, note: str | None = None) -> tuple[str, ...]:
    """Return a member's table row. `note` defaults to the member's relation."""
    if note is None:
        note = str(member.relation or "")
    return first_cell, member.id, f"{member.width}x{member.height}", member.source, note


def _print_group(output: OutputPrinter, group_number: int, group: Group) -> None:
    output.print_result(group)
    keeper, *duplicates = group.members
    rows = [_build_member_row("keep", keeper, group.reason)]
    rows += [_build_member_row(member.level, member) for member in duplicates]
    title = f"Group {group_number}{', dismissed' if group.dismissed else ''}"
    output.print_table(("", "id", "size", "source", ""), rows, title)


@command("duplicates")
def list_duplicates(
    target: CommandTarget,
    paths: Annotated[list[str] | None, typer.Argument(metavar="[PATH]...")] = None,
    level: LevelOption = "copy",
    method: Annotated[
        Literal["verified", "gist"],
        typer.Option(help="gist is Pimenov's method, which does not verify the pairs it finds."),
    ] = "verified",
    profile: ProfileOption = None,
    dismissed: Annotated[
        bool, typer.Option("--dismissed", help="Also show dismissed groups.")
    ] = False,
    csv: Annotated[
        OutputFile, create_output_file_option("Write them to a new CSV file instead.")
    ] = None,
) -> None:
    """Group the collection's duplicates, after indexing any PATH."""
    from podoba.cli.output import print_to_stderr
    from podoba.gateway.duplicates.csv_export import encode_groups_as_csv

    group_count = stale_count = failed_count = 0

    def fetch_groups() -> Iterator[Group]:
        nonlocal group_count, stale_count, failed_count
        # Only the first page waits for duplicate detection, so the progress bar ends with it.
        with target.output.show_progress() as progress:
            pages = collection.duplicate_pages(
                level, method=method, dismissed=dismissed, progress=progress
            )
            first_page = next(pages)
        for page in chain([first_page], pages):
            stale_count += page.stale
            failed_count += page.failed
            for group in page.groups:
                group_count += 1
                yield group

    with target.open_collection(create=bool(paths)) as collection:
        if paths or profile:
            with target.output.show_progress() as progress:
                target.output.print_job_warnings(
                    collection.index(paths or [], profile=profile, progress=progress)
                )
        if csv is None:
            for group in fetch_groups():
                _print_group(target.output, group_count, group)
        else:
            csv.writelines(list(encode_groups_as_csv(fetch_groups())))
        print_to_stderr(f"Groups among {collection.status().images} images: {group_count}")
    if failed_count:
        print_to_stderr(
            f"Not checked: {failed_count}, for the cause in the log; "
            "`podoba retry` tries them again."
        )
    if stale_count:
        print_to_stderr(
            f"Left out: {stale_count} whose files are gone or changed; run `podoba index` again."
        )


def _is_same_file(path: str, source: str) -> bool:
    return os.path.exists(source) and os.path.samefile(os.path.expanduser(path), source)


@command("check")
def check_for_duplicates(
    target: CommandTarget,
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...")],
    level: LevelOption = "copy",
) -> None:
    """Tell whether the collection has each IMAGE already."""

    def check_image(image: str) -> None:
        result = collection.check(image, level)
        if not result.duplicates:
            target.output.print_result(result, f"New: {result.query}")
            return
        target.output.print_result(result)
        rows = []
        for member in result.duplicates:
            note = "this very file" if _is_same_file(image, member.source) else None
            rows.append(_build_member_row(member.level, member, note))
        target.output.print_table(
            ("level", "id", "size", "source", ""), rows, f"Known: {result.query}"
        )

    with target.open_collection() as collection:
        run_queries(collection, images, check_image)


def _find_group_ids(collection: Collection, image_id: str, level: DuplicateLevel) -> list[str]:
    """Return the ids in the group that contains `image_id`, or an empty list if none does."""
    for group in collection.duplicates(level):
        member_ids = [member.id for member in group.members]
        if image_id in member_ids:
            return member_ids
    return []


@command("decide")
def record_decision(
    target: CommandTarget,
    action: Annotated[
        Literal["dismiss", "keep", "undismiss", "unkeep", "forget"], typer.Argument()
    ],
    names: Annotated[list[str], typer.Argument(metavar="ID|PATH...")],
    level: LevelOption = "copy",
) -> None:
    """Dismiss a group, choose its keeper, undo either, or forget both.

    To dismiss, name the images that are not duplicates, or one of them for its whole group.
    """
    from podoba_core.contracts.errors import NotFound

    with target.open_collection() as collection:
        image_ids = [
            image.id
            for id_or_path in names
            for image in collection.images(resolve_name_filter(collection, id_or_path))
        ]
        if action == "dismiss" and len(image_ids) == 1:
            image_ids = _find_group_ids(collection, image_ids[0], level)
            if not image_ids:
                raise NotFound(f"{names[0]} is in no group at the level {level!r}")
        else:
            target.reject_options("--level", reason="unless one image's group is dismissed")
        collection.decide(action, image_ids)
    outcome = "Remembered" if action in ("dismiss", "keep") else "Forgotten"
    target.output.print_result(
        {"action": action, "ids": image_ids}, f"{outcome} for {', '.join(image_ids)}"
    )
