"""The kinds of task in the `tasks` table, and what differs between them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from podoba.indexing.catalog import examples
from podoba.indexing.catalog.collections import CollectionRow
from podoba.indexing.catalog.filters import Condition
from podoba.indexing.catalog.schema import images
from podoba_core.contracts import analyses
from podoba_core.contracts.analyses import AnalysisName
from podoba_core.contracts.documents.records import Collection, hash_json
from podoba_core.contracts.rpc.operation import SIGNATURE_SERVICES
from podoba_core.vision.registry import select_duplicate_searches


@dataclass(frozen=True)
class TaskKind:
    """A kind of task. The bulk workers of `service` claim it; with None, indexing runs it."""

    name: str
    service: str | None = None


@dataclass(frozen=True, kw_only=True)
class AnalysisKind(TaskKind):
    """A task that runs on every searchable image, and again whenever its inputs change.

    Attributes
    ----------
    hash_inputs : callable
        Returns a hash of all inputs of the analysis, or "" to disable it.
    get_conditions : callable
        Returns the conditions on `images` that restrict the analysis.
    result_field : str or None
        Once the analysis is disabled, it runs a last time on the images that have a term in this
        field, to remove their results.
    delays_import : bool
        Whether the job of an import waits for the analysis.
    """

    name: AnalysisName
    hash_inputs: Callable[[sa.Connection, CollectionRow], str]
    get_conditions: Callable[[Collection], list[Condition]] = lambda _: []
    result_field: str | None = None
    delays_import: bool = False


def _hash_copy_inputs(_: sa.Connection, collection: CollectionRow) -> str:
    settings = collection.settings
    keys = [settings.active[name] for name in select_duplicate_searches(settings.active)]
    return hash_json(keys) if keys and settings.checking_since is not None else ""


def _hash_label_inputs(connection: sa.Connection, collection: CollectionRow) -> str:
    return examples.hash_training_set(connection, collection, collection.settings.labeller)


def _hash_template_inputs(_: sa.Connection, collection: CollectionRow) -> str:
    settings = collection.settings
    return hash_json([settings.templates, settings.active]) if settings.templates else ""


def list_example_kinds(settings: Collection) -> list[str]:
    """Return the kinds of example that get no predicted labels."""
    return ["corrected"] if settings.labeller.words else ["corrected", "given"]


def _exclude_examples(settings: Collection) -> list[Condition]:
    return [sa.func.coalesce(images.c.example_kind, "").not_in(list_example_kinds(settings))]


# The stages of extraction, in order. Each passes an image on to the next that it needs.
EXTRACTION_STAGES = tuple(TaskKind(service, service) for service in SIGNATURE_SERVICES)
EXTRACTION = EXTRACTION_STAGES[0]
# Asks the bucket whether an image's object exists. It belongs to the image, not to one version.
OBJECT_CHECK = TaskKind("object_check", "extraction")

# What the analyses that depend on more than the image add to their declarations.
_ANALYSIS_OPTIONS: dict[AnalysisName, dict[str, Any]] = {
    "copies": {"hash_inputs": _hash_copy_inputs},
    "labels": {
        "hash_inputs": _hash_label_inputs,
        "get_conditions": _exclude_examples,
        "result_field": "predicted_labels",
    },
    "templates": {"hash_inputs": _hash_template_inputs, "result_field": "templates"},
}


def _build_analysis_kind(name: AnalysisName) -> AnalysisKind:
    spec = analyses.ANALYSES[name]
    options: dict[str, Any] = (
        {"hash_inputs": lambda *_: spec.version} if spec.version else _ANALYSIS_OPTIONS[name]
    )
    return AnalysisKind(
        name=name, service=spec.service, delays_import=spec.delays_import, **options
    )


_ANALYSES_BY_NAME = {name: _build_analysis_kind(name) for name in analyses.ANALYSES}
ANALYSES = tuple(_ANALYSES_BY_NAME.values())
LABELS = _ANALYSES_BY_NAME["labels"]

# Writes an image's point to the vector index, or deletes it there.
INDEX_UPDATE = TaskKind("index_update")
# Deletes the blobs of the generation in the argument.
BLOB_DELETION = TaskKind("blob_deletion")
# The same, after a delay, for blobs that another process may be writing. An upload that is
# accepted in time cancels it.
ORPHAN_DELETION = TaskKind("orphan_deletion")
# Compares the inputs of a collection's analyses with their stored hashes.
REFRESH = TaskKind("refresh")

# The kinds that work on one version of an image, and end with it.
VERSION_KINDS = (*EXTRACTION_STAGES, *ANALYSES)
WORKER_KINDS: dict[str, TaskKind] = {kind.name: kind for kind in (*VERSION_KINDS, OBJECT_CHECK)}
