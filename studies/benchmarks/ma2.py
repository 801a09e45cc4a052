"""BOLFI against ELFI's on a second-order moving average, with the same number of simulator calls.

The summaries are the autocovariances at lags 1 and 2. The reference is rejection ABC with two million calls.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import tom
from tom.inference.likelihood_free.elfi_bridge import load_elfi
from tom.inference.likelihood_free.methods import Method
from tom.inference.progress import progress_bar

from .timing import relative, timed

PRIOR = {"t1": (-2.0, 2.0), "t2": (-1.0, 1.0)}
LENGTH = 100


def summaries(t1: np.ndarray, t2: np.ndarray, seed: int) -> np.ndarray:
    noise = np.random.default_rng(seed).standard_normal((LENGTH + 2, len(t1)))
    x = noise[2:] + t1 * noise[1:-1] + t2 * noise[:-2]
    return np.stack([(x[lag:] * x[:-lag]).mean(0) for lag in (1, 2)], 1)


def infer(method: Method, observed: np.ndarray, logarithm: bool, seed: int) -> tom.Posterior:
    def measure(values: dict[str, Tensor], seed: int) -> Tensor:
        simulated = summaries(values["t1"].numpy(), values["t2"].numpy(), seed)
        distances = torch.tensor(np.linalg.norm(simulated - observed, axis=1, keepdims=True))
        return distances.log() if logarithm else distances

    prior = tom.Posterior(PRIOR)
    return prior.update(method.factor(measure, prior, prior.prior, seed))


def shares(draws: np.ndarray) -> np.ndarray:
    return np.histogramdd(draws, bins=(20, 10), range=list(PRIOR.values()))[0] / len(draws)


def run(quick: bool, seed: int, device: str) -> pd.DataFrame:
    load_elfi()
    generator, calls = np.random.default_rng(seed), 100_000 if quick else 2_000_000
    pool = np.column_stack([generator.uniform(low, high, calls) for low, high in PRIOR.values()])
    simulated = np.concatenate(
        [summaries(part[:, 0], part[:, 1], seed + n) for n, part in enumerate(np.split(pool, 100))]
    )
    # The data sets are simulated from values at which the process is invertible, as is usual for this problem.
    cases = np.flatnonzero(pool[:, 1] > abs(pool[:, 0]) - 1)[: 1 if quick else 20]
    infer(tom.Bolfi(20), simulated[0], False, seed)  # imports
    rows = []
    for case in progress_bar(cases, "Data sets", len(cases), None):
        reference = pool[np.linalg.norm(simulated - simulated[case], axis=1).argpartition(2000)[:2000]]
        for points in [20] if quick else [100, 200]:
            tools = {
                "tom": (tom.Bolfi(points), False),
                "ELFI": (tom.Elfi(points), False),
                "ELFI, log distance": (tom.Elfi(points), True),
            }
            for tool, (method, logarithm) in tools.items():
                with warnings.catch_warnings(action="ignore"):
                    seconds, posterior = timed(partial(infer, method, simulated[case], logarithm, seed + int(case)))
                draws = posterior.sample(20_000).to_numpy()
                errors = {
                    "total_variation": abs(shares(draws) - shares(reference)).sum() / 2,
                    "mean_error": abs(draws.mean(0) - reference.mean(0)).mean(),
                    "sd_ratio": (draws.std(0) / reference.std(0)).mean(),
                }
                rows.append({"case": f"{points} calls", "tool": tool, "seconds": seconds, **errors})
    return relative(pd.DataFrame(rows).groupby(["case", "tool"], sort=False, as_index=False).mean().to_dict("records"))
