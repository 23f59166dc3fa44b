"""Merging of several assessors' relevance judgments into one ground truth."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from podoba_core.contracts.api.evaluation import PARTLY_RELEVANT, RELEVANT, Grades, MergeRule


def merge_judgments(
    assessors: Iterable[Grades], merge: MergeRule, strong: bool
) -> dict[str, set[str]]:
    """Return the ids of the relevant images, by query id.

    A query's assessors are those who graded any image for it. As in TREC, an image that an assessor
    did not grade counts as irrelevant. So does one with a tied vote, and with `strong` a partly
    relevant one.
    """
    min_grade = RELEVANT if strong else PARTLY_RELEVANT
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    assessor_counts: Counter[str] = Counter()
    for grades in assessors:
        for query_id, image_grades in grades.items():
            assessor_counts[query_id] += 1 if image_grades else 0
            votes[query_id].update(
                image_id for image_id, grade in image_grades.items() if grade >= min_grade
            )
    min_votes = {
        query_id: {"and": n, "or": 1, "vote": n // 2 + 1}[merge]
        for query_id, n in assessor_counts.items()
    }
    return {
        query_id: {
            image_id for image_id, count in vote_counts.items() if count >= min_votes[query_id]
        }
        for query_id, vote_counts in votes.items()
    }
