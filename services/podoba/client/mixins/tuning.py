"""The method of the Python API that learns a plan."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from podoba.client.arguments import NamesLike, split_names
from podoba.client.base import create_temporary_collection
from podoba.client.image_inputs import PathLike, to_absolute_path
from podoba.client.jobs import ProgressCallback
from podoba.client.mixins.administration import AdministrationMixin
from podoba.client.mixins.evaluation import EvaluationMixin
from podoba.client.mixins.ingestion import IngestionMixin
from podoba_core.contracts.api.jobs import CollectionStatus
from podoba_core.contracts.api.labels import NO_LABELING
from podoba_core.contracts.api.methods import Method, Profile
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.api.tuning import Tune, Tuning
from podoba_core.contracts.endpoints import evaluation_endpoints
from podoba_core.contracts.errors import Invalid, NotFound

# Of these families, the descriptors that need no model are candidates by default.
DEFAULT_DESCRIPTOR_FAMILIES = ("color", "texture", "local")


def _infer_profile(status: CollectionStatus | None, descriptors: Sequence[Method]) -> Profile:
    """Return "fast" for a collection that has none of the standard profile's models."""
    model_descriptors = {
        descriptor.name
        for descriptor in descriptors
        if "standard" in descriptor.details["profiles"] and "model" in descriptor.details
    }
    return "fast" if status and model_descriptors.isdisjoint(status.descriptors) else "standard"


def _list_default_candidates(descriptors: Sequence[Method]) -> list[str]:
    return [
        descriptor.name
        for descriptor in descriptors
        if descriptor.details["family"] in DEFAULT_DESCRIPTOR_FAMILIES
        and "model" not in descriptor.details
    ]


def _list_missing_descriptors(
    plan: Plan, descriptors: Sequence[Method], status: CollectionStatus | None
) -> list[str]:
    """Return the descriptors that `plan` uses and the collection has not extracted."""
    used_names = {name for stage in plan.stages for name in stage.using}
    stored_names = status.descriptors if status else []
    return [
        descriptor.name
        for descriptor in descriptors
        if descriptor.name in used_names and descriptor.details["stored_as"] not in stored_names
    ]


class TuningMixin(IngestionMixin, EvaluationMixin, AdministrationMixin):
    """Learning a plan from labeled images."""

    def tune(
        self,
        folder: PathLike | None = None,
        *,
        name: str | None = "tuned",
        budget_ms: float | None = None,
        using: NamesLike = (),
        labels: PathLike | None = None,
        profile: Profile | None = None,
        progress: ProgressCallback | None = None,
    ) -> Tuning:
        """Learn a plan from a directory of labeled images, and save it unless `name` is None.

        Without `folder`, it is learned from this collection's labels and descriptors.
        """
        request = Tune.parse({"name": name, "using": split_names(using), "budget_ms": budget_ms})
        if folder is not None:
            table_path = Path(to_absolute_path(labels)) if labels else None
            directory = Path(to_absolute_path(folder))
            return self._tune_on_directory(directory, table_path, request, profile, progress)
        if labels or profile:
            raise Invalid("`labels` and `profile` apply to a folder, so `folder` is required")
        return self._run_computation(evaluation_endpoints.tune, request, Tuning, progress)

    def _find_status(self) -> CollectionStatus | None:
        with suppress(NotFound):
            return self.status()
        return None

    def _tune_on_directory(
        self,
        directory: Path,
        table_path: Path | None,
        request: Tune,
        profile: Profile | None,
        progress: ProgressCallback | None,
    ) -> Tuning:
        """Index a sample of `directory` in a temporary collection, and tune on that."""
        # Imported late, since they load NumPy and OpenCV.
        from podoba.client.labeled_sample import sample_labeled_images
        from podoba_core.pipeline.active_descriptors import resolve_descriptor

        for descriptor_name in request.using:
            resolve_descriptor(descriptor_name)
        images_by_path, failures = sample_labeled_images(directory, table_path)
        methods, status = self.methods(), self._find_status()
        descriptors = [method for method in methods if method.kind == "descriptor"]
        plans = {method.name: method.details for method in methods if method.kind == "plan"}
        profile = profile or _infer_profile(status, descriptors)
        with create_temporary_collection(TuningMixin, self.connection) as sample:
            candidates = request.using or _list_default_candidates(descriptors)
            sample.index(profile=profile, descriptors=candidates)
            if request.name and request.name != "default":  # rejects a bad name before the work
                sample.save_plan(request.name, plans["fast"])
            if "default" in plans:
                sample.save_plan("default", plans["default"])
                sample.index(descriptors="default")
            sample.save_labeller(method=NO_LABELING)
            failures += sample.index(list(images_by_path), progress=progress).failed
            ready_ids = {image.id for image in sample.images({"state": "ready"})}
            changes = (
                {"id": image.id, "labels": image.labels}
                for image in images_by_path.values()
                if image.id in ready_ids
            )
            sample.change(changes, imported=True)
            result = sample._run_computation(evaluation_endpoints.tune, request, Tuning, progress)
        if request.name:
            if status is None:
                self.index(profile=profile)
            self.save_plan(request.name, result.plan)
            status = self.status()
        missing_descriptors = _list_missing_descriptors(result.plan, descriptors, status)
        return result.model_copy(update={"lacking": missing_descriptors, "left_out": failures})
