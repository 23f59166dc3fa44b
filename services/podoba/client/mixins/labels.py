"""The methods of the Python API that predict labels."""

from collections.abc import Mapping
from typing import Any, TypedDict, Unpack

from podoba.client.arguments import (
    FilterLike,
    NamesLike,
    parse_filter_argument,
    require_image_or_id,
    split_names,
)
from podoba.client.base import BaseCollection
from podoba.client.image_inputs import ImageLike, build_upload
from podoba.client.jobs import ProgressCallback
from podoba_core.contracts.api.jobs import Job
from podoba_core.contracts.api.labels import Annotate, Annotation, Labeller
from podoba_core.contracts.endpoints import label_endpoints


class LabelerOptions(TypedDict, total=False):
    """The fields of a `Labeller`, in the forms that the Python API accepts."""

    method: str | None
    using: NamesLike | Mapping[str, float] | None
    examples: FilterLike | None
    keywords: bool
    names: bool
    words: NamesLike | None


def parse_labeler_options(options: LabelerOptions) -> Labeller | None:
    """Return the labeler, or None if no option is set. A string of `words` is split at commas."""
    fields: dict[str, Any] = {name: value for name, value in options.items() if value}
    if not isinstance(fields.get("using", {}), Mapping):
        fields["using"] = dict.fromkeys(split_names(fields["using"]), 1)
    if isinstance(fields.get("words"), str):
        fields["words"] = split_names(fields["words"]) or [fields["words"].strip(", ")]
    if "examples" in fields:
        fields["examples"] = parse_filter_argument(fields["examples"])
    return Labeller.parse(fields) if fields else None


class LabelsMixin(BaseCollection):
    """Label prediction."""

    def annotate(
        self,
        image: ImageLike | None = None,
        *,
        id: str | None = None,
        **options: Unpack[LabelerOptions],
    ) -> Annotation:
        """Predict the labels of `image`, or of the stored image `id`.

        If any option is given, the options replace the collection's labeler.
        """
        require_image_or_id(image, id)
        request = Annotate.parse({"id": id, "labeller": parse_labeler_options(options)})
        if image is None:
            return self.connection.call(label_endpoints.annotate_stored, self.name, request)
        return self.connection.call(
            label_endpoints.annotate_upload, self.name, build_upload(image), request.labeller
        )

    def relabel(self, progress: ProgressCallback | None = None) -> Job:
        """Update the stored predictions from the current examples, and return the finished job."""
        return self._run_analysis("labels", progress)

    def save_labeller(
        self, progress: ProgressCallback | None = None, **options: Unpack[LabelerOptions]
    ) -> Job:
        """Set the collection's labeler, and label all images. No options restore the default."""
        labeler = parse_labeler_options(options) or Labeller()
        self.connection.call(label_endpoints.save_labeller, self.name, labeler)
        return self.relabel(progress)
