"""The order of a verification's steps. All state is in the cursor, so any gateway can continue."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from typing import Any, Literal, get_args

from podoba.gateway.verification import image_blobs, orphans
from podoba_core.contracts.api.jobs import JobProgress
from podoba_core.contracts.api.verification import IntegrityProblem, VerificationPage, Verify
from podoba_core.contracts.base import CollectionName, Message, Text
from podoba_core.contracts.errors import Forbidden, Invalid, NotFound
from podoba_core.contracts.rpc import indexing, verification
from podoba_core.contracts.rpc.operation import CollectionRequest
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus

# One step can hold a statement over a whole collection, such as the start of a rebuild.
STEP_TIMEOUT_SECONDS = 120

# "blobs" precedes "images", whose repair extracts from the thumbnail if an original is lost.
CollectionStep = Literal["counts", "index", "rebuild", "blobs", "images", "points", "orphans"]
_COLLECTION_STEPS = get_args(CollectionStep)
_INDEXING_OPERATIONS = {
    "counts": verification.CHECK_COUNTS,
    "index": verification.CHECK_INDEX,
    "images": verification.CHECK_IMAGES,
    "points": verification.CHECK_POINTS,
}


class _Position(Message):
    """The state of a verification, which is encoded in its cursor."""

    step: CollectionStep | Literal["catalog", "library"]
    collection: CollectionName | None = None
    cursor: Text | None = None  # within the step
    completed: int = 0
    total: int = 0
    # The problem that the step "rebuild" repairs, and reports once it has.
    index_problem: IntegrityProblem | None = None

    def encode_cursor(self) -> str:
        """Return the position as URL-safe text."""
        return urlsafe_b64encode(self.model_dump_json(exclude_defaults=True).encode()).decode()


def _decode_cursor(cursor: str) -> _Position:
    try:
        position = _Position.model_validate_json(urlsafe_b64decode(cursor))
        if (position.step in _COLLECTION_STEPS) == bool(position.collection):
            return position
    except ValueError:
        pass
    raise Invalid("`cursor` is not from an earlier page of a verification")


class Verifier:
    """Runs the one step that `request` asks for.

    `allowed_names` are the collections of a key that is limited to some, and else empty.
    """

    def __init__(
        self, bus: Bus, blobs: BlobStore, request: Verify, allowed_names: Sequence[str]
    ) -> None:
        self._bus = bus
        self._blobs = blobs
        self._request = request
        self._allowed_names = allowed_names
        # None means the whole library.
        self._selected_names = (
            [request.collection] if request.collection else (list(allowed_names) or None)
        )

    def _require_access(self, collection_name: str | None) -> None:
        if collection_name and self._allowed_names and collection_name not in self._allowed_names:
            raise Forbidden(f"this key is not for the collection {collection_name!r}")

    def _find_next_collection(self, after: str = "") -> _Position | None:
        """Return the position that follows the collection named `after`, or None at the end."""
        request = verification.FindCollectionRequest(after=after, names=self._selected_names)
        response = self._bus.call(verification.FIND_COLLECTION, request, "bulk")
        if response.name:
            return _Position(step="counts", collection=response.name, total=response.image_count)
        return None if self._selected_names else _Position(step="library")

    def _find_first_position(self) -> _Position | None:
        if self._request.collection:
            self._bus.call(
                indexing.GET_COLLECTION, CollectionRequest(collection=self._request.collection)
            )
        # A repair must not rely on a corrupt catalog.
        if self._request.repair or not self._selected_names:
            return _Position(step="catalog")
        return self._find_next_collection()

    def _redact_problem(self, problem: IntegrityProblem) -> IntegrityProblem:
        """Remove a detail that names the server's files, if the key is limited."""
        if self._allowed_names and problem.kind in ("damaged_index", "corrupt_catalog"):
            detail = "a key that is not limited to some collections can see the cause"
            return problem.model_copy(update={"detail": detail})
        return problem

    def _run_checks(self, position: _Position) -> VerificationPage:
        bus, blobs, request = self._bus, self._blobs, self._request
        if position.step == "catalog":
            catalog_request = verification.CheckCatalogRequest(is_continued=bool(position.cursor))
            return bus.call(verification.CHECK_CATALOG, catalog_request, "bulk")
        if position.step == "library":
            if self._selected_names:
                raise Invalid("`cursor` is from a verification of all collections")
            return orphans.check_library_orphans(bus, blobs, request)
        if position.step == "orphans":
            assert position.collection
            return orphans.check_collection_orphans(
                bus, blobs, request, position.collection, position.cursor
            )
        fields: dict[str, Any] = {"collection": position.collection, "repair": request.repair}
        if position.step == "rebuild":
            check_request = verification.CheckRequest(**fields)
            page = bus.call(
                verification.CONTINUE_REBUILD, check_request, "bulk", STEP_TIMEOUT_SECONDS
            )
            if page.cursor or not position.index_problem:
                return page
            return VerificationPage(problems=[position.index_problem.mark_repaired()])
        check_request = verification.CheckRequest.parse(fields | {"cursor": position.cursor})
        if position.step == "blobs":
            return image_blobs.check_image_blobs(bus, blobs, check_request)
        return bus.call(
            _INDEXING_OPERATIONS[position.step], check_request, "bulk", STEP_TIMEOUT_SECONDS
        )

    def _find_next_position(self, position: _Position, page: VerificationPage) -> _Position | None:
        """Return the position after `page`, or None if the verification is complete."""
        if page.cursor:
            completed_count = position.completed + page.images
            return position.model_copy(update={"cursor": page.cursor, "completed": completed_count})
        if position.step == "library" or (position.step == "catalog" and page.problems):
            return None
        if position.step in ("catalog", _COLLECTION_STEPS[-1]):
            return self._find_next_collection(position.collection or "")
        step = _COLLECTION_STEPS[_COLLECTION_STEPS.index(position.step) + 1]
        index_problem = None
        if step == "rebuild":
            if page.problems and self._request.repair:
                index_problem = page.problems[0]
            else:
                step = "blobs"
        return _Position(
            step=step,
            collection=position.collection,
            total=position.total,
            index_problem=index_problem,
        )

    def run_step(self) -> VerificationPage:
        """Run the step at the request's cursor, and return its page with the next cursor."""
        self._require_access(self._request.collection)
        cursor = self._request.cursor
        if (position := _decode_cursor(cursor) if cursor else self._find_first_position()) is None:
            return VerificationPage()
        self._require_access(position.collection)
        try:
            page = self._run_checks(position)
        except NotFound:  # the collection was dropped concurrently
            page = VerificationPage()
            next_position = self._find_next_collection(position.collection or "")
        else:
            page = page.model_copy(update={"problems": [*map(self._redact_problem, page.problems)]})
            next_position = self._find_next_position(position, page)
        completed_count = position.completed + page.images
        progress = JobProgress(
            stage=f"checking {'index' if position.step == 'rebuild' else position.step}",
            completed=completed_count,
            total=max(completed_count, position.total) if page.images else None,
        )
        return VerificationPage(
            problems=[] if next_position and next_position.index_problem else page.problems,
            warnings=page.warnings,
            images=page.images if position.step == "images" else 0,
            collection=position.collection,
            progress=page.progress or progress,
            job=page.job,
            cursor=next_position.encode_cursor() if next_position else None,
        )
