"""Qualtrics exports: a row for each response, under headers, question texts and (except in Excel) import ids."""

import re

import pandas as pd

from tom.data.reading.names import key
from tom.data.reading.sheets import Sheet

from .answers import Answers

UNANSWERED = "-99"
_NOT_REAL = {"surveypreview", "surveytest", "offlinesurveypreview", "preview", "test", "1", "2", "9", "17"}
_BOOKKEEPING = re.compile(
    "(start|end|recorded)date|status|ipaddress|progress|durationinseconds|finished|responseid|recipient.*"
    "|external(data)?reference|location(lat|long)itude|distributionchannel|userlanguage"
)


def recognise(sheet: Sheet) -> bool:
    ids = sheet.columns(["responseid"])
    return _import_ids(sheet) or bool(ids and key(sheet.cells[ids[0]][0]) == "responseid")


def _import_ids(sheet: Sheet) -> bool:
    return any('"importid"' in cell.lower() for cell in sheet.cells[1:2].to_numpy().flat)


def _is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(key(name))) or "DO" in name.split("_")  # DO is the display order


def read(answers: Answers) -> tuple[dict[str, str], pd.Index]:
    """The text of each question by its column, and the rows that are real responses."""
    sheet = answers.sheet
    responses = sheet.cells[1 + _import_ids(sheet) :]
    for column in sheet.columns(["status", "distributionchannel"]):
        unreal = responses[column].map(key).isin(_NOT_REAL)
        answers.report("preview", f"{column} is " + responses[column][unreal])
        responses = responses[~unreal]
    texts = sheet.cells.iloc[0].items()
    questions = {name: text for name, text in texts if not _is_bookkeeping(name)}
    return questions, responses.index
