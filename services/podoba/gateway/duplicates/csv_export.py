"""Export of duplicate groups as CSV for spreadsheets."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator

from podoba_core.contracts.api.duplicates import Group, Member

CSV_COLUMNS = ("group", "level", "keep", "id", "source", "width", "height", "bytes", "note")
_FORMULA_PREFIXES = ("=", "+", "-", "@")


def _escape_formula(cell: object) -> object:
    """Return `cell`, with an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula else cell


def _encode_rows(rows: Iterable[Iterable[object]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_escape_formula, row) for row in rows)
    return buffer.getvalue().encode()


def _build_row(group_number: int, group: Group, member: Member) -> tuple[object, ...]:
    """Return the member's cells, in the order of `CSV_COLUMNS`."""
    is_keeper = member.id == group.keep
    return (
        group_number,
        group.level if is_keeper else member.level,
        "yes" if is_keeper else "no",
        member.id,
        member.source,
        member.width,
        member.height,
        member.bytes,
        group.reason if is_keeper else member.relation,
    )


def encode_groups_as_csv(groups: Iterable[Group]) -> Iterator[bytes]:
    """Yield the header, and then a chunk for each group with one row for each member."""
    yield codecs.BOM_UTF8 + _encode_rows([CSV_COLUMNS])  # Excel needs the BOM to detect UTF-8
    for group_number, group in enumerate(groups, start=1):
        yield _encode_rows(_build_row(group_number, group, member) for member in group.members)
