"""Markov chains for a posterior of up to about twenty parameters, each standard normal a priori.

Proposals come from a mixture that is fitted to the posterior, whatever the chains' states. So they can all be scored
in one batch and without gradients, which is where the time of a Hamiltonian sampler goes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from arviz_stats.base import array_stats
from torch import Tensor

from .logspace import effective_size
from .smc import resample

CHAINS, DRAWS = 4, 1000
GOOD_R_HAT, GOOD_SIZE = 1.008, 600
ROUNDS, WARM_UP = (800, 1200, 2000, 3000, 4000, 6000, 8000, 12_000, 20_000, 30_000, 40_000), 2
FREEDOM = 8  # tails heavier than the prior's, so that no chain gets stuck far out


@dataclass(frozen=True)
class _Mixture:
    """Of Student's t distributions."""

    shares: Tensor  # [K]
    means: Tensor  # [K, D]
    roots: Tensor  # [K, D, D] of the scale matrices

    def sample(self, n: int, generator: torch.Generator) -> Tensor:
        part = self.shares.multinomial(n, replacement=True, generator=generator)
        noise = self.means.new_empty(n, self.means.shape[1] + FREEDOM).normal_(generator=generator)
        white = noise[:, FREEDOM:] / noise[:, :FREEDOM].square().mean(1, keepdim=True).sqrt()
        return self.means[part] + (self.roots[part] @ white[..., None])[..., 0]

    def parts(self, points: Tensor) -> Tensor:
        """`[K, n]`: each part's log density, up to a constant."""
        white = torch.linalg.solve_triangular(self.roots, (points - self.means[:, None]).mT, upper=False)
        size = self.shares.log() - self.roots.diagonal(dim1=1, dim2=2).log().sum(1)
        return size[:, None] - (FREEDOM + points.shape[1]) / 2 * (white.square().sum(1) / FREEDOM).log1p()

    @classmethod
    def fitted(cls, points: Tensor, log_weights: Tensor, generator: torch.Generator) -> "_Mixture":
        """By expectation-maximisation, with as many parts as the weighted points can pay for."""
        dimension = points.shape[1]
        while effective_size(log_weights) < 10 * dimension:  # flatter weights still point the way
            log_weights = 0.8 * log_weights
        size = effective_size(log_weights)
        points = points[resample(log_weights.softmax(0), int(min(4 * size, 12_000)), generator)]
        n_parts, whole = int(min(max(size / (12 * dimension), 1), 12)), torch.atleast_2d(points.T.cov())
        whole += 1e-10 * torch.eye(dimension, device=points.device)
        mixture = cls(whole.new_ones(n_parts), points[:n_parts], torch.linalg.cholesky(whole).expand(n_parts, -1, -1))
        for _ in range(25):
            belongs = mixture.parts(points).softmax(0) * size / len(points)
            counts = belongs.sum(1) + 1e-9
            means = belongs @ points / counts[:, None]
            offsets = points - means[:, None]
            scatter = (offsets * belongs[..., None]).mT @ offsets + 2 * whole  # a small part leans on the whole
            mixture = cls(counts / size, means, torch.linalg.cholesky(scatter / (counts + 2)[:, None, None]))
        # One wide part finds what the others have missed.
        shares = torch.cat([0.94 * mixture.shares, whole.new_tensor([0.06])])
        wide = 1.5 * torch.linalg.cholesky(whole)
        return cls(shares, torch.cat([mixture.means, points.mean(0)[None]]), torch.cat([mixture.roots, wide[None]]))


@torch.no_grad()
def sample(
    log_density: Callable[[Tensor], Tensor], modes: Tensor, hessians: Tensor, generator: torch.Generator
) -> Tensor:
    """Draws `[chains, draws, D]`, given some modes `[K, D]` and the Hessian of minus the log density at each.

    Each round runs new chains, and refits the proposal to all points so far. The draws come from the last two rounds,
    as soon as those have mixed or the rounds run out.
    """
    curvatures, axes = torch.linalg.eigh(hessians)
    roots = torch.linalg.cholesky(axes / curvatures.clamp(min=0.7)[:, None] @ axes.mT)
    proposal = _Mixture(torch.full_like(modes[:, 0], 1 / len(modes)), modes, roots)
    used, runs, points, densities = [], [], modes[:0], modes[:0, 0]
    for n in ROUNDS:
        new = proposal.sample(n, generator)
        density = log_density(new).nan_to_num(-math.inf, -math.inf, -math.inf)
        runs.append(new[_chains(density - proposal.parts(new).logsumexp(0), generator)])
        if len(runs) > WARM_UP + 1:
            draws = torch.cat(runs[-2:], 1)
            draws = draws[:, np.linspace(0, draws.shape[1] - 1, DRAWS).astype(int)]
            r_hat, size = diagnostics(draws.cpu().numpy())
            if r_hat.max() <= GOOD_R_HAT and size.min() >= GOOD_SIZE:
                break
        used.append((n, proposal))
        points, densities = torch.cat([points, new]), torch.cat([densities, density])
        drawn_from = torch.stack([math.log(n) + old.parts(points).logsumexp(0) for n, old in used]).logsumexp(0)
        proposal = _Mixture.fitted(points, (densities - drawn_from).clamp(min=-1e300), generator)
    return draws


def _chains(log_weights: Tensor, generator: torch.Generator) -> np.ndarray:
    """`[chains, draws]`: where each chain stands, having run through its own share of the proposals."""
    luck = torch.empty_like(log_weights).uniform_(generator=generator).log().tolist()
    weights, length, states = log_weights.tolist(), len(log_weights) // CHAINS, [0]
    for step in range(1, length * CHAINS):
        states.append(step if step % length == 0 or luck[step] < weights[step] - weights[states[-1]] else states[-1])
    return np.reshape(states, (CHAINS, length))[:, length // 10 :]


def diagnostics(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each parameter's rank-normalised split R-hat and bulk effective size, from draws `[chains, draws, D]`."""
    with np.errstate(all="ignore"):
        return array_stats.rhat(draws, chain_axis=0, draw_axis=1), array_stats.ess(draws, chain_axis=0, draw_axis=1)
