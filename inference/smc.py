"""Tempered sequential Monte Carlo in the unit cube, where the prior is uniform.

The points of every stage are kept, and weighted as draws from the mixture of all stages (persistent sampling).
The early stages then go on covering the posterior's tails, where a later observation may move its mass.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .logspace import LOG_ZERO, effective_size

MAX_STAGES = 200
MAX_MOVES = 60
LEAST_HEAT = 1e-3 / -LOG_ZERO  # cool enough that even impossible points count


def resample(weights: Tensor, n: int, generator: torch.Generator) -> Tensor:
    """Indices of `n` equally weighted draws, in random order. Systematic, so less noisy than independent."""
    cumulative = weights.cumsum(0)
    offset = weights.new_empty(1).uniform_(generator=generator)
    marks = (torch.randperm(n, generator=generator, device=weights.device) + offset) / n * cumulative[-1]
    return torch.searchsorted(cumulative, marks, right=True).clamp(max=len(weights) - 1)


def temper(
    log_likelihood: Callable[[Tensor], Tensor], points: Tensor, fit: Tensor, size: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Add to `points [parameters, N]`, drawn from the prior with log likelihoods `fit`, until they are worth
    `size` independent draws of the posterior. Returns them all, and log weights that sum to the evidence."""
    stages = [(0.0, math.log(len(fit)))]  # each stage's heat, and the log of its size over its normaliser
    log_mixture = torch.full_like(fit, stages[0][1])
    for _ in range(MAX_STAGES):
        if effective_size(fit - log_mixture) >= size:
            return points, fit - log_mixture
        heat = _hottest(fit, log_mixture, size / 16, max(stages[-1][0], LEAST_HEAT))
        log_weights = heat * fit - log_mixture
        n = size // 2 if heat == 1 else size // 4
        chosen = resample(log_weights.softmax(0), n, generator)
        new_points, new_fit = _move(log_likelihood, points[:, chosen], fit[chosen], heat, generator)

        stages.append((heat, math.log(n) - float(log_weights.logsumexp(0))))
        log_mixture = torch.logaddexp(log_mixture, heat * fit + stages[-1][1])
        new_mixture = torch.stack([power * new_fit + scale for power, scale in stages]).logsumexp(0)
        points = torch.cat([points, new_points], 1)
        fit, log_mixture = torch.cat([fit, new_fit]), torch.cat([log_mixture, new_mixture])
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


def _move(
    log_likelihood: Callable[[Tensor], Tensor], points: Tensor, fit: Tensor, heat: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Metropolis steps until the points have forgotten where they began.

    The proposal is autoregressive about a Gaussian fitted to the points. At stride 1 it is an independent draw,
    which mixes in a few steps if the posterior is roughly Gaussian; the stride shrinks where it is not.
    """
    centre = points.mean(1, keepdim=True)
    spread = torch.atleast_2d(points.cov())
    root = torch.linalg.cholesky(1.2 * spread + torch.diag(1e-12 * spread.diag() + 1e-30))
    white = start = torch.linalg.solve_triangular(root, points - centre, upper=False)
    stride = 1.0
    for _ in range(MAX_MOVES):
        noise = torch.empty_like(white).normal_(generator=generator)
        proposal = math.sqrt(1 - stride**2) * white + stride * noise
        place = centre + root @ proposal
        inside = ((place > 0) & (place < 1)).all(0)
        new_fit = torch.full_like(fit, -math.inf)
        if inside.any():
            new_fit[inside] = log_likelihood(place[:, inside])
        log_ratio = heat * (new_fit - fit) + (proposal.square() - white.square()).sum(0) / 2
        accept = torch.empty_like(fit).uniform_(generator=generator).log() < log_ratio
        white, points = torch.where(accept, proposal, white), torch.where(accept, place, points)
        fit = torch.where(accept, new_fit, fit)
        memory = (white * start).mean(1) / start.square().mean(1).clamp(min=1e-30)
        if memory.max() < 0.15:
            break
        stride = min(1.0, stride * math.exp(2 * (float(accept.double().mean()) - 0.2)))
    return points, fit
