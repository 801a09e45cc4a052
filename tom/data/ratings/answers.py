"""Answers on their way from a sheet to a table, with an account of those left out."""

from collections.abc import Callable, Collection
from itertools import islice
from pathlib import Path

import pandas as pd

from tom.data.reading.sheets import Sheet
from tom.errors import InputError


class Answers:
    """`live` has a row for each answer, indexed by its row in the sheet, and these columns of text:

    `participant`, `trial`, `step`, `question`, `item` and `value` as the file has them; the `name` of the column or
    survey question; and what that name is `about`. With no item, the value is the goal that was chosen.
    """

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.live = pd.DataFrame()
        self.notes: list[str] = []
        self.item_column = ""  # in a tidy table. It may hold the goal really pursued, and not the one that was rated
        self._dropped = [pd.DataFrame({"row": pd.Series(dtype=int), "reason": "", "detail": ""})]

    def drop(self, which: pd.Series, reason: str, describe: Callable[..., str], *columns: str) -> None:
        """Leave some answers out. `describe` makes the detail from these columns."""
        if which.any():
            lost, self.live = self.live[which.to_numpy(bool)], self.live[~which.to_numpy(bool)]
            detail = self.sheet.each(describe, *(lost[column] for column in columns))
            self.report(reason, detail.mask(lost["name"] != "", lost["name"] + ": " + detail))

    def report(self, reason: str, detail: pd.Series) -> None:
        """Account for rows of the sheet, which index `detail`."""
        if len(self.sheet.files):
            detail = self.sheet.files[detail.index] + ": " + detail
        rows = self.sheet.rows[detail.index]
        self._dropped.append(pd.DataFrame({"row": rows, "reason": reason, "detail": detail.to_numpy()}))

    def report_columns(self, names: list[str]) -> None:
        if names:
            self.notes.append(f"Columns that name no trial or goal were not used: {some(names)}.")
            lost = {"row": self.sheet.header_row, "reason": "not a rating column", "detail": names}
            self._dropped.append(pd.DataFrame(lost))

    def refuse(self, which: pd.Series, describe: Callable[[pd.Series], str]) -> None:
        """Stop at the first of these answers, if there is one."""
        if which.any():
            first = self.live.iloc[which.to_numpy(bool).argmax()]
            name = f", {first['name']}" if first["name"] else ""
            raise InputError(f"{self.sheet.place(first.name)}{name}: {describe(first)}")

    def name_after_files(self) -> None:
        """In a folder, a file that names no participant is one."""
        if len(self.sheet.files):
            stems = self.sheet.each(lambda file: Path(file).stem, pd.Series(self.sheet.files)).to_numpy()
            named = self.live["participant"]
            self.live["participant"] = named.mask(named == "", stems[self.live.index])

    @property
    def dropped(self) -> pd.DataFrame:
        table = pd.concat(self._dropped).astype({"row": int, "reason": str, "detail": str})
        return table.sort_values("row", kind="stable", ignore_index=True)


def some(names: Collection[str]) -> str:
    return ", ".join(f"{name!r:.80}" for name in islice(names, 12)) + ", ..." * (len(names) > 12)
