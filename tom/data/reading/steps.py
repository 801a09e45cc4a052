"""Trials from a table with a row for each step."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tom.data.trials import Trial
from tom.data.worlds import World
from tom.errors import InputError, at, unknown
from tom.simulators.moves import MOVES

from .documents import as_typed
from .names import Names, key
from .sheets import PARTICIPANT, Sheet, missing, read_sheet, whole

ROLES = {
    "trial": ("trial", "trialid", "episode", "id"),
    "participant": PARTICIPANT,
    "agent": ("agent", "agentid"),
    "world": ("world", "worldid"),
    "goal": ("goal",),
    "judgement_steps": ("judgementsteps", "judgementstep", "judgmentsteps", "judgmentstep"),
    "step": ("step", "timestep", "stepnumber", "stepnum", "stepno", "stepindex"),
    "row": ("row",),
    "col": ("col", "column"),
    "start_row": ("startrow",),
    "start_col": ("startcol", "startcolumn"),
    "action": ("action", "move", "key"),
}
"""The headers that are understood for each role. Of several, the first counts."""

_OF_TRIAL = ("participant", "agent", "world", "goal", "judgement_steps", "start_row", "start_col")
_BLOCKS = [name + end for name in ("session", "run", "block") for end in ("", "id", "number", "num", "no", "index")]
_REUSED = "If trials reuse a name, add a column 'block'"
_MOVES = {
    key(prefix + move + suffix): move for move in MOVES for prefix, suffix in (("", ""), ("arrow", ""), ("", "arrow"))
}

Cell = tuple[int, int]


def read_steps(path: Path, worlds: Sequence[World]) -> list[Trial]:
    sheet = read_sheet(path, {name for names in ROLES.values() for name in names})
    with at(path):
        return _Steps(sheet, {world.id: world for world in worlds}).trials()


class _Steps:
    def __init__(self, sheet: Sheet, worlds: Mapping[str, World]) -> None:
        self.sheet, self.worlds, self.world_names = sheet, worlds, Names(worlds)
        named = {role: found[0] for role, keys in ROLES.items() if (found := sheet.columns(keys))}
        _check_columns(sheet, named)
        self.table = pd.DataFrame({role: sheet.cells[name] for role, name in named.items()}, dtype=object)
        goals = Names(goal for world in worlds.values() for goal in world.goals)
        for role, names in (("world", self.world_names), ("goal", goals)):
            if role in named:
                self.table[role] = sheet.each(partial(_spell, names), self.table[role])
        for role in {"agent", "judgement_steps", "start_row", "start_col"} & named.keys():
            self.table[role] = self.table[role].mask(sheet.test(missing, self.table[role]), "")
        self.labels = sheet.cells.drop(columns=[*named.values(), *sheet.columns(["id", "path", "start", "actions"])])
        self.cells = self._cells("row", "col")
        self.starts = self._cells("start_row", "start_col")
        self.start_has_a_row = True
        self.actions = sheet.each(_move, self.table["action"]).to_numpy() if "action" in named else None

    def _cells(self, row: str, col: str) -> np.ndarray:
        if row not in self.table:
            return np.full(len(self.table), None)
        return self.sheet.each(_cell, self.table[row], self.table[col]).to_numpy()

    def _refuse(self, index: int, fault: str) -> InputError:
        return InputError(f"{self.sheet.place(index)}: {fault}")

    def trials(self) -> list[Trial]:
        table = self.table
        if (unnamed := table["trial"] == "").any():
            raise self._refuse(unnamed.idxmax(), "the trial is empty; name it on every row")
        ids, shared = self._ids()
        if shared:
            self.labels = self.labels.assign(trial=table["trial"])
        fields = self._constants(table[[role for role in _OF_TRIAL if role in table]], ids, strict=True)
        labels = self._constants(self.labels, ids, strict=False)
        walks = self._rows(ids)
        if "step" not in table:
            self._check_unbroken(ids, fields)
        firsts = [rows[0] for rows in walks.values()]
        if self.actions is None:
            self.start_has_a_row = all(self.starts[row] in (None, self.cells[row]) for row in firsts)
        trials = []
        for (name, rows), typed in zip(walks.items(), table["trial"].to_numpy()[firsts], strict=True):
            given = {role: text for role, text in fields[name].items() if text and not role.startswith("start")}
            notes = {label: _label(text) for label, text in labels[name].items() if text}
            with at(self.sheet.place(rows[0])):
                world = self._world(given.get("world"), typed)
            path = self._path(world, rows)
            with at(f"{self.sheet.place(rows[0])}: trial {name!r}"):
                if steps := given.get("judgement_steps"):
                    given["judgement_steps"] = re.sub(r"[][;]", " ", steps)
                trials.append(Trial.from_entry(notes | given | {"id": name, "world": world.id, "path": path}))
        if self.actions is not None:
            self._check_timing([self.worlds[trial.world] for trial in trials], list(walks.values()))
        return trials

    def _ids(self) -> tuple[pd.Series, bool]:
        """Where several people or blocks have a trial of one name, theirs go in front of every trial's."""
        table = self.table
        columns = {role: table[role] for role in ("participant", "agent") if role in table}
        columns |= {name: self.sheet.cells[name] for name in self.sheet.columns(_BLOCKS)}
        parts = [table["trial"]]
        for name, column in columns.items():
            if name == "agent" and len(parts) > 1:
                continue
            if column.mask(column == "").groupby(parts).nunique().max() > 1:
                if (unnamed := column == "").any():
                    raise self._refuse(unnamed.idxmax(), f"the {name} is empty, and the trial's name is not unique")
                parts.insert(-1, column)
        ids = self.sheet.each(lambda *names: "_".join(names), *parts)
        if ids.nunique() < ids.groupby(parts).ngroups:
            raise InputError("joined by _, the names of two trials become the same; give each trial a name of its own")
        return ids, len(parts) > 1

    def _constants(self, columns: pd.DataFrame, ids: pd.Series, strict: bool) -> dict[str, dict[str, Any]]:
        """For each trial, the columns that never change within one. A value may be written just once."""
        constants = pd.DataFrame(index=ids.unique())
        for name, column in columns.items():
            said = column[column != ""]
            first = said.groupby(ids, sort=False).first()
            if not (changed := said != ids[said.index].map(first)).any():
                constants[name] = first.reindex(constants.index, fill_value="")
            elif strict:
                trial = ids[index := changed.idxmax()]
                raise self._refuse(
                    index, f"the {name} of trial {trial!r} was {first[trial]!r}, and is now {said[index]!r}"
                )
        return {name: {} for name in constants.index} | constants.to_dict("index")

    def _rows(self, ids: pd.Series) -> dict[str, np.ndarray]:
        """Each trial's rows in the order of its steps, which count from 0 or 1 throughout the file."""
        groups = ids.groupby(ids, sort=False).indices
        if "step" not in self.table:
            return groups
        steps = self.sheet.each(whole, self.table["step"]).to_numpy(int)
        first = min(steps.min(), 1)
        for name, rows in groups.items():
            groups[name] = rows = rows[steps[rows].argsort(kind="stable")]
            if (wrong := steps[rows] != np.arange(len(rows)) + first).any():
                index, due = rows[wrong.argmax()], wrong.argmax() + first
                fault = f"has step {steps[index]} twice. {_REUSED}" if steps[index] < due else f"has no step {due}"
                raise self._refuse(index, f"trial {name!r} {fault}")
        return groups

    def _check_unbroken(self, ids: pd.Series, fields: Mapping[str, Mapping[str, str]]) -> None:
        """With no step numbers, a trial that one walker comes back to may be another of the same name."""
        latest: dict[object, str] = {}
        begun = set()
        for index, name in ids[ids != ids.shift()].items():
            walker = fields[name].get("participant"), fields[name].get("agent")
            if name in begun and latest[walker] != name:
                raise self._refuse(
                    index, f"trial {name!r} comes again after another. {_REUSED}; if it goes on, a column 'step'"
                )
            latest[walker] = name
            begun.add(name)

    def _world(self, name: str | None, trial: str) -> World:
        if found := self.world_names.find(name or trial):
            return self.worlds[found]
        if name:
            raise InputError(unknown("world", name, self.worlds))
        if len(self.worlds) != 1:
            raise InputError(f"trial {trial!r} names none of the {len(self.worlds)} worlds; add a column 'world'")
        return next(iter(self.worlds.values()))

    def _path(self, world: World, rows: np.ndarray) -> list[Cell]:
        start = next(filter(None, self.starts[rows]), None)
        visits = self._visited(rows, start) if self.actions is None else self._walked(world, rows, start)
        before = None
        for step, (index, cell) in enumerate(visits):
            try:
                world.check_step(step, before, cell)
            except InputError as error:
                raise self._refuse(index, str(error)) from None
            before = cell
        return [cell for _, cell in visits]

    def _visited(self, rows: np.ndarray, start: Cell | None) -> list[tuple[int, Cell]]:
        visits = list(zip(rows.tolist(), self.cells[rows], strict=True))
        for index, cell in visits:
            if cell is None:
                raise self._refuse(index, "the row and the column are empty")
        return visits if not start or (self.start_has_a_row and start == visits[0][1]) else [(rows[0], start), *visits]

    def _walked(self, world: World, rows: np.ndarray, start: Cell | None) -> list[tuple[int, Cell]]:
        """The first row may hold only the start, and the last only the end."""
        assert self.actions is not None
        cells, actions = self.cells[rows].tolist(), self.actions[rows].tolist()
        start_is_sure = bool(start) or not actions[0]
        if not (start := start or cells[0]):
            raise self._refuse(rows[0], "a trial's first row needs its start cell")
        visits, before, after = [(rows[0], start)], [], []
        for index, action in zip(rows.tolist(), actions, strict=True):
            before.append(visits[-1][1])
            if action in world.moves:
                visits.append((index, world.after(before[-1], action)))
            elif action or index not in (rows[0], rows[-1]):
                raise self._refuse(
                    index, f"world {world.id!r} has no move {action!r}" if action else "the action is empty"
                )
            after.append(visits[-1][1])
        # Loggers write the cell before the action, the cell after it, or the start again and again.
        ways = before, after if start_is_sure else before, [start] * len(rows)
        if (agreed := max(_agreement(cells, way) for way in ways)) < len(rows):
            raise self._refuse(
                rows[agreed],
                f"the actions do not lead to {list(cells[agreed])}. If each row has the cell after its action, "
                "add the start cell, as a first row with no action or as the columns start_row and start_col",
            )
        return visits

    def _check_timing(self, worlds: Sequence[World], walks: Sequence[np.ndarray]) -> None:
        """Cells were taken to be before their actions. That is sure once they cannot be after them in some trial."""
        assert self.actions is not None
        guessed = False
        for world, rows in zip(worlds, walks, strict=True):
            cells, actions = self.cells[rows].tolist(), self.actions[rows].tolist()
            if not all(cells):
                return
            steps = zip(cells, actions[1:], cells[1:], strict=False)
            if any(cell != (world.after(before, action) if action else before) for before, action, cell in steps):
                return
            if actions[0] and not any(self.starts[rows]):
                if not _can_end_at(world, actions[0], cells[0]):
                    return
                guessed |= len(cells) == 1 or len(set(cells)) > 1  # or else each row repeats the start
        if guessed:
            raise InputError(
                "every walk is straight, so a row's cell could be the one before its action or the one after; "
                "add the columns start_row and start_col"
            )


