"""The model for the entries that `podoba methods` lists."""

from typing import Any, Literal

from podoba_core.contracts.base import Message

Metric = Literal["cosine", "euclidean", "manhattan"]
Profile = Literal["fast", "standard"]


class Method(Message):
    """A descriptor, plan or other algorithm that can be selected by name."""

    name: str
    kind: Literal[
        "descriptor", "stage", "plan", "segmenter", "labeller", "grouping", "feedback", "map"
    ]
    summary: str
    details: dict[str, Any] = {}
