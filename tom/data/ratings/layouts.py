"""Taking the answers out of a sheet, however it is laid out."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tom.data.reading.names import key
from tom.errors import InputError, unknown

from . import jspsych, qualtrics
from .answers import Answers, some
from .columns import Columns
from .targets import Target


def read_answers(columns: Columns, labels: Sequence[str], lowest: float) -> Answers:
    """`lowest` is the value of a Likert scale's first level."""
    answers = Answers(columns.sheet)
    if jspsych.recognise(columns):
        layout = "a jsPsych export"
        jspsych.read(answers, columns, labels, lowest)
    elif qualtrics.recognise(columns.sheet):
        layout = "a Qualtrics export"
        questions, rows = qualtrics.read(answers)
        _wide(answers, columns, columns.context().loc[rows], _rated(columns, questions), list(questions))
        answers.live["value"] = answers.live["value"].replace(qualtrics.UNANSWERED, "")
    else:
        layout = _plain(answers, columns)
    _decode(answers, columns)
    for name in columns.unused:
        raise InputError(f"the mapping has an {unknown('column, question or answer', name, columns.sheet.cells)}")
    answers.name_after_files()
    sheet = f" on the sheet {columns.sheet.name!r}" if columns.sheet.name else ""
    renamed = [f"The {role} is the column {name!r}." for role, name in columns.roles.items() if key(name) != role]
    answers.notes[:0] = [f"Read as {layout}{sheet}.", *renamed]
    return answers


def _decode(answers: Answers, columns: Columns) -> None:
    """What is left of the mapping may say which goal a key or a code stands for, as in `f=red`."""
    if columns.unused:
        values = answers.live["value"]
        goals = {value: target.item for value in values.unique() if (target := columns.mapped(value)) and target.item}
        answers.live["value"] = values.replace(goals)
        answers.notes += [f"The answer {value!r} is a choice of {goal}." for value, goal in goals.items()]


def _plain(answers: Answers, columns: Columns) -> str:
    cells, rating = columns.sheet.cells, columns.column("rating")
    others = [name for name in cells if name not in (rating, *columns.roles.values())]
    has_item = "item" in columns.roles or "item" in columns.fixed
    tidy = rating and "trial" in columns.roles
    rated = {} if tidy and (has_item or "rating" in columns.given) else _rated(columns, dict.fromkeys(others, ""))
    if not tidy or any(map(columns.mapped, rated)):
        _wide(answers, columns, columns.context(), rated, others)
        return "a wide table"
    if goals := [name for name, target in rated.items() if not target.about]:
        raise InputError(
            f"the answers could be in the column {rating!r} or in {some(goals)}; "
            f"map them, as in rating={rating} or {goals[0]}={rated[goals[0]].item}"
        )
    answers.live = columns.context().assign(value=cells[rating])
    for question in answers.live["question"].unique():
        if target := columns.mapped(question):
            parts = target.parts | {"question": ""}
            answers.live.loc[answers.live["question"] == question, list(parts)] = list(parts.values())
    columns.roles["rating"], answers.item_column = str(rating), columns.roles.get("item", "")
    return "a tidy table"


def _rated(columns: Columns, questions: dict[str, str]) -> dict[str, Target]:
    """What each column rates, by the mapping, its header, or else the text of its question."""
    rated, need_trial = {}, "trial" not in columns.roles
    for name, question in questions.items():
        spelled = [columns.targets.spelled(text, need_trial) for text in (name, question, f"{name} {question}")]
        target = max(spelled, key=lambda target: 2 * bool(target.trial) + bool(target.item))
        if mapped := columns.mapped(name):
            rated[name] = mapped._replace(trial=mapped.trial or target.trial)
        elif need_trial and target.item and not target.trial:  # what is left should have been the trial
            rated[name] = Target(re.sub(" +", "_", target.about), target.step, target.item)
        elif (target.trial or target.item) and name not in columns.roles.values():
            rated[name] = target
    return rated


def _wide(answers: Answers, columns: Columns, rows: pd.DataFrame, rated: dict[str, Target], asked: list[str]) -> None:
    cells = columns.sheet.cells
    if not rated:
        raise InputError(
            f"no ratings were found under the columns {some(cells.columns)}. Name the columns trial, item and rating; "
            "or map them, as in trial=COLUMN, item=COLUMN and rating=COLUMN (or choice=COLUMN); "
            "or map each column to what it rates, as in COLUMN=TRIAL/GOAL"
        )
    if any(target.item for target in rated.values()):  # an item column is then the goal really pursued
        columns.roles.pop("item", None)
        rows = rows.assign(item=columns.fixed.get("item", ""))
    live = rows.loc[rows.index.repeat(len(rated))].copy()
    named = pd.DataFrame(rated.values()).assign(name=list(rated))
    for part, texts in named.items():  # what a column's name says takes the place of what the row says
        said = np.tile(texts.to_numpy(object), len(rows))
        live[part] = live[part].where(said == "", said)
    values = cells.loc[rows.index, list(rated)].to_numpy().ravel()
    answers.live = live.assign(value=pd.Series(values, live.index, dtype=object))
    answers.report_columns([name for name in asked if name not in rated and name not in columns.roles.values()])
