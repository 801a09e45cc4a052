"""The result of calibration."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from tom.inference import calibration

from .tables import Writer, csv_writers, write_all

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Calibration:
    """Posteriors for simulated data, beside the truths that generated it."""

    def __init__(self, table: pd.DataFrame, settings: dict[str, str]) -> None:
        self._table, self.settings = table, settings

    def __repr__(self) -> str:
        return f"Calibration over {self._table['run'].nunique()} runs\n{self.summary().round(3)}"

    def table(self) -> pd.DataFrame:
        """For each run, method, update and parameter: the posterior's summary, the `truth` and its `rank`."""
        return self._table.copy()

    def summary(self) -> pd.DataFrame:
        """After the last update: the 90% interval's `coverage` and `width`; `rmse` and `r` of the mean against
        the truth; and `uniform_p`, which is small if the truth's ranks are not uniform, as they should be."""
        return calibration.summarise(self._table)

    def errors(self) -> pd.DataFrame:
        """Each method against the one named "exact", over all updates. Empty if there is none."""
        return calibration.errors(self._table)

    def plot(self) -> "Figure":
        """A row for each method: recovery, the ranks' departure from uniform, and agreement with exact."""
        from tom.reports.calibration_report import calibration_figure
        from tom.reports.drawing import shown

        return calibration_figure(self, shown)

    def report(self) -> str:
        """A self-contained HTML page."""
        from tom.reports.calibration_report import section
        from tom.reports.pages import page

        return page("Calibration on simulated data", [section(self)])

    def files(self) -> dict[str, Writer]:
        """What `save` writes, by file name."""
        tables = {"calibration": self._table, "summary": self.summary(), "errors": self.errors()}
        return csv_writers(tables) | {"report.html": lambda path: path.write_text(self.report(), encoding="utf-8")}

    def save(self, folder: str | Path) -> None:
        write_all({Path(folder, name): write for name, write in self.files().items()})
