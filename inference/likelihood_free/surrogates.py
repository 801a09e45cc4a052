"""BOLFI's surrogates: a Gaussian process over the simulations, read as a likelihood.

Distances between discrete things, such as paths, take few values and fit a normal curve badly. Given several
simulations at each point, the process then models the share that match. Otherwise it models the distance itself,
as in Gutmann and Corander's original method.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from ..priors import Prior
from .factors import VARIANTS, Search, SimulatedFactor
from .gaussian_process import GaussianProcess, fit
from .thresholds import MANY_REPEATS, choose_threshold


@dataclass(frozen=True, eq=False)
class Surrogate(SimulatedFactor):
    process: GaussianProcess
    survival: GaussianProcess | None  # the chance that a simulation finishes, where that depends on the parameters

    @abstractmethod
    def link(self, value: Tensor, variance: Tensor | float) -> Tensor:
        """The log likelihood where the process has this mean and variance."""

    def at(self, points: Tensor) -> Tensor:
        return self.link(self.process.mean(points), 0.0) + self._log_survival(points)

    def hoped(self, points: Tensor) -> Tensor:
        """`at`, with the benefit of the doubt for places where little has been simulated."""
        return self.link(*self.process.predict(points)) + self._log_survival(points)

    def variants(self, points: Tensor, generator: torch.Generator) -> Tensor:
        return self.link(self.process.sample(points, VARIANTS, generator), 0.0) + self._log_survival(points)

    def _log_survival(self, points: Tensor) -> Tensor | float:
        return 0.0 if self.survival is None else self.survival.mean(points).clamp(1e-3, 1).square().log()


@dataclass(frozen=True, eq=False)
class ShareSurrogate(Surrogate):
    """Models the square root of the share of matches, whose noise is nearly the same at every share."""

    kind = "bolfi-share"
    other_targets: Tensor  # [2, n], under the tighter and the looser threshold

    def link(self, value: Tensor, variance: Tensor | float) -> Tensor:
        # Finitely many simulations cannot show that something never happens, so later evidence can overrule them.
        floor = 1e-4 * self.process.targets.max() ** 2
        return (value.clamp(min=0).square() + variance + floor).log()

    def rethresholded(self) -> tuple[Self, Self]:
        tighter, looser = (replace(self, process=replace(self.process, targets=t)) for t in self.other_targets)
        return tighter, looser


@dataclass(frozen=True, eq=False)
class DistanceSurrogate(Surrogate):
    """Models the square root of the distance as normal, and gives the chance that it falls below the threshold."""

    kind = "bolfi-distance"
    level: float  # the threshold, and one simulation's noise, in the units of the process
    spread: float

    def link(self, value: Tensor, variance: Tensor | float) -> Tensor:
        return torch.special.log_ndtr((self.level - value) / (self.spread**2 + variance) ** 0.5)

    def rethresholded(self) -> tuple[Self, Self]:
        return replace(self, level=self.level - self.spread / 2), replace(self, level=self.level + self.spread / 2)


def fit_surrogate(
    prior: Prior, points: Tensor, distances: Tensor, previous: Surrogate | None, iterations: int
) -> Surrogate:
    """From points `[n, parameters]` and their distances `[n, repeats]`, with NaN for failed simulations."""
    finished = (~distances.isnan()).sum(1).double()
    survival = _survival(points, finished / distances.shape[1])
    inputs, usable, counts = points[finished > 0], distances[finished > 0], finished[finished > 0]
    start = previous.process.hyper if previous else None

    if distances.shape[1] >= MANY_REPEATS and 4 * len(usable.nan_to_num().unique()) <= usable.numel():
        thresholds = choose_threshold(usable)
        shares = torch.stack([(usable <= threshold).sum(1) / counts for threshold in thresholds])
        process = fit(inputs, shares[0].sqrt(), (1 - shares[0] + 1 / counts) / (4 * counts), start, iterations)
        return ShareSurrogate(prior, Search.of(distances, thresholds[0]), process, survival, shares[1:].sqrt())

    # A few wild distances would otherwise set the scale of the whole process.
    roots = usable.sqrt()
    typical = float(roots.nanquantile(0.75)) or float(roots.nanmean()) or 1.0
    roots = (roots / typical).clamp(max=2.0)
    targets = roots.nanmean(1)
    process = fit(inputs, targets, torch.zeros_like(targets), start, iterations)
    fitted = process.mean(inputs)
    # Noise is rarely the same everywhere, and what matters is the noise where the fit is good.
    best = fitted.argsort()[: max(len(fitted) // 2, 1)]
    scatter = process.residuals()[best].square().mean() + (roots[best] - targets[best, None]).square().nanmean()
    lowest, spread = float(fitted.min()), max(math.sqrt(scatter), 1e-3)
    level = lowest - _depth(lowest / spread) * spread
    search = Search.of(distances, (max(level, 0.0) * typical) ** 2)
    return DistanceSurrogate(prior, search, process, survival, level, spread)


def _depth(ratio: float) -> float:
    """How many noise sds below the lowest mean the threshold lies, given that mean in those sds.

    For the distance between k normal summaries, the ratio is 2.35 at k = 1 and 6.6 at k = 6, and depths of 0
    and 1.4 then give nearly their true likelihood. Other ratios are read off the line through those two.
    """
    return min(max((ratio - 2.35) / 3, 0.0), 2.0)


def _survival(points: Tensor, share: Tensor) -> GaussianProcess | None:
    """Failures that strike at random say nothing. But the observed run finished, so it is unlikely to have come
    from a region where simulations do not."""
    if (share < 0.5).sum() < 4:
        return None
    process = fit(points, share, torch.zeros_like(share), None, 30)
    return process if process.residuals().square().mean() < 0.6 * share.var() else None
