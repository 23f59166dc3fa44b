"""The webhook outbox. An event is stored in the transaction that causes it, until delivery."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from podoba.indexing.catalog.collections import IS_ACTIVE, CollectionRow, list_collections
from podoba.indexing.catalog.dialects import build_upsert, fetch_values, is_in
from podoba.indexing.catalog.schema import collections, deliveries
from podoba_core.contracts.api.events import EventType
from podoba_core.contracts.documents.deliveries import Delivery
from podoba_core.contracts.documents.records import Collection, generate_image_id
from podoba_core.contracts.rpc import indexing

DELIVERY_BATCH_SIZE = 64


class Event(NamedTuple):
    """An event to deliver to each webhook that subscribes to its `type`."""

    cause: str  # unique to the occurrence, since the delivery id is derived from it
    type: EventType
    data: dict[str, Any]


def _build_values(delivery: Delivery) -> dict[str, Any]:
    return {"due_at": delivery.due, "document": delivery.model_dump_json()}


def insert_deliveries(
    connection: sa.Connection, collection_key: int, new_deliveries: Iterable[Delivery]
) -> None:
    """Insert deliveries, skipping those whose id exists."""
    rows = [
        _build_values(delivery)
        | {
            "delivery_id": delivery.id,
            "collection_key": collection_key,
            "webhook": delivery.webhook,
        }
        for delivery in new_deliveries
    ]
    if rows:
        connection.execute(build_upsert(connection, deliveries).on_conflict_do_nothing(), rows)


def build_deliveries(collection: Collection, events: Iterable[Event]) -> Iterator[Delivery]:
    """Return a delivery of each event to each webhook that subscribes to its type."""
    now = time.time()
    return (
        Delivery(
            id=generate_image_id(f"{collection.name}/{webhook_name}/{event.cause}"),
            collection=collection.name,
            webhook=webhook_name,
            type=event.type,
            data=event.data,
            created=now,
            due=now,
        )
        for event in events
        for webhook_name, webhook in collection.webhooks.items()
        if event.type in webhook.events
    )


def post_events(
    connection: sa.Connection, collection: CollectionRow, events: Iterable[Event]
) -> None:
    """Queue a delivery of each event to each of the collection's subscribed webhooks."""
    insert_deliveries(connection, collection.key, build_deliveries(collection.settings, events))


def _match_webhook(collection_key: int, webhook_name: str) -> sa.ColumnElement[bool]:
    return (deliveries.c.collection_key == collection_key) & (deliveries.c.webhook == webhook_name)


def list_due_deliveries(connection: sa.Connection) -> indexing.DueDeliveries:
    """Return up to `DELIVERY_BATCH_SIZE` due deliveries for each webhook, earliest first."""
    has_deliveries = sa.exists().where(deliveries.c.collection_key == collections.c.collection_key)
    batches = []
    for collection in list_collections(connection, IS_ACTIVE, has_deliveries):
        for webhook_name, webhook in collection.settings.webhooks.items():
            query = (
                sa.select(deliveries.c.document)
                .where(
                    _match_webhook(collection.key, webhook_name), deliveries.c.due_at <= time.time()
                )
                .order_by(deliveries.c.due_at)
                .limit(DELIVERY_BATCH_SIZE)
            )
            if due := [*map(Delivery.model_validate_json, fetch_values(connection, query))]:
                batches.append(indexing.WebhookBatch(webhook=webhook, deliveries=due))
    return indexing.DueDeliveries(batches=batches)


def acknowledge_deliveries(
    connection: sa.Connection, request: indexing.AcknowledgeDeliveriesRequest
) -> None:
    """Delete the finished deliveries, and store the next due time of those to retry."""
    connection.execute(
        deliveries.delete().where(is_in(deliveries.c.delivery_id, request.finished_ids))
    )
    for delivery in request.retries:
        statement = deliveries.update().where(deliveries.c.delivery_id == delivery.id)
        connection.execute(statement, _build_values(delivery))


def delete_deliveries(connection: sa.Connection, collection_key: int, webhook_name: str) -> None:
    """Delete all queued deliveries of one webhook."""
    connection.execute(deliveries.delete().where(_match_webhook(collection_key, webhook_name)))


def count_deliveries(connection: sa.Connection) -> int:
    """Return the number of queued deliveries in all collections."""
    return connection.execute(sa.select(sa.func.count()).select_from(deliveries)).scalar_one()
