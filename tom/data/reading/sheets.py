"""A table of text that knows where each of its rows came from."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from tom.errors import InputError, at, repeated

from .documents import JSON_LINES, SUFFIXES, read_document
from .grids import Grid, as_text, check_size, read_grids
from .names import key

PARTICIPANT = (
    *(name + end for name in ("participant", "subject", "subj", "sub", "rater", "respondent") for end in ("", "id")),
    *("pid", "responseid", "prolificpid", "prolificid", "workerid", "worker"),
)
MAX_NUMBER = 1e15
ROW_NAME = "row name"  # R and pandas leave the first title empty
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "undefined", "-", ".")


@dataclass(frozen=True)
class Sheet:
    """`cells` is indexed from 0. For each of its rows, `rows` is the number that a spreadsheet shows."""

    cells: pd.DataFrame
    rows: np.ndarray
    files: np.ndarray  # for each row; empty unless the sheet joins several files
    header_row: int = 1
    name: str = ""  # within a workbook of several

    def place(self, index: int) -> str:
        return (f"{self.files[index]}: " if len(self.files) else "") + f"row {self.rows[index]}"

    def columns(self, keys: Sequence[str]) -> list[str]:
        """The columns with these keys, in the order of the keys."""
        found = sorted((name for name in self.cells if key(name) in keys), key=lambda name: keys.index(key(name)))
        if len(found) > 1 and key(found[0]) == key(found[1]):
            raise InputError(f"row {self.header_row}: the column {found[0]!r} is given twice")
        return found

    def each(self, convert: Callable[..., Any], *columns: pd.Series) -> pd.Series:
        """`convert` of every row, called once for each distinct one. An error names the row."""
        index, codes = columns[0].index, np.zeros(len(columns[0]), dtype=int)
        for column in columns:
            part, distinct = pd.factorize(column.to_numpy())
            codes = pd.factorize(codes * len(distinct) + part)[0]
        first = np.unique(codes, return_index=True)[1]
        results = np.empty(len(first), dtype=object)
        for code, values in enumerate(zip(*(column.to_numpy()[first] for column in columns), strict=True)):
            try:
                results[code] = convert(*values)
            except InputError as error:
                raise InputError(f"{self.place(index[first[code]])}: {error}") from None
        return pd.Series(results[codes], index, dtype=object)

    def test(self, holds: Callable[[str], object], column: pd.Series) -> pd.Series:
        return self.each(holds, column).astype(bool)


def missing(text: str) -> bool:
    return text.lower() in _MISSING


def number(text: str) -> float:
    """With a decimal point or comma. NaN for anything else."""
    try:
        value = float(normalize("NFKC", text).replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("_", "?"))
    except ValueError:
        return math.nan
    return value if abs(value) < MAX_NUMBER else math.nan


def is_number(text: str) -> bool:
    return not math.isnan(number(text))


def whole(text: str) -> int:
    if not (value := number(text)).is_integer() or not 0 <= value < 2**31:
        raise InputError(f"{repr(text) if text else 'an empty cell':.40} is not a whole number from 0 up")
    return int(value)


def read_sheet(path: Path, headers: Collection[str]) -> Sheet:
    """`headers` are keys that tell the header from titles above it, and the right sheet from others."""
    if path.suffix.lower() in (*SUFFIXES, *JSON_LINES):
        document = read_document(path)
        with at(path):
            return sheet_of(_records(document), first_row=1)
    grids = {name: grid for name, grid in read_grids(path).items() if any(map(any, grid))}
    with at(path):
        if not grids:
            raise InputError("the file is empty")
        tops = {name: _header(grid, headers) for name, grid in grids.items()}
        known = {name: sum(key(title) in headers for title in titles) for name, (_, titles) in tops.items()}
        name, *others = (name for name in known if known[name] == max(known.values()))
        if others:
            raise InputError(f"the data could be on the sheet {name!r} or {others[0]!r}; save one as a file of its own")
        return _below(grids[name], *tops[name], name if len(grids) > 1 else "")


def sheet_of(table: pd.DataFrame, first_row: int = 2) -> Sheet:
    """By default, rows are numbered as they would be in a CSV file of the table."""
    check_size(*table.shape)
    if any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    columns = [list(map(as_text, column.tolist())) for _, column in table.items()]
    return _sheet(list(map(as_text, table.columns)), np.array(columns, dtype=object).T, first_row)


def join(sheets: dict[str, Sheet]) -> Sheet:
    """One sheet of several files, given by name."""
    spelling: dict[str, str] = {}
    parts = [s.cells.rename(columns=lambda name: spelling.setdefault(name.lower(), name)) for s in sheets.values()]
    check_size(sum(map(len, parts)), len(spelling))
    cells = pd.concat(parts, ignore_index=True).astype(object).fillna("")
    files = np.repeat(np.array(list(sheets), dtype=object), list(map(len, parts)))
    return Sheet(cells, np.concatenate([sheet.rows for sheet in sheets.values()]), files)


def _records(document: object) -> pd.DataFrame:
    if isinstance(document, dict) and len(lists := [part for part in document.values() if isinstance(part, list)]) == 1:
        document = lists[0]
    if isinstance(document, list):  # perhaps a list for each participant
        entries = [entry or {} for part in document for entry in (part if isinstance(part, list) else [part])]
        if all(isinstance(entry, dict) for entry in entries):
            check_size(len(entries), len(set().union(*entries)))
            return pd.DataFrame(entries, dtype=object)
    raise InputError("expected a list of entries, each with keys and values")


def _header(grid: Grid, headers: Collection[str]) -> tuple[int, list[str]]:
    """The row at which the header ends, and its titles.

    It is the first well-filled row that has a known title, or else the first well-filled row.
    """
    filled = dict(islice(((index, sum(map(bool, row))) for index, row in enumerate(grid) if any(row)), 50))
    check_size(columns=max(len(grid[index]) for index in filled))
    full = [index for index, count in filled.items() if 2 * count > max(filled.values())]
    worded = (index for index in full if 2 * sum(map(is_number, grid[index])) < filled[index])  # not `Mean, 4, 2`
    known = (index for index in worded if any(key(cell) in headers for cell in grid[index]))
    top = next(known, full[0])
    for lower in (top, top + 1):
        if 0 < lower < len(grid) and (titles := _two_rows(grid[lower - 1], grid[lower], headers)):
            below = grid[lower + 1 : lower + 50]
            if any(cell and cell == own for row in below for cell, own in zip(row, grid[lower], strict=False)):
                continue  # it is a row of answers like the others
            if below and below[0] and key(below[0][0]) in headers and not any(below[0][1:]):
                return lower + 1, [below[0][0], *titles[1:]]  # pandas names the index on a third row
            return lower, titles
    return top, grid[top]


def _two_rows(upper: list[str], lower: list[str], headers: Collection[str]) -> list[str] | None:
    """The titles, if `upper` names groups of columns, as `task1` does above `red` and `blue`."""
    titles, group, twice = [], "", set(repeated(filter(None, lower)))
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    for above, below in pairs:
        group = above or (group if below else "")
        alone = below == group or (key(below) in headers and below not in twice)
        titles.append(below if alone else f"{group} {below}".strip())
    named = list(filter(None, titles))
    spans = len(set(filter(None, upper))) < len(set(named)) == len(named)
    is_split = twice or any(key(above) in headers and below in ("", above) for above, below in pairs)
    return titles if spans and is_split and not any(map(is_number, lower)) else None


def _below(grid: Grid, top: int, header: list[str], name: str) -> Sheet:
    body = grid[top + 1 :]
    check_size(len(body), width := len(header))
    for index, row in enumerate(body):
        if len(row) != width:
            if any(row[width:]):
                raise InputError(
                    f"row {top + index + 2} has more cells than the header; put quotes around a cell with a comma in it"
                )
            body[index] = (row + [""] * width)[:width]
    return _sheet(header, np.array(body, dtype=object), top + 2, name)


def _sheet(header: list[str], body: np.ndarray, first_row: int, name: str = "") -> Sheet:
    body = body.reshape(len(body), len(header))  # also when it is empty
    # The header comes again where files were pasted together.
    rows = np.flatnonzero((body != "").any(axis=1) & (body != np.array(header, dtype=object)).any(axis=1))
    if not len(rows):
        raise InputError("there are no rows of data")
    if header and not header[0] and not all(is_number(text) or not text for text in set(body[rows, 0])):
        header = [ROW_NAME, *header[1:]]
    titles, uses = {}, Counter[str]()
    for column, title in enumerate(header):
        if title:
            titles[column] = title + " " * uses[title]  # apart from its namesakes, but with the same key
            uses[title] += 1
    cells = pd.DataFrame(body[rows][:, list(titles)], columns=list(titles.values()), dtype=object)
    return Sheet(cells, rows + first_row, np.array([]), first_row - 1, name)
