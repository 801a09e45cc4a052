"""BOLFI against ELFI's on simulated robots: seconds an observation, and error against the exact posterior.

ELFI's sampler is left out. Its surrogate is chained and integrated in the same way as ours.
"""

import warnings
from functools import partial

import pandas as pd

import tom
from tom.inference.likelihood_free.elfi_bridge import load_elfi
from tom.inference.progress import progress_bar

from .inputs import ROBOT, random_robots
from .timing import relative, timed


def run(quick: bool, seed: int, device: str) -> pd.DataFrame:
    load_elfi()
    points = 20 if quick else None
    methods = {
        "tom, 256 rollouts a point": tom.Bolfi(points),
        "ELFI, 1 rollout (stock)": tom.Elfi(points, repeats=1),
        "ELFI, 256 rollouts": tom.Elfi(points),
        "tom, 1 rollout": tom.Bolfi(points, repeats=1),
    }
    infer = partial(tom.infer_preferences, agent=ROBOT, seed=seed, device=device, progress=False)
    studies, rows = random_robots(1 if quick else 10, seed), []
    infer(studies[0], method=tom.Bolfi(20))  # imports
    for study in progress_bar(studies, "Robots", len(studies), None):
        exact = infer(study).table()
        for tool, method in methods.items():
            with warnings.catch_warnings(action="ignore"):
                seconds, result = timed(partial(infer, study, method=method))
            errors = {f"{name}_error": (result.table()[name] - exact[name]).abs().mean() for name in ("p_best", "mean")}
            rows.append({"case": "robots", "tool": tool, "seconds": seconds / len(study), **errors})
    return relative(pd.DataFrame(rows).groupby(["case", "tool"], sort=False, as_index=False).mean().to_dict("records"))
