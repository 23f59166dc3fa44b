"""Handlers that merge an edit into a template."""

from contextlib import ExitStack, suppress
from typing import Any

from podoba.gateway.feedback.sessions import SessionService
from podoba.gateway.feedback.templates import TemplateService
from podoba.gateway.handlers import EndpointHandler, bind_endpoint
from podoba.gateway.stored_images import StoredImageReader
from podoba_core.contracts.api.search import Search
from podoba_core.contracts.api.templates import Template, TemplateEdit
from podoba_core.contracts.api.uploads import QueryFiles
from podoba_core.contracts.endpoints import feedback_endpoints
from podoba_core.contracts.errors import Invalid, NotFound


def _merge_changes(template: Template, changes: dict[str, Any]) -> dict[str, Any]:
    """Return the template's fields with `changes` applied. A newer judgment replaces an older."""
    if "color" in changes:
        return template.model_dump(include={"label", "summary"}) | changes

    def merge_ids(field: str, opposite_field: str) -> list[str]:
        old_ids = dict.fromkeys(getattr(template, field))
        kept_ids = [image_id for image_id in old_ids if image_id not in changes[opposite_field]]
        return list(dict.fromkeys([*kept_ids, *changes[field]]))

    merged_fields = {
        "like": merge_ids("like", "unlike"),
        "unlike": merge_ids("unlike", "like"),
        "fixed": sorted({*template.fixed, *(changes.keys() & {"weights", "threshold"})}),
    }
    return template.model_dump() | changes | merged_fields


class TemplateEditService:
    """Turns a `TemplateEdit` into a complete template, and saves that."""

    def __init__(
        self, image_reader: StoredImageReader, sessions: SessionService, templates: TemplateService
    ) -> None:
        self._image_reader = image_reader
        self._sessions = sessions
        self._templates = templates

    def build_handlers(self) -> list[EndpointHandler]:
        """Return the handlers of this service's endpoints."""
        return [
            bind_endpoint(feedback_endpoints.edit_template, self.edit_template),
            bind_endpoint(feedback_endpoints.edit_template_by_upload, self.edit_template),
        ]

    def _find_base(
        self, collection_name: str, template_name: str, edit: TemplateEdit
    ) -> Template | None:
        """Return the template that `edit` applies to, or None if it creates one."""
        if edit.base is None and edit.session is None:
            with suppress(NotFound):
                return self._templates.get_template(collection_name, template_name)
        return edit.base

    def edit_template(
        self,
        collection_name: str,
        template_name: str,
        edit: TemplateEdit,
        files: QueryFiles | None = None,
    ) -> Template:
        """Apply `edit`, and the judgments of `files`, and return the saved template."""
        if files and not (files.like or files.unlike):
            files = None
        fields = edit.model_dump(exclude={"base", "relearn"}, exclude_none=True)
        if edit.relearn or edit.like or edit.unlike or edit.weights or files:
            fields["relearn"] = True
        if base := self._find_base(collection_name, template_name, edit):
            fields = _merge_changes(base, fields)
        # Training skips images that are deleted, so it would not report a mistyped id.
        self._image_reader.require_records(collection_name, [*edit.like, *edit.unlike])
        with ExitStack() as resources:
            if files:
                if edit.session:
                    raise Invalid("`session` cannot be combined with images that are not stored")
                session_id = self._start_session(collection_name, fields["like"], files)
                resources.callback(self._sessions.end_session, collection_name, session_id)
                fields["session"] = session_id
            template = Template.parse(fields)
            return self._templates.save_template(collection_name, template_name, template)

    def _start_session(
        self, collection_name: str, relevant_ids: list[str], files: QueryFiles
    ) -> str:
        """Return the id of a new session, which holds the signatures of `files` for training."""
        stored_ids = []
        if relevant_ids and not files.like:  # a session needs at least one relevant image
            records = self._image_reader.fetch_records(collection_name, relevant_ids)
            stored_ids = [image_id for image_id in relevant_ids if image_id in records]
        return self._sessions.start_session(collection_name, Search(like=stored_ids), files).session
