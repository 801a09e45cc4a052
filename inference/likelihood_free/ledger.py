"""Simulations on disk, written as they finish.

A run is a function of its seed and of the simulations' results. Run again, it asks for the same simulations, so
looking them up here first is all that resuming takes.
"""

import functools
import math
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from torch import Tensor

from ..formats import check_format

FORMAT = 1
APPLICATION = 0x746F6D73
MAX_CALL_BYTES = 256 * 2**20


class Outcome(NamedTuple):
    distances: np.ndarray  # [rows, runs]; infinite where a run failed
    failure: str = ""
    limit: float = math.inf  # if it timed out, after how many seconds


class Page(dict[str, Outcome]):
    """One problem's outcomes by call. `keep` also writes through to the ledger, except in a copy sent elsewhere."""

    write: Callable[[str, Outcome], None] | None = None

    def keep(self, call: str, outcome: Outcome) -> None:
        if self.write and (call not in self or self[call].limit < outcome.limit):
            self.write(call, outcome)
        self[call] = outcome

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
        with self._checked():
            database = sqlite3.connect(self.path, timeout=60, isolation_level=None, check_same_thread=False)
            ours = database.execute("PRAGMA application_id").fetchone()[0] == APPLICATION
            if not ours and database.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise ValueError("it holds something else")
            check_format(database.execute("PRAGMA user_version").fetchone()[0] or FORMAT, FORMAT)
            database.executescript(f"""
                PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT};
                PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS outcomes (
                    problem TEXT, call TEXT, runs INTEGER, distances BLOB, failure TEXT, seconds REAL,
                    PRIMARY KEY (problem, call)
                )""")
        return database

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, zlib.error, ValueError) as error:
            raise ValueError(f"{self.path} cannot be used to store simulations: {error}") from None

    def page(self, *problem: Any) -> Page:
        """The outcomes so far of the problem that these objects define."""
        page = Page()
        if self.path is None:
            return page
        name = joblib.hash(problem)
        query = "SELECT call, runs, distances, failure, seconds FROM outcomes WHERE problem = ?"
        database = self._database
        with self._checked(), closing(database.execute(query, (name,))) as rows:
            for call, runs, packed, *rest in rows:
                page[call] = Outcome(_unpacked(packed).reshape(-1, runs), *rest)

        def write(call: str, outcome: Outcome) -> None:
            if 8 * outcome.distances.size >= MAX_CALL_BYTES:
                return  # it could not be read back, so a resumed run makes this call again
            packed = zlib.compress(outcome.distances.astype("<f8").tobytes(), 1)
            row = (name, call, outcome.distances.shape[1], packed, outcome.failure, outcome.limit)
            self._database.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?, ?, ?)", row)

        page.write = write
        return page

    def close(self) -> None:
        if "_database" in self.__dict__:
            self.__dict__.pop("_database").close()


def _unpacked(packed: bytes) -> np.ndarray:
    stream = zlib.decompressobj()
    content = stream.decompress(packed, MAX_CALL_BYTES)
    if not stream.eof:
        raise ValueError(f"a call's distances are cut short, or larger than the limit of {MAX_CALL_BYTES // 2**20} MB")
    return np.frombuffer(content, "<f8")


def call_name(values: Mapping[str, Tensor | np.ndarray], seed: int) -> str:
    # Twelve digits, so that another machine's rounding in the last few still finds the same call.
    text = repr([(name, [f"{x:.12g}" for x in column.tolist()]) for name, column in values.items()])
    return f"{seed}-{zlib.crc32(text.encode()):08x}{zlib.adler32(text.encode()):08x}"
