"""Models for tuning: learning a search plan from a collection's labels."""

from pydantic import Field

from podoba_core.contracts.api.jobs import Failure
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.base import Message, Name, Text


class Tune(Message):
    """A request to learn a plan."""

    name: Name | None = Field(None, description="The name under which to save the plan.")
    using: list[Text] = Field(
        [],
        max_length=128,
        description="The candidate descriptors; by default, all that the collection has.",
    )
    budget_ms: float | None = Field(
        None,
        gt=0,
        description="The time budget for a search by an uploaded image, in milliseconds.",
    )


class Tried(Message):
    """The measured quality and speed of one plan."""

    name: str
    map: float = Field(description="Mean average precision on held-out queries.")
    search_milliseconds: float


class Tuning(Message):
    """The result of tuning: the learned plan, compared with the default plan."""

    plan: Plan
    weights: dict[str, float]
    tuned: Tried
    default: Tried
    gain: float = Field(description="The mean gain in average precision over the default plan.")
    margin: float = Field(description="The half-width of the 95% confidence interval of `gain`.")
    better: bool = Field(description="Whether `gain` exceeds `margin`.")
    images: int
    classes: int
    queries: int
    candidates: list[str]
    skipped: dict[str, str] = Field(
        {}, description="The descriptors that were not tried, each with the reason."
    )
    lacking: list[str] = Field(
        [],
        description="The descriptors that the collection must extract before it can run the plan.",
    )
    left_out: list[Failure] = Field(
        [], description="The files and table rows of a dataset directory that failed."
    )
