"""Endpoints that predict labels."""

from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.api.labels import Annotate, Annotation, LabelCounts, Labeller
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.endpoints import forms
from podoba_core.contracts.endpoints.base import CollectionParam, EndpointGroup

group = EndpointGroup("labels")


@group.declare("GET", "labels", "read")
def count_labels(collection: CollectionParam, /) -> LabelCounts:
    """Count the images that have each label, as an assigned and as a predicted one."""


@group.declare("POST", "annotate", "read", request_class="search")
def annotate_stored(collection: CollectionParam, body: Annotate, /) -> Annotation:
    """Predict the labels of a stored image."""


@group.declare("POST", "annotate/upload", "read", form=forms.ANNOTATE_FORM, request_class="search")
def annotate_upload(
    collection: CollectionParam, upload: Upload, labeler: Labeller | None, /
) -> Annotation:
    """Predict the labels of the file, which is not stored."""


@group.declare("PUT", "labeller", "admin")
def save_labeller(collection: CollectionParam, body: Labeller, /) -> None:
    """Set how labels are predicted. The collection's status has the current setting."""


@group.declare("POST", "labelling", "write", status_code=202, waits_for_job=True)
def label_collection(collection: CollectionParam, /) -> Job:
    """Update the stored predictions now, as a job."""
