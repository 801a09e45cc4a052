"""Goal inference against a hand-batched NumPy script and, where it is installed, memo.

Each run is on new worlds. tom starts from a loaded study, and the peers from ready tables of successors.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pandas as pd

import tom
from tom.simulators.moves import FOUR_MOVES, MOVES, WALL

from .inputs import random_walks
from .timing import compared, timed

BETA, SWEEPS = 2.0, 32

Peer = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From what `arrays` gives to each trial's final belief."""


def arrays(study: tom.Study) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `tables`, and paths `[worlds, steps + 1]`."""
    return *tables(study), np.array(list(study.states.values()))


def tables(study: tom.Study) -> tuple[np.ndarray, np.ndarray]:
    """Successors `[worlds, states, moves]` and goal states `[worlds, goals]`."""
    worlds = list(study.grids("this benchmark").values())
    size = len(worlds[0].map)
    cells = np.frombuffer("".join("".join(world.map) for world in worlds).encode(), np.uint8)
    walls = cells.reshape(-1, size * size) == ord(WALL)
    state, offsets = np.arange(size * size)[:, None], np.array([MOVES[move] for move in FOUR_MOVES])
    target = (state // size + offsets[:, 0]).clip(0, size - 1) * size + (state % size + offsets[:, 1]).clip(0, size - 1)
    successors = np.where(walls[:, target] | walls[:, :, None], state, target)
    return successors, np.array([world.goal_states for world in worlds])


def with_numpy(successors: np.ndarray, goals: np.ndarray, paths: np.ndarray) -> np.ndarray:
    first = np.arange(len(goals))[:, None] * successors.shape[1]
    ahead = (successors + first[:, :, None]).reshape(-1, 4).T.copy()
    values = np.full((ahead.shape[1], goals.shape[1]), -np.inf)
    values[goals + first, np.arange(goals.shape[1])] = 0
    while True:
        for _ in range(SWEEPS):
            before, values = values, np.maximum(values, values.take(ahead, 0).max(0) - 1)
        if np.array_equal(before, values):  # on 8x8, the first time
            break
    options = ahead[:, paths[:, :-1] + first]
    policy = np.exp(BETA * (values[options] - values[options].max(0)))
    joint = np.log((policy * (options == paths[:, 1:] + first)[..., None]).sum(0) / policy.sum(0)).sum(1)
    joint = np.exp(joint - joint.max(1, keepdims=True))
    return joint / joint.sum(1, keepdims=True)


def with_memo(lookup: bool = False) -> Peer:
    return import_module(f"{__package__}.memo_peer").solver(BETA, lookup)


def run(quick: bool, seed: int, device: str) -> pd.DataFrame:
    rows = []
    for count, size in [(20, 8)] if quick else [(1, 8), (1000, 8), (10_000, 8), (100, 30)]:
        peers: dict[str, Peer] = {"NumPy script": with_numpy}
        if find_spec("memo") and size == 8:  # its tables are states by states
            peers |= {"memo": with_memo(), "memo, by lookup": with_memo(lookup=True)}
        case = f"{count:,} x {size}x{size}"
        for repeat in range(2 if quick else 8):
            study = random_walks(count, size, seed=seed + repeat)
            seconds, result = timed(partial(tom.infer_goals, study, beta=BETA, lapse=0, device=device))
            measured = [("tom", seconds, 0.0)]
            ours, ready = np.array([result.belief(trial).iloc[-1] for trial in study.trials]), arrays(study)
            for tool, peer in peers.items():
                seconds, theirs = timed(partial(peer, *ready))
                measured.append((tool, seconds, abs(theirs - ours).max()))
            rows += [(case, *row) for row in measured if repeat]  # the first time, peers compile
            del study, result
    return compared(rows, "median")
