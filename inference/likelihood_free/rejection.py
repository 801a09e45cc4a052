"""Rejection ABC: simulate all over the prior, and count the simulations that come near the observation."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from ..priors import Prior
from .factors import VARIANTS, Measure, Search, SimulatedFactor, joined
from .thresholds import MANY_REPEATS, choose_threshold


@dataclass(frozen=True, eq=False)
class Acceptances(SimulatedFactor):
    """The share of matches among the nearest simulated points. A function, and not a set of accepted draws, so
    that it chains like any other factor."""

    kind = "abc"
    inputs: Tensor  # [n, parameters]
    shares: Tensor  # [3, n]: under the threshold, a tighter one and a looser one
    neighbours: int

    def _nearest(self, points: Tensor) -> Tensor:
        return nearest(self.inputs, points, self.neighbours)

    def _log(self, share: Tensor) -> Tensor:
        return (share + 1e-4 * self.shares[0].max()).log()  # as for BOLFI: rare is not impossible

    def at(self, points: Tensor) -> Tensor:
        return self._log(self.shares[0][self._nearest(points)].mean(1))

    def variants(self, points: Tensor, generator: torch.Generator) -> Tensor:
        near = self._nearest(points)
        bootstrap = self.inputs.new_empty(VARIANTS, len(self.inputs)).exponential_(generator=generator)
        return torch.stack([self._log((w * self.shares[0])[near].sum(1) / w[near].sum(1)) for w in bootstrap])

    def rethresholded(self) -> tuple[Self, Self]:
        return replace(self, shares=self.shares[1:]), replace(self, shares=self.shares[2:])


def nearest(inputs: Tensor, points: Tensor, k: int) -> Tensor:
    """`[points, k]` indices of the nearest inputs, the nearest first."""
    from scipy.spatial import KDTree

    _, index = KDTree(inputs.cpu().numpy()).query(points.detach().cpu().numpy(), k, workers=-1)
    return torch.as_tensor(index.reshape(len(points), k), device=inputs.device)


def search(measure: Measure, prior: Prior, points: int, batch: int, seed: int, device: torch.device) -> Acceptances:
    inputs = prior.sobol(points, seed, device).T
    distances = joined([measure(prior.from_unit(part.T), seed + n) for n, part in enumerate(inputs.split(batch))])
    if distances.shape[1] >= MANY_REPEATS:
        thresholds = list(choose_threshold(distances))
    else:  # too few at a point to compare thresholds there: accept the nearest few of them all
        share = min(max(0.02, 25 / distances.numel()), 0.25)
        thresholds = distances.nanquantile(share * distances.new_tensor([1, 0.5, 2])).tolist()
    # A failed simulation is one that did not match.
    shares = torch.stack([(distances <= threshold).double().mean(1) for threshold in thresholds])
    return Acceptances(prior, Search.of(distances, thresholds[0]), inputs, shares, _best_k(inputs, shares[0]))


def _best_k(inputs: Tensor, share: Tensor) -> int:
    """The number of neighbours that best predicts each point's share from the others."""
    others = share[nearest(inputs, inputs, min(65, len(inputs)))[:, 1:]]
    predicted = others.cumsum(1) / torch.arange(1, others.shape[1] + 1, device=share.device)
    return int((predicted - share[:, None]).square().mean(0).argmin()) + 1
