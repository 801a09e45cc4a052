"""jsPsych exports, versions 6 to 8: a row for each screen, with the answer in a form that depends on its plugin."""

import json
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd

from tom.data.reading.grids import as_text
from tom.data.reading.names import key
from tom.data.reading.sheets import missing, number, whole
from tom.errors import InputError, at

from .answers import Answers
from .columns import Columns
from .targets import Target, is_stimulus

_RESPONSES = ("response", "responses", "buttonpressed", "keypress")  # all but the first in version 6
_ARROWS = {37: "arrowleft", 38: "arrowup", 39: "arrowright", 40: "arrowdown"}
_ASKING = "survey|slider|button"
_UNNAMED_KEY = "if the key {0!r} is a choice, map it, as in {0}=GOAL"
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
    for name in sheet.columns(_RESPONSES):
        values = sheet.each(_key_name, sheet.cells[name]) if key(name) == "keypress" else sheet.cells[name]
        rows["value"] = rows["value"].mask(sheet.test(missing, rows["value"]), values)
    keyboard = plugins.str.contains("keyboard")
    pressed = keyboard & ~sheet.test(missing, rows["value"]) & sheet.test(columns.targets.trial, rows["trial"])
    asking = plugins.str.contains(_ASKING) | (keyboard & _keys_answer(columns, set(rows["value"][pressed])))
    buttons = next((sheet.cells[name] for name in sheet.columns(["choices"])), pd.Series("", rows.index))
    rows = rows.assign(plugin=plugins, choices=buttons, asking=asking)
    sessions = _sessions(columns, rows)
    if sessions.max() > 1 and (rows["participant"] == "").all() and not len(sheet.files):
        rows["participant"] = sessions.map(str).astype(object)
        answers.notes.append("No column names the participants, so a new one begins where trial_index starts again.")
    if _carry_stimuli(columns, rows, sessions):
        answers.notes.append("Screens that name no trial were matched to the stimulus shown before them.")
    answers.report("unnamed key", rows["value"][pressed & ~rows["asking"]].map(_UNNAMED_KEY.format))
    answers.report("not a rating trial", plugins[~pressed & ~rows["asking"]])

    @cache
    def target(plugin: str, name: str, trial: str) -> Target:
        mapped = columns.mapped(name if "survey" in plugin and name else "response")
        return mapped or columns.targets.spelled(name, not columns.targets.trial(trial))

    def unpack(plugin: str, trial: str, prompt: str, response: str, choices: str) -> list[dict[str, str]]:
        found = []
        for name, value in _questions(plugin, prompt, response).items():
            if "likert" in plugin and not missing(value):
                with at(name):
                    value = as_text(whole(value) + lowest)
            elif "button" in plugin and not missing(value):
                value = _button(value, labels if missing(choices) else _json(choices, list))
            found.append({"name": name, "value": value, "about": plugin} | target(plugin, name, trial).parts)
        return found

    # A screen that shows no trial is instructions or demographics, unless a survey's questions name the trials.
    rows = rows[rows["asking"]]
    other = ~sheet.test(columns.targets.trial, rows["trial"]) & rows["plugin"].str.contains("button|keyboard")
    named = other & sheet.test(is_stimulus, rows["trial"])
    answers.report("no such trial", rows["trial"][named].map(repr))
    answers.report("not a rating trial", rows["plugin"][other & ~named])
    rows = rows[~other]
    parts = sheet.each(unpack, rows["plugin"], rows["trial"], rows["name"], rows["value"], rows["choices"]).explode()
    found = pd.DataFrame(parts.tolist(), parts.index, dtype=object)
    live = rows.loc[parts.index].copy()
    for part in found:
        live[part] = found[part].where(found[part].notna(), live[part].to_numpy()).to_numpy()
    answers.live = live
    answers.drop((live["trial"] == "") & (live["item"] == ""), "not a rating trial", str, "plugin")
    answers.drop(answers.live["value"] == _UNNAMED, "unnamed button", str, "value")
    if answers.live["plugin"].str.contains("likert").any():
        answers.notes.append(f"jsPsych counts Likert levels from 0, so {lowest:g} was added to each.")


def _key_name(code: str) -> str:
    """Version 6 stores a key's code, and later ones its name."""
    if not code.isdecimal():
        return code
    return chr(value).lower().strip() if (value := whole(code)) in (32, *range(48, 91)) else _ARROWS.get(value, code)


def _keys_answer(columns: Columns, keys: set[str]) -> bool:
    """Whether the keys pressed at the stimuli are answers. They may only have moved on to the next screen."""
    if "rating" in columns.given or any(map(columns.is_mapped, keys)):
        return True
    return bool(keys) and all(name.isdecimal() or columns.targets.goals.find(name) for name in keys)


def _sessions(columns: Columns, rows: pd.DataFrame) -> pd.Series:
    """Each row's run of the experiment, from 1."""
    sheet = columns.sheet
    owners = rows["participant"] + (sheet.files if len(sheet.files) else "")
    begins = owners != owners.shift()
    for name in sheet.columns(["trialindex"]):
        begins |= sheet.each(number, sheet.cells[name]).astype(float).diff() < 0
    return begins.cumsum()


def _carry_stimuli(columns: Columns, rows: pd.DataFrame, sessions: pd.Series) -> bool:
    """If stimuli have screens of their own, give their trial to the questions that follow, named by their prompts."""
    each, test, plugins = columns.sheet.each, columns.sheet.test, rows["plugin"]
    shown = test(columns.targets.trial, rows["trial"])
    moved_on = test(missing, rows["value"]) | (plugins.str.contains("button") & (rows["value"] == "0"))
    if not shown.any() or (shown & rows["asking"] & ~moved_on).any():
        return False
    opens = shown | test(is_stimulus, rows["trial"])
    trials = rows["trial"].where(opens).groupby(sessions).ffill()
    follows = rows["asking"] & ~opens & trials.notna()
    prompts = each(lambda text: " ".join(re.sub(r"<[^<>]*>", " ", text).split()), rows["trial"])
    # What is asked only after the last stimulus is a closing questionnaire.
    screens, turns = plugins + prompts.str.replace(r"\d+", "", regex=True), shown.groupby(sessions).cumsum()
    if (earlier := turns < turns.groupby(sessions).transform("max"))[shown].any():
        follows &= screens.isin(screens[follows & earlier])
    if follows.any():
        rows.loc[follows, "name"], rows.loc[follows, "trial"] = prompts[follows], trials[follows]
        rows["asking"] = follows
    return bool(follows.any())


def _questions(plugin: str, prompt: str, response: str) -> dict[str, str]:
    if "survey" not in plugin or missing(response):
        return {prompt: response}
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
