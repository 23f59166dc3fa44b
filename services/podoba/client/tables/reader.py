"""Reading of CSV files as spreadsheets save them.

A table may have any of four delimiters, title rows above its header, and columns in any order.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from podoba_core.contracts.errors import Invalid

# For each column, the names that a header may give it, in order of preference.
type ColumnAliases = Mapping[str, Sequence[str]]
# A line number, and the line's cells by column.
type NumberedRow = tuple[int, dict[str, str]]

FILE_COLUMN_ALIASES = ("file", "filename", "path", "filepath", "image", "source")
DELIMITERS = (",", ";", "\t", "|")
MAX_HEADER_SEARCH_ROWS = 20


class MissingColumnError(Invalid):
    """The file has no header row with all the required columns."""


def normalize_nfkc(text: str) -> str:
    """Replace no-break spaces, full-width letters and other compatibility characters."""
    return unicodedata.normalize("NFKC", text)


def normalize_keyword(cell: str) -> str:
    """Return the cell in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", normalize_nfkc(cell)).lower()


def read_table_text(path: Path) -> str:
    """Return a file's text, or raise `Invalid` unless it is UTF-8."""
    try:
        with suppress(UnicodeError):
            text = path.read_text(encoding="utf-8-sig")
            if "\0" not in text:  # ASCII text in UTF-16 without a BOM is also valid UTF-8
                return text
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None
    raise Invalid(f'{path} is not CSV in UTF-8; save it as "CSV UTF-8"')


def _split_lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each CSV record."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, [cell.strip() for cell in cells]


def _find_column_indices(path: Path, header: list[str], columns: ColumnAliases) -> dict[str, int]:
    """Return the index of each column that has an alias in `header`."""
    header_names = [normalize_keyword(cell) for cell in header]
    column_indices = {}
    for column, aliases in columns.items():
        if alias := next((alias for alias in aliases if alias in header_names), None):
            if header_names.count(alias) > 1:
                raise Invalid(f"{path} has two columns named {alias!r}")
            column_indices[column] = header_names.index(alias)
    return column_indices


def _parse_rows(
    path: Path,
    text: str,
    delimiter: str,
    required_columns: ColumnAliases,
    optional_columns: ColumnAliases,
) -> list[NumberedRow] | None:
    """Return the rows below the header, or None if `delimiter` gives no header."""
    lines = _split_lines(text, delimiter)
    for _, header in islice(lines, MAX_HEADER_SEARCH_ROWS):
        column_indices = _find_column_indices(path, header, required_columns)
        if len(column_indices) == len(required_columns):
            break
    else:
        return None
    column_indices |= _find_column_indices(path, header, optional_columns)
    column_count = max(index for index, cell in enumerate(header) if cell) + 1
    rows = []
    for line_number, cells in lines:
        if any(cells[len(header) :]):
            raise Invalid(
                f"line {line_number} of {path} has more cells than its header; "
                f"put a cell that holds {delimiter!r} in quotes"
            )
        cells += [""] * column_count  # a short row has empty cells
        row = {column: cells[index] for column, index in column_indices.items()}
        if any("\n" in cell for cell in row.values()):
            raise Invalid(f"a quote is not closed before line {line_number} of {path}")
        if any(row.values()) and cells[:column_count] != header[:column_count]:
            rows.append((line_number, row))
    return rows


def read_table(
    path: Path, required_columns: ColumnAliases, optional_columns: ColumnAliases | None = None
) -> list[NumberedRow]:
    """Return a table's rows, except those that are empty or repeat the header.

    A row has a cell for each required column, and for each optional one that is in the header.
    """
    text = read_table_text(path)
    try:
        for delimiter in DELIMITERS:
            rows = _parse_rows(path, text, delimiter, required_columns, optional_columns or {})
            if rows is not None:
                return rows
    except csv.Error as error:
        raise Invalid(f"{path} is not CSV: {error}") from None
    *column_names, last_name = (repr(aliases[0]) for aliases in required_columns.values())
    raise MissingColumnError(
        f"{path} needs a header row with the columns {', '.join(column_names)} and {last_name}"
    )
