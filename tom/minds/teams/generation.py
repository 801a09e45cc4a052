"""Random games."""

import numpy as np
import torch

from tom.data.games import MAX_CELLS, STEPS, TYPES, Game
from tom.errors import InputError, unknown
from tom.simulators import grid_mdp, value_iteration
from tom.simulators.moves import FLOOR, WALL

from ..agents import check_range
from ..arena import Device, pick_device

BOARDS = {"shared": (8, 10), "twin": (6, 5)}  # the usual size, and its walls
LEAST_APART = 3


def random_games(
    n: int = 1,
    board: str = "shared",
    *,
    size: int | None = None,
    walls: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: Device = "auto",
) -> list[Game]:
    """Games in which each player's goals are at least 3 apart, and each can be reached without crossing the other.

    A shared board is 8x8 with 10 walls, and twin boards are 6x6 with 5. At another `size`, the walls grow with the
    area and the 20 steps with the side.
    """
    if board not in BOARDS:
        raise InputError(unknown("board", board, BOARDS))
    usual, its_walls = BOARDS[board]
    check_range("the size", size := usual if size is None else size, 4, MAX_CELLS**0.5)
    check_range(
        "the walls", walls := round(its_walls * (size / usual) ** 2) if walls is None else walls, 0, size**2 // 3
    )
    check_range("games times cells", n * size**2, 1, 20_000_000)
    steps = max(STEPS, round(STEPS * size / usual)) if steps is None else steps
    generator, games, shared = np.random.default_rng(seed), list[Game](), board == "shared"
    while len(games) < n:
        # Each board is a shuffle of its cells: the AI's start and goals come first, then the human's, then the walls.
        order = generator.random((max(32, 2**16 // size**2), 1 if shared else 2, size**2)).argsort(-1)
        cells = np.full(order.shape, FLOOR)
        np.put_along_axis(cells, order[..., 6 : 6 + walls], WALL, -1)
        maps = cells.view(f"U{size}").repeat(2 if shared else 1, 1).tolist()
        marks = np.stack([order[:, 0, :3], order[:, -1, 3:6]], 1)
        for number in np.flatnonzero(_fair(maps, marks, size, pick_device(device)))[: n - len(games)]:
            sides = {}
            for name, rows, states in zip(("ai", "human"), maps[number], marks[number].tolist(), strict=True):
                start, *goals = (divmod(state, size) for state in states)
                sides[name] = {
                    "start": start,
                    "goals": dict(zip(TYPES, goals, strict=True)),
                    "map": None if shared else rows,
                }
            games.append(
                Game(id=f"g{len(games) + 1:03}", map=maps[number][0] if shared else None, steps=steps, **sides)
            )
    return games


def _fair(maps: list[list[list[str]]], marks: np.ndarray, size: int, device: torch.device) -> np.ndarray:
    """Which games meet the conditions, given each player's start and goals as `marks [games, 2, 3]`."""
    mdp = grid_mdp([rows for pair in maps for rows in pair], device=device)
    states = torch.as_tensor(marks.reshape(-1, 3) + size**2 * np.arange(2 * len(maps))[:, None], device=device)
    on_goal = torch.zeros(mdp.n_states, 2, dtype=torch.bool, device=device).scatter_(0, states[:, 1:], True)
    values = value_iteration(mdp, on_goal.any(1, keepdim=True), torch.where(on_goal, 0.0, -torch.inf))
    apart = sum(np.abs(axis[..., 1] - axis[..., 2]) for axis in np.divmod(marks, size))
    return values[states[:, 0]].isfinite().view(-1, 4).all(1).cpu().numpy() & np.all(apart >= LEAST_APART, 1)
