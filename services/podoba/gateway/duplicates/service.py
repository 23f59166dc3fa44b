"""Handlers that list duplicate groups, find one image's duplicates, and record decisions."""

from collections.abc import Iterator
from itertools import batched, chain

from podoba.gateway.duplicates.comparison import (
    PAIR_VERIFICATION_TIMEOUT_SECONDS,
    compare_query_images,
)
from podoba.gateway.duplicates.csv_export import encode_groups_as_csv
from podoba.gateway.duplicates.groups import GroupBuilder
from podoba.gateway.handlers import EndpointHandler, bind_endpoint
from podoba.gateway.query_image import QueryImage, verify_with_escalation
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts import limits
from podoba_core.contracts.api.duplicates import (
    Decision,
    Found,
    Grouping,
    GroupPage,
    Lookup,
    get_levels_up_to,
)
from podoba_core.contracts.api.jobs import CollectionStatus
from podoba_core.contracts.api.search import Compare, Comparison
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.documents.links import Link
from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.endpoints import duplicate_endpoints, search_endpoints
from podoba_core.contracts.errors import Conflict
from podoba_core.contracts.limits import ImageLimits
from podoba_core.contracts.rpc import analyses, extraction, indexing
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.media.paths import FILE_SCHEME
from podoba_core.pipeline.active_descriptors import get_active_descriptors
from podoba_core.pipeline.pixels import encode_pixels
from podoba_core.runtime.bus import Bus

# The largest `gist` distance between near-duplicates. docs/benchmarks.md says how it was fitted.
MAX_GIST_DISTANCE = 0.9
PAGE_TIMEOUT_SECONDS = 120


