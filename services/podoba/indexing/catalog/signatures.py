"""The `signatures` table: each image's packed signature under each descriptor key."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from podoba.indexing.catalog.dialects import build_upsert, fetch_blob_rows, is_in, is_in_parameter
from podoba.indexing.catalog.filters import Condition
from podoba.indexing.catalog.images import HAS_LISTED_ID
from podoba.indexing.catalog.schema import images, signatures


def _select_signatures(
    identifier: sa.ColumnElement[Any], *conditions: Condition
) -> sa.Select[Any, str, bytes]:
    columns = identifier, signatures.c.descriptor_key, signatures.c.signature
    return sa.select(*columns).join_from(images, signatures).where(*conditions)


_SELECT_BY_IDS = _select_signatures(
    images.c.image_id, HAS_LISTED_ID, is_in_parameter(signatures.c.descriptor_key, "keys")
)


def _group_by_image(rows: Iterable[Any]) -> dict[Any, dict[str, bytes]]:
    by_image = defaultdict[Any, dict[str, bytes]](dict)
    for image, descriptor_key, signature in rows:
        by_image[image][descriptor_key] = signature
    return by_image


def load_signatures[Identifier](
    connection: sa.Connection,
    identifier: sa.ColumnElement[Identifier],
    image_condition: Condition,
    descriptor_keys: Iterable[str],
) -> dict[Identifier, dict[str, bytes]]:
    """Return signatures by the `identifier` column of `images`, and then by descriptor key."""
    has_key = is_in(signatures.c.descriptor_key, descriptor_keys)
    query = _select_signatures(identifier, image_condition, has_key)
    return _group_by_image(fetch_blob_rows(connection, query))


def load_signatures_by_id(
    connection: sa.Connection,
    collection_key: int,
    image_ids: Iterable[str],
    descriptor_keys: Iterable[str],
) -> dict[str, dict[str, bytes]]:
    """Return signatures by image id, and then by descriptor key."""
    parameters = {"collection": collection_key, "ids": [*image_ids], "keys": [*descriptor_keys]}
    return _group_by_image(fetch_blob_rows(connection, _SELECT_BY_IDS, parameters))


def save_signatures(connection: sa.Connection, by_image: Mapping[int, Mapping[str, bytes]]) -> None:
    """Insert or replace signatures, given by image key and then by descriptor key."""
    rows = [
        {"image_key": image_key, "descriptor_key": descriptor_key, "signature": signature}
        for image_key, by_descriptor in by_image.items()
        for descriptor_key, signature in by_descriptor.items()
    ]
    if rows:
        # A re-rank reads one descriptor of many images, so those rows should share pages.
        rows.sort(key=lambda row: str(row["descriptor_key"]))
        upsert = build_upsert(connection, signatures)
        replacement = {"signature": upsert.excluded.signature}
        connection.execute(
            upsert.on_conflict_do_update(index_elements=signatures.primary_key, set_=replacement),
            rows,
        )


def delete_signatures(connection: sa.Connection, image_keys: Iterable[int]) -> None:
    """Delete all signatures of the images."""
    connection.execute(signatures.delete().where(is_in(signatures.c.image_key, image_keys)))


def has_signature(descriptor_key: str) -> Condition:
    """Return the condition on `images` that a row has a signature under `descriptor_key`."""
    return sa.exists().where(
        signatures.c.image_key == images.c.image_key, signatures.c.descriptor_key == descriptor_key
    )
