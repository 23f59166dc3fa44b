"""The methods of the Python API that search, with and without feedback, and segment."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from podoba.client.arguments import (
    FilterLike,
    PlanLike,
    parse_filter_argument,
    parse_plan_argument,
    require_image_or_id,
    validate_image_id,
)
from podoba.client.base import BaseCollection
from podoba.client.image_inputs import ImageLike, build_upload
from podoba_core.contracts.api.browsing import Placed
from podoba_core.contracts.api.duplicates import Member
from podoba_core.contracts.api.images import ImageInfo, Listing
from podoba_core.contracts.api.regions import DEFAULT_SEGMENTER, Segment, Segmentation
from podoba_core.contracts.api.search import Hit, ResultOptions, Search, SearchResult
from podoba_core.contracts.api.sessions import Session, SessionInfo, Step
from podoba_core.contracts.api.uploads import QueryFiles, Upload
from podoba_core.contracts.endpoints import feedback_endpoints, image_endpoints, search_endpoints
from podoba_core.contracts.errors import Invalid
from podoba_core.media.paths import format_path

StoredImageTypes = Hit | ImageInfo | Member | Placed
# One or several results, ids or images.
type JudgedImages = StoredImageTypes | ImageLike | Iterable[StoredImageTypes | ImageLike] | None


class ViewOptions(TypedDict, total=False):
    """The fields of `ResultOptions`."""

    limit: int
    explain: bool
    ask: bool


class SearchOptions(ViewOptions, total=False):
    """The fields of a `Search`, in the forms that the Python API accepts."""

    id: str | None
    text: str | None
    box: str | Sequence[float] | None
    regions: str | int | None
    weights: str | Mapping[str, float] | None
    arrangement: str | None
    color: str | None
    sketch: ImageLike | None
    concept: str | None
    template: str | None
    like: JudgedImages
    unlike: JudgedImages
    feedback: str | None
    plan: PlanLike | None
    using: str | None
    where: FilterLike | None
    group_by: str | None


def _list_judged_images(images: Any) -> list[Any]:
    """Return `images` as a list. Text, a model, a file and an array are each one image."""
    if images is None:
        return []
    is_single_image = (
        isinstance(images, str | bytes | StoredImageTypes)
        or hasattr(images, "read")
        or hasattr(images, "__array__")
        or not isinstance(images, Iterable)
    )
    return [images] if is_single_image else list(images)


def get_session_id(session: SessionInfo | str) -> str:
    """Return the id of a session that is given as a result or as an id."""
    return session.session if isinstance(session, SessionInfo) else session


class SearchMixin(BaseCollection):
    """Search, feedback sessions and segmentation."""

    def _find_ids(self, field: str, value: str) -> list[str]:
        """Return the ids of at most two images whose `field` equals `value`."""
        listing = Listing.parse({"where": {field: value}, "limit": 2})
        page = self.connection.call(image_endpoints.list_images_by_long_filter, self.name, listing)
        return [image.id for image in page.images]

    def id_of(self, name: str | os.PathLike[str]) -> str | None:
        """Return the id of the stored image whose id or file is `name`, or None."""
        if isinstance(name, str) and self._find_ids("id", format_path(name)):
            return name
        path = os.path.realpath(os.path.expanduser(name))
        image_ids = self._find_ids("source", format_path(path))
        return image_ids[0] if len(image_ids) == 1 else None

    def _resolve_judged_images(self, images: JudgedImages) -> tuple[list[str], list[Upload]]:
        """Return the ids of the images that are stored, and uploads of the others."""
        image_ids, uploads = [], []
        for image in _list_judged_images(images):
            if isinstance(image, StoredImageTypes):
                image_ids.append(image.id)
            elif isinstance(image, str) and not os.path.exists(os.path.expanduser(image)):
                image_ids.append(image)
            elif isinstance(image, str | os.PathLike) and (image_id := self.id_of(image)):
                image_ids.append(image_id)
            else:
                uploads.append(build_upload(image))
        return image_ids, uploads

    def _resolve_judged_ids(self, images: JudgedImages) -> list[str]:
        """Return the images' ids, or raise `Invalid` if one is not stored."""
        image_ids, uploads = self._resolve_judged_images(images)
        if uploads:
            raise Invalid(f"{uploads[0].name} is not in the collection; index it, or start with it")
        return image_ids

    def _build_search(
        self, image: ImageLike | None, options: SearchOptions
    ) -> tuple[Search, QueryFiles | None]:
        """Return the request, and its files if it has any."""
        fields: dict[str, Any] = {
            name: value for name, value in options.items() if value is not None
        }
        if "sketch" in fields:
            if image is not None:
                raise Invalid("give either an image or a `sketch`; got both")
            image, fields["sketch"] = fields["sketch"], True
        if "regions" in fields:
            fields["regions"] = str(fields["regions"])
        fields["like"], relevant_files = self._resolve_judged_images(fields.get("like"))
        fields["unlike"], irrelevant_files = self._resolve_judged_images(fields.get("unlike"))
        fields["plan"] = parse_plan_argument(fields.get("plan"))
        fields["where"] = parse_filter_argument(fields.get("where"))
        request = Search.parse(
            {name: value for name, value in fields.items() if value not in ([], {}, None)}
        )
        if image is None and not relevant_files and not irrelevant_files:
            return request, None
        query = None if image is None else build_upload(image)
        return request, QueryFiles(query, relevant_files, irrelevant_files)

    def search(
        self, image: ImageLike | None = None, **options: Unpack[SearchOptions]
    ) -> SearchResult:
        """Find the images most similar to `image` or the stored image `id`, or that match `text`.

        `like` and `unlike` make it one round of feedback. Those images are not among the hits.
        """
        request, files = self._build_search(image, options)
        if files:
            return self.connection.call(
                search_endpoints.search_by_upload, self.name, request, files
            )
        return self.connection.call(search_endpoints.search_by_id_or_words, self.name, request)

    def start_session(
        self, image: ImageLike | None = None, **options: Unpack[SearchOptions]
    ) -> Session:
        """Run a search, and store it as a session that `mark` and `undo` continue."""
        request, files = self._build_search(image, options)
        if files:
            return self.connection.call(
                feedback_endpoints.start_session_by_upload, self.name, request, files
            )
        return self.connection.call(feedback_endpoints.start_session, self.name, request)

    def mark(
        self,
        session: SessionInfo | str,
        like: JudgedImages = None,
        unlike: JudgedImages = None,
        *,
        undo: bool = False,
        **view: Unpack[ViewOptions],
    ) -> Session:
        """Add a round of judgments to a session. With `undo`, it replaces the last round."""
        judgments = {
            "like": self._resolve_judged_ids(like),
            "unlike": self._resolve_judged_ids(unlike),
        }
        step = Step.parse({**judgments, "undo": undo, **view})
        session_id = get_session_id(session)
        if step.like or step.unlike or step.undo:
            return self.connection.call(
                feedback_endpoints.mark_or_undo, self.name, session_id, step
            )
        options = ResultOptions.parse(view)  # this endpoint needs only the read scope
        return self.connection.call(feedback_endpoints.show_session, self.name, session_id, options)

    def undo(self, session: SessionInfo | str, **view: Unpack[ViewOptions]) -> Session:
        """Remove a session's last round."""
        return self.mark(session, undo=True, **view)

    def session(self, session: SessionInfo | str, **view: Unpack[ViewOptions]) -> Session:
        """Return a session with its current hits."""
        return self.mark(session, **view)

    def sessions(self) -> list[SessionInfo]:
        """Return the 100 most recently used sessions."""
        return self.connection.call(feedback_endpoints.list_sessions, self.name)

    def end_session(self, session: SessionInfo | str) -> None:
        """Delete a session."""
        self.connection.call(feedback_endpoints.end_session, self.name, get_session_id(session))

    def segment(
        self,
        image: ImageLike | None = None,
        *,
        id: str | None = None,
        method: str = DEFAULT_SEGMENTER,
        overlay: bool = False,
        labels: bool = False,
    ) -> Segmentation:
        """Return the regions of `image`, or of the stored image `id`."""
        require_image_or_id(image, id)
        options = Segment.parse({"method": method, "overlay": overlay, "labels": labels})
        if image is None:
            return self.connection.call(
                search_endpoints.segment_stored, self.name, validate_image_id(id), options
            )
        return self.connection.call(search_endpoints.segment_upload, build_upload(image), options)
