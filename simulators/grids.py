"""Grid worlds as MDPs."""

from collections.abc import Sequence

import numpy as np
import torch

from .mdp import MDP
from .moves import FOUR_MOVES, MOVES, WALL, cost


def grid_mdp(
    maps: Sequence[Sequence[str]],
    moves: Sequence[str] = FOUR_MOVES,
    *,
    slip: float = 0.0,
    device: torch.device | str = "cpu",
    dtype: torch.dtype = torch.float64,
) -> MDP:
    """One MDP for any number of maps, of any sizes. Its states are their cells, row by row and map by map.

    A move into a wall or off the map stays in place and still costs. With chance `slip` the move that happens
    is drawn at random from `moves`, at the cost of the one intended.
    """
    # Each map is laid out inside a border of walls, so that a move is the same offset for all of its cells.
    border = "+"
    boards = [border * (len(m[0]) + 2) + border.join(m) + border * (len(m[0]) + 2) for m in maps]
    cells = np.frombuffer("".join(boards).encode("ascii"), np.uint8)
    place = np.flatnonzero(cells != ord(border))
    stride = np.repeat([len(m[0]) + 1 for m in maps], [len(m) * len(m[0]) for m in maps])
    state = np.arange(len(place))
    is_floor = cells[place] != ord(WALL)
    floor_state = np.full(len(cells), -1)
    floor_state[place] = np.where(is_floor, state, -1)

    table = np.empty((len(moves), len(state)), np.int64)
    for action, move in enumerate(moves):
        down, right = MOVES[move]
        target = floor_state.take(place + down * stride + right)
        table[action] = np.where(is_floor & (target >= 0), target, state)

    successors = torch.as_tensor(table, device=device)
    rewards = torch.tensor([[-cost(move)] for move in moves], dtype=dtype, device=device)
    if not slip:
        return MDP(successors, rewards)
    chances = (1 - slip) * torch.eye(len(moves), dtype=dtype, device=device) + slip / len(moves)
    return MDP(successors[:, None].expand(-1, len(moves), -1), rewards, chances[:, :, None])
