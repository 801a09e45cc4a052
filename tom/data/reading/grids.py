"""Reading CSV files, workbooks and lists of records into rows of text."""

import csv
import io
import json
import re
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path

import clevercsv
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from tom.errors import InputError, at

from .documents import MAX_BYTES, WORKBOOKS, plain, read_bytes, read_text

MAX_ROWS = 2_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 30_000_000

Grid = list[list[str]]


def read_grids(path: Path) -> dict[str, Grid]:
    """Each sheet by its name. A CSV file's only sheet has none."""
    with at(path):
        if (suffix := path.suffix.lower()) in WORKBOOKS:
            return _workbook(read_bytes(path), merged=suffix != ".ods")  # calamine knows only Excel's merged cells
        return {"": _csv(read_text(path))}


def as_text(value: object) -> str:
    """A value as a CSV file would hold it."""
    if isinstance(value, str):
        return plain(value)
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=str)
    if pd.isna(value) is True:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def check_size(rows: int = 0, columns: int = 0, cells: int = 0) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or max(rows * columns, cells) > MAX_CELLS:
        raise InputError(
            f"the table is larger than the limits of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
        )


def _csv(text: str) -> Grid:
    check_size(rows=text.count("\n"))
    dialect = clevercsv.Detector().detect(text[:20_000], delimiters=list(",;\t|"))
    delimiter = (dialect and dialect.delimiter) or ","
    check_size(cells=text.count(delimiter))
    csv.field_size_limit(MAX_BYTES)  # jsPsych keeps whole pages and mouse tracks in a cell
    reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=delimiter, skipinitialspace=True)
    cell = lru_cache(2**16)(plain)  # a value that is repeated is also held once
    rows = [list(map(cell, row)) for row in reader]
    if rows[-1]:  # the blank line added above was swallowed
        raise InputError(f"row {len(rows)}: a quotation mark opens and never closes")
    return rows


def _workbook(content: bytes, merged: bool) -> dict[str, Grid]:
    try:
        if content.startswith(b"PK"):
            _check_expansion(zipfile.ZipFile(io.BytesIO(content)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        grids, cells = {}, 0
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=merged)
            check_size(sheet.total_height, sheet.total_width, cells := cells + sheet.total_height * sheet.total_width)
            grids[name] = grid = [list(map(as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
            for (top, column), (bottom, _) in sheet.merged_cell_ranges if merged else ():  # an id down its rows
                for row in grid[top + 1 : bottom + 1]:
                    row[column : column + 1] = grid[top][column : column + 1]
        return grids
    except InputError:
        raise
    except (CalamineError, zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError, RuntimeError) as error:
        raise InputError(f"this cannot be read as a workbook ({error}); save it again, or as CSV") from None


def _check_expansion(archive: zipfile.ZipFile) -> None:
    """A small file can unpack to gigabytes, or need them for one cell in a far corner."""
    if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
        raise InputError(f"unpacked, the workbook is larger than the limit of {MAX_BYTES // 2**20} MB")
    for part in archive.infolist():
        with archive.open(part) as content:
            xml = content.read(MAX_BYTES)
        check_size(*(_ods_extent if part.filename == "content.xml" else _xlsx_extent)(xml))


def _xlsx_extent(xml: bytes) -> tuple[int, int]:
    """The last row and column with something in them. Each cell has its address."""
    rows, names = 0, set()
    for cell in re.finditer(rb"""[<:]c\s[^<>:]*?\br=["']([A-Za-z]{1,9})([0-9]+)[^<>]{0,200}(?<!/)>""", xml):
        rows = max(rows, int(cell[2]))
        names.add(cell[1].upper())
    columns = (sum((letter - 64) * 26**place for place, letter in enumerate(name[::-1])) for name in names)
    return rows, max(columns, default=0)


def _ods_extent(xml: bytes) -> tuple[int, int]:
    """The same, of all the sheets end to end. Rows and cells say how often they are repeated."""
    row = column = rows = columns = 0
    for tag in re.finditer(rb"<table:(?:covered-)?table(-row|-cell|)([\s/][^<>]*)?>", xml):
        repeats = re.search(rb"""-repeated=["']([0-9]+)""", tag[0])
        times = int(repeats[1]) if repeats else 1
        if not tag[1]:
            row = rows
        elif tag[1] == b"-row":
            row, column = row + times, 0
        else:
            column += times
            if b"value" in tag[0]:
                rows, columns = row, max(columns, column)
    return rows, columns
