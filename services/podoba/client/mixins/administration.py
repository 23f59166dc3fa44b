"""The methods of the Python API for plans, watches, webhooks and backups."""

import os
import tempfile
from pathlib import Path
from typing import Any

from podoba.client.arguments import (
    NamesLike,
    PathsLike,
    PlanLike,
    parse_plan_argument,
    resolve_locations,
    split_names,
)
from podoba.client.base import BaseCollection
from podoba.client.connection import Transport
from podoba.client.image_inputs import PathLike, open_binary_file, to_absolute_path
from podoba_core.contracts.api.events import Watch, Webhook
from podoba_core.contracts.api.jobs import CollectionStatus
from podoba_core.contracts.api.methods import Method, Profile
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.endpoints import collection_endpoints, event_endpoints, library_endpoints
from podoba_core.contracts.errors import Conflict, Invalid, NotFound


class AdministrationMixin(BaseCollection):
    """Plans, watches, webhooks and backups."""

    def collections(self) -> list[CollectionStatus]:
        """Return the status of each collection that the caller can access."""
        return self.connection.call(collection_endpoints.list_collections)

    def methods(self) -> list[Method]:
        """Return all descriptors, stages and plans, including this collection's saved plans."""
        return self.connection.call(collection_endpoints.list_methods, self.name)

    def save_plan(self, name: str, plan: PlanLike) -> None:
        """Save a plan. One named "default" is used by searches that name no plan."""
        parsed_plan = parse_plan_argument(plan)
        if not isinstance(parsed_plan, Plan):
            raise NotFound(f"there is no plan file {parsed_plan}")
        self.connection.call(collection_endpoints.save_plan, self.name, name, parsed_plan)

    def delete_plan(self, name: str) -> None:
        """Delete a saved plan."""
        self.connection.call(collection_endpoints.delete_plan, self.name, name)

    def save_watch(
        self,
        name: str,
        paths: PathsLike,
        *,
        every: float = 300,
        profile: Profile | None = None,
        descriptors: NamesLike = (),
        labels_from_folders: bool = False,
    ) -> None:
        """Keep directories or s3:// prefixes indexed, with a rescan `every` so many seconds.

        The scheduler does this, which runs in `podoba serve` and `podoba up`.
        """
        watch = Watch.parse(
            {
                "paths": resolve_locations(paths),
                "every": every,
                "profile": profile,
                "descriptors": split_names(descriptors),
                "labels_from_folders": labels_from_folders,
            }
        )
        self.connection.call(event_endpoints.save_watch, self.name, name, watch)

    def delete_watch(self, name: str) -> None:
        """Delete a watch. Its images stay in the collection."""
        self.connection.call(event_endpoints.delete_watch, self.name, name)

    def save_webhook(
        self, name: str, url: str, *, events: NamesLike = (), secret: str | None = None
    ) -> Webhook:
        """Save a webhook, and return it with its signing secret, which is not shown again."""
        fields: dict[str, Any] = {"url": url, "secret": secret}
        if event_types := split_names(events):
            fields["events"] = event_types
        webhook = Webhook.parse(fields)
        saved_webhook = self.connection.call(event_endpoints.save_webhook, self.name, name, webhook)
        return saved_webhook or webhook

    def delete_webhook(self, name: str) -> None:
        """Delete a webhook."""
        self.connection.call(event_endpoints.delete_webhook, self.name, name)

    def backup(self, file: PathLike) -> list[str]:
        """Write all collections to a new file, verify it, and return their names."""
        from podoba.gateway.ingestion.backup import verify_backup

        path = Path(to_absolute_path(file))
        if path.exists():
            raise Conflict(f"{path} exists; a backup never overwrites a file")

        def write_backup(transport: Transport) -> list[str]:
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".podoba-") as directory:
                with open(Path(directory, "backup"), "w+b") as stream:
                    os.chmod(stream.name, 0o600)  # it contains the webhooks' secrets
                    stream.writelines(transport.call(library_endpoints.backup))
                    _, settings_by_name = verify_backup(stream)
                    os.fsync(stream.fileno())
                os.rename(stream.name, path)
            return list(settings_by_name)

        try:
            return self.connection.run_action(write_backup)
        except OSError as error:
            raise Invalid(f"cannot write {path}: {error.strerror}") from None

    def restore(self, file: PathLike) -> list[str]:
        """Add a backup's collections, none of which may exist, and return their names."""
        with open_binary_file(to_absolute_path(file)) as stream:
            return self.connection.call(library_endpoints.restore, stream)
