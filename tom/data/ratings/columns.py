"""What each column of a sheet holds, from its header or from the user's mapping."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from tom.data.reading.documents import SUFFIXES, read_document
from tom.data.reading.grids import as_text, read_grids
from tom.data.reading.names import Names, key
from tom.data.reading.sheets import PARTICIPANT, ROW_NAME, Sheet
from tom.errors import InputError, at, unknown

from .targets import Target, Targets

ROLES = {
    "participant": (*PARTICIPANT, "id", key(ROW_NAME)),
    "trial": ("trial", "trialid", "trialname", "stimulus", "stimulusid", "stim", "scenario", "image", "video"),
    "step": ("step", "judgementstep", "judgmentstep", "timestep"),
    "question": ("question",),
    "item": ("item", "goal", "option"),
    "rating": ("rating", "response", "answer", "choice", "chosen", "guess", "value", "score", "mean", "meanrating"),
}
"""The headers that are understood for each role."""


def read_mapping(columns: Mapping[str, str] | str | Path | None) -> dict[str, str]:
    given: object = {} if columns is None else columns
    if isinstance(columns, str | Path):
        path = Path(columns).expanduser()
        given = read_document(path) if path.suffix.lower() in SUFFIXES else _pairs(path)
    if not isinstance(given, Mapping):
        raise InputError(f"{columns}: the columns must be names with a value each, such as trial: stimulus")
    return {as_text(name): as_text(value) for name, value in given.items()}


def _pairs(path: Path) -> dict[str, str]:
    """A name and a value on each row. The value's parts may have a cell each."""
    pairs: dict[str, str] = {}
    for number, row in enumerate(next(iter(read_grids(path).values())), 1):
        cells = list(filter(None, row))
        if len(cells) > 1 and (pairs or key(cells[0]) not in ("name", "column", "header")):
            if cells[0] in pairs:
                raise InputError(f"{path}: row {number}: {cells[0]!r} is given twice")
            pairs[cells[0]] = "/".join(cells[1:])
    if not pairs:
        raise InputError(f"{path}: expected two columns, with a name and a value on each row")
    return pairs


def headers(mapping: Mapping[str, str]) -> set[str]:
    """Keys by which to know a header."""
    mapped = (value if _role(name) else name for name, value in mapping.items())
    return {*(name for names in ROLES.values() for name in names), *map(key, mapped)}


def _role(name: str) -> str | None:
    return "rating" if key(name) == "choice" else key(name) if key(name) in ROLES else None


class Columns:
    def __init__(self, sheet: Sheet, targets: Targets, mapping: Mapping[str, str]) -> None:
        self.sheet, self.targets = sheet, targets
        self.given: dict[str, str] = {}  # role to column
        self.fixed: dict[str, str] = {}  # role to the one value that it has throughout
        self._mapped: dict[str, Target] = {}
        for name, value in mapping.items():
            with at(f"the mapping {name}={value}"):
                self._add(name, value)
        self._names = Names(self._mapped)
        self.unused = dict.fromkeys(self._mapped)
        self.roles = {role: column for role in ROLES if role != "rating" and (column := self.column(role))}
        self._check_participants()

    def _add(self, name: str, value: str) -> None:
        role, headers = _role(name), Names(self.sheet.cells)
        if role and (column := headers.find(value)):
            self.given[role] = column
        elif (role == "item" and self.targets.goals.find(value)) or (role == "step" and value.isdecimal()):
            self.fixed[role] = value
        elif role:
            raise InputError(unknown("column", value, headers.exact))
        else:
            self._mapped[name] = self.targets.given(value)

    def _check_participants(self) -> None:
        """A database numbers its rows in a column `id`, which would make every answer another person's."""
        cells, name = self.sheet.cells, self.roles.get("participant")
        if not name or key(name) in PARTICIPANT or "participant" in self.given or "trial" not in self.roles:
            return
        if len(cells) > 1 and cells[name].is_unique:
            raise InputError(
                f"the column {name!r} differs on every row, so it may number the rows and not the participants; "
                f"map their column, as in participant={name}"
            )

    def column(self, role: str) -> str | None:
        if role in self.given or role in self.fixed:
            return self.given.get(role)
        found = [c for c in self.sheet.columns(ROLES[role]) if c not in self.given.values() and not self.is_mapped(c)]
        if len(found) > 1 and role == "trial":  # `trial` is often just a counter, beside the stimulus
            return max(found, key=lambda c: len(set(map(self.targets.trial, self.sheet.cells[c].unique())) - {""}))
        if len(found) > 1 and role != "participant" and key(found[0]) != role:
            raise InputError(
                f"the {role} could be in the column {found[0]!r} or {found[1]!r}; map one, as in {role}={found[0]}"
            )
        return found[0] if found else None

    def is_mapped(self, name: str) -> bool:
        return bool(self._names.find(name))

    def mapped(self, name: str) -> Target | None:
        """What the user says that a column or a question rates."""
        name = self._names.find(name)
        self.unused.pop(name, None)
        return self._mapped.get(name)

    def context(self) -> pd.DataFrame:
        """For each row, what it says of all the answers in it."""
        cells = self.sheet.cells
        roles = [role for role in ROLES if role != "rating"]
        values = {role: cells[self.roles[role]] if role in self.roles else self.fixed.get(role, "") for role in roles}
        return pd.DataFrame(values | dict.fromkeys(("value", "name", "about"), ""), index=cells.index, dtype=object)
