"""The methods of the Python API for templates, concepts and browsing."""

import os
from collections.abc import Mapping
from typing import Any

from podoba.client.arguments import (
    FilterLike,
    NamesLike,
    parse_filter_argument,
    parse_json_file,
    read_text_file,
    split_names,
)
from podoba.client.image_inputs import PathLike
from podoba.client.jobs import ProgressCallback
from podoba.client.mixins.search import JudgedImages, SearchMixin, get_session_id
from podoba_core.contracts.api.browsing import Browse, MapMethod, Overview
from podoba_core.contracts.api.concepts import ConceptFile, Ontology
from podoba_core.contracts.api.sessions import SessionInfo
from podoba_core.contracts.api.templates import Template, TemplateEdit
from podoba_core.contracts.api.uploads import QueryFiles
from podoba_core.contracts.endpoints import feedback_endpoints

type TemplateLike = Template | Mapping[str, Any] | PathLike


class SemanticsMixin(SearchMixin):
    """Templates, concepts and browsing."""

    def templates(self) -> dict[str, Template]:
        """Return the collection's templates by name."""
        return self.connection.call(feedback_endpoints.list_templates, self.name)

    def template(self, name: str) -> Template:
        """Return one template."""
        return self.connection.call(feedback_endpoints.export_template, self.name, name)

    def _load_template(self, source: TemplateLike) -> Template:
        """Parse a template. One without a centroid may name its images by their paths."""
        if isinstance(source, str | os.PathLike):
            template = parse_json_file(Template, source, "template")
        else:
            template = Template.parse(source)
        if template.centroid:
            return template
        judgments = {
            "like": self._resolve_judged_ids(template.like),
            "unlike": self._resolve_judged_ids(template.unlike),
        }
        return template.model_copy(update=judgments)

    def save_template(
        self,
        name: str,
        template: TemplateLike | None = None,
        *,
        session: SessionInfo | str | None = None,
        like: JudgedImages = None,
        unlike: JudgedImages = None,
        color: str | None = None,
        weights: str | Mapping[str, float] | None = None,
        threshold: float | None = None,
        label: str | None = None,
        relearn: bool = False,
        progress: ProgressCallback | None = None,
    ) -> Template:
        """Store a template, wait until it has been applied to all images, and return it.

        `template` or `session` replaces a stored template of the same name. Without them, the
        other arguments are merged into the stored one.
        """
        relevant_ids, relevant_files = self._resolve_judged_images(like)
        irrelevant_ids, irrelevant_files = self._resolve_judged_images(unlike)
        edit = TemplateEdit.parse(
            {
                "base": None if template is None else self._load_template(template),
                "session": None if session is None else get_session_id(session),
                "like": relevant_ids,
                "unlike": irrelevant_ids,
                "color": color,
                "weights": weights,
                "threshold": threshold,
                "label": label,
                "relearn": relearn,
            }
        )
        if relevant_files or irrelevant_files:
            files = QueryFiles(None, relevant_files, irrelevant_files)
            saved_template = self.connection.call(
                feedback_endpoints.edit_template_by_upload, self.name, name, edit, files
            )
        else:
            saved_template = self.connection.call(
                feedback_endpoints.edit_template, self.name, name, edit
            )
        self._run_analysis("templates", progress)
        return saved_template

    def delete_template(self, name: str, progress: ProgressCallback | None = None) -> None:
        """Delete a template, and wait until no image has its label from it."""
        self.connection.call(feedback_endpoints.delete_template, self.name, name)
        self._run_analysis("templates", progress)

    def concepts(self) -> Ontology:
        """Return the built-in and the custom concepts, and the words that define them."""
        return self.connection.call(feedback_endpoints.list_concepts, self.name)

    def save_concepts(self, concepts: PathLike | Mapping[str, str]) -> Ontology:
        """Add a file's concepts, or definitions by name. They replace any of the same name."""
        if isinstance(concepts, Mapping):
            text = "\n".join(f"{name} = {definition}" for name, definition in concepts.items())
        else:
            text = read_text_file(concepts, "concept file")
        file = ConceptFile.parse({"text": text})
        return self.connection.call(feedback_endpoints.save_concepts, self.name, file)

    def delete_concept(self, name: str) -> None:
        """Delete a custom concept."""
        self.connection.call(feedback_endpoints.delete_concept, self.name, name)

    def browse(
        self,
        *,
        map: MapMethod | None = None,
        clusters: int | None = None,
        sample: int = 2000,
        using: NamesLike = (),
        where: FilterLike | None = None,
    ) -> Overview:
        """Return clusters, outliers and a map of at most `sample` images."""
        options = {"map": map, "clusters": clusters, "sample": sample, "using": split_names(using)}
        request = Browse.parse(options | {"where": parse_filter_argument(where)})
        return self.connection.call(feedback_endpoints.browse, self.name, request)