def _agreement(cells: Sequence[Cell | None], due: Sequence[Cell]) -> int:
    """How many of the first cells are as they should be, or empty."""
    return next((index for index, cell in enumerate(cells) if cell not in (None, due[index])), len(cells))


def _can_end_at(world: World, move: str, cell: Cell) -> bool:
    behind = cell[0] - MOVES[move][0], cell[1] - MOVES[move][1]
    return not world.fault(behind) or world.after(cell, move) == cell


def _check_columns(sheet: Sheet, named: Mapping[str, str]) -> None:
    placed = any({row, col} <= named.keys() for row, col in (("row", "col"), ("start_row", "start_col")))
    if not placed and sheet.columns(["x", "y"]):
        raise InputError(
            "x and y could count from the top or from the bottom. Rename x to col, and y to row if y is 0 at the top "
            "of the map; if y is 0 at the bottom, row is the map's height minus 1 minus y"
        )
    needed = ["trial", *(("start_row", "start_col") if {"start_row", "start_col"} & named.keys() else ())]
    if "action" not in named or len(needed) == 1 or {"row", "col"} & named.keys():
        needed += ["row", "col"]
    if absent := [role for role in needed if role not in named]:
        raise InputError(
            f"row {sheet.header_row}: there is no column {absent[0]!r} among {', '.join(sheet.cells):.200}; "
            "a table of steps needs trial, row and col, or trial, action, start_row and start_col"
        )


def _spell(names: Names, text: str) -> str:
    return names.find(text) or ("" if missing(text) else text)


def _cell(row: str, col: str) -> Cell | None:
    return None if missing(row) and missing(col) else (whole(row), whole(col))


def _move(text: str) -> str:
    if missing(text) or text.lower() == "start":
        return ""
    if key(text) not in _MOVES:
        raise InputError(unknown("move", text, MOVES))
    return _MOVES[key(text)]


def _label(text: str) -> object:
    return as_typed(text.lower() if text.lower() in ("true", "false") else text)
