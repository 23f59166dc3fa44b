"""The list of all endpoints."""

from podoba_core.contracts.analyses import AnalysisName
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.endpoints import (
    collection_endpoints,
    duplicate_endpoints,
    evaluation_endpoints,
    event_endpoints,
    feedback_endpoints,
    image_endpoints,
    label_endpoints,
    library_endpoints,
    search_endpoints,
)
from podoba_core.contracts.endpoints.base import Endpoint

ENDPOINTS = [
    *collection_endpoints.group.endpoints,
    *image_endpoints.group.endpoints,
    *search_endpoints.group.endpoints,
    *evaluation_endpoints.group.endpoints,
    *duplicate_endpoints.group.endpoints,
    *label_endpoints.group.endpoints,
    *feedback_endpoints.group.endpoints,
    *event_endpoints.group.endpoints,
    *library_endpoints.group.endpoints,
]

# The endpoint that runs each analysis on a whole collection.
ANALYSIS_ENDPOINTS: dict[AnalysisName, Endpoint[[str], Job]] = {
    "copies": duplicate_endpoints.check_collection,
    "labels": label_endpoints.label_collection,
    "templates": feedback_endpoints.fit_collection,
}
