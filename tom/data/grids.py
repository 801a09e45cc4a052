"""Reading CSV files, workbooks and lists of records into rows of text."""

import csv
import io
import json
import re
import zipfile
from pathlib import Path

import clevercsv
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from tom.errors import InputError, at

from .documents import MAX_BYTES, WORKBOOKS, read_bytes, read_text

MAX_ROWS = 2_000_000
MAX_CELLS = 30_000_000

Grid = list[list[str]]


def read_grids(path: Path) -> dict[str, Grid]:
    """Each sheet by its name. A CSV file's only sheet has none."""
    with at(path):
        return _workbook(read_bytes(path)) if path.suffix.lower() in WORKBOOKS else {"": _csv(read_text(path))}


def as_text(value: object) -> str:
    """A value as a CSV file would hold it."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=str)
    if pd.isna(value) is True:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(f"the table is larger than the limits of {MAX_ROWS:,} rows and {MAX_CELLS:,} cells")


def _csv(text: str) -> Grid:
    if "\0" in text:
        raise InputError("this is not a text file; save it as CSV, or give a workbook its own ending, such as .xlsx")
    check_size(text.count("\n"), 1)
    dialect = clevercsv.Detector().detect(text[:20_000], delimiters=list(",;\t|"))
    delimiter = (dialect and dialect.delimiter) or ","
    check_size(1, text.count(delimiter))
    csv.field_size_limit(MAX_BYTES)  # jsPsych keeps whole pages and mouse tracks in a cell
    reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=delimiter, skipinitialspace=True)
    rows = [list(map(str.strip, row)) for row in reader]
    if rows[-1]:  # the blank line added above was swallowed
        raise InputError(f"row {len(rows)}: a quotation mark opens and never closes")
    return rows


def _workbook(content: bytes) -> dict[str, Grid]:
    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            _check_expansion(zipfile.ZipFile(io.BytesIO(content)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        grids = {}
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            check_size(sheet.total_height, sheet.total_width)
            grids[name] = [list(map(as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
            for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():  # an id merged down a block of rows
                for row in grids[name][top + 1 : bottom + 1]:
                    row[column : column + 1] = grids[name][top][column : column + 1]
        return grids
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"this cannot be read as a workbook ({error}); save it again, or as CSV") from None


def _check_expansion(archive: zipfile.ZipFile) -> None:
    """A small file can unpack to gigabytes, or claim them with one cell in a far corner."""
    if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
        raise InputError(f"unpacked, the workbook is larger than the limit of {MAX_BYTES // 2**20} MB")
    for part in archive.infolist():
        with archive.open(part) as content:
            if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', content.read(4096)):
                columns = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                check_size(int(corner[2]), columns)
