"""Resampling whole units, such as people or stimuli, for statistics that are functions of sums."""

import numpy as np


def resampled_totals(sums: np.ndarray, seed: int, resamples: int = 2000) -> np.ndarray:
    """From each unit's `sums [units, ...]` to the totals `[resamples, ...]` of units drawn with replacement."""
    generator, units = np.random.default_rng(seed), len(sums)
    counts = (np.bincount(generator.integers(units, size=units), minlength=units) for _ in range(resamples))
    return np.stack([np.tensordot(count, sums, 1) for count in counts])


def interval(values: np.ndarray) -> np.ndarray:
    """The central 95% along the first axis. NaN where the statistic is often undefined."""
    known = np.isfinite(values)
    ends = np.nanquantile(np.where(known.any(0), np.where(known, values, np.nan), 0), [0.025, 0.975], axis=0)
    return np.where(known.mean(0) > 0.9, ends, np.nan)
