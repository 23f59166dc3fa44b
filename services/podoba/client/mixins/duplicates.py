"""The methods of the Python API that find duplicates and compare images."""

from collections.abc import Iterator

from podoba.client.arguments import NamesLike, split_names
from podoba.client.base import BaseCollection
from podoba.client.image_inputs import ImageLike, build_upload
from podoba.client.jobs import ProgressCallback
from podoba_core.contracts.api.duplicates import (
    Decision,
    DecisionAction,
    Found,
    Group,
    Grouping,
    GroupingMethod,
    GroupPage,
    Level,
    Lookup,
)
from podoba_core.contracts.api.methods import Profile
from podoba_core.contracts.api.search import Compare, Comparison
from podoba_core.contracts.endpoints import duplicate_endpoints, search_endpoints
from podoba_core.contracts.errors import Forbidden


class DuplicatesMixin(BaseCollection):
    """Duplicate detection and pairwise comparison."""

    def duplicate_pages(
        self,
        level: Level = "copy",
        *,
        method: GroupingMethod = "verified",
        dismissed: bool = False,
        progress: ProgressCallback | None = None,
    ) -> Iterator[GroupPage]:
        """Yield the groups of `duplicates` in pages, with counts of the omitted images."""
        grouping = Grouping.parse({"level": level, "method": method, "dismissed": dismissed})
        if method == "verified":
            try:
                self._run_analysis("copies", progress)
            except Forbidden:  # a read-only key can list the groups of an earlier check
                if "copies" not in self.status().chores:
                    raise
        while True:
            page = self.connection.call(duplicate_endpoints.list_groups, self.name, grouping)
            yield page
            if page.cursor is None:
                return
            grouping = grouping.model_copy(update={"cursor": page.cursor})

    def duplicates(
        self,
        level: Level = "copy",
        *,
        method: GroupingMethod = "verified",
        dismissed: bool = False,
        progress: ProgressCallback | None = None,
    ) -> list[Group]:
        """Check the images that are not checked yet, and return the groups of duplicates."""
        pages = self.duplicate_pages(level, method=method, dismissed=dismissed, progress=progress)
        return [group for page in pages for group in page.groups]

    def check(self, image: ImageLike, level: Level = "copy") -> Found:
        """Return the stored duplicates of `image`, which is not stored."""
        lookup = Lookup.parse({"level": level})
        upload = build_upload(image)
        return self.connection.call(duplicate_endpoints.look_up, self.name, upload, lookup)

    def decide(self, action: DecisionAction, ids: NamesLike | Group) -> None:
        """Dismiss a group, choose its keeper, or undo either decision or both."""
        if isinstance(ids, Group):
            ids = [ids.keep] if action == "keep" else [member.id for member in ids.members]
        decision = Decision.parse({"action": action, "ids": [ids] if isinstance(ids, str) else ids})
        self.connection.call(duplicate_endpoints.decide, self.name, decision)

    def compare(
        self,
        a: ImageLike,
        b: ImageLike,
        *,
        profile: Profile = "standard",
        using: NamesLike = (),
        draw: bool = False,
    ) -> Comparison:
        """Compare two images by each descriptor of `using` or `profile`, and as duplicates."""
        options = Compare.parse({"profile": profile, "using": split_names(using), "draw": draw})
        upload_a, upload_b = build_upload(a), build_upload(b)
        return self.connection.call(search_endpoints.compare, upload_a, upload_b, options)
