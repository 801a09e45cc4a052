"""Simulations on disk, written as they finish.

A run is a function of its seed and of the simulations' results. Run again, it asks for the same simulations, so
looking them up here first is all that resuming takes.
"""

import functools
import inspect
import sqlite3
import zlib
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from torch import Tensor

FORMAT = 1
APPLICATION = 0x746F6D73


class Outcome(NamedTuple):
    distances: np.ndarray  # [rows, runs]; NaN where the simulation failed
    failure: str = ""


class Page(dict[str, Outcome]):
    """One problem's outcomes by call. `keep` also writes through to the ledger, except in a copy sent elsewhere."""

    write: Callable[[str, Outcome], None] | None = None

    def keep(self, call: str, outcome: Outcome) -> Outcome:
        if call not in self and self.write:
            self.write(call, outcome)
        return self.setdefault(call, outcome)

    def __reduce__(self) -> tuple:
        return Page, (dict(self),)


class Ledger:
    """A SQLite file, or with no path nothing at all."""

    def __init__(self, path: str | Path | None) -> None:
        self.path = None if path is None else Path(path).expanduser()

    @functools.cached_property
    def _database(self) -> sqlite3.Connection:
        assert self.path is not None
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            database = sqlite3.connect(self.path, timeout=60, isolation_level=None, check_same_thread=False)
            ours = database.execute("PRAGMA application_id").fetchone()[0] == APPLICATION
            if not ours and database.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise sqlite3.DatabaseError("it holds something else")
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise sqlite3.DatabaseError("a later version of tom wrote it")
        except sqlite3.Error as error:
            raise ValueError(f"{self.path} cannot be used to store simulations: {error}") from None
        database.executescript(f"""
            PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT};
            PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS outcomes (
                problem TEXT, call TEXT, runs INTEGER, distances BLOB, failure TEXT, PRIMARY KEY (problem, call)
            )""")
        return database

    def page(self, *problem: Any) -> Page:
        """The outcomes so far of the problem that these objects define."""
        page = Page()
        if self.path is None:
            return page
        name = joblib.hash(problem)
        query = "SELECT call, runs, distances, failure FROM outcomes WHERE problem = ?"
        with closing(self._database.execute(query, (name,))) as rows:
            for call, runs, packed, failure in rows:
                page[call] = Outcome(np.frombuffer(zlib.decompress(packed), "<f8").reshape(-1, runs), failure)

        def write(call: str, outcome: Outcome) -> None:
            packed = zlib.compress(outcome.distances.astype("<f8").tobytes(), 1)
            row = (name, call, outcome.distances.shape[1], packed, outcome.failure)
            self._database.execute("INSERT OR IGNORE INTO outcomes VALUES (?, ?, ?, ?, ?)", row)

        page.write = write
        return page

    def close(self) -> None:
        if "_database" in self.__dict__:
            self.__dict__.pop("_database").close()


def call_name(values: Mapping[str, Tensor | np.ndarray], seed: int) -> str:
    # Twelve digits, so that another machine's rounding in the last few still finds the same call.
    text = repr([(name, [f"{x:.12g}" for x in column.tolist()]) for name, column in values.items()])
    return f"{seed}-{zlib.crc32(text.encode()):08x}{zlib.adler32(text.encode()):08x}"


def identity(thing: Callable) -> Any:
    """What must not change for a function's old results to stand: its code, and the constants that it uses."""
    if isinstance(thing, functools.partial):
        return identity(thing.func), thing.args, thing.keywords
    if inspect.ismethod(thing):
        return identity(thing.__func__), _constants(getattr(thing.__self__, "__dict__", {}))
    if inspect.isfunction(thing):
        captured = inspect.getclosurevars(thing)
        return (_code(thing.__code__), _constants({**captured.globals, **captured.nonlocals}), repr(thing.__defaults__))
    if inspect.isfunction(type(thing).__call__):
        return identity(thing.__call__)  # type: ignore[operator]
    return getattr(thing, "__qualname__", type(thing).__qualname__)


def _code(code: Any) -> Any:
    constants = [_code(c) if inspect.iscode(c) else c for c in code.co_consts]
    return (code.co_code, code.co_names, [sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in constants])


def _constants(names: Mapping[str, Any]) -> dict[str, Any]:
    """Lists and other objects are left out: they may be logs or caches, which differ from run to run."""
    return {name: value for name, value in names.items() if isinstance(value, int | float | str | np.ndarray)}
