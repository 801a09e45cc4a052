"""Logistic regression with crossed random effects, such as those of people and of stimuli.

Given the rest, a factor's effects are independent, so one pass over the data updates them all. Two more kinds of move
keep the chains from crawling: trading a shift between two factors, and scaling a factor with its standard deviation.
"""

import itertools
from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from .metropolis import CHAINS, DRAWS, have_mixed

MEAN_SD, SPREAD_SD = 3.0, 1.0  # the priors, in log odds: normal for a group's mean, half-normal for a factor's sd
WARM_UP, MOST_BATCHES = 300, 10


class _Factor:
    """Arrays have the chains last."""

    def __init__(self, levels: np.ndarray, sd: np.ndarray, information: np.ndarray) -> None:
        self.sd = sd
        self.of = np.unique(levels, return_inverse=True)[1]  # each observation's level
        self.total = _summing(self.of)
        self.effects = np.zeros((self.total.shape[0], CHAINS))
        self.information = (self.total @ information)[:, None]


def _summing(index: np.ndarray, size: int | None = None) -> sparse.csr_array:
    """The matrix that sums the rows that share an `index`."""
    shape = (size or index.max() + 1, len(index))
    return sparse.csr_array((np.ones(len(index)), (index, np.arange(len(index)))), shape)


class _Chains:
    def __init__(self, won: np.ndarray, group: np.ndarray, factors: list[np.ndarray], seed: int) -> None:
        self.luck = np.random.default_rng(seed)
        self.sign = (1 - 2.0 * won)[:, None]
        rate = ((np.bincount(group, won) + 1) / (np.bincount(group) + 2))[group]
        sds = [np.full(CHAINS, MEAN_SD), *self.luck.uniform(0.1, 1.5, (len(factors), CHAINS))]
        self.factors = [
            _Factor(levels, sd, rate * (1 - rate)) for levels, sd in zip([group, *factors], sds, strict=True)
        ]
        self.pairs = [(one, other, *_linked(one, other)) for one, other in itertools.combinations(self.factors, 2)]
        for factor in self.factors:
            factor.effects = factor.sd * self.luck.standard_normal(factor.effects.shape)
        self.odds = np.sum([factor.effects[factor.of] for factor in self.factors], 0)
        self.loss = self._loss(self.odds)

    def _loss(self, odds: np.ndarray) -> np.ndarray:
        return np.log1p(np.exp(self.sign * odds))

    def _accept(self, gain: np.ndarray) -> np.ndarray:
        return gain > -self.luck.exponential(size=gain.shape)

    def sweep(self) -> None:
        for factor in self.factors:
            self._nudge(factor)
        for pair in self.pairs:
            self._trade(*pair)
        for factor in self.factors[1:]:
            self._respread(factor)
            self._rescale(factor)

    def _nudge(self, factor: _Factor) -> None:
        step = 2.4 * self.luck.standard_normal(factor.effects.shape) / np.sqrt(factor.sd**-2 + factor.information)
        loss = self._loss(self.odds + step.take(factor.of, 0))
        taken = self._accept(factor.total @ (self.loss - loss) - step * (factor.effects + step / 2) / factor.sd**2)
        factor.effects += step * taken
        self.odds += (step * taken).take(factor.of, 0)
        self.loss += (loss - self.loss) * taken.take(factor.of, 0)

    def _trade(self, one: _Factor, other: _Factor, ours: sparse.csr_array, theirs: sparse.csr_array) -> None:
        """The likelihood does not change, so the shift can be drawn exactly."""
        precision = np.diff(ours.indptr)[:, None] / one.sd**2 + np.diff(theirs.indptr)[:, None] / other.sd**2
        pull = theirs @ other.effects / other.sd**2 - ours @ one.effects / one.sd**2
        shift = self.luck.normal(pull / precision, precision**-0.5)
        one.effects += ours.T @ shift
        other.effects -= theirs.T @ shift

    def _respread(self, factor: _Factor) -> None:
        """A new sd for the same effects, proposed from their likelihood and accepted by the prior."""
        sd = np.sqrt((factor.effects**2).sum(0) / self.luck.chisquare(len(factor.effects), CHAINS))
        gain = np.log(sd / factor.sd) + (factor.sd**2 - sd**2) / (2 * SPREAD_SD**2)
        factor.sd = np.where(self._accept(gain), sd, factor.sd)

    def _rescale(self, factor: _Factor) -> None:
        sd = np.abs(factor.sd + 3 * self.luck.standard_normal(CHAINS) / np.sqrt(1 + factor.information.sum()))
        change = (factor.effects * (sd / factor.sd - 1)).take(factor.of, 0)
        loss = self._loss(self.odds + change)
        taken = self._accept((self.loss - loss).sum(0) + (factor.sd**2 - sd**2) / (2 * SPREAD_SD**2))
        factor.effects *= np.where(taken, sd / factor.sd, 1)
        factor.sd = np.where(taken, sd, factor.sd)
        self.odds += change * taken
        self.loss += (loss - self.loss) * taken


def _linked(one: _Factor, other: _Factor) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Sums over each set of levels, of the one and of the other, that observations tie together."""
    ties = one.total @ other.total.T
    n, part = connected_components(sparse.block_array([[None, ties], [ties.T, None]]))
    return _summing(part[: ties.shape[0]], n), _summing(part[ties.shape[0] :], n)


def group_rates(
    won: np.ndarray, group: np.ndarray, factors: Mapping[str, np.ndarray], seed: int
) -> dict[str, np.ndarray]:
    """Draws `[chains, draws, ...]` of each group's `rate` over new levels of every factor, of its mean `log_odds`, and
    of each factor's sd. `group` numbers the observations' groups from 0."""
    chains, kept = _Chains(won, group, list(factors.values()), seed), []
    nodes, weights = np.polynomial.hermite_e.hermegauss(31)
    for _ in range(WARM_UP):
        chains.sweep()
    for _ in range(MOST_BATCHES):
        for _ in range(DRAWS):
            chains.sweep()
            kept.append(np.vstack([chains.factors[0].effects, *(factor.sd for factor in chains.factors[1:])]))
        draws = np.array(kept[:: len(kept) // DRAWS]).transpose(2, 0, 1)
        means, sds = np.split(draws, [len(chains.factors[0].effects)], -1)
        rate = expit(means[..., None] + np.linalg.norm(sds, axis=-1)[..., None, None] * nodes) @ weights / weights.sum()
        if have_mixed(rate):
            break
    return {"rate": rate, "log_odds": means} | {f"{name}_sd": sds[..., n] for n, name in enumerate(factors)}
