"""A world: a map, its goals, and the moves that can be made on it."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from tom.errors import InputError, unknown
from tom.simulators.moves import FLOOR, FOUR_MOVES, MOVES, WALL

from .records import Cell, Listed, Name, Record, sort_keys

MAX_CELLS = 1_000_000
MAX_GOALS = 1_000
MAX_CELLS_TIMES_GOALS = 20_000_000


def _move(name: str) -> str:
    move = name.strip().lower().replace("-", "_").replace(" ", "_")
    if move not in MOVES:
        raise ValueError(unknown("move", name, MOVES))
    return move


Move = Annotated[str, AfterValidator(_move)]


class World(Record):
    """A grid. Cells are `(row, column)`, from zero, with row 0 at the top."""

    id: Name = "world"
    map: tuple[str, ...]
    goals: dict[Name, Cell]
    moves: Annotated[tuple[Move, ...], Listed] = FOUR_MOVES
    meta: Any = None
    slip: float = Field(0.0, ge=0, lt=1)  # the chance that a move is replaced by a random one; not in files
    extras: dict[str, Any] = Field(default_factory=dict)  # other keys, which a model must honour or refuse

    if TYPE_CHECKING:  # fields take lists and other loose forms, which their stored types would deny

        def __init__(self, /, **fields: Any) -> None: ...

    @classmethod
    def from_entry(cls, entry: object) -> Self:
        fields, extras = sort_keys(entry, ("id", "map", "goals", "moves", "meta"))
        if "id" not in fields:
            raise InputError("the key 'id' is missing")
        return cls(**fields, extras=extras)

    def to_entry(self) -> dict[str, Any]:
        if self.slip:
            raise InputError(f"world {self.id!r} has a slip, which study files cannot hold")
        return self.model_dump(mode="json", exclude={"slip", "extras"}, exclude_none=True) | self.extras

    @field_validator("map", mode="before")
    @classmethod
    def _rows(cls, rows: Any) -> Any:
        if isinstance(rows, str):
            return rows.split()
        if isinstance(rows, list) and None in rows:
            raise ValueError(f"row {rows.index(None)} is empty; in YAML, quote any row that starts with {WALL}")
        return rows

    @field_validator("map")
    @classmethod
    def _rectangle(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        rows = tuple(row.strip() for row in given if row.strip())
        if not rows:
            raise ValueError("there are no rows")
        if len(rows) * len(rows[0]) > MAX_CELLS:
            raise ValueError(f"there are {len(rows) * len(rows[0]):,} cells, and the limit is {MAX_CELLS:,}")
        for index, row in enumerate(rows):
            if len(row) != len(rows[0]):
                raise ValueError(f"row {index} has {len(row)} cells, but row 0 has {len(rows[0])}")
            if other := row.strip(WALL + FLOOR):
                raise ValueError(f"row {index} holds {other[0]!r}; use {WALL} for a wall and {FLOOR} for floor")
        return rows

    @field_validator("goals", mode="wrap")
    @classmethod
    def _named_once(cls, given: Any, check: Any) -> Any:
        goals = check(given)
        if len(goals) < len(given):
            raise ValueError("two goals have the same name")
        return goals

    @model_validator(mode="after")
    def _playable(self) -> Self:
        if not 0 < len(self.goals) <= MAX_GOALS:
            raise ValueError(f"goals: a world needs from 1 to {MAX_GOALS:,} goals, not {len(self.goals):,}")
        if self.size * len(self.goals) > MAX_CELLS_TIMES_GOALS:
            raise ValueError(f"cells times goals may be at most {MAX_CELLS_TIMES_GOALS:,}")
        if not self.moves or len(set(self.moves)) < len(self.moves):
            raise ValueError("moves: list at least one move, and each only once")
        for name, cell in self.goals.items():
            if fault := self.fault(cell):
                raise ValueError(f"goal {name!r} at {list(cell)} {fault}")
        return self

    @property
    def size(self) -> int:
        return len(self.map) * len(self.map[0])

    def state(self, cell: tuple[int, int]) -> int:
        """The cell's number, counting row by row."""
        return cell[0] * len(self.map[0]) + cell[1]

    def cells(self, states: Iterable[int]) -> list[tuple[int, int]]:
        """The cells with these numbers. Negative numbers are padding, and are left out."""
        return [divmod(state, len(self.map[0])) for state in states if state >= 0]

    @cached_property
    def goal_states(self) -> list[int]:
        return [self.state(cell) for cell in self.goals.values()]

    def fault(self, cell: tuple[int, int]) -> str | None:
        """Why nothing can stand on this cell, if nothing can."""
        row, column = cell
        if not (0 <= row < len(self.map) and 0 <= column < len(self.map[0])):
            return f"is off the map, which has {len(self.map)} rows and {len(self.map[0])} columns"
        return "is in a wall" if self.map[row][column] == WALL else None

    def after(self, cell: tuple[int, int], move: str) -> tuple[int, int]:
        """Where a move leads."""
        target = (cell[0] + MOVES[move][0], cell[1] + MOVES[move][1])
        return cell if self.fault(target) else target

    @cached_property
    def _offsets(self) -> set[tuple[int, int]]:
        return {MOVES[move] for move in self.moves}

    def check_step(self, step: int, before: tuple[int, int] | None, cell: tuple[int, int]) -> None:
        """Refuse a step that no move can produce. Step 0, with no cell before it, is the start."""
        if fault := self.fault(cell):
            raise InputError(f"step {step}: the cell {list(cell)} {fault}")
        if before is None or (cell[0] - before[0], cell[1] - before[1]) in self._offsets:
            return
        if cell != before:
            raise InputError(
                f"step {step}: the path jumps from {list(before)} to {list(cell)}, which none of the moves "
                f"({', '.join(self.moves)}) can do"
            )
        if cell not in self.goals.values() and all(self.after(cell, move) != cell for move in self.moves):
            raise InputError(
                f"step {step}: the path stays at {list(cell)}, but no move is blocked there and "
                f"world {self.id!r} has no 'stay' move"
            )
