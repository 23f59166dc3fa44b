"""Search plans: retrieval followed by re-ranking stages, each keeping at most its input."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from podoba_core.contracts import limits
from podoba_core.contracts.base import Message, Text

# Names in `Stage.using` that are not descriptors.
PREVIOUS = "previous"
KEYPOINTS = "keypoints"
STAR_MODEL = "star-model"
WINDOWS = "windows"
CHOSEN_REGIONS = "chosen-regions"

# How a texture descriptor converts a masked region to a rectangle.
Filling = Literal["projection", "padding", "inscribed-rectangle", "blocks"]


class Stage(Message):
    """One step of a plan, which retrieves or re-ranks candidates."""

    op: Literal["retrieve", "rerank"]
    using: dict[Text, Annotated[float, Field(gt=0, le=1e6)]] = Field(
        min_length=1,
        max_length=16,
        description="Weights, by the name of a descriptor or re-ranker.",
    )
    keep: int = Field(
        300,
        ge=1,
        le=limits.MAX_RERANK_CANDIDATES,
        description="The number of candidates to pass on.",
    )
    optional: bool = Field(
        True,
        description="Skip the stage if its service is unavailable or times out. Ignored for the "
        "first stage.",
    )
    deadline_ms: int = Field(
        3000,
        ge=1,
        le=60_000,
        description="The timeout of a stage after the first, in milliseconds.",
    )


class Plan(Message):
    """The sequence of stages that ranks a search's results."""

    summary: Text = ""
    foreground: bool = Field(
        False, description="First separate the foreground from the background in the query's box."
    )
    filling: Filling = Field(
        "projection", description="How texture descriptors convert a masked region to a rectangle."
    )
    by_kind: dict[
        Literal["photo", "graphic", "texture"], Annotated[list[Text], Field(max_length=8)]
    ] = Field(
        {}, description="For each kind of query image, the names of plans to try first, in order."
    )
    stages: list[Stage] = Field(min_length=1, max_length=limits.MAX_PLAN_STAGES)

    @model_validator(mode="after")
    def _validate_stages(self) -> Self:
        if self.stages[0].op != "retrieve":
            raise ValueError("the first stage must be a retrieve")
        for number, (previous, stage) in enumerate(pairwise(self.stages), start=2):
            if stage.op == "retrieve" and previous.op == "rerank":
                raise ValueError(f"stage {number} retrieves after a rerank")
            if "keep" in stage.model_fields_set and stage.keep > previous.keep:
                raise ValueError(
                    f"stage {number} keeps {stage.keep}, more than the {previous.keep} it is given"
                )
        return self
