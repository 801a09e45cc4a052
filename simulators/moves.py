"""The moves of a grid. Apart from `grids` so that reading a study does not load torch."""

import math

MOVES = {
    "up": (-1, 0),
    "down": (1, 0),
    "left": (0, -1),
    "right": (0, 1),
    "stay": (0, 0),
    "up_left": (-1, -1),
    "up_right": (-1, 1),
    "down_left": (1, -1),
    "down_right": (1, 1),
}
FOUR_MOVES = ("up", "down", "left", "right")
WALL, FLOOR = "#", "."


def cost(move: str) -> float:
    return math.sqrt(2) if all(MOVES[move]) else 1.0
