"""The methods of the Python API that all its mixins use."""

import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from podoba.client.arguments import FilterLike, parse_filter_argument
from podoba.client.connection import Connection
from podoba.client.jobs import ProgressCallback, wait_for_job
from podoba_core.contracts.analyses import AnalysisName
from podoba_core.contracts.api.images import ImageInfo, Listing
from podoba_core.contracts.api.jobs import CollectionStatus, Job
from podoba_core.contracts.endpoints import collection_endpoints, image_endpoints
from podoba_core.contracts.endpoints.registry import ANALYSIS_ENDPOINTS
from podoba_core.contracts.errors import FilterWarning, NotFound
from podoba_core.contracts.rpc.operation import CollectionRequest

LISTING_PAGE_SIZE = 1000


class BaseCollection:
    """A collection's name, and the connection to its gateway."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection = connection
        self.name = CollectionRequest.parse({"collection": name}).collection

    def status(self) -> CollectionStatus:
        """Return the collection's counts and settings."""
        return self.connection.call(collection_endpoints.get_status, self.name)

    def drop(self, missing_ok: bool = False) -> None:
        """Delete the collection and its uploads."""
        try:
            self.connection.call(collection_endpoints.drop_collection, self.name)
        except NotFound:
            if not missing_ok:
                raise

    def job(self, id: str) -> Job:
        """Return a job's current state."""
        return self.connection.call(image_endpoints.get_job, self.name, id)

    def wait(self, id: str, progress: ProgressCallback | None = None) -> Job:
        """Wait until a job is done, and return it."""
        return wait_for_job(self.connection, self.job(id), progress)

    def _run_analysis(self, analysis_name: AnalysisName, progress: ProgressCallback | None) -> Job:
        """Bring an analysis up to date for all images, and return the finished job."""
        job = self.connection.call(ANALYSIS_ENDPOINTS[analysis_name], self.name)
        return wait_for_job(self.connection, job, progress)

    def images(self, where: FilterLike | None = None) -> Iterator[ImageInfo]:
        """Yield the images that match `where`, fetching them one page at a time."""
        listing = Listing.parse({"where": parse_filter_argument(where), "limit": LISTING_PAGE_SIZE})
        while True:
            page = self.connection.call(
                image_endpoints.list_images_by_long_filter, self.name, listing
            )
            for warning in page.warnings:
                warnings.warn(warning, FilterWarning, stacklevel=2)
            yield from page.images
            if page.cursor is None:
                return
            listing = listing.model_copy(update={"cursor": page.cursor})


@contextmanager
def create_temporary_collection[CollectionType: BaseCollection](
    collection_type: type[CollectionType], connection: Connection
) -> Iterator[CollectionType]:
    """Yield a collection with a random name, and drop it afterwards."""
    collection = collection_type(connection, f"eval-{uuid.uuid4().hex[:12]}")
    try:
        yield collection
    finally:
        collection.drop(missing_ok=True)
