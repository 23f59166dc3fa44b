"""The analyses: background tasks that run on each image once it is searchable."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class AnalysisSpec:
    """The declaration of an analysis.

    Attributes
    ----------
    service
        The service whose bulk workers run it.
    batch_size
        The maximum number of images that a worker claims at once.
    analyzer_module
        The module whose `create_analyzer(settings, bus, blobs)` returns its `Analyzer`. None if
        the service supplies the analyzer, because that shares caches with its query handlers.
    version
        Set for an analysis that depends only on the image. It then runs in every collection, and
        again when the version changes. Otherwise `indexing/tasks/kinds.py` hashes its inputs.
    delays_import
        Whether the job of an import waits for it.
    """

    service: str
    batch_size: int
    analyzer_module: str | None = None
    version: str | None = None
    delays_import: bool = False


AnalysisName = Literal["copies", "labels", "templates"]

# A service's workers try its analyses in this order.
ANALYSES: dict[AnalysisName, AnalysisSpec] = {
    "copies": AnalysisSpec("extraction", batch_size=16),
    "labels": AnalysisSpec("annotation", batch_size=256, delays_import=True),
    "templates": AnalysisSpec(
        "feedback",
        batch_size=256,
        analyzer_module="podoba.feedback.template_matching",
        delays_import=True,
    ),
}
