"""Exact preference inference against a NumPy script that solves the world for every point of a reward grid."""

from functools import partial

import numpy as np
import pandas as pd

import tom

from .goals import arrays
from .inputs import ROBOT, random_robots
from .timing import relative, timed


def with_numpy(study: tom.Study, side: int) -> np.ndarray:
    """The final means."""
    n_goals = len(next(iter(study.worlds.values())).goals)
    rewards = np.stack(np.meshgrid(*[(np.arange(side) + 0.5) * 20 / side] * n_goals)).reshape(n_goals, -1)
    weights = np.ones(rewards.shape[1])
    for trial in study:
        (successors,), (goals,), (path,) = arrays(study.select([trial.id]))
        values = np.full((len(successors), len(weights)), -np.inf)
        while True:
            new = values.take(successors.T, 0).max(0) - 1
            new[goals] = rewards
            if np.array_equal(values, values := new):
                break
        options = successors[path[:-1]].T
        policy = np.exp(3.0 * (values[options] - values[options].max(0)))
        weights *= ((policy * (options == path[1:])[..., None]).sum(0) / policy.sum(0)).prod(0)
    return rewards @ weights / weights.sum()


def run(quick: bool, seed: int, device: str) -> pd.DataFrame:
    rows = []
    # The script's grids are as fine as tom's.
    for goals, side in [(("red", "blue"), 128), (("red", "blue", "green"), 40)][: 1 if quick else 2]:
        ours, theirs = [], []
        for study in random_robots(1 if quick else 10, seed, goals):
            ours.append(timed(partial(tom.infer_preferences, study, agent=ROBOT, device=device), 3))
            theirs.append(timed(partial(with_numpy, study, side)))
        gap = max(abs(a.summary()["mean"] - b).max() for (_, a), (_, b) in zip(ours, theirs, strict=True))
        for tool, runs in (("tom", ours), ("NumPy script", theirs)):
            seconds = np.mean([seconds for seconds, _ in runs])
            rows.append({"case": f"5 trials, {len(goals)} goals", "tool": tool, "seconds": seconds, "largest_gap": gap})
    return relative(rows)
