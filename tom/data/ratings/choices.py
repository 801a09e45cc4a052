"""Forced choices, as a row for each option."""

import pandas as pd

from tom.data.study import Study
from tom.errors import InputError

from .answers import Answers

ANSWER = ["participant", "trial", "step"]


def _ones(answers: Answers) -> pd.Series:
    """For each row, how many goals its answer marks with 1."""
    return answers.live.groupby(ANSWER, sort=False)["rating"].transform("sum")


def are_choices(answers: Answers) -> bool:
    if not answers.live["rating"].isin((0, 1)).all():
        return False
    single = _ones(answers) == 1
    if single.mean() <= 0.5:
        return False
    answers.refuse(
        ~single,
        lambda _: (
            "most answers mark one goal with 1, as a forced choice does, but this one does not; "
            "give the kind: choice to leave out such answers, or likert to keep them"
        ),
    )
    return True


def refuse_codes(answers: Answers, study: Study) -> None:
    """One small whole number for each trial, beside one goal, may as well number the goal that was chosen."""
    live = answers.live
    goals = max(len(study.worlds[study.trials[trial].world].goals) for trial in live["trial"].unique())
    if answers.item_column and live["rating"].isin(range(goals + 1)).all() and not live.duplicated(ANSWER).any():
        raise InputError(
            f"the answers could be ratings of the goal in the column {answers.item_column!r}, or codes for the goal "
            "that was chosen. For ratings, give the scale; for codes, give the goals in their order as the labels"
        )


def choice_table(answers: Answers, study: Study) -> pd.DataFrame:
    """The options are the goals of the trial's world, and any other that the file offers in that trial."""
    answers.refuse(
        ~answers.live["rating"].isin((0, 1)),
        lambda row: f"a choice is 0 or 1, not {row['rating']:g}; for codes, give the goals in order as the labels",
    )
    answers.drop(_ones(answers) != 1, "not one choice", "participant {!r}, trial {!r}".format, "participant", "trial")
    live = answers.live
    own = [(trial, goal) for trial in live["trial"].unique() for goal in study.worlds[study.trials[trial].world].goals]
    options = pd.concat([pd.DataFrame(own, columns=["trial", "goal"], dtype=object), live[["trial", "goal"]]])
    options = options.drop_duplicates().rename(columns={"goal": "item"})
    table = live.loc[live["rating"] == 1, [*ANSWER, "goal"]].merge(options, how="left", on="trial")
    return table.assign(rating=table["item"] == table["goal"])
