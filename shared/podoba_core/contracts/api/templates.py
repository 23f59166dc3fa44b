"""The model for semantic templates: stored queries that also label matching images."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from podoba_core.contracts.api.search import Judgments, QueryText, Weights
from podoba_core.contracts.api.sessions import SessionId
from podoba_core.contracts.base import Label, Text

_Centroid = Annotated[list[Annotated[float, Field(ge=-6e4, le=6e4)]], Field(max_length=8192)]


class Template(Judgments):
    """A semantic template: a centroid and a weight for each descriptor, and a threshold.

    Without a `centroid`, one is learned from `session`, from `like` and `unlike`, or from `color`.
    Omitted fields are computed when the template is saved.
    """

    label: Label | None = Field(
        None, description="The label that matching images get; by default the template's name."
    )
    summary: Text = ""
    session: SessionId | None = None
    color: QueryText | None = Field(None, description='A color query, such as "orange=60%, black".')
    weights: Weights = {}
    threshold: float | None = Field(
        None, gt=0, le=100, description="The maximum distance at which an image matches."
    )
    fixed: list[Literal["weights", "threshold"]] = Field(
        [],
        max_length=2,
        description="The fields that the user specified, which are kept when the template is "
        "relearned.",
    )
    partial: bool = Field(
        False, description="True if it was also learned from images that are not in `like`."
    )
    relearn: bool = Field(
        False, description="Learn the template again even though it has a centroid."
    )
    versions: dict[Text, int] = Field(
        {}, max_length=8, description="The version of each descriptor in `centroid`."
    )
    centroid: dict[Text, _Centroid] = Field({}, max_length=8, repr=False)

    @property
    def is_learned(self) -> bool:
        """Whether the template has a centroid that is not to be relearned."""
        return bool(self.centroid) and not self.relearn

    def drop_learned_fields(self) -> Self:
        """Return a copy with only the values that the user specified."""
        if not self.centroid:
            fixed_fields = [
                field_name for field_name in ("weights", "threshold") if getattr(self, field_name)
            ]
            return self.model_copy(update={"fixed": fixed_fields})
        empty_values: dict[str, object] = {"weights": {}, "threshold": None}
        cleared_fields = {
            field_name: empty_value
            for field_name, empty_value in empty_values.items()
            if field_name not in self.fixed
        }
        return self.model_copy(update=cleared_fields | {"centroid": {}, "versions": {}})

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if not (self.centroid or self.session or self.like or self.color):
            raise ValueError("a template needs a session, images to `like`, a color or a centroid")
        if not all(self.weights.values()):
            raise ValueError("each of `weights` must be above 0; omit the descriptor instead")
        if self.color and (self.session or self.like or self.unlike):
            raise ValueError("a template is made from `color` or from images, and not from both")
        if self.session and self.is_learned:
            raise ValueError("a template from a session takes no centroid")
        if self.is_learned and self.weights and self.weights.keys() != self.centroid.keys():
            raise ValueError("weights and centroid name different descriptors; set `relearn`")
        return self


class TemplateEdit(Judgments):
    """Changes to a template. A field that is null keeps its value.

    `like` and `unlike` are merged with the template's judgments, and the newer judgment wins.
    A `color` replaces all but the label and the summary. A `session` starts a new template.
    """

    base: Template | None = Field(None, description="Edited in place of the stored template.")
    session: SessionId | None = None
    color: QueryText | None = None
    weights: Weights | None = None
    threshold: float | None = Field(None, description="As in `Template`, which has its range.")
    label: Label | None = None
    relearn: bool = Field(False, description="Train again; new judgments or weights imply it.")
