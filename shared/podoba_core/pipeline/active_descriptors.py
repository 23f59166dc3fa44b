"""Resolution of descriptor names to the versions that a collection serves."""

from collections.abc import Iterable

from podoba_core.contracts.documents.records import Collection
from podoba_core.contracts.errors import Invalid, NotExtracted
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.registry import get_descriptor_by_key, named


def resolve_descriptor(name: str) -> Descriptor:
    """Return the newest version of the descriptor that a user named, or raise `Invalid`."""
    try:
        return named(name)
    except Invalid as error:
        separator = " " if str(error).endswith("?") else "; "
        raise Invalid(f"{error}{separator}`podoba methods` lists them all") from None


def get_active_descriptors(
    collection: Collection, names: Iterable[str], remedy: str | None = None
) -> dict[str, Descriptor]:
    """Return the version of each descriptor in `names` that the collection's searches use.

    Raises `NotExtracted` if any is not active. Its message suggests `--with remedy`, where `remedy`
    is a name that enables them all; by default it lists the missing descriptors.
    """
    stored_names = {name: resolve_descriptor(name).stored_name for name in names}
    if missing_names := sorted(set(stored_names.values()) - collection.active.keys()):
        backfilling_names = {get_descriptor_by_key(key).name for key in collection.backfilling_keys}
        state = (
            "is still extracting" if backfilling_names >= set(missing_names) else "does not have"
        )
        with_argument = remedy or ",".join(missing_names)
        raise NotExtracted(
            f"the collection {collection.name!r} {state} {', '.join(missing_names)}; run "
            f"`podoba index --collection {collection.name} --with {with_argument}`"
        )
    return {
        name: get_descriptor_by_key(collection.active[stored_name], name)
        for name, stored_name in stored_names.items()
    }
