"""Matching answers to the study's trials, steps and goals."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from tom.data.reading.names import Names
from tom.data.reading.sheets import missing, number, whole
from tom.errors import InputError, at, unknown

from .answers import Answers, some
from .targets import Targets

CELL = ["trial", "step", "item"]
_UNSAID = -1  # in place of a step
_SUMMARIES = ("total", "sum", "mean", "average", "median")


def exclude_participants(answers: Answers, names: Sequence[str]) -> None:
    if not names:
        return
    known = Names(filter(None, answers.live["participant"].unique()))
    for name in names:
        if not known.find(name):
            cause = unknown("participant", name, known.exact) if known.exact else "the file names no participants"
            raise InputError(f"cannot exclude {name!r}: {cause}")
    answers.drop(answers.live["participant"].isin(map(known.find, names)), "excluded participant", str, "participant")


def drop_summaries(answers: Answers) -> None:
    """Rows such as `Total`, below the participants' own."""
    summary = answers.sheet.test(lambda name: name.lower().rstrip(":") in _SUMMARIES, answers.live["participant"])
    if not summary.all():
        answers.drop(summary, "summary row", str, "participant")


def choose_question(answers: Answers, column: str, wanted: str | None) -> str | None:
    """Keep one of the questions in this column, and give its name."""
    spelling: dict[str, str] = {}
    asked = answers.sheet.each(lambda text: spelling.setdefault(text.casefold(), text or "other"), answers.live[column])
    names = list(spelling.values())
    if wanted is None and len(names) > 1:
        raise InputError(f"there are several questions: {some(names)}; give the question to use")
    if wanted is None:
        return names[0] if any(spelling) else None
    if not (question := Names(names).find(wanted.strip())):
        raise InputError(unknown("question", wanted, names))
    answers.drop(asked != question, "another question", str, column)
    return question


def asks_twice(answers: Answers) -> bool:
    """Whether the names of columns or survey questions show that several things were asked of one trial."""
    if answers.live["about"].nunique() < 2:
        return False
    asked = answers.live[[*CELL, "about"]].drop_duplicates()
    return asked.duplicated(CELL).any() or (asked["item"] == "").nunique() > 1


def name_choices(answers: Answers, targets: Targets, labels: Sequence[str], ones_are_choices: bool) -> None:
    """Write a choice as its goal's name and no item, however the file has it."""
    live, each = answers.live, answers.sheet.each
    numbers = each(number, live["value"]).astype(float)
    if labels and all(map(targets.goals.find, labels)):
        # Beside an item, 0 and 1 say whether it was chosen. Any other code is a choice in itself.
        codes = numbers.where(((live["item"] == "") | (numbers.max() > 1)) & ~live["value"].isin(labels))
        first = int(not (codes == 0).any() or (codes == len(labels)).any())
        if (coded := codes.isin(range(first, first + len(labels)))).any():
            live.loc[coded, "value"] = [labels[int(code) - first] for code in codes[coded]]
            live.loc[coded, "item"] = ""
            answers.notes.append(f"Choices were coded from {first}, in the order {', '.join(labels)}.")
    elif ones_are_choices and (ones := (numbers == 1) & (live["item"] != "")).sum() == numbers.count():
        live.loc[ones, "value"] = live["item"][ones].to_numpy()
        live.loc[ones, "item"] = ""
    # Beside a goal's name, the item is something else, such as the goal really pursued.
    texts = live["value"][numbers.isna()].unique()
    live.loc[live["value"].isin([text for text in texts if targets.goals.find(text)]), "item"] = ""


def match(answers: Answers, targets: Targets) -> None:
    """Keep the answers that the study has a place for. Choices are left with no item and their goal in `goal`."""
    live, each = answers.live, answers.sheet.each
    live["typed_trial"] = live["trial"]
    live["trial"] = each(targets.trial, live["trial"])
    live["choice"] = live["item"] == ""
    live["typed_item"] = live["item"].mask(live["choice"], live["value"].to_numpy())
    live["goal"] = each(targets.item, live["trial"], live["typed_item"])
    live["item"] = live["goal"].mask(live["choice"], "")
    live["step"] = each(partial(_step, targets), live["trial"], live["step"])
    if (live["participant"] == "").all():  # before any are dropped, so that a skipped answer keeps its turn
        live["turn"] = live.groupby([*CELL, "about"], sort=False).cumcount().to_numpy() + 1

    blank = answers.sheet.test(missing, live["value"])
    answers.drop(blank & ~(live["choice"] & (live["goal"] != "")), "empty", lambda _: "no answer", "value")
    answers.drop(answers.live["trial"] == "", "no such trial", repr, "typed_trial")
    answers.drop(
        answers.live["choice"] & (answers.live["goal"] == ""),
        "names no goal",
        lambda value: f"{value!r:.60} is not a goal, and nothing says which goal it rates",
        "value",
    )
    answers.drop(answers.live["goal"] == "", "no such goal", "{!r} in trial {!r}".format, "typed_item", "trial")


def check_steps(answers: Answers, targets: Targets) -> None:
    trials = targets.study.trials
    answers.refuse(
        answers.live["step"] == _UNSAID,
        lambda row: (
            f"trial {row['trial']!r} was judged after the moves {list(trials[row['trial']].judgement_steps or ())}, "
            "and no step says which this is; add a step column, or map the answer, as in NAME=TRIAL/STEP/GOAL"
        ),
    )
    answers.live["step"] = answers.live["step"].astype(int)
    moves = answers.sheet.each(lambda trial: trials[trial].moves, answers.live["trial"]).astype(int)
    answers.drop(answers.live["step"] > moves, "no such step", "step {} of trial {!r}".format, "step", "trial")


def _step(targets: Targets, trial: str, text: str) -> int:
    if not trial:
        return _UNSAID
    if not missing(text):
        with at("step"):
            return whole(text)
    steps = set(targets.study.trials[trial].judgement_steps or [targets.study.trials[trial].moves])
    return steps.pop() if len(steps) == 1 else _UNSAID


def identify(answers: Answers, means: bool) -> None:
    """Give every answer its participant, and keep the first of any repeats."""
    live = answers.live
    if "turn" not in live:
        answers.drop(live["participant"] == "", "no participant", lambda _: "other rows name one", "participant")
    elif not means and (live.duplicated(CELL).any() or live["choice"].any()):
        live["participant"] = answers.sheet.each(str, live["turn"])
        answers.notes.append("No column names the participants, so raters were numbered in order of appearance.")
    repeats = answers.live.duplicated(["participant", *CELL])
    answers.drop(repeats, "duplicate", "participant {!r}, trial {!r}, {!r}".format, "participant", "trial", "goal")


def require_some(answers: Answers, targets: Targets) -> None:
    if not answers.live.empty:
        return
    details: pd.Series = answers.dropped.groupby("reason", sort=False)["detail"].unique()
    seen = "; ".join(
        f"{reason} ({', '.join(f'{text:.100}' for text in texts[:3])})" for reason, texts in details.items()
    )
    raise InputError(
        f"no rating matches the study. Left out: {seen or 'nothing'}. "
        f"The study's trials are {some(targets.trials.exact)}, and its goals are {some(targets.goals.exact)}. "
        "Map the columns, as in trial=COLUMN or item=COLUMN, or say what each question rates, "
        "as in Q0=GOAL or Q1_1=TRIAL/GOAL"
    )
