"""Labelling tables, and writing them and other outputs safely."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from tom.data.study import Study
from tom.inference.files import replacing

Writer = Callable[[Path], Any]

COLUMNS = re.compile(
    "(label_)*(trial|step|goal|true_goal|probability|surprise|move|moves|likeliest|log_evidence|beta_(mean|low|high)"
    "|mean|sd|p_best|low|high|normalised_mean|row|col|score|exact)"
)
"""Names that some table uses. A label with one of them gets `label_` in front, in every table alike."""


def with_labels(table: pd.DataFrame, study: Study, trial: np.ndarray) -> pd.DataFrame:
    """Add a column for each label. `trial` numbers each row's trial."""
    known = ({"agent": t.agent, "participant": t.participant, "true_goal": t.goal} for t in study)
    given = {name: values for name, values in _columns(list(known)).items() if name not in table}
    for name, values in _columns([t.labels for t in study]).items():
        given[f"label_{name}" if COLUMNS.fullmatch(name) else name] = values
    labels = pd.DataFrame({name: pd.Series(v, dtype=object).convert_dtypes() for name, v in given.items()})
    return pd.concat([table, labels.take(trial).set_axis(table.index)], axis=1) if given else table


def _columns(rows: list[dict[str, Any]]) -> dict[str, list]:
    names = {name: None for row in rows for name, value in row.items() if value is not None}
    return {name: [_cell(row.get(name)) for row in rows] for name in names}


def _cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | tuple | dict) else value


def names_at(names: list[str], index: np.ndarray) -> pd.Series:
    return pd.Series(names).take(index).reset_index(drop=True)


_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?$)\s*[=+\-@]")


def _as_text(value: Any) -> Any:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_csv(table: pd.DataFrame, target: Path | IO[str]) -> None:
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        if risky := {value: _as_text(value) for value in safe[name].dropna().unique() if _as_text(value) != value}:
            safe[name] = safe[name].replace(risky)
    safe.to_csv(target, index=False, float_format="%.10g", lineterminator="\n")


def csv_writers(tables: Mapping[str, pd.DataFrame]) -> dict[str, Writer]:
    return {f"{name}.csv": lambda path, table=table: write_csv(table, path) for name, table in tables.items()}  # type: ignore[misc]


def write_all(files: Mapping[Path, Writer]) -> None:
    """No file takes its place until every one has been written."""
    for path in files:
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder, so a file cannot be written there")
    with ExitStack() as drafts:
        for path, write in files.items():
            write(drafts.enter_context(replacing(path)))
