"""Endpoints for feedback sessions, templates, concepts and browsing."""

from podoba_core.contracts.api.browsing import Browse, Overview
from podoba_core.contracts.api.concepts import ConceptFile, Ontology
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.api.search import ResultOptions, Search
from podoba_core.contracts.api.sessions import Session, SessionInfo, Step
from podoba_core.contracts.api.templates import Template, TemplateEdit
from podoba_core.contracts.api.uploads import QueryFiles
from podoba_core.contracts.base import Name
from podoba_core.contracts.endpoints import forms
from podoba_core.contracts.endpoints.base import CollectionParam, EndpointGroup

group = EndpointGroup("feedback")


@group.declare(
    "POST", "sessions", "write", status_code=201, omits_none=True, request_class="search"
)
def start_session(collection: CollectionParam, body: Search, /) -> Session:
    """Run a search, and store it as a session that takes rounds of feedback."""


@group.declare(
    "POST",
    "sessions/upload",
    "write",
    status_code=201,
    omits_none=True,
    form=forms.SEARCH_FORM,
    request_class="search",
)
def start_session_by_upload(
    collection: CollectionParam, request: Search, files: QueryFiles, /
) -> Session:
    """Start a session with files. Their signatures are stored with it, and the files are not."""


@group.declare("GET", "sessions", "write")
def list_sessions(collection: CollectionParam, /) -> list[SessionInfo]:
    """List the 100 most recently used sessions."""


@group.declare("GET", "sessions/{session}", "read", omits_none=True, request_class="search")
def show_session(collection: CollectionParam, session: str, options: ResultOptions, /) -> Session:
    """Get a session's current hits."""


@group.declare("POST", "sessions/{session}", "write", omits_none=True, request_class="search")
def mark_or_undo(collection: CollectionParam, session: str, body: Step, /) -> Session:
    """Add a round of judgments to a session, undo the last round, or both."""


@group.declare("DELETE", "sessions/{session}", "write")
def end_session(collection: CollectionParam, session: str, /) -> None:
    """Delete a session."""


@group.declare("GET", "templates", "read", omits_none=True)
def list_templates(collection: CollectionParam, /) -> dict[str, Template]:
    """List the collection's templates by name."""


@group.declare("GET", "templates/{name}", "read", omits_none=True)
def export_template(collection: CollectionParam, name: Name, /) -> Template:
    """Get a template, in the form in which another collection can import it."""


@group.declare("PUT", "templates/{name}", "write", omits_none=True, request_class="compute")
def save_template(collection: CollectionParam, name: Name, body: Template, /) -> Template:
    """Create or replace a template. `POST /fitting` waits until it is applied to all images."""


@group.declare("PATCH", "templates/{name}", "write", omits_none=True, request_class="compute")
def edit_template(collection: CollectionParam, name: Name, body: TemplateEdit, /) -> Template:
    """Merge judgments and settings into a template, or create the template from them."""


@group.declare(
    "PATCH",
    "templates/{name}/upload",
    "write",
    omits_none=True,
    form=forms.TEMPLATE_EDIT_FORM,
    request_class="compute",
)
def edit_template_by_upload(
    collection: CollectionParam, name: Name, edit: TemplateEdit, files: QueryFiles, /
) -> Template:
    """Edit a template with judged files, which are not stored."""


@group.declare("DELETE", "templates/{name}", "write")
def delete_template(collection: CollectionParam, name: Name, /) -> None:
    """Delete a template."""


@group.declare("POST", "fitting", "write", status_code=202, waits_for_job=True)
def fit_collection(collection: CollectionParam, /) -> Job:
    """Apply the templates to all images now, as a job."""


@group.declare("GET", "concepts", "read")
def list_concepts(collection: CollectionParam, /) -> Ontology:
    """List the concepts, and the words that definitions can use."""


@group.declare("POST", "concepts", "write")
def save_concepts(collection: CollectionParam, body: ConceptFile, /) -> Ontology:
    """Add the file's concepts, which replace any that have the same names."""


@group.declare("DELETE", "concepts/{name}", "write")
def delete_concept(collection: CollectionParam, name: str, /) -> None:
    """Delete one of the collection's custom concepts."""


@group.declare("POST", "browse", "read", request_class="compute")
def browse(collection: CollectionParam, body: Browse, /) -> Overview:
    """Compute clusters, outliers and a map of a sample of the images."""
