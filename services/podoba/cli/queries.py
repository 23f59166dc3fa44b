"""Helpers that turn a command's arguments into queries and filters, and run the queries."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import typer

from podoba.cli.target import is_missing_collection_error

if TYPE_CHECKING:
    from podoba.client.collection import Collection


def build_image_queries(
    images: list[str] | None, image_ids: list[str] | None
) -> list[dict[str, Any]]:
    """Return the keyword arguments of one query for each image file and each stored image."""
    file_queries = [{"image": image} for image in images or []]
    id_queries = [{"id": image_id} for image_id in image_ids or []]
    return file_queries + id_queries


def run_queries[Query](
    collection: Collection, queries: Iterable[Query], run_query: Callable[[Query], None]
) -> None:
    """Call `run_query` for each query, and continue after `Invalid` or `NotFound`.

    Each distinct error is printed once, and any error makes the command exit with status 1.
    The error for a missing `collection` propagates, since no query can succeed.
    """
    from podoba.cli.output import print_to_stderr
    from podoba_core.contracts.errors import Invalid, NotFound

    error_messages = set()
    for query in queries:
        try:
            run_query(query)
        except (Invalid, NotFound) as error:
            if is_missing_collection_error(collection, error):
                raise
            if str(error) not in error_messages:
                print_to_stderr(f"Error: {error}")
            error_messages.add(str(error))
    if error_messages:
        raise typer.Exit(1)


def resolve_name_filter(collection: Collection, id_or_path: str) -> dict[str, str]:
    """Return the first filter that matches an image: by id, by file or by directory."""
    from podoba_core.contracts.errors import NotFound
    from podoba_core.media.paths import format_path

    id_or_path = format_path(id_or_path)
    path = format_path(os.path.realpath(os.path.expanduser(id_or_path)))
    for image_filter in ({"id": id_or_path}, {"source": path}, {"folder": path}):
        if next(collection.images(image_filter), None):
            return image_filter
    raise NotFound(
        f"{id_or_path} matches no id, file or directory in the collection; nothing was changed"
    )
