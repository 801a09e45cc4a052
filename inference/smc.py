"""Tempered sequential Monte Carlo in the unit cube, where the prior is uniform.

The points of every stage are kept, and weighted as draws from the mixture of all stages (persistent sampling).
The early stages then go on covering the posterior's tails, where a later observation may move its mass.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .logspace import LOG_ZERO, effective_size, is_impossible

Density = Callable[[Tensor], Tensor]

MAX_STAGES = 200
FOOTHOLD = 1 / 16  # the share of the wanted effective size from which a stage may start
LEAST_HEAT = 1e-3 / -LOG_ZERO  # cool enough that even impossible points count


def resample(weights: Tensor, n: int, generator: torch.Generator) -> Tensor:
    """Indices of `n` equally weighted draws, in random order. Stratified, so less noisy than independent."""
    cumulative = weights.cumsum(0)
    # One offset for all the strata would fall into step with the pattern of a Sobol grid.
    offset = weights.new_empty(n).uniform_(generator=generator)
    marks = (torch.randperm(n, generator=generator, device=weights.device) + offset) / n * cumulative[-1]
    return torch.searchsorted(cumulative, marks, right=True).clamp(max=len(weights) - 1)


class _Stages(NamedTuple):
    """Sets of points that were drawn under powers of one likelihood."""

    log_likelihood: Density
    heats: list[float]
    log_scales: list[float]  # of each set's size over its normaliser

    def log_density(self, fit: Tensor) -> Tensor:
        terms = [heat * fit + scale for heat, scale in zip(self.heats, self.log_scales, strict=True)]
        return torch.stack(terms).logsumexp(0)


@dataclass(frozen=True)
class Cloud:
    """Points `[parameters, N]`, and the log density at each of the mixture of all the stages that they came from."""

    points: Tensor
    log_mixture: Tensor
    from_prior: int  # how many of them
    history: tuple[_Stages, ...] = ()

    @classmethod
    def of_prior(cls, points: Tensor) -> "Cloud":
        """From points that fill the unit cube evenly."""
        return cls(points, torch.full_like(points[0], math.log(points.shape[1])), points.shape[1])

    def _log_mixture_at(self, points: Tensor) -> Tensor:
        terms = [stages.log_density(stages.log_likelihood(points)) for stages in self.history]
        return torch.stack([torch.full_like(points[0], math.log(self.from_prior)), *terms]).logsumexp(0)

    def tempered(
        self, log_likelihood: Density, fit: Tensor, size: int, generator: torch.Generator, most_steps: int = 40
    ) -> tuple["Cloud", Tensor]:
        """Add to the points, whose log likelihoods are `fit`, until they are worth `size` independent draws of the
        posterior. Returns them all, and log weights that sum to the evidence."""
        points, log_mixture = self.points, self.log_mixture
        stages, heat = _Stages(log_likelihood, [], []), 0.0
        for _ in range(MAX_STAGES):
            searching = bool(is_impossible(fit.max())) and heat < 1
            if not searching and effective_size(fit - log_mixture) >= size:
                history = (*self.history, stages) if stages.heats else self.history
                return Cloud(points, log_mixture, self.from_prior, history), fit - log_mixture
            slower = heat + 5 / -LOG_ZERO
            heat = _hottest(fit, log_mixture, size * FOOTHOLD, max(heat, LEAST_HEAT))
            if searching and heat > slower:
                # Nothing possible has been found yet. Warm slowly, so that the weights still hold if something is.
                heat = slower if slower < 30 / -LOG_ZERO else 1.0
            log_weights = heat * fit - log_mixture
            n = size // 2 if heat == 1 else size // 4
            chosen = resample(log_weights.softmax(0), n, generator)
            walkers = _Walkers(log_likelihood, points[:, chosen], fit[chosen], heat, generator)
            walkers.mix(most_steps)

            stages.heats.append(heat)
            stages.log_scales.append(math.log(n) - float(log_weights.logsumexp(0)))
            at_old = torch.logaddexp(log_mixture, heat * fit + stages.log_scales[-1])
            at_new = torch.logaddexp(self._log_mixture_at(walkers.points), stages.log_density(walkers.fit))
            points = torch.cat([points, walkers.points], 1)
            fit, log_mixture = torch.cat([fit, walkers.fit]), torch.cat([at_old, at_new])
        raise ValueError("the posterior is too narrow for its prior to be sampled; give a narrower prior")


def _hottest(fit: Tensor, log_mixture: Tensor, size: float, least: float) -> float:
    """The highest power of the likelihood, up to 1, at which the points are still worth `size` draws."""
    if effective_size(fit - log_mixture) >= size:
        return 1.0
    low, high = least, 1.0
    while high > 1.02 * low:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if effective_size(middle * fit - log_mixture) >= size else (low, middle)
    return low


class _Walkers:
    """Points that take Metropolis steps under one power of the likelihood."""

    def __init__(
        self, log_likelihood: Density, points: Tensor, fit: Tensor, heat: float, generator: torch.Generator
    ) -> None:
        self.log_likelihood, self.heat = log_likelihood, heat
        self.generator = generator
        self.points, self.fit = points, fit
        self.centre = points.mean(1, keepdim=True)
        spread = torch.atleast_2d(points.cov())
        self.root = torch.linalg.cholesky(1.2 * spread + torch.diag(1e-12 * spread.diag() + 1e-30))
        self.stride = 1.0

    def mix(self, most_steps: int) -> None:
        """Step until the points have forgotten where they began, and hardly any are still copies of another."""
        first, start = self.points, self._white()
        for step in range(most_steps):
            (self._creep if step > 2 and step % 2 else self._leap)()
            memory = (self._white() * start).mean(1) / start.square().mean(1).clamp(min=1e-30)
            if memory.max() < 0.1 and (self.points == first).all(0).double().mean() < 0.03:
                return

    def _white(self) -> Tensor:
        return torch.linalg.solve_triangular(self.root, self.points - self.centre, upper=False)

    def _luck(self) -> Tensor:
        return torch.empty_like(self.fit).uniform_(generator=self.generator)

    def _noise(self) -> Tensor:
        return torch.empty_like(self.points).normal_(generator=self.generator)

    def _leap(self) -> None:
        """Autoregressive about a Gaussian fitted to the points. At stride 1 it is an independent draw, which
        mixes in a few steps if the posterior is roughly Gaussian; the stride shrinks where it is not."""
        white = self._white()
        new = math.sqrt(1 - self.stride**2) * white + self.stride * self._noise()
        accepted = self._try(self.centre + self.root @ new, (new.square() - white.square()).sum(0) / 2)
        self.stride = min(1.0, self.stride * math.exp(2 * (accepted - 0.2)))

    def _creep(self) -> None:
        """A step of random size along one axis, for points in a region far smaller than the whole cloud."""
        axis = (self._luck() * len(self.points)).long()
        size = 3 * self.root.norm(dim=1)[axis] * 1e-3 ** self._luck().square()
        self._try(self.points.scatter_add(0, axis[None], size * self._noise()[:1]), 0.0)

    def _try(self, places: Tensor, correction: Tensor | float) -> float:
        """Returns the share of points that moved."""
        fit = torch.full_like(self.fit, -math.inf)
        if (inside := ((places > 0) & (places < 1)).all(0)).any():
            fit[inside] = self.log_likelihood(places[:, inside])
        accept = self._luck().log() < self.heat * (fit - self.fit) + correction
        self.points, self.fit = torch.where(accept, places, self.points), torch.where(accept, fit, self.fit)
        return float(accept.double().mean())
