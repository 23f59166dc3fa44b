"""The bulk worker's loop body for an analysis: claim a batch, analyze it, commit the results."""

import logging
from collections.abc import Callable, Iterator

from podoba_core.contracts.analyses import ANALYSES, AnalysisName
from podoba_core.contracts.documents.records import Collection, Record
from podoba_core.contracts.errors import NotFound, Unavailable
from podoba_core.contracts.rpc import tasks
from podoba_core.contracts.rpc.operation import WORK
from podoba_core.pipeline.leases import RETRY_DELAY_SECONDS, commit_results, lease_batch
from podoba_core.runtime.bus import Bus

log = logging.getLogger(__name__)

# Yields one result per record, in order. If it stops early, the remaining tasks are retried.
type Analyzer = Callable[[Collection, list[Record]], Iterator[tasks.AnalysisResult]]


def run_analysis_batch(
    bus: Bus, kind: AnalysisName, lease_seconds: float, analyze: Analyzer
) -> bool:
    """Claim, analyze and commit a batch of the analysis `kind`. Return whether there was one.

    If `analyze` raises `Unavailable`, the records without a result are retried after a delay. After
    an unexpected exception they are marked as failed.
    """
    spec = ANALYSES[kind]
    claim = tasks.ClaimRequest(kind=kind, limit=spec.batch_size)
    with lease_batch(bus, claim, WORK[spec.service], lease_seconds) as batch:
        if batch.collection is None:
            return False
        results: list[tasks.AnalysisResult] = []
        retry_in: float | None = 0
        try:
            for result in analyze(batch.collection, batch.records):
                results.append(result)
        except Unavailable as error:
            log.warning("the analysis %r is postponed: %s", kind, error)
            retry_in = RETRY_DELAY_SECONDS
        except NotFound:  # the collection was dropped
            return True
        except Exception:  # another attempt would fail in the same way
            log.exception("the analysis %r failed", kind)
            retry_in = None
        remaining_records = batch.records[len(results) :]
        results += [
            tasks.AnalysisResult(id=record.id, retry_in=retry_in) for record in remaining_records
        ]
        request = tasks.CommitAnalysisRequest(
            collection=batch.collection.name,
            kind=kind,
            lease_owner=batch.lease_owner,
            results=results,
        )
        commit_results(bus, tasks.COMMIT_ANALYSIS, request)
    return True
