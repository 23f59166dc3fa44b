"""Endpoints that find and list duplicates, and record decisions about them."""

from collections.abc import Iterator

from podoba_core.contracts.api.duplicates import Decision, Found, Grouping, GroupPage, Lookup
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.endpoints import forms
from podoba_core.contracts.endpoints.base import CollectionParam, EndpointGroup

group = EndpointGroup("duplicates")


@group.declare("POST", "duplicates", "write", status_code=202, waits_for_job=True)
def check_collection(collection: CollectionParam, /) -> Job:
    """Check all images for duplicates, as a job. Later images are checked when they are added."""


@group.declare("GET", "duplicates", "read", request_class="compute")
def list_groups(collection: CollectionParam, query: Grouping, /) -> GroupPage:
    """List the groups among the checked images. An empty page need not be the last one."""


@group.declare(
    "GET",
    "duplicates.csv",
    "read",
    media_type="text/csv",
    download_name="duplicates.csv",
    request_class="compute",
)
def export_groups(collection: CollectionParam, query: Grouping, /) -> Iterator[bytes]:
    """Export all groups as CSV, with one row for each member."""


@group.declare("POST", "duplicates/check", "read", form=forms.LOOKUP_FORM, request_class="search")
def look_up(collection: CollectionParam, upload: Upload, options: Lookup, /) -> Found:
    """Find the stored duplicates of the file, which is not stored."""


@group.declare("POST", "duplicates/decisions", "write")
def decide(collection: CollectionParam, body: Decision, /) -> None:
    """Dismiss a group, choose its keeper, or undo either decision."""
