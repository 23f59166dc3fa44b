"""The feedback service's handlers. They are stateless, so any worker can serve any round."""

from functools import partial

from podoba.feedback.collection_overview import build_collection_overview
from podoba.feedback.feedback_ranking import rank_by_feedback
from podoba.feedback.template_matching import TemplateMatcher
from podoba.feedback.template_training import train_template
from podoba_core.contracts.rpc import feedback
from podoba_core.pipeline.task_worker import bind_task_handler
from podoba_core.runtime.blobs import BlobStore
from podoba_core.runtime.bus import Bus, Handler, bind_handler
from podoba_core.runtime.settings import Settings


def build_handlers(settings: Settings, bus: Bus, blobs: BlobStore) -> list[Handler]:
    """Return the handlers of the feedback service."""
    return [
        bind_handler(feedback.RANK, partial(rank_by_feedback, bus)),
        bind_handler(feedback.TRAIN_TEMPLATE, partial(train_template, bus)),
        bind_handler(feedback.MATCH_TEMPLATES, TemplateMatcher(bus).match_image),
        bind_handler(feedback.BUILD_OVERVIEW, partial(build_collection_overview, bus)),
        bind_task_handler("feedback", settings, bus, blobs),
    ]
