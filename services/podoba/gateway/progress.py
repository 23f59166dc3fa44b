"""How a long computation reports its progress."""

from collections.abc import Callable, Collection, Iterator

# Takes the stage, and its completed and total counts. It raises if the computation must stop.
type ProgressCallback = Callable[[str, int, int | None], None]


def track_progress[Item](
    report_progress: ProgressCallback, stage: str, items: Collection[Item]
) -> Iterator[Item]:
    """Yield `items`, and report each one as completed when the next is requested."""
    report_progress(stage, 0, len(items))
    for completed_count, item in enumerate(items, 1):
        yield item
        report_progress(stage, completed_count, len(items))
