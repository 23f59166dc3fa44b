"""Checks on a search request that involve its uploaded files, which `Search` does not hold."""

from podoba_core.contracts import limits
from podoba_core.contracts.api.search import Search
from podoba_core.contracts.api.uploads import QueryFiles
from podoba_core.contracts.errors import Invalid, TooLarge

_QUERY_CHOICES = "either an image or one of `id`, `arrangement`, `color`, `concept` and `template`"


def validate_search(request: Search, files: QueryFiles) -> None:
    """Raise `Invalid` unless the request has one query and only options that apply to it.

    Raises `TooLarge` if it has too many uploaded relevance judgments.
    """
    query_count = len(request.non_upload_queries) + (1 if files.query else 0)
    if query_count > 1:
        raise Invalid(f"a search takes {_QUERY_CHOICES}; got {query_count}")
    has_visual_query = bool(query_count or request.like or files.like)
    if not (has_visual_query or request.text):
        raise Invalid(f"a search requires `text`, `like`, or {_QUERY_CHOICES}")
    if request.sketch and not files.query:
        raise Invalid("`sketch` requires an uploaded image")
    if (request.box or request.regions) and not (files.query or request.id):
        raise Invalid("`box` and `regions` require an image or `id`")
    if (request.concept or request.template) and (request.plan or request.using):
        raise Invalid("`plan` and `using` do not apply to a search by `concept` or `template`")
    if not has_visual_query and (
        request.plan not in (None, "text") or request.using not in (None, "siglip2")
    ):
        raise Invalid("`plan` and `using` do not apply to a search by `text` alone")
    if (file_count := len(files.like) + len(files.unlike)) > limits.MAX_JUDGED_FILES:
        raise TooLarge(
            f"`like` and `unlike` take at most {limits.MAX_JUDGED_FILES} uploaded images; "
            f"got {file_count}"
        )