class DuplicateService:
    """Forms groups from the links that the extraction service has verified."""

    def __init__(
        self, bus: Bus, image_reader: StoredImageReader, image_limits: ImageLimits
    ) -> None:
        self._bus = bus
        self._image_reader = image_reader
        self._image_limits = image_limits

    def build_handlers(self) -> list[EndpointHandler]:
        """Return the handlers of this service's endpoints."""
        return [
            bind_endpoint(duplicate_endpoints.list_groups, self.list_groups),
            bind_endpoint(duplicate_endpoints.export_groups, self.export_groups),
            bind_endpoint(duplicate_endpoints.look_up, self.find_duplicates),
            bind_endpoint(duplicate_endpoints.decide, self.apply_decision),
            bind_endpoint(search_endpoints.compare, self.compare_uploads),
        ]

    def _drop_stale_records(
        self, records: list[Record]
    ) -> tuple[list[Record], dict[str, extraction.FileStat]]:
        """Return the records whose file is unchanged, and the status of those files by image id.

        A file that was deleted or changed after indexing must not become a group's keeper.
        """
        file_records = {
            record.id: record for record in records if record.location.startswith(FILE_SCHEME)
        }
        file_stats: dict[str, extraction.FileStat] = {}
        for batch in batched(file_records.values(), limits.MAX_FILTER_VALUES):
            request = extraction.StatFilesRequest(locations=[record.location for record in batch])
            response = self._bus.call(extraction.STAT_FILES, request, timeout=PAGE_TIMEOUT_SECONDS)
            file_stats |= {
                record.id: file_stat
                for record, file_stat in zip(batch, response.files, strict=True)
                if file_stat and file_stat.file_version == record.file_version
            }
        stale_ids = file_records.keys() - file_stats.keys()
        return [record for record in records if record.id not in stale_ids], file_stats

    def _fetch_gist_links(self, collection_name: str) -> tuple[list[Record], list[Link]]:
        """Return unverified links between the ids of all close images, and those images."""
        collection = self._bus.call(
            indexing.GET_COLLECTION, CollectionRequest(collection=collection_name)
        )
        gist_key = get_active_descriptors(collection, ["gist"])["gist"].key
        request = analyses.ListNearPairsRequest(
            collection=collection_name, key=gist_key, distance=MAX_GIST_DISTANCE
        )
        links: list[Link] = []
        while True:
            page = self._bus.call(analyses.LIST_NEAR_PAIRS, request, "bulk", PAGE_TIMEOUT_SECONDS)
            links += [
                Link(
                    a=min(first_id, second_id),
                    b=max(first_id, second_id),
                    level="similar",
                    distance=round(distance / MAX_GIST_DISTANCE, 4),
                )
                for first_id, second_id, distance in page.pairs
            ]
            if page.cursor is None:
                break
            request = request.model_copy(update={"cursor": page.cursor})
        linked_ids = {image_id for link in links for image_id in (link.a, link.b)}
        records = [
            record
            for batch in batched(linked_ids, limits.MAX_FILTER_VALUES)
            for record in self._image_reader.fetch_records(collection_name, batch).values()
        ]
        return records, links

    def _fetch_status(self, collection_name: str) -> CollectionStatus:
        return self._bus.call(indexing.GET_STATUS, CollectionRequest(collection=collection_name))

    def _count_failed_checks(self, collection_name: str) -> int:
        request = analyses.AnalysisRequest(collection=collection_name, kind="copies")
        return self._bus.call(analyses.COUNT_FAILED, request, "bulk", PAGE_TIMEOUT_SECONDS).count

    def list_groups(self, collection_name: str, grouping: Grouping) -> GroupPage:
        """Return one page of groups. The method "gist" returns all groups in one page."""
        is_verified = grouping.method == "verified"
        cursor, unchecked_count, failed_count = None, 0, 0
        if is_verified:
            status = self._fetch_status(collection_name)
            unchecked_count = status.chores.get("copies", status.images)
            if grouping.cursor is None:
                failed_count = self._count_failed_checks(collection_name)
            request = analyses.ListLinkedRequest(
                collection=collection_name, level=grouping.level, cursor=grouping.cursor
            )
            page = self._bus.call(analyses.LIST_LINKED, request, "bulk", PAGE_TIMEOUT_SECONDS)
            records, cursor = page.records, page.cursor
            levels = get_levels_up_to(grouping.level)
            links = [link for record in records for link in record.links if link.level in levels]
        else:
            records, links = self._fetch_gist_links(collection_name)
        current_records, file_stats = self._drop_stale_records(records)
        builder = GroupBuilder(current_records, links, file_stats, is_verified)
        return GroupPage(
            groups=builder.build_groups(grouping.dismissed),
            cursor=cursor,
            unchecked=unchecked_count,
            failed=failed_count,
            stale=len(records) - len(current_records),
        )

    def iterate_group_pages(self, collection_name: str, grouping: Grouping) -> Iterator[GroupPage]:
        """Yield all pages of groups, starting at the cursor of `grouping`."""
        while True:
            yield (page := self.list_groups(collection_name, grouping))
            if page.cursor is None:
                return
            grouping = grouping.model_copy(update={"cursor": page.cursor})

    def export_groups(self, collection_name: str, grouping: Grouping) -> Iterator[bytes]:
        """Return all groups as chunks of CSV."""
        pages = self.iterate_group_pages(collection_name, grouping)
        first_page = next(pages)  # an error is then raised before the response starts
        if first_page.unchecked and "copies" not in self._fetch_status(collection_name).chores:
            raise Conflict("the collection was never checked for copies; POST to /duplicates first")
        return encode_groups_as_csv(
            group for page in chain([first_page], pages) for group in page.groups
        )

    def find_duplicates(self, collection_name: str, upload: Upload, lookup: Lookup) -> Found:
        """Return the stored duplicates of an uploaded image, closest first."""
        image = QueryImage(upload, self._image_limits)

        def request_matches(is_complete: bool) -> extraction.DuplicateMatches:
            request = extraction.FindDuplicatesRequest(
                collection=collection_name,
                image=image.build_comparison_input(is_complete),
                pixels=encode_pixels(image.decoded_image),
            )
            return self._bus.call(
                extraction.FIND_DUPLICATES, request, timeout=PAIR_VERIFICATION_TIMEOUT_SECONDS
            )

        levels = get_levels_up_to(lookup.level)
        matches = verify_with_escalation(request_matches).duplicates
        members = {member.id: member for member in matches if member.level in levels}
        records = self._image_reader.fetch_records(collection_name, [*members]) if members else {}
        current_ids = {record.id for record in self._drop_stale_records([*records.values()])[0]}
        duplicates = [member for member in members.values() if member.id in current_ids]
        return Found(query=image.name, duplicates=duplicates)

    def apply_decision(self, collection_name: str, decision: Decision) -> None:
        """Store a dismissal or a choice of keeper, or undo one."""
        request = analyses.DecisionRequest(collection=collection_name, decision=decision)
        self._bus.call(analyses.APPLY_DECISION, request)

    def compare_uploads(self, a: Upload, b: Upload, options: Compare) -> Comparison:
        """Decode two uploads, and compare them."""
        image_a, image_b = QueryImage(a, self._image_limits), QueryImage(b, self._image_limits)
        return compare_query_images(self._bus, image_a, image_b, options)
