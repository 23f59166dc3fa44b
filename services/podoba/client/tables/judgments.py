"""Reading of relevance judgments from TREC qrels files and CSV tables."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from podoba.client.tables.image_resolver import ImageNameResolver
from podoba.client.tables.reader import (
    FILE_COLUMN_ALIASES,
    MissingColumnError,
    NumberedRow,
    normalize_keyword,
    read_table,
    read_table_text,
)
from podoba_core.contracts.api.evaluation import PARTLY_RELEVANT, RELEVANT, Grades
from podoba_core.contracts.api.images import ImageInfo
from podoba_core.contracts.api.jobs import Failure
from podoba_core.contracts.errors import Invalid, NotFound

REQUIRED_COLUMN_ALIASES = {
    "query": ("query", "queryfile", "queryimage", "queryid", "qid", "topic"),
    "image": (
        "image",
        *FILE_COLUMN_ALIASES,
        "imageid",
        "result",
        "document",
        "docid",
        "docno",
        "id",
    ),
    "relevance": ("relevance", "relevant", "grade", "judgement", "judgment", "rel"),
}
OPTIONAL_COLUMN_ALIASES = {"assessor": ("assessor", "judge", "rater", "annotator")}
GRADES_BY_KEYWORD = {
    **dict.fromkeys(("relevant", "yes", "y", "true"), RELEVANT),
    **dict.fromkeys(("partly", "partlyrelevant", "partial", "partiallyrelevant"), PARTLY_RELEVANT),
    **dict.fromkeys(("no", "n", "false", "notrelevant", "nonrelevant", "irrelevant"), 0),
}


# A keyword of `GRADES_BY_KEYWORD`, or a number on the scale that all the files share.
type _Relevance = str | float


class _Judgment(NamedTuple):
    path: Path
    line_number: int
    assessor: str
    query_name: str
    image_name: str
    relevance: _Relevance


def _read_qrels(path: Path, table_error: MissingColumnError) -> Iterator[NumberedRow]:
    """Yield the rows of a qrels file. `table_error` says why the file is not a table."""
    for line_number, line in enumerate(read_table_text(path).split("\n"), start=1):
        fields = line.split()
        if not fields or fields[0].startswith("#"):
            continue
        try:
            query_name, _, image_name, relevance = fields
        except ValueError:
            raise Invalid(
                f"{table_error}; nor is it TREC qrels: "
                f"line {line_number} is not QUERY 0 IMAGE GRADE"
            ) from None
        yield line_number, {"query": query_name, "image": image_name, "relevance": relevance}


def _parse_relevance(cell: str, location: str) -> _Relevance:
    """Return the cell's keyword or number. `location` names the line in an error."""
    if (keyword := normalize_keyword(cell)) in GRADES_BY_KEYWORD:
        return keyword
    with suppress(ValueError):
        if math.isfinite(number := float(cell.replace(",", "."))):
            return number
    raise Invalid(f"{location} has the relevance {cell!r}; write a number, or yes, partly or no")


def _read_judgments(path: Path) -> Iterator[_Judgment]:
    """Yield the judgments of a table or, if the file has no header, of a qrels file."""
    rows: Iterable[NumberedRow]
    try:
        rows = read_table(path, REQUIRED_COLUMN_ALIASES, OPTIONAL_COLUMN_ALIASES)
    except MissingColumnError as error:
        rows = _read_qrels(path, error)
    for line_number, row in rows:
        location = f"line {line_number} of {path}"
        if empty_columns := [column for column, cell in row.items() if not cell]:
            raise Invalid(f"{location} has no {empty_columns[0]}; fill it in, or delete the line")
        assessor = normalize_keyword(row["assessor"]) if "assessor" in row else str(path)
        relevance = _parse_relevance(row["relevance"], location)
        yield _Judgment(path, line_number, assessor, row["query"], row["image"], relevance)


class JudgmentFiles:
    """The judgments in several files. Each is one assessor's, unless it has an assessor column."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._judgments: list[_Judgment] = []
        for path in dict.fromkeys(paths):
            if not (file_judgments := list(_read_judgments(path))):
                raise Invalid(f"{path} holds no judgements")
            self._judgments += file_judgments
        relevances = (judgment.relevance for judgment in self._judgments)
        numbers = (relevance for relevance in relevances if isinstance(relevance, float))
        self._max_relevance = max(numbers, default=0)

    def _convert_to_grade(self, relevance: _Relevance) -> int:
        """Return 0, 1 or 2. Of the positive numbers, only the highest is fully relevant."""
        if isinstance(relevance, str):
            return GRADES_BY_KEYWORD[relevance]
        if relevance <= 0:
            return 0
        return RELEVANT if relevance == self._max_relevance else PARTLY_RELEVANT

    def resolve_grades(self, images: Iterable[ImageInfo]) -> tuple[list[Grades], list[Failure]]:
        """Match the judgments to `images`.

        Returns
        -------
        grades
            For each assessor, `{query id: {image id: grade}}`.
        failures
            The names that match no image, or several.
        """
        resolver, failures = ImageNameResolver(images), []

        @cache
        def resolve_id(image_name: str, path: Path) -> str | None:
            try:
                return resolver.resolve_id(image_name, path)
            except NotFound as error:
                failures.append(Failure(source=image_name, error=f"in {path.name}, but {error}"))
                return None

        grades_by_assessor: dict[str, Grades] = {}
        for judgment in self._judgments:
            query_id = resolve_id(judgment.query_name, judgment.path)
            image_id = resolve_id(judgment.image_name, judgment.path)
            if not (query_id and image_id):
                continue
            assessor_grades = grades_by_assessor.setdefault(judgment.assessor, {})
            grade = self._convert_to_grade(judgment.relevance)
            if assessor_grades.setdefault(query_id, {}).setdefault(image_id, grade) != grade:
                raise Invalid(
                    f"line {judgment.line_number} of {judgment.path} has a conflicting grade of "
                    f"{judgment.image_name} for {judgment.query_name}; give each assessor a file, "
                    "or a name in the column 'assessor'"
                )
        if not grades_by_assessor:
            failure = failures[0]
            raise Invalid(f"no judgement fits the images: {failure.source} is {failure.error}")
        return list(grades_by_assessor.values()), failures
