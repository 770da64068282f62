"""Lists of positions as CSV, in the forms in which people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from acquisition.errors import FileError
from acquisition.files.atomic import atomic_write
from acquisition.listed_positions import OTHER_KEYS, ListedPosition
from acquisition.quantities import number_text, parse_number, unit_of

_DELIMITERS = ",;\t"
_NAME_HEADING = re.compile(r"(?:position )?(?:name|label)")
_OTHER_NAME_HEADINGS = ("position", "well", "id")  # used if there is none of those
_SUMMARIES = ("total", "sum", "mean", "average")
_AXIS_HEADING = re.compile(
    r"(?:(?:stage|position|pos) ?)?(?P<axis>[xyz]|focus)"
    r"(?: ?(?:position|pos))?(?: in)?(?: (?P<unit>.+))?"
)
_CERTAIN_DECIMAL_COMMA = re.compile(r"\d,(?:\d{1,2}|\d{4,})(?!\d)|\d{4},\d|(?<!\d)0,\d")
# A spreadsheet would run such a name as a formula, so it is written after an apostrophe.
_LIKE_A_FORMULA = re.compile(r"'*[=+\-@]")


class _Column(NamedTuple):
    number: int
    unit: str = ""


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: _Column) -> str:
        return self.cells[column.number] if column.number < len(self.cells) else ""


def write_positions(path: Path, positions: Iterable[ListedPosition]) -> None:
    """With a byte order mark, by which Excel knows UTF-8."""
    with atomic_write(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(ListedPosition.model_fields)
        for position in positions:
            numbers = position.model_dump(exclude={"name"}).values()
            name = f"'{position.name}" if _LIKE_A_FORMULA.match(position.name) else position.name
            writer.writerow([name, *("" if n is None else number_text(n) for n in numbers)])


def tables_in_csv(path: Path, text: str) -> dict[str, dict[str, object]]:
    """The values of each position, by the line that holds them."""
    headings, rows = _table(path, text)
    columns = _columns(path, headings)
    numbers = {key: column for key, column in columns.items() if key != "name"}
    cells = (row.cell(column) for row in rows for column in numbers.values())
    has_decimal_commas = any(map(_CERTAIN_DECIMAL_COMMA.search, cells))
    tables = {}
    for row in rows:
        where = f"{path}, line {row.line}"
        if any(row.cells[len(headings) :]):
            raise FileError(
                f"{where} has more cells than there are headings: put a value with a comma "
                "in quotes, or ; between the columns"
            )
        table: dict[str, object] = {}
        if "name" in columns:
            name = row.cell(columns["name"])
            table["name"] = name.removeprefix("'") if _LIKE_A_FORMULA.match(name) else name
        for key, column in numbers.items():
            if cell := row.cell(column):
                try:
                    table[key] = _number(cell, key, column.unit, has_decimal_commas)
                except ValueError as error:
                    raise FileError(f"{where}: {key}: {error}") from None
        is_remark = not table.keys() - {"name"}
        is_summary = row is rows[-1] and _words(row.cells[0]) in _SUMMARIES
        if is_remark or is_summary:
            raise FileError(f"{where} seems to be no position: remove it, or rename it")
        tables[where] = table
    return tables


def _number(cell: str, key: str, heading_unit: str, has_decimal_commas: bool) -> float:
    if has_decimal_commas:
        if "." in cell:
            raise ValueError(f"'{cell:.40}' has a point, where other numbers have a decimal comma")
        cell = cell.replace(",", ".")
    number = parse_number(cell, unit_of(key))
    if heading_unit and cell[-1].isdigit():  # it has no unit of its own
        return parse_number(f"{cell} {heading_unit}", unit_of(key))
    return number


def _table(path: Path, text: str) -> tuple[list[str], list[_Row]]:
    """The headings, as plain words, and the rows below them. A title above them is passed over."""
    for delimiter in _DELIMITERS:
        rows = _rows(path, text, delimiter)
        for number, row in enumerate(rows):
            headings = [_words(cell) for cell in row.cells]
            axes = {match["axis"] for match in map(_AXIS_HEADING.fullmatch, headings) if match}
            if axes >= {"x", "y"}:
                body = [below for below in rows[number + 1 :] if _is_data(below, row)]
                return headings, body
    raise FileError(
        f"{path} needs a row of headings that says which column is x and which is y, "
        "such as: name,x,y,z"
    )


def _is_data(row: _Row, headings: _Row) -> bool:
    is_comment = row.cells[0].startswith("# ") and not any(row.cells[1:])
    return not is_comment and row.cells != headings.cells  # as where two files were joined


def _rows(path: Path, text: str, delimiter: str) -> list[_Row]:
    """Those that are not empty."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise FileError(f"{path} is not a table of positions: {error}") from None
    return [row for row in rows if any(row.cells)]


def _words(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", heading).lower()))


def _columns(path: Path, headings: list[str]) -> dict[str, _Column]:
    """By the keys of a position. Any other column is the user's own."""
    columns: dict[str, _Column] = {}
    for number, heading in enumerate(headings):
        unit = ""
        if match := _AXIS_HEADING.fullmatch(heading):
            key, unit = OTHER_KEYS[match["axis"]], match["unit"] or ""
        elif _NAME_HEADING.fullmatch(heading):
            key = "name"
        elif heading == "tiles":
            raise FileError(f"{path} has a column of tiles: give two, tiles_x and tiles_y")
        elif heading in ("tiles x", "tiles y"):
            key = heading.replace(" ", "_")
        else:
            continue
        if key in columns:
            raise FileError(f"{path} has two columns for {key}: remove or rename one")
        columns[key] = _Column(number, unit)
    for heading in _OTHER_NAME_HEADINGS:
        if heading in headings:
            columns.setdefault("name", _Column(headings.index(heading)))
    return columns
