"""Models for label prediction and its configuration."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field, model_validator

from podoba_core.contracts import limits
from podoba_core.contracts.base import ImageId, Label, Message, Text
from podoba_core.contracts.filters import Where

# The value of `Labeller.method` that disables prediction.
NO_LABELING = "none"


class Prediction(Message):
    """A predicted label."""

    label: str
    confidence: float = Field(description="From 0.5 to 1.")
    examples: list[str] = Field(
        [], description="The ids of the training examples that support the label most."
    )


def merge_predictions(predictions: Iterable[Prediction]) -> list[Prediction]:
    """Return the most confident prediction of each label, by descending confidence."""
    best_by_label: dict[str, Prediction] = {}
    for prediction in sorted(predictions, key=lambda prediction: -prediction.confidence):
        best_by_label.setdefault(prediction.label, prediction)
    return list(best_by_label.values())


class Labeller(Message):
    """The configuration of label prediction.

    Labels are learned from the images that have labels or, with `words`, predicted from the label
    text alone.
    """

    method: Text | None = Field(
        None,
        description='The learning method, from the list of methods; "none" disables prediction.',
    )
    using: dict[Text, Annotated[float, Field(gt=0, le=1e6)]] = Field(
        {}, max_length=16, description="Descriptor weights, by name."
    )
    examples: Where = Field({}, description="Learn only from the images that match this filter.")
    keywords: bool = Field(False, description="Also learn from the keywords embedded in the files.")
    names: bool = Field(
        False, description="Raise a label's confidence if it occurs in the image's name or caption."
    )
    words: list[Label] = Field(
        [],
        max_length=limits.MAX_PREDICTED_LABELS,
        description="Labels to predict without examples.",
    )

    @model_validator(mode="after")
    def _validate_label_source(self) -> Self:
        if self.words and (self.method or self.using or self.examples or self.keywords):
            raise ValueError(
                "`words` needs no examples, so it takes no `method`, `using`, `examples` "
                "or `keywords`"
            )
        return self


class Annotate(Message):
    """A request to predict the labels of one image."""

    id: ImageId | None = Field(None, description="The id of a stored image, instead of an upload.")
    labeller: Labeller | None = Field(None, description="Overrides the collection's configuration.")


class Annotation(Message):
    """The predicted labels of the image `query`."""

    query: str
    labels: list[Prediction]


class LabelCount(Message):
    """The number of images that have a label."""

    label: str
    given: int = Field(description="The number of images to which it is assigned.")
    predicted: int = Field(description="The number of images for which it is predicted.")


class LabelCounts(Message):
    """The labels of a collection, with their image counts."""

    labels: list[LabelCount]
    complete: bool = Field(description="False if the counts come from a sample of the images.")
