"""jsPsych exports, versions 6 to 8: a row for each screen, with the answer in a form that depends on its plugin."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd

from tom.data.grids import as_text
from tom.data.names import key
from tom.data.sheets import MISSING, whole
from tom.errors import InputError, at

from .answers import Answers
from .columns import Columns
from .targets import Target

_RESPONSES = ("response", "responses", "buttonpressed")  # the last two in version 6
_ASKING = "survey|slider|button"
_UNNAMED = "jsPsych stores only a position; give the labels of the buttons, in order"


def recognise(columns: Columns) -> bool:
    """Unless the experiment has saved its ratings in a column of their own."""
    sheet = columns.sheet
    plugins, own = sheet.columns(["trialtype"]), columns.given.get("rating") or "".join(sheet.columns(["rating"]))
    if not plugins or not sheet.columns(_RESPONSES) or (own and key(own) not in _RESPONSES):
        return False
    return sheet.cells[plugins[0]].drop_duplicates().str.contains("survey-|-response", case=False).any()


def read(answers: Answers, columns: Columns, labels: Sequence[str], lowest: float) -> None:
    sheet, rows = columns.sheet, columns.context()
    plugins = sheet.cells[sheet.columns(["trialtype"])[0]].str.lower()
    asking = plugins.str.contains(_ASKING + "|keyboard" * ("rating" in columns.given))
    answers.report("not a rating trial", plugins[~asking])
    for name in sheet.columns(_RESPONSES):
        rows["value"] = rows["value"].mask(sheet.each(_is_missing, rows["value"]).astype(bool), sheet.cells[name])
    buttons = next((sheet.cells[name] for name in sheet.columns(["choices"])), pd.Series("", rows.index))

    @cache
    def target(name: str, trial: str) -> Target:
        return columns.mapped(name or "response") or columns.targets.spelled(name, not columns.targets.trial(trial))

    def unpack(plugin: str, trial: str, response: str, choices: str) -> list[dict[str, str]]:
        found = []
        for name, value in _questions(plugin, response).items():
            if "likert" in plugin and not _is_missing(value):
                with at(name):
                    value = as_text(whole(value) + lowest)
            elif "button" in plugin and not _is_missing(value):
                value = _button(value, labels if _is_missing(choices) else _json(choices, list))
            parts = {part: text for part, text in target(name, trial)._asdict().items() if text}
            found.append({"name": name, "value": value, "about": plugin} | parts)
        return found

    # A screen that shows no trial is instructions or demographics, unless a survey's questions name the trials.
    rows = rows.assign(plugin=plugins, choices=buttons)[asking]
    shown = sheet.each(columns.targets.trial, rows["trial"]) != ""
    other = ~shown & rows["plugin"].str.contains("button")
    named = other & rows["trial"].str.fullmatch(r"[^\s<>]+")
    answers.report("no such trial", rows["trial"][named].map(repr))
    answers.report("not a rating trial", rows["plugin"][other & ~named])
    rows = rows[~other]
    parts = sheet.each(unpack, rows["plugin"], rows["trial"], rows["value"], rows["choices"]).explode()
    found = pd.DataFrame(parts.tolist(), parts.index, dtype=object)
    live = rows.loc[parts.index].copy()
    for part in found:
        live[part] = found[part].where(found[part].notna(), live[part].to_numpy()).to_numpy()
    answers.live = live
    answers.drop((live["trial"] == "") & (live["item"] == ""), "not a rating trial", str, "plugin")
    answers.drop(answers.live["value"] == _UNNAMED, "unnamed button", str, "value")
    if answers.live["plugin"].str.contains("likert").any():
        answers.notes.append(f"jsPsych counts Likert levels from 0, so {lowest:g} was added to each.")


def _is_missing(text: str) -> bool:
    return text.lower() in MISSING


def _questions(plugin: str, response: str) -> dict[str, str]:
    if "survey" not in plugin or _is_missing(response):
        return {"": response}
    return {name: as_text(value) for name, value in _json(response, dict).items()} or {"": ""}


def _button(position: str, names: Sequence[object]) -> str:
    if not names:
        return _UNNAMED
    if whole(position) >= len(names):
        raise InputError(f"button {position} was pressed, counting from 0, but there are only {len(names)} labels")
    return as_text(names[whole(position)])


def _json(text: str, kind: type) -> Any:
    try:
        if isinstance(value := json.loads(text), kind):
            return value
    except (ValueError, RecursionError):
        pass
    raise InputError(f"{text!r:.60} is not the JSON that jsPsych writes; was the file edited?")
