"""An experiment's data, in one SQLite file that is whole at every moment."""

import asyncio
import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from tom.data.logs import RULES
from tom.errors import InputError
from tom.minds.teams.boards import Cells

from .rounds import Decks, read_round
from .scripts import Script

FORMAT, APPLICATION = 1, int.from_bytes(b"tomL")
SCHEMA = f"""
BEGIN;
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE wordings (since REAL NOT NULL, experiment TEXT NOT NULL);
CREATE TABLE participants (token TEXT PRIMARY KEY, person TEXT NOT NULL, state TEXT NOT NULL);
CREATE TABLE events (token TEXT NOT NULL, turn INTEGER NOT NULL, event TEXT NOT NULL, PRIMARY KEY (token, turn));
INSERT INTO settings VALUES ('rules', '{RULES}');
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""

Statement = tuple[str, Sequence[Any]]


@dataclass(frozen=True)
class State:
    time: float  # of the last thing done
    turn: int = 0  # how many things have been done
    place: int = 0  # in the script
    steps: Sequence[Cells] = ()  # of the round that is being played
    result: dict[str, Any] | None = None  # of a round that has ended, while it is on show
    points: int = 0
    mistakes: int = 0  # failed attempts at the check
    excluded: bool = False


@dataclass
class Participant:
    token: str
    name: str  # a pseudonym
    role: str  # "person", "simulated" or "preview"
    recruit: str | None  # the recruiter's id
    link: dict[str, str]
    condition: str
    script: Script
    joined: float
    state: State
    busy: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def screen(self) -> str | int:
        return "excluded" if self.state.excluded else self.script[self.state.place]

    @property
    def progress(self) -> float:
        return self.state.place / (len(self.script) - 1)

    @property
    def minutes(self) -> float:
        return (self.state.time - self.joined) / 60

    def status(self, idle_minutes: float) -> str:
        if self.screen in ("finished", "excluded"):
            return str(self.screen)
        return "active" if time.time() - self.state.time < 60 * idle_minutes else "left"


class Store:
    """With no path, the data is kept in memory."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.touch(0o600)  # it holds tokens and recruiters' ids
        with _reading(path):
            # The default journal, unlike a write-ahead log, leaves nothing acknowledged outside the one file.
            self._database = sqlite3.connect(path or ":memory:", check_same_thread=False, timeout=30)
            if not self._database.execute("SELECT * FROM sqlite_master").fetchone():
                self._database.executescript(SCHEMA)
            self._check()
        self._waiting: SimpleQueue[tuple[Sequence[Statement], Future]] = SimpleQueue()
        self._writer = ThreadPoolExecutor(1, "store")

    @classmethod
    def snapshot(cls, path: Path) -> "Store":
        """A copy in memory, which holds up a running server only for a moment."""
        if not path.is_file():
            raise InputError(f"{path}: there is no such file; `tom serve` makes it")
        store = cls()
        with _reading(path), closing(sqlite3.connect(path, timeout=30)) as source:
            source.backup(store._database)
            store.path = path
            store._check()
        return store

    def _check(self) -> None:
        (application,) = self._database.execute("PRAGMA application_id").fetchone()
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        if application != APPLICATION:
            raise sqlite3.DatabaseError("it is something else")
        if version > FORMAT or self.setting("rules") != RULES:
            raise InputError(f"{self.path}: it was saved by a later version of tom; upgrade to open it")

    def close(self) -> None:
        self._writer.shutdown()
        self._database.close()

    def setting(self, name: str) -> Any:
        row = self._database.execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()
        return row and json.loads(row[0])

    def set(self, **settings: Any) -> None:
        self._commit([("REPLACE INTO settings VALUES (?, ?)", (k, json.dumps(v))) for k, v in settings.items()])

    def wording(self) -> dict[str, Any] | None:
        """The experiment as it was last served. Earlier wordings are kept, to show who consented to what."""
        row = self._database.execute("SELECT experiment FROM wordings ORDER BY rowid DESC").fetchone()
        return row and json.loads(row[0])

    def reword(self, experiment: dict[str, Any]) -> None:
        if experiment != self.wording():
            self._commit([("INSERT INTO wordings VALUES (?, ?)", (time.time(), json.dumps(experiment)))])

    def decks(self) -> Decks:
        return {condition: list(map(read_round, deck)) for condition, deck in self.setting("decks").items()}

    def forget_participants(self) -> None:
        self._commit([("DELETE FROM participants", ()), ("DELETE FROM events", ())])

    def participants(self) -> list[Participant]:
        rows = self._database.execute("SELECT token, person, state FROM participants ORDER BY rowid")
        return [
            Participant(token, **json.loads(person), state=State(**json.loads(state))) for token, person, state in rows
        ]

    def events(self, who: Participant) -> list[dict[str, Any]]:
        rows = self._database.execute("SELECT event FROM events WHERE token = ? ORDER BY turn", [who.token])
        return [json.loads(event) for (event,) in rows]

    async def enrol(self, who: Participant) -> None:
        person = {key: value for key, value in vars(who).items() if key not in ("token", "state", "busy")}
        row = who.token, json.dumps(person), json.dumps(asdict(who.state))
        await self._write(
            [("INSERT INTO participants VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET person = excluded.person", row)]
        )

    async def record(self, who: Participant, event: dict[str, Any], state: State) -> None:
        """What was done and where it led, together or not at all."""
        await self._write(
            [
                ("INSERT INTO events VALUES (?, ?, ?)", (who.token, state.turn, json.dumps(event))),
                ("UPDATE participants SET state = ? WHERE token = ?", (json.dumps(vars(state)), who.token)),
            ]
        )

    async def copy(self) -> bytes:
        return await asyncio.wrap_future(self._writer.submit(self._database.serialize))

    async def _write(self, statements: Sequence[Statement]) -> None:
        self._waiting.put((statements, done := Future[None]()))
        self._writer.submit(self._flush)
        await asyncio.wrap_future(done)

    def _flush(self) -> None:
        """All who are waiting share one commit, so that a slow disk does not limit how many can take part."""
        batch = [self._waiting.get() for _ in range(self._waiting.qsize())]
        try:
            self._commit([statement for statements, _ in batch for statement in statements])
        except sqlite3.Error as error:
            for _, done in batch:
                done.set_exception(error)
        else:
            for _, done in batch:
                done.set_result(None)

    def _commit(self, statements: Sequence[Statement]) -> None:
        with self._database:
            for statement in statements:
                self._database.execute(*statement)


@contextmanager
def _reading(path: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path}: this cannot be opened as the data of an experiment ({error})") from None
