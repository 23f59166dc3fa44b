"""Detection of the duplicates that an indexed or uploaded image has in a collection."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from podoba.extraction.duplicates.comparison_images import (
    ComparisonImage,
    ComparisonImageLoader,
    IncompleteInputError,
    build_comparison_image,
)
from podoba.extraction.duplicates.pair_verification import compute_link_relation, verify_duplicate
from podoba.extraction.models.runner import OnnxModelRunner
from podoba.extraction.originals import identify_files
from podoba_core.contracts.api.duplicates import LEVELS, DuplicateEvent, Member
from podoba_core.contracts.api.images import FileProperties
from podoba_core.contracts.documents.inspection import Inspection
from podoba_core.contracts.documents.links import Link
from podoba_core.contracts.documents.records import Collection, Record
from podoba_core.contracts.errors import NotFound, Unavailable
from podoba_core.contracts.rpc import analyses, extraction, indexing, tasks
from podoba_core.contracts.rpc.operation import CollectionRequest, Lane
from podoba_core.media.paths import FILE_SCHEME
from podoba_core.pipeline.leases import MAX_BATCH_SECONDS
from podoba_core.pipeline.pixels import decode_pixels
from podoba_core.runtime.bus import Bus
from podoba_core.vision import registry

log = logging.getLogger(__name__)

# If duplicates fill a search's results, it is repeated without them, up to this many searches.
MAX_SEARCH_ROUNDS = 4
HASH_PREFIX_LENGTH = 12

type _Match = tuple[Link, Record]


@dataclass
class _DetectionState:
    """The accumulated results of checking one image.

    Attributes
    ----------
    links_by_hash : dict
        The image's links, by the content hash of the other image.
    compared_hashes : set of str
        The prefixes of the content hashes that the image was compared with.
    matches : list of (Link, Record)
        The duplicate records, each with its link to the image.
    images_by_hash : dict
        The images that were loaded, by content hash.
    """

    links_by_hash: dict[str, Link] = field(default_factory=dict)
    compared_hashes: set[str] = field(default_factory=set)
    matches: list[_Match] = field(default_factory=list)
    images_by_hash: dict[str, ComparisonImage] = field(default_factory=dict)


def _build_members(base: FileProperties, matches: Iterable[_Match]) -> list[Member]:
    """Describe each match relative to the image `base`, the most similar first."""

    def get_sort_key(match: _Match) -> tuple[int, float, str]:
        link, record = match
        return LEVELS.index(link.level), link.distance, record.id

    return [
        Member.from_image(record, link.level, compute_link_relation(link, base, record))
        for link, record in sorted(matches, key=get_sort_key)
    ]


def _is_same_file(a: Record, b: Record) -> bool:
    """Return whether two records refer to one file, for example through a hard link."""
    if not (a.location.startswith(FILE_SCHEME) and b.location.startswith(FILE_SCHEME)):
        return a.location == b.location
    request = extraction.StatFilesRequest(locations=[a.location, b.location])
    stat_a, stat_b = identify_files(request).files
    return bool(stat_a and stat_b and stat_a.inode == stat_b.inode)


def _build_events(
    collection: Collection, record: Record, matches: Iterable[_Match]
) -> dict[str, DuplicateEvent]:
    """Return the webhook events for the `matches` of `record`, keyed by generation.

    Only the later of two duplicates gets an event, so that a receiver never deletes both.
    """
    earlier_matches: dict[str, list[_Match]] = defaultdict(list)
    later_records = {record.generation: record}
    for link, other in matches:
        if link.level == "similar" or _is_same_file(record, other):
            continue
        if set(record.dismissals) & set(other.dismissals):
            continue
        if (other.accepted_at, other.id) < (record.accepted_at, record.id):
            earlier_matches[record.generation].append((link, other))
        elif other.checked_for_copies and not (other.links or other.has_twin):
            # `other` was accepted later but extracted first, so its check did not find `record`.
            later_records[other.generation] = other
            earlier_matches[other.generation].append((link, record))
    return {
        generation: DuplicateEvent(
            id=later_record.id,
            source=later_record.source,
            duplicates=_build_members(later_record, earlier_matches[generation]),
        )
        for generation, later_record in later_records.items()
        if earlier_matches[generation]
        and later_record.accepted_at >= (collection.checking_since or 0)
    }


class DuplicateDetector:
    """Retrieves duplicate candidates from the index, and verifies them by their pixels."""

    def __init__(
        self, bus: Bus, image_loader: ComparisonImageLoader, model_runner: OnnxModelRunner
    ) -> None:
        self._bus = bus
        self._image_loader = image_loader
        self._model_runner = model_runner

    def _verify_candidate(
        self,
        collection_name: str,
        image: ComparisonImage,
        candidate: Record,
        state: _DetectionState,
    ) -> Link | None:
        """Return the link between `image` and `candidate`, or None if they are unrelated.

        Each pair of content hashes is verified once, by whichever image is checked first.
        """
        candidate_hash = str(candidate.sha256)
        if candidate_hash[:HASH_PREFIX_LENGTH] not in state.compared_hashes:
            if image.sha256[:HASH_PREFIX_LENGTH] in candidate.compared_hashes:
                stored_links = (
                    stored_link
                    for stored_link in candidate.links
                    if stored_link.get_other_hash(candidate_hash) == image.sha256
                )
                link = next(stored_links, None)
            else:
                candidate_image = self._image_loader.load_image(collection_name, candidate)
                state.images_by_hash[candidate_hash] = candidate_image
                link = verify_duplicate(image, candidate_image)
            state.compared_hashes.add(candidate_hash[:HASH_PREFIX_LENGTH])
            if link:
                state.links_by_hash[candidate_hash] = link
        return state.links_by_hash.get(candidate_hash)

    def _collect_matches(
        self,
        image: ComparisonImage,
        request: analyses.FindCandidatesRequest,
        lane: Lane,
        state: _DetectionState,
    ) -> None:
        """Search for candidates with `request`, and add the verified ones to `state.matches`."""
        identity_link = Link(a=image.sha256, b=image.sha256, level="exact")
        for _ in range(MAX_SEARCH_ROUNDS):
            response = self._bus.call(analyses.FIND_CANDIDATES, request, lane)
            state.matches += [(identity_link, record) for record in response.exact_copies]
            verified_count = 0
            for candidate in response.records:
                with suppress(NotFound):
                    if link := self._verify_candidate(request.collection, image, candidate, state):
                        state.matches.append((link, candidate))
                        verified_count += 1
            if verified_count < response.saturation_count:
                return
            candidate_hashes = (str(candidate.sha256) for candidate in response.records)
            excluded_hashes = sorted({*request.excluded_hashes, *candidate_hashes})
            request = request.model_copy(update={"excluded_hashes": excluded_hashes})

    def _load_missing_inspections(
        self, record: Record, state: _DetectionState
    ) -> dict[str, Inspection]:
        """Return, by content hash, the inspections that `record` and its copies do not have yet.

        Keeper selection needs them, unless the files are byte-identical.
        """
        copies = [
            other for link, other in state.matches if link.level != "similar" and link.a != link.b
        ]
        if not copies:
            return {}
        uninspected_records = {
            str(member.sha256): member for member in [*copies, record] if not member.inspection
        }
        inspections = {}
        for content_hash, member in uninspected_records.items():
            if image := state.images_by_hash.get(content_hash):
                inspection = image.load_inspection()  # verification may have cached it
            else:
                inspection = self._image_loader.load_inspection(member)
            if inspection:
                inspections[content_hash] = inspection
        return inspections

    def _check_record(
        self, collection: Collection, record: Record
    ) -> analyses.DuplicateCheckResult:
        """Find the duplicates of a stored image, reusing the results of its earlier checks."""
        image = self._image_loader.load_image(collection.name, record)
        state = _DetectionState(
            links_by_hash={link.get_other_hash(image.sha256): link for link in record.links},
            compared_hashes=set(record.compared_hashes),
            images_by_hash={image.sha256: image},
        )
        request = analyses.FindCandidatesRequest(
            collection=collection.name, id=record.id, sha256=image.sha256
        )
        self._collect_matches(image, request, "bulk", state)
        needs_events = collection.webhooks and not (record.links or record.has_twin)
        return analyses.DuplicateCheckResult(
            links=list(state.links_by_hash.values()),
            compared_hashes=sorted(state.compared_hashes),
            has_exact_copy=any(link.a == link.b for link, _ in state.matches),
            inspections=self._load_missing_inspections(record, state),
            events=_build_events(collection, record, state.matches) if needs_events else {},
        )

    def analyze_records(
        self, collection: Collection, records: list[Record]
    ) -> Iterator[tasks.AnalysisResult]:
        """Yield a result for each record, until the bus closes or `MAX_BATCH_SECONDS` elapse."""
        deadline = time.monotonic() + MAX_BATCH_SECONDS
        for record in records:
            if self._bus.closing.is_set() or time.monotonic() > deadline:
                return
            check_result = None
            try:
                check_result = self._check_record(collection, record)
            except NotFound:  # the image was deleted or replaced concurrently
                pass
            except Unavailable:
                raise
            except Exception:  # an error in one image must not fail the whole batch
                log.exception("the duplicate check failed for image %s", record.id)
            yield tasks.AnalysisResult(id=record.id, duplicate_check=check_result)

    def find_duplicates(
        self, request: extraction.FindDuplicatesRequest
    ) -> extraction.DuplicateMatches:
        """Return the stored duplicates of an uploaded image, without storing that image."""
        image = build_comparison_image(request.image)
        collection = self._bus.call(
            indexing.GET_COLLECTION, CollectionRequest(collection=request.collection)
        )
        descriptors = [
            registry.get_descriptor_by_key(collection.active[descriptor_name])
            for descriptor_name in registry.select_duplicate_searches(collection.active)
        ]
        pixels = decode_pixels(request.pixels)
        candidates_request = analyses.FindCandidatesRequest(
            collection=request.collection,
            signatures=self._model_runner.extract_signatures(pixels, descriptors),
            sha256=image.sha256,
        )
        state = _DetectionState()
        try:
            self._collect_matches(image, candidates_request, "query", state)
        except IncompleteInputError:
            return extraction.DuplicateMatches(duplicates=[], needs_complete_input=True)
        return extraction.DuplicateMatches(
            duplicates=_build_members(image.properties, state.matches)
        )
