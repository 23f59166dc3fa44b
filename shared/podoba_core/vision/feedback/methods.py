"""The registry of relevance feedback methods, and the API for running one round."""

from podoba_core.vision.feedback.active_learning import select_informative_rows
from podoba_core.vision.feedback.base import (
    Features,
    FeedbackMethod,
    FeedbackRanking,
    Judgments,
    RetrievalProbe,
)
from podoba_core.vision.feedback.descriptor_selection import select_feedback_descriptors
from podoba_core.vision.feedback.learned_ranker import LEARNED_RANKER
from podoba_core.vision.feedback.query_movement import QUERY_MOVEMENT
from podoba_core.vision.feedback.reweighting import REWEIGHTING

__all__ = [
    "DEFAULT_FEEDBACK_METHOD",
    "FEEDBACK_METHODS",
    "Features",
    "FeedbackMethod",
    "FeedbackRanking",
    "Judgments",
    "RetrievalProbe",
    "select_feedback_descriptors",
    "select_informative_rows",
]

FEEDBACK_METHODS: dict[str, FeedbackMethod] = {
    "query-movement": QUERY_MOVEMENT,
    "re-weighting": REWEIGHTING,
    "learned-ranker": LEARNED_RANKER,
}
DEFAULT_FEEDBACK_METHOD = "learned-ranker"
