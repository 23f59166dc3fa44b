"""The options that select a command's library or gateway, collection and output format."""

import functools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from podoba.cli.output import OutputPrinter
    from podoba.client.collection import Collection
    from podoba_core.contracts.errors import PodobaError
    from podoba_core.runtime.settings import Settings

_INDEX_HINT = "run `podoba index FOLDER` first"


def is_missing_collection_error(collection: Collection, error: PodobaError) -> bool:
    """Return whether `error` reports that `collection` does not exist.

    It does if a request for the collection's status raises the same `NotFound`. That the
    collection is missing would not be enough, since `error` may be about an input file.
    """
    from podoba_core.contracts.errors import NotFound, PodobaError

    if not isinstance(error, NotFound):
        return False
    try:
        collection.status()
    except PodobaError as status_error:
        return status_error.args == error.args
    return False


def _build_missing_collection_hint(collection: Collection) -> str:
    """Return a hint that lists the collections that the caller can access, if there are any."""
    from podoba_core.contracts.errors import PodobaError

    with suppress(PodobaError):
        if collection_names := [status.name for status in collection.collections()]:
            return f"there are: {', '.join(collection_names)}"
    return _INDEX_HINT


@dataclass
class CommandTarget:
    """The option group that every command has."""

    library: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The library's folder. [default: PODOBA_LIBRARY]"),
    ] = None
    url: Annotated[
        str | None,
        typer.Option(
            "--url", metavar="URL", help="A gateway to use instead. [default: PODOBA_URL]"
        ),
    ] = None
    collection: Annotated[str, typer.Option(metavar="NAME", help="The collection.")] = "default"
    json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False
    # The flags on the command line, such as "--limit", even if they have their default value.
    explicit_options: frozenset[str] = field(default=frozenset(), init=False)

    def __post_init__(self) -> None:
        if self.library and self.url:
            raise typer.BadParameter("--library and --url are mutually exclusive")
        if not (self.library or self.url):
            self.url = os.environ.get("PODOBA_URL")

    def reject_options(self, *options: str, reason: str) -> None:
        """Raise the usage error "OPTION does not apply REASON" if one of `options` was given."""
        for option in options:
            if option in self.explicit_options:
                raise typer.BadParameter(f"{option} does not apply {reason}")

    @functools.cached_property
    def output(self) -> OutputPrinter:
        """The printer for the selected output format."""
        from podoba.cli.output import OutputPrinter

        target_arguments = ["--library", str(self.library)] if self.library else []
        if "--url" in self.explicit_options:
            target_arguments = ["--url", str(self.url)]
        return OutputPrinter(self.json, target_arguments)

    @functools.cached_property
    def settings(self) -> Settings:
        """The settings from the environment, with `--library` applied."""
        from podoba_core.runtime.settings import Settings

        return Settings.load(library=self.library)

    @property
    def is_embedded(self) -> bool:
        """Whether the target is a local library that uses no gateway, broker or Qdrant server."""
        return not (self.url or self.settings.broker_url or self.settings.qdrant_url)

    def _connect_to_collection(self, create: bool) -> Collection:
        if self.url:
            from podoba.client.remote import Client

            return Client(self.url, self.collection)
        from podoba.client.library import Library
        from podoba_core.contracts.errors import NotFound

        if self.is_embedded and not (create or self.settings.library.exists()):
            raise NotFound(f"there is no library at {self.settings.library}; {_INDEX_HINT}")
        return Library(self.settings.library, self.collection)

    @contextmanager
    def open_collection(self, create: bool = False) -> Iterator[Collection]:
        """Yield the selected collection, and close the connection afterwards.

        A missing embedded library raises `NotFound` unless `create` is true. If the block fails
        because the collection does not exist, the error lists the collections that do.
        """
        from podoba_core.contracts.errors import NotFound

        with self._connect_to_collection(create) as collection:
            try:
                yield collection
            except NotFound as error:
                if not is_missing_collection_error(collection, error):
                    raise
                raise NotFound(f"{error}; {_build_missing_collection_hint(collection)}") from None


@contextmanager
def open_existing_or_temporary_library(
    target: CommandTarget, prefer_existing: bool = False
) -> Iterator[Collection]:
    """Yield a collection for a command that needs no stored images, without creating a library.

    An embedded target is replaced by a temporary library, unless `prefer_existing` is true and
    the target's library exists.
    """
    from podoba.client.library import Library

    if not target.is_embedded or (prefer_existing and target.settings.library.exists()):
        with target.open_collection() as collection:
            yield collection
    else:
        with (
            tempfile.TemporaryDirectory(prefix="podoba-") as library_directory,
            Library(library_directory) as collection,
        ):
            yield collection
