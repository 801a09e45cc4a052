"""The result of cloning."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tom.data.study import Study
from tom.inference.bootstrap import interval, resampled_totals
from tom.minds.agents import Agent
from tom.minds.storage import MODEL_FILE, save_agent

from .saving import Saved
from .tables import Writer, csv_writers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SPLITS = ("train", "validation", "test")


@dataclass(eq=False, repr=False)
class CloneResult(Saved):
    """Fitted agent models by name, and how well each predicts the moves of people that it was not fitted to."""

    study: Study
    agents: dict[str, Agent]
    chosen: str
    _moves: pd.DataFrame
    _parameters: pd.DataFrame
    _tunings: dict[str, pd.DataFrame]
    notes: list[str]
    seed: int

    def __repr__(self) -> str:
        rows = self.comparison().query("split == @self.held_out").drop(columns="split").set_index("model")
        table = rows.iloc[:, :8].round(3).to_string()
        return f"CloneResult: {self.chosen} was chosen. On {self.held_out} people:\n{table}"

    @property
    def agent(self) -> Agent:
        """The chosen model."""
        return self.agents[self.chosen]

    @property
    def held_out(self) -> str:
        return "test" if (self._moves["split"] == "test").any() else "validation"

    def predictions(self, model: str | None = None) -> pd.DataFrame:
        """`trial, step, probability, top, participant` for each move of the test people.

        `probability` is that of the cell reached. `top` is 1/k if that cell is among the k likeliest, or else 0.
        """
        rows = self._moves[(self._moves["model"] == (model or self.chosen)) & (self._moves["split"] == "test")]
        return rows[["trial", "step", "probability", "top", "participant"]].reset_index(drop=True)

    @cached_property
    def _sums(self) -> pd.DataFrame:
        moves = self._moves.assign(moves=1, nats=-np.log(self._moves["probability"]), accuracy=self._moves["top"])
        return moves.groupby(["split", "participant", "model"], sort=False)[["moves", "nats", "accuracy"]].sum()

    def people(self) -> pd.DataFrame:
        """For each participant and model: the split, and the mean `nats` and `accuracy` over their moves."""
        return self._sums.assign(**self._sums[["nats", "accuracy"]].div(self._sums["moves"], axis=0)).reset_index()

    @cached_property
    def _comparison(self) -> pd.DataFrame:
        parts, models = [], list(self.agents)
        for split in (split for split in SPLITS if split in self._sums.index):
            wide = self._sums.loc[split].unstack("model")
            sums = np.stack([wide[name][models].to_numpy(float) for name in self._sums], 1)
            totals = np.concatenate([sums.sum(0)[None], resampled_totals(sums, self.seed)])
            moves, nats, hits = totals.swapaxes(0, 1)
            extra = nats - nats[:, [models.index(self.chosen)]]
            columns = {"split": split, "model": models, "people": len(sums), "moves": moves[0].astype(int)}
            for name, values in {"nats": nats / moves, "accuracy": hits / moves, "extra_nats": extra / moves}.items():
                low, high = interval(values[1:]) if len(sums) > 1 else (np.nan, np.nan)
                columns |= {name: values[0], f"{name}_low": low, f"{name}_high": high}
            parts.append(pd.DataFrame(columns))
        return pd.concat(parts, ignore_index=True)

    def comparison(self) -> pd.DataFrame:
        """For each split and model: `nats` a move, `accuracy`, and `extra_nats` over the chosen model, each with a
        95% bootstrap interval over people."""
        return self._comparison.copy()

    def parameters(self) -> pd.DataFrame:
        """The fitted settings of the models that have readable ones, with 95% intervals over people."""
        return self._parameters.copy()

    def tunings(self) -> pd.DataFrame:
        """Each setting tried for the networks on planes, with its loss on the validation people."""
        parts = [table.assign(model=name)[["model", *table]] for name, table in self._tunings.items()]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["model"])

    def plot(self) -> "Figure":
        """Every model's surprise and accuracy, and the chosen one against Boltzmann's for each person."""
        from tom.reports.clone_report import clone_figure
        from tom.reports.drawing import shown

        return clone_figure(self, shown)

    def report(self) -> str:
        from tom.reports.clone_report import section
        from tom.reports.pages import page

        return page(f"Cloned behaviour: {self.study.name}", [section(self)])

    def files(self) -> dict[str, Writer]:
        from tom.reports.clone_report import clone_figure
        from tom.reports.pages import figure_writers

        tables = ("predictions", "comparison", "people", "parameters", "tunings")
        return {
            **csv_writers({name: getattr(self, name)() for name in tables}),
            MODEL_FILE: partial(save_agent, self.agent),
            **{f"models/{name}.safetensors": partial(save_agent, agent) for name, agent in self.agents.items()},
            **figure_writers({"comparison": clone_figure(self)}),
            "report.html": self._save_report,
        }
